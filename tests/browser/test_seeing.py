"""Images, on the real wllama."""

import prepare
import pytest
from hosts import static_host
from manual import examples
from pictures import check_corner, data_url, saved, shape, sound_files, word, wrong_files
from playwright.sync_api import expect

from unbraid._cli import main
from unbraid._site import contents, models, server

IMPORTS = """import json, pyodide_js
await pyodide_js.loadPackage("pytest")
import pytest
"""


@pytest.fixture(scope="module")
def site_url(site):
    seeing = site | contents.platform(["smolvlm_256m"], prepare.PACKAGES)
    seeing["sign.jpg"] = saved(word("HOUSE"))
    with server.serving(lambda: seeing) as url:
        yield url


def test_the_browser_reads_files_as_they_are_really_saved(python, model_host):
    python(IMPORTS)
    files = sound_files()
    for name, (file, size) in files.items():
        check_corner(python(f"await read_image({data_url(file)!r}, 'it')"), size, name)
    for file, cause in wrong_files():
        python(f"with pytest.raises(UsageError, match={cause!r}): await read_image({file!r}, 'it')")
    (model_host.folder / "photo.jpg").write_bytes(files["JPEG 6"][0])
    check_corner(python(f"await fetch_image('{model_host.url}photo.jpg')"), (300, 200), "fetched")
    python(f"""for name, cause in (("missing.jpg", "HTTP 404"), ("model.gguf", "limit is 50 MB")):
    with pytest.raises(UsageError, match=cause):
        await fetch_image({model_host.url!r} + name)""")


def test_the_first_image_fetches_the_projector(python, page):
    python(f"""{IMPORTS}
from image_checks import check_seeing
async def cached():
    return sorted("mmproj" in one.url for one in await storage.cached_models())
stages = []
engine = await load("smolvlm_256m", on_progress=lambda one: stages.append(one.stage))
await engine.respond(ask("Hi"), max_tokens=1)
assert engine.supports_images and await cached() == [False]
""")
    photo = data_url(saved(word("HOUSE", (4000, 3000), "red"), orientation=6))
    page.route("**/mmproj*", lambda route: route.fulfill(status=404), times=1)
    python(f"""photo, chat = {photo!r}, Chat(engine)
with pytest.raises(LoadError, match="mmproj.*404"):
    await chat.send("What is this?", images=[photo])
assert chat.messages == []
stages.clear()
await check_seeing(engine, photo)
assert list(dict.fromkeys(stages)) == ["download", "load", "ready"]
assert await cached() == [False, True]
await engine.close()
await storage.delete_model(presets.smolvlm_256m)
assert await cached() == []
""")


def test_a_wrong_projector_leaves_the_model_usable(python, page, model_host, starter):
    (projector,) = models.obtain("smolvlm_256m").projector
    (model_host.folder / "mmproj-cut.gguf").write_bytes(projector.read_bytes()[: 1 << 20])
    python(f"{IMPORTS}import js\njs.document.body.innerHTML = '<input type=file multiple>'")
    page.locator("input").set_input_files([starter, model_host.folder / "mmproj-cut.gguf"])
    python(f"""files = js.document.querySelector("input").files
photo = {data_url(saved(word("A")))!r}
async with await load(files, context=256) as engine:
    chat = Chat(engine)
    with pytest.raises(LoadError, match="mmproj-cut is truncated"):
        await chat.send("What is this?", images=[photo])
    assert (await chat.send("Hi", grammar='root ::= "ok"')).content == "ok"
model, other = sorted(files, key=lambda file: -file.size)
with pytest.raises(LoadError, match="is not a projector"):
    await load(model, projector=model)
with pytest.raises(UsageError, match="has no projector"):
    await load(model, images=True)
""")


@pytest.mark.large
def test_the_manuals_example(python):
    (code,) = examples("images").values()
    printed = python(f"from manual import output_of\nawait output_of({code!r})")
    first, second = printed.lower().splitlines()
    assert "house" in first and "black" in second


def test_the_example_works_from_an_offline_bundle(page, tmp_path):
    assert main(["bundle", str(tmp_path / "site"), "--model", "minilm", "smolvlm_256m"]) == 0
    question, answer = page.get_by_label("Question"), page.locator("#answer")
    with static_host(tmp_path / "site") as host:
        page.goto(f"{host.url}examples/images.html")
        expect(question).to_be_enabled()
    page.reload()
    photo = saved(shape("circle", "blue"), "PNG")
    for file, words, wanted in (
        (photo[:99], "What is this?", "is damaged"),
        (photo, "What colour is the circle?", "blue"),
    ):
        upload = {"name": "photo.png", "mimeType": "image/png", "buffer": file}
        page.get_by_label("Photo").set_input_files(upload)
        question.fill(words)
        question.press("Enter")
        expect(answer).to_contain_text(wanted, ignore_case=True, timeout=120_000)
