"""The demo's state, on a scripted model."""

import asyncio
import json

import pictures
import pytest
from demo_doubles import Documents, Embedder, Memory, Store, file, said, saved, until

import unbraid
from demo.state import catalog
from demo.state.drafts import Draft
from demo.state.entries import Question
from demo.state.session import Session
from demo.state.settings import Settings
from demo.state.turn import MAX_STEPS
from unbraid import Chat, Error, LoadError, ParseResult, Progress, StorageError, presets, storage
from unbraid.testing import ReplayEngine, ScriptedEngine

CALL = '<tool_call>{"name": "calculate", "arguments": {"expression": "12 x 3"}}</tool_call>'


class Visitor:
    """Keeps what a browser would keep over a reload."""

    def __init__(self):
        self.store, self.documents, self.memory = Store(), Documents(), Memory()
        self.on_event = lambda: None

    async def visit(self, *outputs, id="", engine=None, **options):
        stores = self.store, self.documents, self.memory
        self.session = Session(*stores, id, lambda: None, lambda: self.on_event())
        self.engine = self.session.models.engine = engine or ScriptedEngine(outputs, **options)
        self.engine.supports_images = False
        await self.settle()
        return self.chat

    async def reload(self, *outputs):
        await self.settle()
        return await self.visit(*outputs, id=self.chat.id)

    async def settle(self):
        await until(lambda: len(asyncio.all_tasks()) == 1)
        await asyncio.sleep(0)
        await until(lambda: len(asyncio.all_tasks()) == 1)

    async def ask(self, text):
        self.chat.edit(Draft(text))
        self.chat.send()
        await self.settle()

    async def regenerate(self):
        self.chat.regenerate()
        await self.settle()

    async def drop(self, name, data):
        self.session.add([file(name, data)])
        await self.settle()

    @property
    def chat(self):
        return self.session.chat

    @property
    def shown(self):
        return [
            entry.text
            if isinstance(entry, Question)
            else ParseResult.from_events(entry.events).content
            for entry in self.chat.thread.entries
        ]

    @property
    def notices(self):
        return [notice.text for notice in self.session.notices.shown.values()]


@pytest.fixture
def visitor():
    return Visitor()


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


@pytest.fixture
def loads(monkeypatch):
    """The names that were loaded. A name says at which stage its load fails or hangs."""
    names = []

    async def load(model, on_progress, **_):
        names.append(model if isinstance(model, str) else model[0].name)
        for stage in ("download", "load", "ready"):
            on_progress(Progress(stage, 0, 1))
            if names[-1] == f"fails in {stage}":
                raise LoadError("It is gated. Pass an access token as load(..., token=...).")
            if names[-1] == f"hangs in {stage}":
                await asyncio.Event().wait()
        return ScriptedEngine(["Hello."])

    monkeypatch.setattr(unbraid, "load", load)
    return names


@pytest.mark.parametrize("stage", ["download", "load"])
@pytest.mark.parametrize("how", ["fails", "hangs"])
async def test_the_working_model_outlasts_a_load_that_does_not_end(visitor, loads, how, stage):
    await visitor.visit()
    models, name = visitor.session.models, f"{how} in {stage}"
    models.pick("good")
    await visitor.settle()
    models.pick(name)
    await until(lambda: name in loads)
    if how == "hangs":
        assert visitor.session.status == "Loading the model…"
        models.cancel()
    await visitor.ask("Hi")
    assert loads == ["good", name] + ["good"] * (stage == "load")
    assert visitor.shown == ["Hi", "Hello."]
    assert visitor.notices == [f"{name} could not be loaded. It is gated."] * (how == "fails")


async def test_a_reload_says_that_a_model_from_disk_is_gone(visitor, loads):
    await visitor.visit()
    await visitor.drop("mine.gguf", b"")
    await visitor.reload()
    visitor.session.models.start()
    await visitor.settle()
    assert visitor.notices[0].startswith("mine.gguf was a file on this device")


async def test_the_page_opens_on_a_model_that_chats(visitor, loads, monkeypatch):
    monkeypatch.setattr(
        storage, "bundled_models", lambda: {"minilm": presets.minilm, "a": "a.gguf"}
    )
    await visitor.visit()
    visitor.session.models.start()
    await visitor.settle()
    assert loads == ["a.gguf"]


async def test_an_unknown_address_gives_the_new_chat_with_its_draft(visitor):
    (await visitor.visit()).edit(Draft("Half a"))
    chat = await visitor.visit(id="gone")
    assert (chat.id, chat.draft.text) == ("", "Half a")
    assert "not stored in this browser" in visitor.notices[0]


async def test_a_partly_downloaded_preset_is_listed_as_itself(monkeypatch):
    source, parts = presets.qwen3_0_6b.source, "http://127.0.0.1/a-0000{}-of-00002.gguf"

    async def cached_models():
        files = [(source, False), (parts.format(1), True), (parts.format(2), True)]
        files += [(presets.smolvlm_256m.source, True), (presets.smolvlm_256m.projector, True)]
        return [storage.CachedModel(url, 5, complete) for url, complete in files]

    monkeypatch.setattr(storage, "cached_models", cached_models)
    monkeypatch.setattr(unbraid._browser, "site", lambda: None)
    monkeypatch.setattr(unbraid._browser, "absolute", lambda url: url)
    cached = {one.name: one.cached for one in await catalog.listings({}) if one.cached}
    assert cached == {
        "qwen3_0_6b": "partly cached",
        "smolvlm_256m": "cached",
        parts.format(1): "cached",
    }
    assert catalog.name_of_address(source) == "qwen3_0_6b"


@pytest.fixture
def cache(monkeypatch):
    """The embedders that were loaded, and so are cached."""
    loaded = []

    async def load_embedder(model, on_progress):
        loaded.append(model)
        return Embedder()

    async def is_cached(model):
        return model in loaded

    monkeypatch.setattr(unbraid, "load_embedder", load_embedder)
    monkeypatch.setattr(storage, "is_cached", is_cached)
    return loaded


async def test_files_wait_for_the_embedder_and_then_reach_the_prompt(visitor, cache):
    await visitor.visit()
    await visitor.drop("fox.md", "The fox lives in a café.".encode("utf-8-sig"))
    await visitor.drop("owl.txt", b"An owl hunts by night.")
    assert not cache
    visitor.session.notices.shown["embedder"].accept()
    chat = await visitor.reload("In a café.", "Paris.", "No idea.", "No idea.")
    assert visitor.session.files.names == ["fox.md", "owl.txt"]
    await visitor.ask("Where does the fox live?")
    passages = [{"source": "fox.md", "text": "The fox lives in a café."}]
    assert "From fox.md:\nThe fox lives in a café.\n\nQuestion: Where" in visitor.engine.prompts[0]
    await visitor.ask("Capital of France?")
    chat.configure(search=False)
    await visitor.ask("And an owl?")
    chat.configure(search=True)
    visitor.session.files.remove("owl.txt")
    await visitor.ask("And an owl?")
    chat = await visitor.reload()
    assert visitor.shown[:2] == ["Where does the fox live?", "In a café."]
    assert visitor.store.records[chat.id].title == "Where does the fox live?"
    assert [answer.passages for answer in chat.thread.entries[1::2]] == [passages, [], [], []]


async def test_each_file_that_is_not_text_is_named_and_the_others_are_added(visitor, cache):
    cache.append(presets.minilm)
    await visitor.visit()
    contents = {
        "wide.txt": "A fox".encode("utf-16"),
        "bare.txt": "A fox".encode("utf-16-le"),
        "old.txt": "A café".encode("cp1252"),
        "paper.pdf": b"%PDF-1.4 A fox",
        "empty.md": b" ",
        "huge.txt": bytes(10_000_001),
    }
    visitor.session.add([file(*one) for one in (contents | {"fox.txt": b"A fox"}).items()])
    await visitor.settle()
    assert [line.split()[0] for line in visitor.notices[0].splitlines()] == list(contents)
    assert visitor.session.files.names == ["fox.txt"]
    await visitor.drop("fox.txt", b"Another fox")
    assert visitor.notices == ["fox.txt has taken the place of the earlier file of that name."]


async def test_a_question_waits_in_the_box_while_the_embedder_is_gone(visitor, cache):
    cache.append(presets.minilm)
    await visitor.visit()
    await visitor.drop("fox.txt", b"A fox")
    chat = await visitor.reload()
    cache.clear()
    await visitor.ask("Any fox?")
    assert (visitor.shown, chat.draft.text) == ([], "Any fox?")
    assert "MiniLM" in visitor.session.notices.shown["embedder"].offer


async def test_an_image_stays_in_the_draft_until_a_model_sees_it(visitor):
    await visitor.visit()
    await visitor.drop("circle.PNG", pictures.saved(pictures.shape("circle", "blue"), "PNG"))
    chat = await visitor.reload("Blind.")
    assert "SmolVLM" in visitor.session.notices.shown["sight"].offer
    draft = chat.draft
    chat.send()
    await visitor.settle()
    assert (visitor.shown, chat.draft, len(draft.images)) == ([], draft, 1)
    await visitor.drop("photo.heic", b"\0\0\0\x18ftypheic" + bytes(99))
    assert "photo.heic is HEIC" in visitor.notices[-1]
    chat.edit(Draft())
    assert "sight" not in visitor.session.notices.shown
