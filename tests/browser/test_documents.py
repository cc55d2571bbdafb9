"""`Index` in a page, with the real embedder and the browser's storage."""

import json

import pytest
from handbook import QUESTIONS
from hosts import static_host
from playwright.sync_api import Error, expect

from unbraid._cli import main

START = """import json
from handbook import *
embedder, documents = await load_embedder("minilm", threads=1), storage.Documents()
async def results(index):
    return [[one.source for one in await index.search(query)] for query in QUESTIONS]
"""
OTHER = """class Reversed:
    async def embed(self, texts):
        return [vector[::-1] for vector in await embedder.embed(texts)]
"""
# Refuses a write after it has begun, as a browser does whose storage is full.
FULL = """() => {
  const put = IDBObjectStore.prototype.put;
  IDBObjectStore.prototype.put = function () {
    IDBObjectStore.prototype.put = put;
    throw new DOMException("", "QuotaExceededError");
  };
}"""


def best(results):
    return [sources[0] for sources in json.loads(results)]


def test_search_storage_and_another_embedder(python, page):
    before = python(f"""{START}
index, second_tab = await documents.open(embedder), await documents.open(embedder)
for source, text in DOCUMENTS.items():
    await index.add(text, source=source)
found = json.dumps(await results(index))
await second_tab.add("1,2," * 400, source="numbers")  # A passage of this is past the window.
await index.add("Old.", source="a")
await index.add("New.", source="a", replace=True)
await index.add("Gone.", source="a b")
await index.remove("a b")
found""")
    assert best(before) == list(QUESTIONS.values())
    page.evaluate(FULL)
    with pytest.raises(Error, match="StorageError: The browser's storage is full"):
        python("await index.add('Newer.', source='a', replace=True)")

    page.reload()
    after = python(f"""{START}
assert await documents.sources() == sorted([*DOCUMENTS, "a", "numbers"])
assert await storage.Documents("other").sources() == []
index = await documents.open(embedder)
await storage.Documents().remove("numbers")
assert [one.text for one in await index.search("new", 99) if one.source == "a"] == ["New."]
await index.remove("a")
json.dumps(await results(index))""")
    assert after == before
    with pytest.raises(Error, match="vectors of the embedder 'minilm'"):
        python(f"{OTHER}await documents.open(Reversed())")
    python("await documents.open(Reversed(), embed_again=True)\nNone")
    again = python("json.dumps(await results(await documents.open(Reversed())))")
    assert best(again) == best(before)
    assert python("await documents.clear()\nlen(await documents.sources() + index.sources)") == 0


def test_the_example_works_from_an_offline_bundle(page, tmp_path):
    def search(query):
        page.get_by_label("Search").fill(query)
        page.keyboard.press("Enter")
        return page.locator("#found > *").first

    assert main(["bundle", str(tmp_path / "www"), "--model", "minilm"]) == 0
    with static_host(tmp_path / "www") as host:
        page.goto(f"{host.url}examples/documents.html")
        expect(page.get_by_role("status")).to_contain_text("Indexed")
        host.stop()
    content = "\ufeff# Pets\r\n\r\nDogs <b>may</b> come along on Fridays.\r\n".encode()
    file = {"name": "pets.md", "mimeType": "text/markdown", "buffer": content}
    page.get_by_label("Text files").set_input_files(file)
    expect(page.get_by_role("status")).to_contain_text("pets.md")
    expect(page.get_by_role("status")).to_contain_text("Indexed")
    page.reload()
    expect(page.get_by_role("status")).to_have_text("Indexed: handbook, notice board, pets.md")
    expect(search("vacation")).to_contain_text("handbook: ")
    expect(search("Can I bring my puppy?")).to_contain_text("Dogs <b>may</b> come")
