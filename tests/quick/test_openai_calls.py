"""Tool calls through the OpenAI client, streamed and whole."""

import random

import openai
import pytest
from families import FAMILIES
from helpers import HELLO, TOOLS, call, format_for, tool
from openai_checks import calls_in, refusal, whole
from openai_scripts import GREEN, MINT, WRONG, answer, scripted, until_it_fails

from unbraid import ToolCall
from unbraid._parsing.writer import Writer
from unbraid.openai import client
from unbraid.testing import ScriptedEngine


@pytest.mark.parametrize(
    ("options", "leaves"),
    [
        ({}, ["green", "mint"]),
        ({"parallel_tool_calls": False}, ["green"]),
        ({"tool_choice": "required"}, ["green", "mint"]),
        ({"tool_choice": "required", "parallel_tool_calls": False}, ["green"]),
        ({"tool_choice": {"type": "function", "function": {"name": "brew"}}}, ["green"]),
    ],
)
async def test_parallel_calls(options, leaves):
    choice = await answer(f"{GREEN}\n{MINT}", tools=TOOLS, **options)
    assert calls_in(choice.message) == [("brew", {"leaf": leaf}) for leaf in leaves]
    assert len({one.id for one in choice.message.tool_calls}) == len(leaves)
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)


async def test_tool_choice_narrows_what_may_be_called():
    choice = await answer(GREEN, tools=TOOLS, tool_choice="none")
    assert (choice.message.tool_calls, choice.finish_reason) == (None, "stop")
    only = {"mode": "required", "tools": [{"type": "function", "function": {"name": "rest"}}]}
    allowed = {"type": "allowed_tools", "allowed_tools": only}
    choice = await answer(GREEN, tools=TOOLS, tool_choice=allowed)
    assert calls_in(choice.message) == [("rest", {})]


@pytest.mark.parametrize("family", ["tagged JSON", "tagged parameters"])
async def test_the_usual_tool_loop(family):
    meant = ToolCall("call00001", "brew", {"leaf": 'Earl "Grey"', "cups": 2})
    outputs = [Writer(format_for(family).calls).calls([meant]), "It is ready."]
    engine = ScriptedEngine(outputs, chat_template=FAMILIES[family])
    create, messages = client(engine).chat.completions.create, list(HELLO)
    message = (await create(model="gpt", messages=messages, tools=TOOLS)).choices[0].message
    assert calls_in(message) == [("brew", meant.args)]
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Steeped."}
    reply = await create(model="gpt", messages=[*messages, message, result], tools=TOOLS)
    assert reply.choices[0].message.content == "It is ready."
    assert "Earl" in engine.prompts[1] and "Steeped." in engine.prompts[1]


async def test_no_two_calls_share_an_id():
    made = scripted(GREEN, GREEN)
    replies = [await whole(made, HELLO, tools=TOOLS) for _ in range(2)]
    assert len({reply.choices[0].message.tool_calls[0].id for reply in replies}) == 2


async def test_a_model_without_tools_is_told_to_go_on_when_it_has_to_call_one():
    plain = "{% for one in messages %}<|{{ one.role }}|>{{ one.content }}<|end|>{% endfor %}"
    template = plain + "{% if add_generation_prompt %}<|assistant|>{% endif %}"
    engine = ScriptedEngine([GREEN] * 3 + ["Done."], chat_template=template)
    messages = list(HELLO)
    for tool_choice in ("required", "required", "required", "auto"):
        reply = await whole(client(engine), messages, tools=TOOLS, tool_choice=tool_choice)
        message = reply.choices[0].message
        messages.append(message)
        for made in message.tool_calls or ():
            messages.append({"role": "tool", "tool_call_id": made.id, "content": "Steeped."})
    assert [prompt.count("Do not repeat") for prompt in engine.prompts] == [0, 1, 1, 0]
    assert [prompt.count("in plain words") for prompt in engine.prompts] == [0, 0, 1, 3]


async def test_a_number_in_a_call_keeps_its_digits():
    output = (
        '<tool_call>{"name": "pay", "arguments": {"sum": 0.12345678901234567890123}}</tool_call>'
    )
    choice = await answer(output, tools=[tool("pay", "sum", sum="number")])
    assert "0.12345678901234567890123" in choice.message.tool_calls[0].function.arguments


async def test_a_withdrawn_call_is_never_sent():
    choice = await answer(WRONG, call("boil"), GREEN, tools=TOOLS)
    assert calls_in(choice.message) == [("brew", {"leaf": "green"})]
    assert (choice.finish_reason, choice.message.model_extra) == ("tool_calls", {})


@pytest.mark.parametrize(
    ("words", "content"),
    [
        (["I will brew.", "I will brew."], "I will brew."),
        (["I will brew.", "I will brew. Again."], "I will brew. Again."),
        (["I will brew.", ""], "I will brew."),
        (["I will brew.", "I will try again."], "I will brew.\n\nI will try again."),
        (["One.", "", "One. Two."], "One. Two."),
    ],
)
async def test_the_words_of_a_refused_attempt_stay_and_are_not_repeated(words, content):
    calls = [call("boil")] * (len(words) - 1) + [GREEN]
    outputs = [f"<think>{text}</think>{text}{one}" for text, one in zip(words, calls, strict=True)]
    message = (await answer(*outputs, tools=TOOLS)).message
    assert (message.content, message.reasoning_content) == (content, content)
    assert calls_in(message) == [("brew", {"leaf": "green"})]


async def test_a_call_that_stays_wrong_is_an_error():
    tools = [tool("brew", "leaf", leaf={"not": {"const": 7}})]  # This is checked, not constrained.
    request = {"model": "any", "messages": HELLO, "tools": tools}
    create = scripted(*[WRONG] * 6).chat.completions.create
    error = await refusal(create(**request), openai.InternalServerError)
    assert error.code == "invalid_tool_call" and "leaf" in error.message
    deltas, streamed = await until_it_fails(create(**request, stream=True))
    assert streamed == error and not any(delta.tool_calls for delta in deltas)


async def test_a_wrong_call_after_a_sound_one_is_kept_apart():
    choice = await answer(f"{GREEN}\n{WRONG}\n{MINT}", tools=TOOLS)
    assert [args["leaf"] for _, args in calls_in(choice.message)] == ["green", "mint"]
    (invalid,) = choice.message.invalid_calls
    assert "leaf" in invalid["error"] and "7" in invalid["raw"]


@pytest.mark.parametrize("tool_choice", ["auto", "required"])
async def test_a_call_that_is_cut_off_anywhere_is_not_among_the_calls(tool_choice):
    meant = [("brew", {"leaf": "black"}), ("brew", {"leaf": "a", "cups": 12})]
    output = "\n".join(call(name, **args) for name, args in meant)
    seen = set()
    for limit in range(1, len(output) // 4 + 4):
        choice = await answer(output, tools=TOOLS, tool_choice=tool_choice, max_tokens=limit)
        calls = calls_in(choice.message)
        assert calls == meant[: len(calls)]
        assert choice.finish_reason == "length" or calls == meant
        seen.add((len(calls), "invalid_calls" in choice.message.model_extra))
    assert seen >= {(0, True), (1, True), (2, False)}


@pytest.mark.parametrize("seed", range(25))
async def test_any_script_gives_the_engines_own_calls_both_ways(seed):
    rng = random.Random(seed)
    parts = ["Well. ", "<think>Hm.</think>", GREEN, MINT, WRONG, WRONG, call("boil"), GREEN[:40]]
    outputs = ["".join(rng.choices(parts, k=rng.randint(1, 3))) for _ in range(3)]
    options = {"tools": TOOLS, "max_tokens": rng.choice([15, 40, 400])}
    direct = await ScriptedEngine(outputs).respond(HELLO, **options)
    if direct.invalid_calls and not direct.tool_calls and direct.finish_reason == "stop":
        await refusal(whole(scripted(*outputs), HELLO, **options), openai.InternalServerError)
        return
    choice = await answer(*outputs, **options)
    assert calls_in(choice.message) == [(one.name, one.args) for one in direct.tool_calls]
    assert direct.content in (choice.message.content or "")
    assert (choice.finish_reason == "length") == (direct.finish_reason == "length")
