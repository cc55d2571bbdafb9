"""The demo's chats, on a scripted model."""

import asyncio
import json

import pytest
from demo_doubles import said, saved
from demo_visitor import Visitor

from demo.state.drafts import Draft
from demo.state.settings import Settings
from demo.state.turn import MAX_STEPS
from unbraid import Chat, Error, StorageError
from unbraid.testing import ReplayEngine

CALL = '<tool_call>{"name": "calculate", "arguments": {"expression": "12 x 3"}}</tool_call>'


async def test_a_refused_message_goes_back_to_the_box_and_the_chat_goes_on(visitor):
    chat = await visitor.visit("Hello, Ada.", "Ada.", context=1024)
    await visitor.ask("I am Ada.")
    await visitor.ask("word " * 4000)
    assert visitor.notices[0].startswith("Your message was not sent. It is too long")
    assert chat.draft.text == "word " * 4000
    assert "word" not in visitor.store.records[chat.id].text
    await visitor.ask("Who am I?")
    assert "I am Ada." in visitor.engine.prompts[-1]
    assert visitor.shown == ["I am Ada.", "Hello, Ada.", "Who am I?", "Ada."]
    assert not visitor.notices


@pytest.mark.parametrize("delay", range(12))
async def test_a_message_is_in_the_chat_or_in_the_box_whenever_it_is_stopped(visitor, delay):
    chat = await visitor.visit("Hello there.")
    chat.edit(Draft("Hi"))
    chat.send()
    chat.edit(Draft("More"))
    for _ in range(delay):
        await asyncio.sleep(0)
    chat.stop()
    chat = await visitor.reload()
    assert (visitor.shown[:1], chat.draft.text) in ((["Hi"], "More"), ([], "Hi\nMore"))


async def test_regenerate_repeats_the_request_and_keeps_each_answer(visitor):
    chat = await visitor.visit(CALL, "First.")
    chat.configure(tool_choice="none")
    chat.send_example("Twelve threes?", "calculate")
    await visitor.settle()
    prompts = visitor.engine.prompts
    chat = await visitor.reload(CALL, "Second.", "Yes.")
    await visitor.regenerate()
    assert visitor.engine.prompts == prompts
    assert visitor.shown == ["Twelve threes?", "Second."]
    chat.show_answer(0)
    await visitor.ask("Sure?")
    assert "First." in visitor.engine.prompts[-1]
    assert not any(word in visitor.engine.prompts[-1] for word in ("Second.", "add_days"))
    assert not chat.thread.other_answers


async def test_a_stopped_regeneration_loses_no_answer(visitor):
    chat = await visitor.visit("First.", "Never seen.")
    await visitor.ask("Hi")
    chat.regenerate()
    await asyncio.sleep(0)
    chat.stop()
    await visitor.settle()
    assert (visitor.shown, chat.thread.other_answers) == (["Hi", "First."], [])

    chat = await visitor.reload("Second, at length.")
    visitor.on_event = lambda: chat.turn.is_kept and chat.stop()
    await visitor.regenerate()
    chat = await visitor.reload()
    assert "Second, at length.".startswith(visitor.shown[1])
    chat.show_answer(0)
    await visitor.reload()
    assert visitor.shown == ["Hi", "First."]


async def test_a_failed_engine_keeps_the_answer_and_is_offered_again(visitor):
    await visitor.visit(engine=ReplayEngine(["First.", [Error("The engine's worker died.")]]))
    await visitor.ask("Hi")
    await visitor.regenerate()
    assert visitor.shown == ["Hi", "First."]
    assert visitor.session.status == "No model is loaded"
    assert visitor.session.notices.shown["model"].accept


@pytest.mark.parametrize("is_stored", [False, True])
async def test_settings_and_the_draft_outlast_a_reload(visitor, is_stored):
    chat = await visitor.visit("Hello.")
    if is_stored:
        await visitor.ask("Hi")
    chat.configure(system="Be brief.", tool_choice="required", thinking=False, budget=7)
    chat.edit(Draft("Half a"))
    chat = await visitor.reload()
    assert chat.thread.settings == Settings("Be brief.", "required", thinking=False, budget=7)
    assert chat.draft.text == "Half a"


async def test_settings_and_drafts_belong_to_their_chat(visitor):
    own = await visitor.visit("Hello.", "Arr.", "Yes.")
    own.configure(system="Be brief.")
    await visitor.ask("Hi")
    own.edit(Draft("Half a"))
    await visitor.drop("pirate.json", saved(said("Ahoy", "Ahoy.", system="Be a pirate.")))
    assert not visitor.chat.draft
    visitor.chat.configure(budget=5)
    await visitor.ask("Well?")
    assert "Be a pirate." in visitor.engine.prompts[-1]
    visitor.session.open()
    assert visitor.chat.thread.settings == Settings("Be brief.", budget=5)
    visitor.session.open(own.id)
    await visitor.settle()
    assert visitor.chat.thread.settings == Settings("Be brief.")
    assert visitor.chat.draft.text == "Half a"


async def test_a_message_goes_to_the_chat_that_was_named_last(visitor):
    first = await visitor.visit("One.", "Two, at length.", "Three.")
    await visitor.ask("A")
    visitor.session.open()
    second = visitor.chat

    def leave():
        visitor.on_event = lambda: None
        visitor.session.open(first.id)
        visitor.chat.edit(Draft("C"))
        visitor.chat.send()

    visitor.on_event = leave
    await visitor.ask("B")
    assert visitor.shown == ["A", "One.", "C", "Three."]
    assert visitor.store.records[second.id].messages[0]["content"] == "B"
    assert len(visitor.store.records) == 2


async def test_the_step_limit_is_said_and_the_chat_goes_on(visitor):
    chat = await visitor.visit(*[CALL] * MAX_STEPS, "Done.")
    await visitor.ask("Twelve threes?")
    answer = chat.thread.entries[1]
    assert answer.ending == "max_steps"
    assert [len(step.results) for step in answer.steps] == [1] * (MAX_STEPS - 1) + [0]
    await visitor.ask("Stop that.")
    chat = await visitor.reload()
    assert [entry.ending for entry in chat.thread.entries[1::2]] == ["max_steps", "stop"]


async def test_a_refused_attempt_is_a_step_of_its_own(visitor):
    chat = await visitor.visit(CALL.replace("calculate", "multiply"), CALL, "36.")
    await visitor.ask("Twelve threes?")
    steps = chat.thread.entries[1].steps
    assert [(bool(step.refusal), len(step.results)) for step in steps] == [(1, 0), (0, 1), (0, 0)]


async def test_an_export_holds_everything_and_is_still_a_saved_chat(visitor):
    chat = await visitor.visit("First.", "Second.")
    chat.configure(system="Be brief.", budget=3)
    await visitor.ask("What is 1/2: a half?")
    await visitor.regenerate()
    name, text = chat.export()
    assert name == "What is 1 2 a half.json"
    assert Chat.from_json(visitor.engine, text).messages == chat.thread.messages
    other = Visitor()
    await other.visit()
    await other.drop(name, text.encode("utf-8-sig"))
    assert other.chat.thread.state == chat.thread.state
    assert other.shown == visitor.shown


def with_reply(**fields):
    return saved([*said("Hi"), {"role": "assistant", "content": "", **fields}])


@pytest.mark.parametrize(
    "data",
    [
        b"{",
        b"\xff\x00",
        b"[]",
        saved([{"role": "user"}]),
        saved([{"role": "user", "content": "Hi", "passages": [1]}]),
        saved(said("Hi"), tokens_per_char=float("nan")),
        with_reply(invalid_calls=[{"id": "1"}]),
        with_reply(invalid_calls="x"),
        with_reply(finish_reason=["stop"]),
        with_reply(note="\ud800"),
        saved(said("Hi"), demo={"settings": {"budget": "many"}}),
        saved(said("Hi"), demo={"settings": {"colour": "red"}}),
        saved(said("Hi"), demo={"other_answers": [[{"role": "assistant", "content": 1}]]}),
        saved(said("Hi"), demo={"other_answers": [said("Hi")]}),
        saved(said("Hi"), demo={"other_answers": [[]]}),
    ],
    ids=lambda data: str(data[-50:]),
)
async def test_a_damaged_import_is_refused_before_it_is_stored(visitor, data):
    await visitor.visit()
    await visitor.drop("chat.json", data)
    assert visitor.notices[0].startswith("chat.json was not imported. Th")
    assert not visitor.store.records


async def test_a_chat_that_cannot_be_stored_is_kept_until_it_can(visitor):
    chat = await visitor.visit("One.", "Two.")
    visitor.store.error = StorageError("The browser's storage is full.")
    await visitor.ask("A")
    assert visitor.notices == ["This chat is not saved. The browser's storage is full."]
    assert json.loads(chat.export()[1])["messages"] == said("A", "One.")
    visitor.store.error = None
    await visitor.ask("B")
    assert visitor.store.records[chat.id].messages == said("A", "One.", "B", "Two.")
    assert not visitor.notices


async def test_an_unknown_address_gives_the_new_chat_with_its_draft(visitor):
    (await visitor.visit()).edit(Draft("Half a"))
    chat = await visitor.visit(id="gone")
    assert (chat.id, chat.draft.text) == ("", "Half a")
    assert "not stored in this browser" in visitor.notices[0]
