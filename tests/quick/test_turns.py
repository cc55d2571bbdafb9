"""What a caller may do between turns and inside one."""

import asyncio
import gc

import pytest
from families import FAMILIES
from helpers import HELLO, TOOLS, call, calls, collect, roles, tool

from unbraid import Chat, ParseResult, UsageError, parse_tool_calls
from unbraid.testing import ReplayEngine, ScriptedEngine


def soon(awaitable):
    """Turns a hang into a failure, without moving the work to another task."""

    async def bounded():
        async with asyncio.timeout(20):
            return await awaitable

    return bounded()


@pytest.mark.parametrize(
    ("verdict", "shown"),
    [("no", "The reason: no"), ("", "refused"), (1, "refused"), (None, "refused"), (True, "ran")],
)
async def test_only_true_approves(verdict, shown):
    ran = []

    def go():
        ran.append(1)
        return "It ran."

    engine = ScriptedEngine([call("go"), ""])
    await Chat(engine, tools=[go], approve=lambda call: verdict).send("Go.")
    assert bool(ran) == (verdict is True)
    assert shown in engine.prompts[1]


async def test_the_system_message_and_the_tools_change_between_turns():
    engine = ScriptedEngine(["One.", "Two.", "Three."])
    chat = Chat(engine, system="Be brief.")
    await chat.send("1")
    chat.system, chat.tools = "Be kind.", TOOLS
    async for _ in chat.send("2"):
        with pytest.raises(UsageError, match="between turns"):
            chat.system = "Be loud."
    assert (chat.system, chat.tools[0].name) == ("Be kind.", "brew")
    chat.system = chat.tools = None
    await chat.send("3")
    shown = [[word for word in ("brief", "kind", "brew") if word in one] for one in engine.prompts]
    assert shown == [["brief"], ["kind", "brew"], []]
    assert roles(chat) == ["user", "assistant"] * 3


@pytest.mark.parametrize("when", ["on the event", "on the event, then leaving", "after leaving"])
async def test_a_result_may_be_given_as_soon_as_its_call_is_seen(when):
    chat = Chat(ScriptedEngine([call(leaf="mint"), "Done."]), tools=TOOLS)
    turn = chat.send("Tea?")
    async for event in turn:
        if event.kind == "tool_call":
            made = event
            if when != "after leaving":
                chat.add_result(made, "Brewed.")
            if when != "on the event":
                break
    if when == "after leaving":
        await turn.aclose()
        chat.add_result(made, "Brewed.")
    assert (await soon(chat.send(None))).content == "Done."
    assert roles(chat) == ["user", "assistant", "tool", "assistant"]
    assert chat.messages[2]["content"] == "Brewed."


async def test_a_result_for_a_call_that_is_asked_for_again_or_cut_off_is_not_kept():
    chat = Chat(ScriptedEngine([call(leaf=1), call(leaf="mint"), call(leaf="sage")]), tools=TOOLS)
    for options in ({}, {"max_tokens": 12}):
        async for event in chat.send("Tea?", **options):
            if event.kind == "tool_call":
                chat.add_result(event, event.error or "Brewed.")
    assert [one["content"] for one in chat.messages if one["role"] == "tool"] == ["Brewed."]


async def test_the_history_can_be_edited_on_the_line_after_a_break():
    engine = ScriptedEngine(["A long, long answer.", "Another long answer.", "Short."])
    chat = Chat(engine)
    async for _ in chat.send("First"):
        break
    del chat.messages[-2:]
    async for _ in chat.send("Second"):
        break
    assert [one["content"] for one in chat.messages] == ["Second", "Anot"]
    chat.messages = [{"role": "user", "content": "Third"}]
    await chat.send(None)
    assert [one["content"] for one in chat.messages] == ["Third", "Short."]
    assert "First" not in engine.prompts[1]


async def test_a_message_that_is_too_long_is_not_kept_if_the_loop_is_left_at_the_error():
    chat = Chat(ScriptedEngine([], context=100))
    async for event in chat.send("word " * 200):
        assert "too long" in event.message
        break
    assert chat.messages == []


async def test_a_wrong_edit_result_or_hook_is_named():
    chat = Chat(ScriptedEngine([]), messages=HELLO)
    with pytest.raises(UsageError, match="needs the ToolCall"):
        chat.add_result("call00001", "Brewed.")
    with pytest.raises(UsageError, match="approve must be a function"):
        Chat(chat.engine, approve=True)
    chat.messages.append({"content": "No role."})
    with pytest.raises(UsageError, match=r"messages\[1\] has the role None"):
        await chat.send("Hi")


async def test_a_result_that_is_given_early_takes_the_place_of_running_the_tool():
    def brew(leaf: str):
        return f"Real {leaf}."

    chat = Chat(ScriptedEngine([call(leaf="mint") + call(leaf="sage"), "Done."]), tools=[brew])
    async for event in chat.send("Tea?"):
        if event.kind == "tool_call" and event.args["leaf"] == "mint":
            chat.add_result(event, "Cached.")
    assert [one["content"] for one in chat.messages[2:]] == ["Cached.", "Real sage.", "Done."]


@pytest.mark.parametrize("outer", ["generate", "respond", "send"])
async def test_another_generation_may_be_awaited_inside_a_streams_loop(outer):
    engine = ScriptedEngine(["The outer reply.", "Inner."])
    stream = Chat(engine).send("Hi") if outer == "send" else getattr(engine, outer)(HELLO)
    events, inner = [], None
    async for event in stream:
        events.append(event)
        inner = inner or await soon(Chat(engine).send("Hi"))
    assert (ParseResult.from_events(events).content, inner.content) == (
        "The outer reply.",
        "Inner.",
    )


@pytest.mark.parametrize("outer", ["generate", "respond", "send"])
async def test_leaving_a_streams_loop_stops_the_backend(outer):
    endless = (f"Word {number}. " for number in range(10_000))
    engine = ReplayEngine([endless, "Next."])
    stream = Chat(engine).send("Hi") if outer == "send" else getattr(engine, outer)(HELLO)
    async for _ in stream:
        break
    assert (await engine.respond(HELLO)).content == "Next."
    assert len(list(endless)) > 9_900


async def test_a_send_from_inside_the_same_chats_turn_is_refused():
    async def ask():
        return await asyncio.gather(chat.send("From a tool."))

    chat = Chat(ScriptedEngine([call("ask"), "Done.", "More."]), tools=[ask])
    async for _ in chat.send("Hi"):
        with pytest.raises(UsageError, match="inside a turn"):
            await soon(chat.send("From the loop."))
    assert "inside a turn" in chat.messages[2]["content"]
    assert (await chat.send("After it.")).content == "More."
    assert roles(chat).count("user") == 2


async def test_a_stream_owns_its_format():
    output = "<use>put<k>code</k><v>12</v></use>"
    engine = ScriptedEngine([output], chat_template=FAMILIES["keys and values"])
    first = engine.generate(HELLO, tools=[tool("put", code="string")])
    engine.generate(HELLO, tools=[tool("put", code="integer")])
    events = await collect(parse_tool_calls(first, engine))
    assert calls(ParseResult.from_events(events)) == [("put", {"code": "12"})]


async def test_an_awaited_result_says_how_it_ended():
    chat = Chat(ScriptedEngine(["A long, long answer.", "Short."]))
    cut, whole = await chat.send("1", max_tokens=2), await chat.send("2")
    assert (cut.content, cut.finish_reason, cut.usage.output_tokens) == ("A long, ", "length", 2)
    assert (whole.finish_reason, whole.usage.finish_reason) == ("stop", "stop")


async def test_a_stopped_reply_keeps_its_unfinished_call():
    chat = Chat(ScriptedEngine([call(leaf="mint" * 20)]), tools=TOOLS)
    turn = chat.send("Tea?")
    async for event in turn:
        if event.kind == "tool_call_delta":
            break
    await turn.aclose()
    assert turn.result.finish_reason == chat.messages[1]["finish_reason"] == "cancelled"
    assert chat.messages[1]["invalid_calls"][0]["name"] == "brew"


async def test_respond_keeps_no_history_and_runs_no_tool():
    def brew(leaf: str):
        raise AssertionError

    engine, messages = ScriptedEngine([call(leaf="mint"), "Hi."]), list(HELLO)
    assert calls(await engine.respond(messages, tools=[brew])) == [("brew", {"leaf": "mint"})]
    await engine.respond(messages, tools=[brew])
    assert (messages, engine.prompts[0]) == (HELLO, engine.prompts[1])


async def test_closing_a_turn_that_another_task_reads_says_what_to_do():
    has_begun = asyncio.Event()

    async def rest():
        has_begun.set()
        await asyncio.Future()

    chat = Chat(ScriptedEngine([call("rest")]), tools=[rest])
    turn = chat.send("Rest.")
    reading = asyncio.ensure_future(turn)
    await has_begun.wait()
    with pytest.raises(UsageError, match="cancel the task"):
        await turn.aclose()
    reading.cancel()
    await asyncio.wait([reading])
    assert "interrupted" in chat.messages[2]["content"]


async def test_a_turn_that_is_awaited_straight_after_a_break_goes_on_without_an_error():
    errors = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
    turn = Chat(ScriptedEngine(["word " * 20])).send("Hello")
    async for _ in turn:
        break
    assert (await turn).content == "word " * 20
    gc.collect()  # A task that has failed unseen is reported when it is collected.
    assert not errors
