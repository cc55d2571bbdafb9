"""How the demo loads and lists models."""

import asyncio

import pytest
from demo_doubles import until

import unbraid
from demo.state import catalog
from unbraid import LoadError, Progress, presets, storage
from unbraid.testing import ScriptedEngine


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
