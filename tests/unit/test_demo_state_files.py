"""The files and images that a visitor gives the demo."""

import pictures
import pytest
from demo_doubles import Embedder, file

import unbraid
from demo.state.drafts import Draft
from unbraid import presets, storage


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
        "letter.rtf": rb"{\rtf1\ansi A fox}",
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
