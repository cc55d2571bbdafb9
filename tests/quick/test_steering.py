"""Steering keeps a model from writing what would be refused, and never edits what it meant."""

import json
import tracemalloc
from dataclasses import dataclass
from typing import Annotated

import pytest
from families import FAMILIES
from helpers import HELLO, call, calls, collect, format_for, tool
from pydantic import Field
from schemas import record
from steering_scripts import CHOICES, TAGGED, WRITE, call_in, respond, tagged, watch

from unbraid import Chat, ParseResult, Tool, parse
from unbraid.testing import ReplayEngine, ScriptedEngine


@CHOICES
@pytest.mark.parametrize(
    "args",
    [
        {"text": "0,0,0\n" * 20 + "END"},
        {"grid": [[0] * 9] * 9},
        {"grid": [[0] * 24 + [5, 9]]},
        {"text": " ".join(map(str, range(900)))},
    ],
)
async def test_a_value_that_repeats_itself_is_kept_whole(args, choice):
    def put(text: str = "", grid: list[list[int]] = ()): ...

    reply = await respond(call("put", **args), tools=[put], tool_choice=choice, max_tokens=1000)
    assert calls(reply) == [("put", args)]


@CHOICES
@pytest.mark.parametrize("limit", [{"max_tokens": 40}, {"context": 160}])
@pytest.mark.parametrize(
    ("template", "output"), [(None, call("write", text="ab" * 999)), (TAGGED, tagged("ab" * 999))]
)
async def test_a_value_that_does_not_end_is_an_invalid_call(template, output, limit, choice):
    reply = await respond(output, template=template, tools=WRITE, tool_choice=choice, **limit)
    assert (reply.tool_calls, reply.finish_reason) == ([], "length")
    assert "cut off" in reply.invalid_calls[0].error


@CHOICES
@pytest.mark.parametrize("name", ["delete", "delete_all"])
async def test_a_name_that_starts_another_is_the_one_that_the_model_wrote(name, choice):
    tools = [tool("delete_all"), tool("delete")]
    source = FAMILIES["keys and values"]
    reply = await respond(f"<use>{name}</use>", template=source, tools=tools, tool_choice=choice)
    assert calls(reply) == [(name, {})]


async def test_an_answer_that_mentions_the_call_marker_stays_an_answer():
    text = "Qwen uses the <tool_call> tag."
    assert await respond(text, tools=WRITE) == ParseResult(text)


@CHOICES
async def test_a_raw_string_may_hold_its_own_closer(choice):
    text = '<parameter name="a">1</parameter>\nmore\n</parameter>\nand </function> the end'
    output = tagged(text) + "</tool_call>"
    reply = await respond(output, template=TAGGED, tools=WRITE, tool_choice=choice)
    assert calls(reply) == [("write", {"text": text})]


@pytest.mark.parametrize("family", ["quote markers", "tagged parameters", "keys and values"])
async def test_keys_that_the_schema_does_not_list_keep_their_spaces(family):
    parameters = {"type": "object", "additionalProperties": {"type": "object"}}
    tools, args = [{"name": "put", "parameters": parameters}], {"by city": {"New York (NY)": 1}}
    output = call_in(family, "put", args)
    reply = await respond(output, template=FAMILIES[family], tools=tools, tool_choice="put")
    assert calls(reply) == [("put", args)]


async def test_a_call_that_is_closed_too_soon_goes_on_to_its_required_keys():
    tools = [tool("write", "text", "on", text="string", on="boolean")]
    output = tagged("a") + "</tool_call>"
    response = respond(output, template=TAGGED, tools=tools, tool_choice="write")
    assert "retry" not in [event.kind for event in await collect(response)]
    (made,) = response.result.tool_calls
    assert (made.args["text"], type(made.args["on"])) == ("a", bool)


@CHOICES
@pytest.mark.parametrize("family", FAMILIES)
async def test_stop_strings_do_not_end_a_value(family, choice):
    args = {"text": f"a STOP b {format_for(family).stop[0]} c"}
    options = {"template": FAMILIES[family], "tools": WRITE, "tool_choice": choice, "stop": "STOP"}
    assert calls(await respond(call_in(family, "write", args), **options)) == [("write", args)]


async def test_a_stop_string_does_not_end_a_value_in_a_call_that_has_no_markers():
    output = json.dumps({"name": "write", "arguments": {"text": "a STOP b"}})
    assert calls(await respond(output, tools=WRITE, stop="STOP")) == [
        ("write", {"text": "a STOP b"})
    ]


async def test_a_forced_call_may_copy_the_marker_that_ends_its_strings():
    output = call_in("quote markers", "write", {"text": "a <\u2060|q|> b"})
    engine = ScriptedEngine([output], chat_template=FAMILIES["quote markers"])
    question = [{"role": "user", "content": "Write a <|q|> b"}]
    reply = await engine.respond(question, tools=WRITE, tool_choice="write")
    assert calls(reply) == [("write", {"text": "a <|q|> b"})]


async def test_a_stop_string_ends_prose():
    assert (await respond("a STOP b", stop="STOP")).content == "a "


@pytest.mark.parametrize("choice", ["auto", "write"])
@pytest.mark.parametrize("result", ["<name>app</name>", 'x = "</think>"', "<tool_call> <|end|>"])
async def test_what_the_model_copies_from_a_result_has_the_same_bytes(result, choice):
    def fetch():
        return result

    def copying():
        yield call("fetch")
        shown = engine.prompts[-1].rpartition("<|turn|>tool\n")[2].rpartition("<|end|>")[0]
        assert (shown == result) == ("<name>" in result)
        yield call("write", text=shown)
        yield shown

    engine = ScriptedEngine(copying())
    chat = Chat(engine, tools=[fetch, Tool(lambda text: "", WRITE[0])])
    fetched = await chat.send("Fetch.", max_steps=1)
    chat.add_result(fetched.tool_calls[0], fetch())
    assert (await chat.send(None, tool_choice=choice)).content == result
    assert json.loads(chat.messages[3]["tool_calls"][0]["function"]["arguments"])["text"] == result
    assert "\u2060" not in chat.to_json()


@pytest.mark.parametrize("text", ["<think></think>", "🌱🌱🌱"])
@pytest.mark.parametrize("escapes", [False, True])
async def test_a_length_limit_counts_the_characters_of_the_value(text, escapes):
    engine = ScriptedEngine([json.dumps(text.replace("<", "<\u2060"), ensure_ascii=escapes)])
    schema = {"type": "string", "maxLength": len(text)}
    assert (await engine.respond([{"role": "user", "content": text}], schema=schema)).value == text


async def test_a_structured_answer_may_hold_markers():
    text = "use <think> or </think>, and <tool_call>"
    assert (await respond(json.dumps(text), schema=str, tools=WRITE)).value == text


@pytest.mark.parametrize("family", FAMILIES)
async def test_a_structured_answer_follows_reasoning_in_every_family(family):
    format = respond(template=FAMILIES[family]).prompt.format
    tags, value = format.reasoning, {"b": [1, 2], "a": "x"}
    output = f"{'' if format.thinking_forced_open else tags.open_tag}Hm.{tags.close_tag}"
    schema = record(a={"type": "string"}, b={"type": "array"})
    reply = await respond(output + json.dumps(value), template=FAMILIES[family], schema=schema)
    assert (reply.reasoning_content, reply.content) == ("Hm.", json.dumps(value))
    assert reply.value == value


@pytest.mark.parametrize("wrapping", ["%s", "<|say|>%s<|/say|>"])
async def test_a_structured_answer_may_leave_out_the_templates_wrapper(wrapping):
    text, source = '{"a": "<|say|> <think>"}', FAMILIES["id then name"]
    reply = await respond(wrapping % text, template=source, tools=WRITE, schema={"type": "object"})
    assert (reply.content, reply.tool_calls) == (text, [])


async def test_before_a_structured_answer_the_model_may_call_tools():
    output = f"{call('write', text='a')}\n{call('write', text='b')}"
    reply = await respond(output, tools=WRITE, schema=int)
    assert [one.args["text"] for one in reply.tool_calls] == ["a", "b"]


async def test_a_model_that_means_to_talk_still_makes_a_forced_call():
    tools = [tool("set", "on", "n", on="boolean", n="integer")]
    reply = await respond("I would rather not.", tools=tools, tool_choice="required")
    assert (reply.content, Tool.of(tools[0]).problem(reply.tool_calls[0].args)) == ("", "")


async def test_pydantics_field_gives_bounds_a_description_and_a_default():
    @dataclass
    class Box:
        tags: Annotated[list[str], Field(max_length=1, default_factory=list)]

    def order(
        box: Box,
        size: Annotated[str | None, Field(pattern="^[SML]$", description="A letter.")] = None,
        n: int = Field(3, gt=0, description="How many."),
    ):
        return repr((n, size, box.tags))

    properties = Tool(order).parameters["properties"]
    assert properties["size"]["description"] == "A letter."
    assert properties["n"] == {
        "type": "integer",
        "description": "How many.",
        "default": 3,
        "exclusiveMinimum": 0,
    }
    for wrong in ({"n": 0}, {"size": "XL"}, {"box": {"tags": ["a", "b"]}}):
        assert Tool(order).problem({"box": {}} | wrong)
    chat = Chat(ScriptedEngine([call("order", box={}), ""]), tools=[order])
    await chat.send("Order.")
    assert chat.messages[2]["content"] == "(3, None, [])"


async def test_openais_wrappers_are_accepted():
    wrapper = {"name": "answer", "schema": {"type": "integer"}, "strict": True}
    for schema in (wrapper, {"type": "json_schema", "json_schema": wrapper}):
        assert isinstance((await respond('"seven"', "7", schema=schema)).value, int)
    choice = {"type": "function", "function": {"name": "rest"}}
    reply = await respond(call("write", text=""), tools=[*WRITE, tool("rest")], tool_choice=choice)
    assert calls(reply) == [("rest", {})]


@pytest.mark.parametrize(
    ("output", "options"),
    [
        (f"Well, now.{call('write', text='a' * 40)}And so on.", {"tools": WRITE}),
        (f"<think>Well, now.</think>{call('write', text='a' * 40)}", {"tool_choice": "write"}),
        (f'<think>Well, now.</think>"{"a" * 40}"', {"schema": str}),
    ],
)
async def test_penalties_apply_to_prose_alone(output, options):
    engine = ScriptedEngine([output])
    requests, penalties = watch(engine), {"repeat_penalty": 1.5, "presence_penalty": 2}
    response = engine.respond(HELLO, **{"tools": WRITE} | options, **penalties)
    await response

    def penalties_on(text):
        place = response.raw.index(text) + 4
        request = [one for one in requests if len(one.written) <= place][-1]
        return {name: request.sampling[name] for name in penalties}

    assert penalties_on("Well, now") == penalties
    assert penalties_on("a" * 40) == {"repeat_penalty": 1, "presence_penalty": 0}
    assert "And so on" not in output or penalties_on("d so on") == penalties


async def test_forced_text_is_supplied_and_not_written():
    tools = [tool("reserve_a_table", "restaurant", "guests", restaurant="string", guests="integer")]
    output = call("reserve_a_table", restaurant="Noma", guests=2)
    options = {"tools": tools, "enable_thinking": False}
    free, forced = [
        await respond(output, tool_choice=one, **options) for one in ("auto", "required")
    ]
    assert free == forced
    assert forced.usage.output_tokens * 3 < free.usage.output_tokens


@pytest.mark.parametrize("options", [{}, {"tool_choice": "write"}])
async def test_a_budget_closes_the_reasoning_and_the_rest_is_as_meant(options):
    output = f"<think>{'Hm. ' * 50}</think>{call('write', text='a')}"
    reply = await respond(output, tools=WRITE, thinking_budget=5, **options)
    assert 0 < reply.reasoning_content.count("Hm.") <= 6
    assert calls(reply) == [("write", {"text": "a"})]


async def test_a_forced_call_inside_reasoning_counts_if_the_turn_ends_on_it():
    output = f"<think>Hm.{call('write', text='a')}"
    response = respond(output, tools=WRITE, tool_choice="write")
    assert await response == parse(output, response.prompt.format)
    assert calls(response.result) == [("write", {"text": "a"})]


async def test_a_reader_that_falls_behind_costs_no_copies_of_the_text():
    text = "word " * 8000
    engine = ReplayEngine([text], chunk_size=40)
    response = engine.respond(HELLO)
    tracemalloc.start()
    try:
        await anext(response)
        await engine.queue.count_tokens("")  # This waits until the whole reply is written.
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (await response).content == text
    assert peak < 50 * len(text)
