"""Scripted models behind the OpenAI client, and calls for them to write."""

import openai
from helpers import HELLO, call
from openai_checks import both_ways, refusal

from unbraid.openai import client
from unbraid.testing import ScriptedEngine

GREEN, MINT, WRONG = call("brew", leaf="green"), call("brew", leaf="mint"), call("brew", leaf=7)


def scripted(*outputs, **options):
    return client(ScriptedEngine(outputs, **options))


async def answer(*outputs, **request):
    (choice,) = (await both_ways(lambda: scripted(*outputs), HELLO, **request)).choices
    return choice


async def until_it_fails(stream):
    """The deltas that a stream gave before its error, none of which may end the reply."""
    choices = []

    async def read():
        async for chunk in await stream:
            choices.extend(chunk.choices)

    error = await refusal(read(), openai.APIError)
    assert not any(choice.finish_reason for choice in choices)
    return [choice.delta for choice in choices], error
