"""Steering keeps a model from writing what would be refused, and never edits what it meant."""

import json
import tracemalloc
from dataclasses import dataclass
from typing import Annotated

import pytest
from families import FAMILIES
from helpers import HELLO, TOOLS, call, calls, collect, format_for, tool
from pydantic import BaseModel, Field, field_validator
from schemas import SCHEMAS, record

from unbraid import Chat, GenerationError, ParseResult, Retry, Tool, ToolCall, parse
from unbraid._parsing.writer import Writer
from unbraid.testing import ReplayEngine, ScriptedEngine

WRITE = [tool("write", "text", text="string")]
TAGGED = FAMILIES["tagged parameters"]
CHOICES = pytest.mark.parametrize("choice", ["auto", "required"])


def respond(*outputs, template=None, context=32768, **options):
    given = {"chat_template": template} if template else {}
    return ScriptedEngine(outputs, context=context, **given).respond(HELLO, **options)


def watch(engine):
    """The requests that reach an engine's backend."""
    backend, requests = engine.queue.backend, []
    complete = backend.complete
    backend.complete = lambda request: requests.append(request) or complete(request)
    return requests


def call_in(family, name, args):
    """A whole reply that is one call, in a family's own syntax."""
    format = format_for(family)
    start = format.reasoning.close_tag if format.thinking_forced_open else ""
    return start + Writer(format.calls).calls([ToolCall("call00001", name, args)])


def tagged(text):
    return f"<tool_call>\n<function=write>\n<parameter=text>\n{text}\n</parameter>\n</function>\n"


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


def write(text: str): ...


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


async def test_the_scripted_model_keeps_its_place_when_a_value_holds_the_end_of_reasoning():
    args = {"text": "</think><act>"}
    output = f"Hm.</think><act>{json.dumps({'name': 'write', 'arguments': args})}</act>"
    options = {"template": FAMILIES["open reasoning"], "tools": WRITE, "tool_choice": "write"}
    assert calls(await respond(output, **options)) == [("write", args)]


async def test_the_scripted_model_leaves_out_a_key_that_it_may_not_write():
    schema = record(a={"type": "integer"}) | {"additionalProperties": False}
    assert (await respond('{"a": 1, "b": 2}', schema=schema)).value == {"a": 1}


async def test_the_scripted_model_obeys_a_callers_grammar():
    grammar = 'root ::= word (", " word){0,1} "."  # A comment.\nword ::= [a-z]+ | "\\x41"'
    assert (await respond("ab, A, cd.", grammar=grammar)).content == "ab, A."
    with pytest.raises(GenerationError, match="grammar"):
        await respond("a", grammar="root ::= (")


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
