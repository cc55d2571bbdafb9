"""Structured answers through the OpenAI client, streamed and whole."""

import json
import random
from typing import Literal

import openai
import pydantic
import pytest
from helpers import HELLO, call, tool
from openai_checks import answering, both_ways, chunks
from openai_scripts import WRONG, answer, scripted, until_it_fails

from unbraid import Engine, Preset, Usage
from unbraid._backends.protocol import ModelInfo
from unbraid._decoding.requests import Chunk
from unbraid.openai import client
from unbraid.testing import TEMPLATE


class Rating(pydantic.BaseModel):
    stars: int = pydantic.Field(ge=1, le=5)
    why: str


RATING = answering(schema=Rating.model_json_schema())


GOOD_RATING, BAD_RATING = (json.dumps({"stars": stars, "why": "Fine tea."}) for stars in (4, 12))


async def test_a_refused_answer_is_never_sent():
    choice = await answer(BAD_RATING, GOOD_RATING, response_format=RATING)
    assert (choice.message.content, choice.finish_reason) == (GOOD_RATING, "stop")


class Cup(pydantic.BaseModel):
    leaf: Literal["green", "mint"]
    notes: list[str] | None
    litres: float
    is_hot: bool
    refill: "Cup | None"


CUP = '{"leaf": "mint", "notes": ["Fresh."], "litres": 0.25, "is_hot": true, "refill": null}'


@pytest.mark.parametrize(
    ("wanted", "output", "is_early"),
    [
        ({"type": "json_object"}, CUP, True),
        (answering(schema=Cup.model_json_schema()), CUP, True),
        (RATING, GOOD_RATING, False),
        (answering(schema={"items": {"type": ["integer", "null"]}}), "[10, 20, 30]", False),
        (answering(schema={"items": {"enum": [10, 20]}}), "[10, 20, 10]", False),
        (
            answering(schema={"anyOf": [{"type": "string", "format": "date"}]}),
            '"2027-01-31"',
            False,
        ),
    ],
)
async def test_an_answer_is_streamed_unless_it_could_be_refused(wanted, output, is_early):
    sent = await chunks(scripted(output), HELLO, response_format=wanted)
    texts = [text for chunk in sent if (text := chunk.choices[0].delta.content)]
    assert ("".join(texts), len(texts) > 1) == (output, is_early)


@pytest.mark.parametrize("seed", range(20))
async def test_whatever_a_model_means_a_streamed_answer_is_not_withdrawn(seed):
    rng = random.Random(seed)
    output = CUP
    for _ in range(3):
        at = rng.randrange(len(output))
        wrong = rng.choice(['"', "7", "}", ', "leaf": "green"', "null", "\\", "<think>"])
        output = output[:at] + wrong + output[at + rng.randrange(6) :]
    wanted = answering(schema=Cup.model_json_schema())
    choice = await answer(output, response_format=wanted, max_tokens=150)
    if choice.finish_reason != "length":
        assert Cup.model_validate_json(choice.message.content, strict=True)


async def test_a_refused_call_may_be_followed_by_a_streamed_answer():
    tools = [tool("brew", "leaf", leaf={"not": {"const": 7}})]
    choice = await answer(WRONG, CUP, tools=tools, response_format={"type": "json_object"})
    assert (choice.message.content, choice.message.tool_calls) == (CUP, None)


async def test_json_mode_and_text_mode():
    choice = await answer('Sure: {"tea": true}', response_format={"type": "json_object"})
    assert json.loads(choice.message.content) == {"tea": True}
    assert (await answer("Sure.", response_format={"type": "text"})).message.content == "Sure."


async def test_parse_and_the_stream_helper_give_objects():
    request = {"model": "any", "messages": HELLO, "response_format": Rating}
    completions = scripted(*[BAD_RATING, GOOD_RATING] * 2).chat.completions
    parsed = await completions.parse(**request)
    async with completions.stream(**request) as stream:
        streamed = await stream.get_final_completion()
    for reply in (parsed, streamed):
        assert reply.choices[0].message.parsed == Rating(stars=4, why="Fine tea.")


async def test_parse_gives_a_calls_arguments_as_an_object():
    parse = scripted(call("Rating", stars=3, why="Thin.")).chat.completions.parse
    reply = await parse(model="any", messages=HELLO, tools=[openai.pydantic_function_tool(Rating)])
    (made,) = reply.choices[0].message.tool_calls
    assert made.function.parsed_arguments == Rating(stars=3, why="Thin.")


async def test_an_answer_that_is_cut_off_ends_with_length():
    reply = await both_ways(
        lambda: scripted(GOOD_RATING), HELLO, response_format=RATING, max_tokens=4
    )
    (choice,) = reply.choices
    assert (choice.finish_reason, reply.usage.completion_tokens) == ("length", 4)
    assert choice.message.content and GOOD_RATING.startswith(choice.message.content)
    parse = scripted(GOOD_RATING).chat.completions.parse
    with pytest.raises(openai.LengthFinishReasonError):
        await parse(model="any", messages=HELLO, response_format=Rating, max_tokens=4)


async def test_an_answer_that_stays_wrong_is_an_error():
    schema = {"type": "object", "required": ["stars"], "properties": {"stars": {"not": {}}}}
    wanted = answering(schema=schema)
    create = scripted(*['{"stars": 1}'] * 3).chat.completions.create
    stream = create(model="any", messages=HELLO, response_format=wanted, stream=True)
    deltas, error = await until_it_fails(stream)
    assert "schema" in error.message and not any(delta.content for delta in deltas)


async def test_a_streamed_answer_that_breaks_its_constraint_is_an_error():
    class IgnoresGrammars:
        async def complete(self, request):
            meant = CUP if "does not fit" in request.text else "Tea, I think."
            yield Chunk(meant.removeprefix(request.written), Usage())

    engine = Engine(IgnoresGrammars(), ModelInfo(TEMPLATE, 4096), Preset("model"))
    create = client(engine).chat.completions.create
    request = {"model": "any", "messages": HELLO, "response_format": {"type": "json_object"}}
    assert (await create(**request)).choices[0].message.content == CUP
    _, error = await until_it_fails(create(**request, stream=True))
    assert "schema" in error.message
