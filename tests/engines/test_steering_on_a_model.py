"""Steering in every syntax, on the real starter model and llama.cpp's own grammars."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import pytest
from families import FAMILIES
from helpers import HELLO, collect, previews
from schemas import SCHEMAS

from unbraid import Chat, ParseResult, Tool, connect
from unbraid._decoding.gbnf import to_gbnf
from unbraid._decoding.values import Json


@dataclass
class Point:
    side: Literal["left", "right"]
    filled: bool


def plot(
    at: Point,
    unit: Literal["mile", "miles"],
    dashed: bool | None,
    code: Annotated[str, {"pattern": "^[A-Z]{2}$"}],
    bold: bool = False,
):
    """Plot a point."""
    # It has no number, since the starter may write zeros after a point until it is cut off.


def plot_all():
    """Plot everything."""


def assert_one_valid_call(events, tool):
    result = ParseResult.from_events(events)
    assert result.invalid_calls == []
    (call,) = result.tool_calls
    assert Tool(tool).problem(call.args) == ""
    assert previews(events) == [call.args]
    return result


@pytest.mark.parametrize("family", FAMILIES)
async def test_a_forced_call_is_valid(server_url, family):
    # Where keys are tags, a structure is a free run, which the starter does not know how to end.
    tool = partial(plot, at=None) if family == "keys as tags" else plot
    async with await connect(server_url, chat_template=FAMILIES[family]) as engine:
        options = {"thinking_budget": 2, "temperature": 0, "max_tokens": 300}
        question = [{"role": "user", "content": "Plot 3."}]
        response = engine.respond(question, tools=[tool, plot_all], tool_choice="plot", **options)
        assert assert_one_valid_call(await collect(response), tool).content == "", response.raw


async def test_llama_cpp_takes_the_grammar_of_every_schema(server_url):
    """It would ignore one that it cannot take. A caller's grammar is checked for that first."""
    async with await connect(server_url) as engine:
        for name, (schema, _, _) in SCHEMAS.items():
            stream = engine.generate(HELLO, grammar=to_gbnf(Json.of(schema)), max_tokens=1)
            assert (await collect(stream))[-1].kind == "usage", name


async def test_arguments_under_a_schema_that_is_not_a_plain_object(server_url):
    schema = {"oneOf": [{"properties": {k: {"const": True}}, "required": [k]} for k in "ab"]}
    tool = Tool(definition={"name": "pick", "inputSchema": schema})
    async with await connect(server_url, chat_template=FAMILIES["tagged parameters"]) as engine:
        chat = Chat(engine, tools=[tool], enable_thinking=False, auto_warm=False)
        reply = await chat.send("Pick.", tool_choice="pick", temperature=0)
    assert tool.problem(reply.tool_calls[0].args) == ""
