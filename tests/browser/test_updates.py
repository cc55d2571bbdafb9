"""What a returning visitor gets when a bundle is updated, half uploaded or replaced."""

import json
import re
import shutil
from pathlib import Path

import pytest
from pages import ask, button, open_demo
from playwright.sync_api import expect
from sites import write_files
from tabs import ChromiumTab
from visits import SHOWN, first_visit, requested, shown, text_of, version

from unbraid._cli import main
from unbraid._resources import WEB
from unbraid._site import contents

OLD = Path(__file__).parent / "data/worker-0.1.0"
GREEDY = b"from unbraid import presets\npresets.smollm2_135m.sampling['temperature'] = 0\n"
MODELS = "await import(new URL('unbraid/bridge/models.js', location))"


def visit_until(tab, host, title):
    """Visit until an update has come. A visit waits only 1.5 s for the host, so one may not do."""
    tab.open(host.app)

    def again():
        if tab.value(f"{SHOWN} && document.title !== {title!r}"):
            tab.open(host.app)

    tab.until(f"document.title === {title!r}", again)


def count_stored(prefix):
    """An expression for the number of stored files whose address starts in this way."""
    return f"""(await Promise.all((await caches.keys()).map(
      async (name) => (await caches.open(name)).keys()
    ))).flat().filter(({{ url }}) => url.startsWith({prefix!r})).length"""


def test_a_version_that_was_seen_works_offline_and_open_tabs_keep_theirs(
    tab, host, deploy, no_python
):
    deploy(version("one"))
    assert first_visit(tab, host)
    deploy(version("two"))
    host.requests.clear()
    with tab.another() as second:
        visit_until(second, host, "two")
        assert "bridge" not in requested(host)
        host.stop()
        assert shown(second, host) == "two,two"
        assert second.value("unbraidStored")
        assert text_of(second, "later.txt") == "two"
    assert text_of(tab, "later.txt") == "one"


def test_a_visit_in_mid_upload_gets_one_whole_version(tab, host, deploy, no_python, tmp_path):
    deploy(version("one"))
    assert first_visit(tab, host)
    new = deploy(version("two"), to=tmp_path / "new")
    page = (new / "index.html").read_bytes()
    uploads = [
        {"unbraid/version.json": (new / "unbraid/version.json").read_bytes()[:50]},
        {"unbraid/version.json": (new / "unbraid/version.json").read_bytes()},
        {"app.js": (new / "app.js").read_bytes(), "later.txt": "two", "index.html": page[:-9]},
    ]
    for files in uploads:
        write_files(host.folder, files)
        assert (shown(tab, host), text_of(tab, "later.txt")) == ("one,one", "one")
    host.folder.rename(tmp_path / "removed")
    assert shown(tab, host) == "one,one"
    write_files(new, {"index.html": page + b"<!-- The host adds this. -->"}).rename(host.folder)
    visit_until(tab, host, "two")
    assert (tab.until(SHOWN), text_of(tab, "later.txt")) == ("two,two", "two")
    # The old files go on the first visit after the browser has let go of the old page.
    one_copy = f"await window.unbraidStored && {count_stored(host.app + 'app.js')} === 1"
    tab.until(one_copy, lambda: shown(tab, host))


def test_a_first_visit_in_mid_upload_leaves_nothing_mixed(tab, host, deploy, no_python):
    deploy(version("two"))
    write_files(host.folder, {"app.js": version("one")["app.js"]})
    assert not first_visit(tab, host)
    deploy(version("two"))
    assert first_visit(tab, host)
    host.stop()
    assert shown(tab, host) == "two,two"


def test_a_host_that_minifies_does_not_hold_visitors_at_an_old_page(tab, host, deploy, no_python):
    write_files(deploy(version("one")), {"app.js": "script='one'"})
    assert not first_visit(tab, host)
    write_files(deploy(version("two")), {"app.js": "script='two'"})
    visit_until(tab, host, "two")
    assert tab.until(SHOWN) == "two,two"


@pytest.mark.parametrize("removed", [True, False], ids=["in its place", "over it"])
def test_another_site_takes_the_address(tab, host, deploy, no_python, removed):
    deploy(version("one"))
    assert first_visit(tab, host)
    host.status = 503
    assert shown(tab, host) == "one,one"
    assert tab.value("unbraidStored")
    if removed:
        shutil.rmtree(host.folder)
    write_files(host.folder, version("other"))
    host.status = None
    visit_until(tab, host, "other")
    assert tab.until(SHOWN) == "other,other"
    is_gone = f"!(await navigator.serviceWorker.getRegistration()) && !{count_stored(host.app)}"
    tab.until(is_gone, lambda: shown(tab, host))


def test_a_replaced_model_goes_once_the_new_one_is_there(tab, host, deploy, no_python, tmp_path):
    def with_model(name, weights, **where):
        model = write_files(tmp_path / name, {"m.gguf": b"GGUF\3\0\0\0" + weights}) / "m.gguf"
        site = deploy(version(name), "--model", model, **where)
        lock = json.loads((site / contents.LOCK).read_bytes())
        return host.app + lock["info"]["unbraid"]["models"]["m"]["files"][0]

    def download(url):
        return tab.value(f"""({MODELS}).prefetch([{url!r}], new AbortController().signal)
          .then(() => "", (error) => error.message)""")

    def cached():
        assert tab.until("window.unbraidStored")
        urls = tab.value(f"(await ({MODELS}).list()).map(({{ url }}) => url)")
        return {url for url in urls if url.startswith(host.app)}

    old, own = with_model("one", b"1" * 99), f"{host.app}models/own.gguf"
    shutil.copy(tmp_path / "one/m.gguf", host.folder / "models/own.gguf")
    assert first_visit(tab, host)
    assert download(old) == download(own) == ""
    new = with_model("two", b"2" * 99, to=tmp_path / "new")
    all_but_the_model = shutil.ignore_patterns("*.gguf")
    shutil.copytree(tmp_path / "new", host.folder, ignore=all_but_the_model, dirs_exist_ok=True)
    assert (shown(tab, host), cached()) == ("one,one", {old, own})
    assert "mid-upload" in download(new)
    shutil.copytree(tmp_path / "new", host.folder, dirs_exist_ok=True)
    visit_until(tab, host, "two")
    assert (download(new), cached()) == ("", {new, own})


# The test asks the newest worker, active or not. When it takes over is up to the browser, and under
# Playwright, Chromium may never answer a request that is made just then.
OWN_WORKER = "onmessage = ({ ports }) => ports[0].postMessage(1)"
OWN_WORKER_ANSWERS = """new Promise(async (answer) => {
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = ({ data }) => answer(data);
  const found = await navigator.serviceWorker.getRegistration();
  (found?.installing ?? found?.waiting ?? found?.active)?.postMessage("Who?", [port2]);
  setTimeout(answer, 500);
})"""


@pytest.mark.parametrize("name", ["service-worker.js", "sw.js"])
def test_a_sites_own_service_worker_stays(tab, host, deploy, no_python, capsys, name):
    deploy(version("one"))
    assert first_visit(tab, host)
    page = f"<title>own</title><script>navigator.serviceWorker.register('{name}')</script>"
    deploy({"index.html": page, "plain.html": "<title>plain</title>", name: OWN_WORKER})
    assert f"{name} is the site's own service worker" in capsys.readouterr().out
    visit_until(tab, host, "own")
    tab.until(OWN_WORKER_ANSWERS)
    tab.open(f"{host.app}plain.html")
    tab.until("document.readyState === 'complete' && !(await window.unbraidStored)")
    assert tab.until(OWN_WORKER_ANSWERS)


def test_a_site_and_a_visitor_of_version_0_1_0_are_updated(tab, host, deploy, no_python):
    files = version("old") | {"unbraid/register.js": (OLD / "register.js").read_text()}
    files["index.html"] += '<script src="unbraid/register.js"></script>'
    header = f'const VERSION = "old";\nconst FILES = {json.dumps(list(files))};\n'
    files["service-worker.js"] = header + (OLD / "service-worker.js").read_text()
    files |= {"unbraid/version.json": '"old"', ".nojekyll": ""}
    write_files(host.folder, files | {".unbraid-site.json": json.dumps({"files": list(files)})})
    tab.open(host.app)
    tab.until("crossOriginIsolated")
    deploy(version("new"))
    visit_until(tab, host, "new")
    # Chromium may keep the old worker for as long as the page is open, so the visitor leaves.
    tab.until(count_stored(f"{host.app}unbraid/manifests/current"))
    tab.open(host.url)
    tab.until(f"""navigator.serviceWorker.getRegistration({host.app!r}).then(
      ({{ installing, waiting, active }}) => !installing && !waiting && active.state === "activated"
    )""")
    tab.open(host.app)
    assert tab.until("window.unbraidStored")
    assert not [name for name in tab.value("caches.keys()") if f"unbraid-app {host.app}" in name]
    host.stop()
    assert shown(tab, host) == "new,new"


def answers(page):
    ask(page, "What is the capital of France?", wait=False)
    expect(page.get_by_role("article").last).to_contain_text("Paris")
    page.get_by_role("textbox", name="Message").press("Escape")
    expect(button(page, "Send")).to_be_visible()


def test_the_demo_keeps_its_model_and_its_chat_over_an_update(page, host, tmp_path, monkeypatch):
    pages = contents.pages
    greedy = {"demo/app.py": (WEB / "demo/demo/app.py").read_bytes() + GREEDY}
    monkeypatch.setattr(contents, "pages", lambda *arguments: pages(*arguments) | greedy)
    assert main(["bundle", str(host.folder)]) == 0
    open_demo(page, host.app)
    assert page.evaluate("crossOriginIsolated")
    assert "compat" not in requested(host)
    answers(page)
    assert page.evaluate("unbraidStored")
    host.app = page.url

    edited = shutil.copytree(WEB / "demo", tmp_path / "edited")
    index = edited / "index.html"
    index.write_text(re.sub("<title>.*</title>", "<title>New</title>", index.read_text()))
    assert main(["bundle", str(host.folder), "--page", str(edited)]) == 0
    host.requests.clear()
    visit_until(ChromiumTab(page), host, "New")
    host.stop()
    assert ".gguf" not in requested(host)
    page.close()

    page = open_demo(page.context.new_page(), host.app)
    assert "<title>New" in page.evaluate("async () => (await fetch('index.html')).text()")
    expect(page.get_by_role("article")).to_have_count(2)
    answers(page)


def test_pyscripts_own_cache_does_not_outlive_a_deployment(tab, host, deploy, tmp_path):
    html = """<script type="module" src="pyscript/core.js"></script><title>{name}</title><body>
    <script type="py" config='{{"interpreter": "./pyodide/pyodide.mjs", "packages": ["unbraid"]}}'>
    from pyscript import display
    from unbraid import storage
    display(f"Models: {{list(storage.bundled_models())}}")
    </script>"""
    for name in ("one", "two"):
        model = write_files(tmp_path, {f"{name}.gguf": b"GGUF\3" + bytes(99)}) / f"{name}.gguf"
        deploy({"index.html": html.format(name=name)}, "--model", model)
        visit_until(tab, host, name)
        assert tab.until("crossOriginIsolated && window.unbraidStored")
        tab.until_text(f"Models: ['{name}']")
