"""Finding and fetching a model: the Hub, servers that fail, and what version 0.1.0 stored."""

import base64
import hashlib
import json
from pathlib import Path

import pytest
from hosts import HURRY, hub_with
from playwright.sync_api import Error

from unbraid._site import contents, server

ANSWER = "(await run(engine, 'The capital of France?', temperature=0, max_tokens=8))[0]"
STORED = json.loads((Path(__file__).parent / "data/stored-by-0.1.0.json").read_bytes())


def test_a_gated_model_on_the_hub(python, page, starter, tmp_path):
    (other := tmp_path / "other").write_text("No model.")
    files = {f"me/gated/{name}": other for name in ("README.md", "a-F16.gguf", "a-Q4_0.gguf")}
    with hub_with(tmp_path / "hub", files | {"me/gated/q/a-Q8_0.gguf": starter}) as hub:
        python(f"import os\nos.environ['HF_ENDPOINT'] = '{hub.url}'")
        page.evaluate("navigator.storage.persist = async () => (window.asked = true); 0")
        for arguments, cause in {
            "'hf:me/gated'": "is gated.*token=",
            "'hf:me/gated', token='wrong'": "is gated.*token is valid",
            "'hf:me/gated:Q2_K'": r"no Q2_K file.*a-F16\.gguf",
            "'hf:me/none'": "private, or the address is wrong",
            "'hf:me/gated', token='two words'": "without spaces",
        }.items():
            with pytest.raises(Error, match=cause):
                python(f"await load({arguments})")
        assert not page.evaluate("window.asked")
        python("engine = await load('hf:me/gated:Q8_0', token='secret', context=256)")
        assert "Paris" in python(ANSWER)
        assert page.evaluate("window.asked")
        assert not any(one["Referer"] for one in hub.headers + hub.files_host.headers)
        assert {one["Authorization"] for one in hub.files_host.headers} == {None}
        stored = page.evaluate("""async () => {
          const cache = await caches.open("unbraid-models-1"), keys = await cache.keys();
          const index = await cache.match(keys.find(({ url }) => url.includes("/index?")));
          return JSON.stringify([keys.map((key) => [key.url, ...key.headers]), await index.text()]);
        }""")
        assert "a-Q8_0" in stored
        assert "secret" not in stored + python("repr(engine.preset)")

        # From the cache, with no request and no token.
        hub.requests.clear()
        page_about_it = f"{hub.url}me/gated/blob/main/q/a-Q8_0.gguf"
        assert python(f"await engine.close()\nawait storage.is_cached('{page_about_it}')")
        assert python("(await load('hf:me/gated:q8_0', context=256)).preset.name") == "a-Q8_0"
        assert hub.requests == []
        python("await storage.delete_model('hf:me/gated:Q8_0')")
        assert python("len(await storage.cached_models())") == 0


def test_a_failing_server_is_tried_again_after_longer_and_longer_waits(python, page, model_host):
    (model_host.folder / "page.gguf").write_text("No model.")
    python("")
    page.evaluate(HURRY)

    def waits_until(cause, *failures):
        model_host.failures = list(failures)
        with pytest.raises(Error, match=f"LoadError.*{cause}"):
            python(f"await load('{model_host.url}page.gguf')")
        assert model_host.failures == []
        return page.evaluate("waits.splice(0)")

    arrived = "not a GGUF"
    assert waits_until(arrived, (503,), ("drop",), (429,)) == [500, 1000, 2000]
    limits = [(429, {"Retry-After": 7}), (429, {"RateLimit": '"resolvers";r=0;t=9'})]
    assert waits_until(arrived, *limits) == [7000, 9000]
    assert waits_until("busy or down.*503", *[(503,)] * 6) == [500, 1000, 2000, 4000, 8000]
    far_off = {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}
    assert waits_until(r"too many requests.*in \d+ seconds", (429, far_off)) == []
    assert waits_until("not found.*404", (404,)) == []
    page.evaluate("longestHurried = 20000")
    model_host.hold("page.gguf")
    assert waits_until("did not answer").count(20000) == 3


def test_bundled_models_load_by_their_listed_names(page, site, starter, tmp_path):
    (plain := tmp_path / "plain #1.gguf").symlink_to(starter)
    (tmp_path / "mine.toml").write_text(f'source = "{plain.name}"\ncontext = 256')
    platform = contents.platform([str(plain), str(tmp_path / "mine.toml")])
    with server.serving(lambda: site | platform) as url:
        page.goto(f"{url}module_test.html")
        code = """import unbraid, unbraid.storage
found = []
for name in unbraid.storage.bundled_models():
    async with await unbraid.load(name) as engine:
        found.append((engine.preset.name, engine.context, await unbraid.storage.is_cached(name)))
str(found)"""
        found = page.evaluate("async (code) => (await loadPyodide()).runPythonAsync(code)", code)
    assert found == "[('plain #1', 4096, True), ('mine', 256, True)]"


RESTORE = """async ({ cache, database }) => {
  const model = await (await fetch("models/smollm2_135m.gguf")).blob();
  const store = await caches.open(cache.name);
  let start = 0;
  for (const [key, entry] of Object.entries(cache.entries)) {
    const part = entry.hashes ? null : model.slice(start, (start += entry));
    await store.put(key, part ? new Response(part) : Response.json(entry));
  }
  const opening = indexedDB.open(database.name, database.version);
  opening.onupgradeneeded = () => {
    const records = opening.result.createObjectStore(database.store, { keyPath: database.keyPath });
    database.records.forEach((record) => records.put(record));
  };
  await new Promise((resolve) => (opening.onsuccess = resolve));
  opening.result.close();
}"""


def test_what_version_0_1_0_stored_still_opens(python, page, starter):
    """It cached the starter's bytes as qwen3_0_6b. The fixture lists the parts without them."""
    *sizes, index = STORED["cache"]["entries"].values()
    with starter.open("rb") as stream:  # Another version of the converter writes other bytes.
        digests = [hashlib.sha256(stream.read(size)).digest() for size in sizes]
    index["hashes"] = [base64.b64encode(digest).decode() for digest in digests]
    python("")
    page.evaluate(RESTORE, STORED)
    page.route("https://huggingface.co/**", lambda route: route.abort())

    assert python("await storage.is_cached(presets.qwen3_0_6b)")
    assert "Paris" in python(f"engine = await load(presets.qwen3_0_6b, context=512)\n{ANSWER}")
    messages = python("""(saved,) = await storage.Conversations().list()
chat = Chat.from_json(engine, saved.text)
await chat.send("Thanks.", max_tokens=1)
again = await storage.Conversations().save(chat, over=saved)
assert (again.id, again.revision, again.title) == (saved.id, 2, "Rain in Tromsø?")
json.dumps(again.messages[:-2])""")
    assert json.loads(messages) == json.loads(STORED["database"]["records"][0]["text"])["messages"]
    python("await storage.delete_model(presets.qwen3_0_6b)")
    assert python("len(await storage.cached_models())") == 0
