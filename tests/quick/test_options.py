"""Continued messages, plain prompts, logprobs, parallel calls, and the options of `Chat`."""

import asyncio
import json
from functools import partial

import pytest
from families import FAMILIES
from helpers import HELLO, TOOLS, call, calls, collect
from openai.types.chat import ChatCompletionMessage

from unbraid import Chat, Token, UsageError
from unbraid.testing import ReplayEngine, ScriptedEngine


def said(text):
    return [*HELLO, {"role": "assistant", "content": text}]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("start", "rest"), [("Once upon", " a time"), ("List: \n", "\n- a")])
async def test_a_last_message_is_continued_with_its_white_space(family, start, rest):
    engine = ScriptedEngine([rest], chat_template=FAMILIES[family])
    reply = await engine.respond(said(start), continue_final_message=True)
    assert engine.prompts[0].endswith(start)
    assert (reply.content, reply.reasoning_content) == (rest, "")


async def test_a_continued_fence_keeps_a_call_as_text():
    engine, rest = ScriptedEngine([call("rest") + "\n```"]), call("rest") + "\n```"
    reply = await engine.respond(said("So:\n```\n"), tools=TOOLS, continue_final_message=True)
    assert (reply.content, reply.tool_calls) == (rest, [])


async def test_a_chat_makes_a_reply_that_was_cut_off_longer():
    chat = Chat(ScriptedEngine(["Once upon a time", "n a time"]), auto_warm=False)
    await chat.send("Hello", max_tokens=2)
    await chat.send(None, continue_final_message=True)
    assert chat.messages == said("Once upon a time")


def test_only_an_assistants_text_is_continued():
    engine = ScriptedEngine([])
    with pytest.raises(UsageError, match="Only an assistant's"):
        engine.respond(HELLO, continue_final_message=True)
    with pytest.raises(UsageError, match="under a schema"):
        engine.respond(said("4"), schema=int, continue_final_message=True)


async def test_a_plain_prompt_gets_no_template():
    engine = ScriptedEngine([" 3, 4, 5"])
    *tokens, usage = await collect(engine.complete("1, 2,", stop=", 4"))
    assert (tokens, usage.finish_reason, engine.prompts) == ([Token(" 3")], "stop", ["1, 2,"])
    with pytest.raises(UsageError, match="not empty"):
        engine.complete("")


async def test_logprobs_are_those_of_the_answers_tokens():
    pieces = ["<think>", "Yes", "</think>", "\n\n", "Yes", ".\n", "So", "\n", call("rest")]
    reply = await ReplayEngine([pieces]).respond(HELLO, tools=TOOLS, logprobs=1)
    assert [token.text for token in reply.logprobs] == ["Yes", ".\n", "So"]


async def test_no_text_is_supplied_when_logprobs_are_wanted():
    answer = '{"a_long_key": 1, "another_key": 2}'
    schema = {"properties": {key: {"type": "integer"} for key in json.loads(answer)}}
    schema |= {"type": "object", "required": [*schema["properties"]]}
    reply = await ScriptedEngine([answer]).respond(HELLO, schema=schema, logprobs=0)
    assert "".join(token.text for token in reply.logprobs) == reply.content == answer


@pytest.mark.parametrize(
    ("choice", "parallel", "count"),
    [("auto", None, 2), ("auto", False, 1), ("required", None, 1), ("required", True, 2)],
)
async def test_a_reply_has_one_call_or_several(choice, parallel, count):
    engine = ScriptedEngine([call("brew", leaf="mint") + "\n\n" + call("rest")])
    reply = await engine.respond(HELLO, tools=TOOLS, tool_choice=choice, parallel_calls=parallel)
    assert calls(reply) == [("brew", {"leaf": "mint"}), ("rest", {})][:count]
    assert (reply.invalid_calls, reply.finish_reason) == ([], "stop")


async def test_a_chats_sampling_is_the_default_of_each_send():
    chat = Chat(ScriptedEngine(["abcdefghijkl"] * 3), max_tokens=1)
    replies = [await chat.send("Hi", max_tokens=limit) for limit in (None, 2)]
    replies.append(await Chat.from_json(chat.engine, chat.to_json(), max_tokens=1).send("Hi"))
    assert [reply.content for reply in replies] == ["abcd", "abcdefgh", "abcd"]
    with pytest.raises(UsageError, match="no option 'temprature'"):
        Chat(chat.engine, temprature=0)


def waiting_chat():
    """Its first call ends only after its second has."""
    second_ran = asyncio.Event()

    async def first():
        await second_ran.wait()
        return "one"

    async def second():
        second_ran.set()
        return "two"

    async def never():
        await asyncio.Event().wait()

    outputs = [call("first") + call("second"), "Done.", call("never") + call("second")]
    return Chat(
        ScriptedEngine(outputs), tools=[first, second, never], concurrent_tools=True
    ), second_ran


async def test_calls_run_together_and_a_stop_keeps_what_has_finished():
    chat, second_ran = waiting_chat()
    events = await asyncio.wait_for(collect(chat.send("Go")), 60)
    assert [event.content for event in events if event.kind == "tool_result"] == ["one", "two"]

    second_ran.clear()
    turn = asyncio.ensure_future(chat.send("Again"))
    await second_ran.wait()
    turn.cancel()
    await asyncio.wait([turn])
    interrupted, finished = (message["content"] for message in chat.messages[-3:-1])
    assert ("interrupted" in interrupted, finished) == (True, "two")


async def test_an_sdks_message_objects_are_messages():
    made = {"id": "c1", "type": "function", "function": {"name": "rest", "arguments": "{}"}}
    message = ChatCompletionMessage(role="assistant", tool_calls=[made])
    mixed = {"role": "assistant", "tool_calls": message.tool_calls}
    result = {"role": "tool", "tool_call_id": "c1", "content": "Rested."}
    engine = ScriptedEngine(["a", "b", "c"])
    await engine.respond([*HELLO, {"role": "assistant", "tool_calls": [made]}, result])
    await engine.respond([*HELLO, mixed, result])
    chat = Chat(engine, messages=HELLO)
    chat.messages.extend([message, result])
    await chat.send(None)
    assert engine.prompts[0] == engine.prompts[1] == engine.prompts[2]
    assert Chat.from_json(engine, chat.to_json()).messages == chat.messages


@pytest.mark.parametrize("tools", [len, "brew", TOOLS[0]])
def test_one_tool_in_place_of_a_list_is_refused(tools):
    engine = ScriptedEngine([])
    for offer in (partial(Chat, engine), partial(engine.generate, HELLO)):
        with pytest.raises(UsageError, match="tools must be a list"):
            offer(tools=tools)
