"""A wrong call or answer is asked for again, and is never bent to fit."""

import json
from typing import Annotated

import pytest
from families import FAMILIES
from helpers import HELLO, TOOLS, call, calls, collect
from pydantic import BaseModel, Field, field_validator
from schemas import SCHEMAS, record
from steering_scripts import WRITE, call_in, respond, watch, write

from unbraid import Chat, GenerationError, ParseResult, Retry, Tool
from unbraid.testing import ScriptedEngine


@pytest.mark.parametrize("name", SCHEMAS)
async def test_every_schema_lets_a_right_value_through(name):
    schema, good, _ = SCHEMAS[name]
    assert (await respond(json.dumps(good), schema=schema)).value == good
    if "$ref" not in json.dumps(schema):
        tools = [{"name": "put", "parameters": record(value=schema)}]
        reply = await respond(call("put", value=good), tools=tools, tool_choice="put")
        assert calls(reply) == [("put", {"value": good})]


@pytest.mark.parametrize(
    "name", ["lengths", "few items", "unique", "small range", "fraction", "multiple", "whole"]
)
async def test_a_wrong_answer_is_never_bent_but_asked_for_again(name):
    schema, good, bad = SCHEMAS[name]
    engine = ScriptedEngine([json.dumps(bad), json.dumps(good)])
    response = engine.respond(HELLO, schema=schema)
    events = await collect(response)
    (retry,) = (event for event in events if event.kind == "retry")
    assert retry.reason.removeprefix("The answer does not fit the schema: ") in engine.prompts[1]
    assert response.result.value == good
    assert ParseResult.from_events(events).content == json.dumps(good)


async def test_asking_again_is_bounded():
    engine = ScriptedEngine(["15"] * 9)
    with pytest.raises(GenerationError, match="multiple of 7"):
        await engine.respond(HELLO, schema=SCHEMAS["multiple"][0])
    assert len(engine.prompts) == 3


async def test_a_validator_is_part_of_the_check():
    class Code(BaseModel):
        code: str

        @field_validator("code")
        def is_upper(cls, code):
            assert code.isupper(), "use capitals"
            return code

    engine = ScriptedEngine(['{"code": "no"}', '{"code": "NO"}'])
    assert (await engine.respond(HELLO, schema=Code)).value == Code(code="NO")
    assert "use capitals" in engine.prompts[1]


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        (call("rate", n=99), "arguments.n must be smaller than or equal to 5"),
        (call("rank", n=1), "There is no tool 'rank'"),
        ('<tool_call>{"name": "rate", "arguments": {n 1}}</tool_call>', "unreadable"),
    ],
)
async def test_a_wrong_call_does_not_run_and_the_model_is_told_why(wrong, reason):
    rated = []

    def rate(n: Annotated[int, Field(ge=1, le=5)]):
        rated.append(n)

    engine = ScriptedEngine([f"Hm.{wrong}", call("rate", n=4), "Done."])
    chat = Chat(engine, tools=[rate])
    events = await collect(chat.send("Rate it."))
    assert rated == [4]
    assert reason in engine.prompts[1]
    assert [bool(one.error) for one in events if one.kind == "tool_call"] == [True, False]
    assert sum(isinstance(event, Retry) for event in events) == 1
    assert [message["content"] for message in chat.messages] == ["Rate it.", "", "null", "Done."]


async def test_a_call_that_stays_wrong_is_invalid_and_a_sound_one_is_never_withdrawn():
    wrong, right = call("write", text=1), call("write", text="a")
    reply = await respond(wrong, tools=WRITE)
    assert (reply.tool_calls, "must be string" in reply.invalid_calls[0].error) == ([], True)
    reply = await respond(right + wrong, "Never asked for.", tools=WRITE)
    assert (len(reply.tool_calls), len(reply.invalid_calls), reply.content) == (1, 1, "")


async def test_a_call_is_constrained_when_it_is_asked_for_again():
    reply = await respond(*[call("write", txt="a", text="b")] * 2, tools=[Tool(write)])
    assert calls(reply) == [("write", {"text": "b"})]


@pytest.mark.parametrize(
    ("limits", "meant"),
    [({}, "19.99"), ({"minimum": 1, "maximum": 5}, "12"), ({"enum": [3]}, "-3")],
)
async def test_a_number_that_the_model_insists_on_is_never_bent_to_fit(limits, meant):
    engine = ScriptedEngine([meant] * 3)
    with pytest.raises(GenerationError, match="does not fit the schema"):
        await engine.respond(HELLO, schema={"type": "integer", **limits})


WITH_IDS = {"JSON array", "id then name", "counted ids", "labelled markers"}


@pytest.mark.parametrize("family", sorted(set(FAMILIES) - WITH_IDS))
async def test_a_retry_goes_on_from_the_name_that_the_model_wrote(family):
    """The tools' names start differently, so in some syntaxes no text opens every call."""
    wrong, right = (call_in(family, "brew", args) for args in ({"cups": 2}, {"leaf": "mint"}))
    engine = ScriptedEngine([wrong, right], chat_template=FAMILIES[family])
    requests, response = watch(engine), engine.respond(HELLO, tools=TOOLS)
    assert calls(await response) == [("brew", {"leaf": "mint"})]
    assert response.raw.count("brew") == 1
    assert any(request.constraint for request in requests)
