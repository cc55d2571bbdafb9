"""The tool loop, the history and saves, on a replayed model and on a steered one."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from families import FAMILIES, PLAIN
from helpers import TOOLS, call, collect, roles

from unbraid import Chat, Error, GenerationError, Tool, Usage, UsageError, parse
from unbraid.testing import ReplayEngine, ScriptedEngine


@pytest.fixture(params=[ReplayEngine, ScriptedEngine])
def make_engine(request):
    return request.param


@pytest.fixture
def brew():
    def brew(leaf: str) -> str:
        """Make tea."""
        brew.made.append(leaf)
        return f"{leaf} tea" if leaf != "oak" else 1 / 0

    brew.made = []
    return brew


async def test_calls_run_and_their_results_go_back(make_engine, brew):
    engine = make_engine([f"<think>Why.</think>{call(leaf='mint')}{call(leaf='sage')}", "Done."])
    chat = Chat(engine, system="Be brief.", tools=[brew])
    turn = chat.send("Tea?")
    events = await collect(turn)
    assert [one.content for one in events if one.kind == "tool_result"] == ["mint tea", "sage tea"]
    assert (turn.result.content, events[-1].kind) == ("Done.", "usage")
    assert roles(chat) == ["system", "user", "assistant", "tool", "tool", "assistant"]
    assert (chat.messages[2]["reasoning_content"], chat.messages[2]["content"]) == ("Why.", "")
    assert "sage tea" in engine.prompts[1]


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (call("steep"), "no tool 'steep'. The tools are: brew"),
        (call(leaf=1), "arguments.leaf must be string"),
        (call(leaf="oak"), "ZeroDivisionError"),
        ("<tool_call>{oops}</tool_call>", "unreadable"),
    ],
)
async def test_a_failure_becomes_a_result_for_the_model(brew, output, cause):
    engine = ReplayEngine([output, "Sorry."])
    events = await collect(Chat(engine, tools=[brew]).send("Tea?"))
    (result,) = (event for event in events if event.kind == "tool_result")
    assert result.is_error
    assert cause in result.content
    assert cause in engine.prompts[1]


async def test_the_approval_hook_decides_each_call(make_engine, brew):
    async def approve(call):
        return call.args["leaf"] == "mint"

    chat = Chat(
        make_engine([call(leaf="sage") + call(leaf="mint"), ""]), tools=[brew], approve=approve
    )
    await chat.send("Tea?")
    assert brew.made == ["mint"]
    assert "refused" in chat.messages[2]["content"]


async def test_the_last_steps_calls_are_returned_for_the_caller(make_engine, brew):
    chat = Chat(make_engine([call(leaf="mint"), "Done."]), tools=[brew])
    reply = await chat.send("Tea?", max_steps=1)
    assert (brew.made, reply.tool_calls[0].args) == ([], {"leaf": "mint"})
    chat.add_result(reply.tool_calls[0], {"ok": True})
    assert (await chat.send(None)).content == "Done."
    assert chat.messages[2]["content"] == '{"ok": true}'


async def test_definitions_work_with_and_without_a_function(make_engine):
    mcp = {"name": "jot", "inputSchema": TOOLS[1]["function"]["parameters"]}
    tools = [TOOLS[0], Tool(lambda text: text.upper(), mcp)]
    chat = Chat(make_engine([call("jot", text="a"), call(leaf="mint"), "Hi."]), tools=tools)
    assert (await chat.send("Go")).tool_calls[0].name == "brew"
    assert chat.messages[2]["content"] == "A"
    await chat.send("Never mind")
    assert "not run" in chat.messages[4]["content"]
    ids = [one["tool_calls"][0]["id"] for one in chat.messages if "tool_calls" in one]
    assert len(set(ids)) == 2


@pytest.mark.parametrize("end", [Usage(finish_reason="length"), Error("Lost.")])
async def test_nothing_runs_from_a_turn_that_was_cut_off(brew, end):
    chat = Chat(
        ReplayEngine([["Sure.", call(leaf="mint"), call(leaf="x")[:51], end]]), tools=[brew]
    )
    assert (await collect(chat.send("Tea?")))[-1] == end
    assert brew.made == []
    assert roles(chat) == ["user", "assistant", "tool", "assistant"]
    assert chat.messages[1]["content"] == "Sure."
    assert chat.messages[1]["invalid_calls"][0]["raw"].startswith('{"name": "brew"')


async def test_leaving_the_loop_keeps_what_was_written_and_runs_nothing(make_engine, brew):
    chat = Chat(make_engine([f"Sure.{call(leaf='mint')} and more", "Hi."]), tools=[brew])
    turn = chat.send("Tea?")
    async for event in turn:
        if event.kind == "tool_call":
            break
    assert chat.messages[1]["content"] == "Sure."
    assert (await chat.send("Again")).content == "Hi."
    assert roles(chat) == ["user", "assistant", "tool", "assistant", "user", "assistant"]
    assert brew.made == []


async def test_cancelling_during_a_tool_leaves_a_whole_history(make_engine):
    started = asyncio.Event()

    async def wait():
        started.set()
        await asyncio.Event().wait()

    chat = Chat(make_engine([call("wait")]), tools=[wait])
    task = asyncio.ensure_future(chat.send("Go"))
    await started.wait()
    assert "interrupted" in json.loads(chat.to_json())["messages"][2]["content"]
    task.cancel()
    await asyncio.wait([task])
    assert roles(chat) == ["user", "assistant", "tool", "assistant"]
    assert "interrupted" in chat.messages[2]["content"]
    assert "not run" not in chat.messages[2]["content"]


async def test_an_engines_error_is_raised_when_awaited():
    chat = Chat(ReplayEngine([["Hal", "f", Error("Lost.")]]))
    with pytest.raises(GenerationError, match="Lost"):
        await chat.send("Hi")
    assert chat.messages[1]["content"] == "Half"


async def test_overlapping_sends_queue(make_engine):
    chat = Chat(make_engine(["One is long", "Two"]))
    await asyncio.gather(chat.send("1"), chat.send("2"))
    assert [one["content"] for one in chat.messages] == ["1", "One is long", "2", "Two"]


async def test_tool_choice_none_hides_the_tools_and_runs_nothing(make_engine, brew):
    engine = make_engine([call(leaf="mint")])
    reply = await Chat(engine, tools=[brew]).send("Tea?", tool_choice="none")
    assert (reply.tool_calls, brew.made, "brew" in engine.prompts[0]) == ([], [], False)


async def test_a_model_without_tools_gets_them_only_through_chat(make_engine, brew):
    engine = make_engine([call(leaf="mint"), "Done."], chat_template=PLAIN)
    with pytest.raises(UsageError, match="Use Chat"):
        engine.generate([{"role": "user", "content": "Tea?"}], tools=TOOLS)
    await Chat(engine, tools=[brew]).send("Tea?")
    assert "Make tea." in engine.prompts[0]
    assert "mint tea" in engine.prompts[1]


async def test_a_structured_answer_is_checked():
    @dataclass
    class Cup:
        size: int

    chat = Chat(ReplayEngine(['<think>Hm.</think>{"size": 2}', '{"size": "big"}']))
    assert (await chat.send("Cup?", schema=Cup)).value == Cup(2)
    with pytest.raises(GenerationError, match=r"answer\.size must be integer"):
        await chat.send("Cup?", schema=Cup)


@pytest.mark.parametrize(
    "options",
    [
        {"tool_choice": "steep"},
        {"max_steps": 0},
        {"thinking_budget": -1},
        {"top_p": 2},
        {"stop": 3},
        {"heat": 1},
    ],
)
def test_a_wrong_option_is_named_at_once(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        Chat(ReplayEngine([])).send("Hi", **options)


async def test_an_engines_stream_is_self_contained(make_engine):
    engine = make_engine(["Why.</think>So."], chat_template=FAMILIES["open reasoning"])
    events = await collect(engine.generate([{"role": "user", "content": "Hi"}]))
    output = "".join(event.text for event in events[:-1])
    assert (output, parse(output, engine).content) == ("<think>Why.</think>So.", "So.")


async def test_old_turns_leave_the_prompt_whole_and_stay_in_the_history(make_engine, brew):
    engine = make_engine([call(leaf="mint"), "Done."] * 12, context=400)
    chat = Chat(engine, system="Be brief.", tools=[brew])
    events = [event for n in range(12) for event in await collect(chat.send(f"Turn {n}."))]
    dropped = [event.dropped for event in events if event.kind == "context_trimmed"]
    assert dropped
    assert all(count % 4 == 0 for count in dropped)
    assert len(chat.messages) == 1 + 12 * 4
    assert "Turn 0." not in engine.prompts[-1]
    for prompt in engine.prompts:
        assert "Be brief." in prompt
        assert prompt.count("<tool_call>") == prompt.count("mint tea")


async def test_one_message_too_long_is_refused_and_blocks_nothing(make_engine):
    engine = make_engine(["One.", "Two."], context=100)
    chat = Chat(engine)
    await chat.send("First")
    with pytest.raises(GenerationError, match="too long"):
        await chat.send("word " * 200)
    await chat.send("Second")
    assert "First" in engine.prompts[-1]
    assert len(chat.messages) == 4


async def test_a_restored_chat_renders_the_same_prompt_and_moves_to_any_model(make_engine, brew):
    dated = "{{ strftime_now('%d %B %Y') }}" + FAMILIES["tagged JSON"]
    first = make_engine([f"<think>é</think>{call(leaf='mint')}", "Done.", ""], chat_template=dated)
    chat = Chat(first, system="Be brief.", tools=[brew])
    await chat.send("Tea?")
    saved = chat.to_json()
    await chat.send("More?")
    second = make_engine(["", ""], chat_template=dated)
    as_windows_saves = json.dumps(json.loads(saved), indent=1).replace("\n", "\r\n")
    await Chat.from_json(second, as_windows_saves.encode("utf-8-sig"), tools=[brew]).send("More?")
    assert second.prompts[0] == first.prompts[-1]
    for source in (*FAMILIES.values(), PLAIN):
        other = make_engine([""], chat_template=source)
        await Chat.from_json(other, saved, tools=[brew]).send("More?")
        assert "mint tea" in other.prompts[0]


# Release 0.1.0 wrote this: reasoning, calls, a failed tool, a cut-off reply and a trimmed window.
SAVED = (Path(__file__).parents[1] / "stored/chat-1.json").read_text(encoding="utf-8")
VERSION_1 = json.loads(SAVED)


async def test_a_save_of_the_first_release_opens_whole_and_goes_on(brew):
    engine = ScriptedEngine(["Yes."], context=VERSION_1["context"])
    chat = Chat.from_json(engine, SAVED, tools=[brew], auto_warm=False)
    assert json.loads(chat.to_json()) == VERSION_1
    assert (await chat.send("Still there?")).content == "Yes."
    assert chat.messages[:-2] == VERSION_1["messages"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not valid JSON"),
        ("[]", "not a saved chat"),
        (json.dumps(VERSION_1 | {"version": 3}), "newer"),
        (json.dumps(VERSION_1 | {"date": 3}), "damaged: date"),
        (json.dumps(VERSION_1 | {"messages": [{}]}), r"damaged: messages\[0\]"),
    ],
)
def test_a_bad_save_is_explained(text, cause):
    with pytest.raises(UsageError, match=cause):
        Chat.from_json(ReplayEngine([]), text)
