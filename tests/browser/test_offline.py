"""Bundles on a plain static host, under a sub-path, in Chromium and with --large in Firefox.

A visit waits only 1.5 s for the host, so a test that expects an update visits until it has come.
"""

import json
import re
import shutil
import uuid
from pathlib import Path

import pytest
from hosts import static_host
from manual import blocks
from pages import ask, button, open_demo
from playwright.sync_api import expect
from sites import small_platform, write_files
from tabs import ChromiumTab, chromium_tab, firefox_tab

from unbraid._cli import main
from unbraid._resources import WEB
from unbraid._site import contents

OLD = Path(__file__).parent / "data/worker-0.1.0"
GREEDY = b"from unbraid import presets\npresets.smollm2_135m.sampling['temperature'] = 0\n"
PICTURE = "<svg xmlns='http://www.w3.org/2000/svg' width='7' height='7'/>"
SHOWN = "document.readyState === 'complete' && [document.title, window.script].join()"
MODELS = "await import(new URL('unbraid/bridge/models.js', location))"


@pytest.fixture(
    scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.large)]
)
def browser_tab(request, playwright, tmp_path_factory):
    is_firefox, profile = request.param == "firefox", tmp_path_factory.mktemp("profile")
    with firefox_tab() if is_firefox else chromium_tab(playwright, profile) as tab:
        yield tab


@pytest.fixture
def tab(browser_tab):
    with browser_tab.another() as tab:
        yield tab


@pytest.fixture
def host(tmp_path):
    """Each test's site has an address of its own, and so finds nothing stored."""
    name = uuid.uuid4().hex
    (tmp_path / "www").mkdir()
    with static_host(tmp_path / "www") as host:
        host.folder, host.app = tmp_path / f"www/my {name}", f"{host.url}my%20{name}/"
        yield host


@pytest.fixture
def deploy(host, tmp_path):
    """Bundles these files, to the host unless another folder is given."""

    def deploy(files, *options, to=host.folder, page=""):
        source = write_files(tmp_path / uuid.uuid4().hex, files)
        assert main(["bundle", str(to), "--page", str(source / page), *map(str, options)]) == 0
        return to

    return deploy


@pytest.fixture
def no_python(monkeypatch):
    monkeypatch.setattr(contents, "platform", small_platform)


def version(name):
    """A site whose page and script each say which version they belong to."""
    return {
        "index.html": f"<!doctype html><title>{name}</title><script src=app.js></script><input>",
        "app.js": f"window.script = '{name}'",
        "later.txt": name,
    }


def text_of(tab, url):
    return tab.value(f"(await fetch({url!r})).text()")


def first_visit(tab, host):
    tab.open(host.app)
    assert tab.until("crossOriginIsolated && window.unbraidStored && [await unbraidStored]") == [
        True
    ]


def shown(tab, host):
    tab.open(host.app)
    return tab.until(SHOWN)


def visit_until(tab, host, title):
    tab.open(host.app)

    def again():
        if tab.value(f"{SHOWN} && document.title !== {title!r}"):
            tab.open(host.app)

    tab.until(f"document.title === {title!r}", again)


def stored_urls(tab):
    return tab.value("""(await Promise.all((await caches.keys()).map(
      async (name) => (await caches.open(name)).keys()))).flat().map(({ url }) => url)""")


def test_a_page_with_odd_files_works_offline(tab, host, deploy, no_python):
    odd = {"notes #1.txt": "notes", "models/person.py": "person", "100%.txt": "all", "a?b.txt": "q"}
    urls = ["notes%20%231.txt", "models/person.py", "100%25.txt", "a%3Fb.txt"]
    page = f"""<!doctype html><script type="text/python">print("<head>")</script>
      <link rel=stylesheet href="css/main.css?v=2"><script type=module src=js/app.js></script>
      <h1>Grèce 你好</h1><img src="photo[1].svg"><img src="my%20photo.svg"><img srcset="logo@2x.svg 1x">
      <a href=prompt.html></a><a href=docs/></a>{"".join(f'<a href="{url}"></a>' for url in urls)}
      <!-- <a href="private.txt"> -->"""  # noqa: E501
    files = odd | dict.fromkeys(["photo[1].svg", "my photo.svg", "logo@2x.svg", "bg.svg"], PICTURE)
    files |= {
        "my.html": page,
        "css/main.css": "@import 'more.css'; body { background: url(../bg.svg) }",
        "css/more.css": "h1 { margin-top: 3px }",
        "js/app.js": "import { word } from './word.js'; window.word = word",
        "js/word.js": "export const word = 'é'",
        "prompt.html": "<p>Be brief.</p>",
        "docs/index.html": "<title>Grèce</title>".encode("utf-16"),
        "private.txt": "",
    }
    deploy(files, page="my.html")
    first_visit(tab, host)
    assert tab.value("(await fetch('private.txt')).status") == 404
    host.stop()
    tab.open(host.app)
    assert tab.until("document.readyState === 'complete' && window.word") == "é"
    assert tab.value("document.querySelector('h1').textContent") == "Grèce 你好"
    assert tab.value("getComputedStyle(document.querySelector('h1')).marginTop") == "3px"
    assert tab.value("[...document.images].map((image) => image.naturalWidth)") == [7, 7, 7]
    assert tab.value("document.querySelector('[type*=python]').text") == 'print("<head>")'
    assert [text_of(tab, url) for url in urls] == list(odd.values())
    assert [text_of(tab, url) for url in ("prompt.html", "bg.svg")] == [
        files["prompt.html"],
        PICTURE,
    ]
    part = "(await fetch('models/person.py', { headers: { Range: 'bytes=1-3' } })).text()"
    assert tab.value(part) == "ers"
    tab.open(f"{host.app}docs")
    tab.until("document.title === 'Grèce' && location.href.endsWith('/') && crossOriginIsolated")


@pytest.mark.parametrize("needs_isolation", [False, True])
def test_typing_during_a_slow_first_visit_is_kept(tab, host, deploy, no_python, needs_isolation):
    worker = "<script type=py worker></script>" * needs_isolation
    deploy({"index.html": f"<!doctype html>{worker}<input><textarea></textarea>"})
    release = host.hold("service-worker.js")
    tab.open(host.app)
    tab.until("document.readyState === 'complete'")
    tab.type("textarea", "Grèce")
    release()
    tab.until("document.readyState === 'complete' && await unbraidStored")
    assert tab.value("document.activeElement.value") == "Grèce"
    assert tab.value("crossOriginIsolated") == needs_isolation


def test_a_version_that_was_seen_works_offline_and_open_tabs_keep_theirs(
    tab, host, deploy, no_python
):
    deploy(version("one"))
    first_visit(tab, host)
    deploy(version("two"))
    host.requests.clear()
    with tab.another() as second:
        visit_until(second, host, "two")
        assert not [path for path, _ in host.requests if "bridge" in path]
        host.stop()
        assert shown(second, host) == "two,two"
        assert second.value("unbraidStored")
        assert text_of(second, "later.txt") == "two"
    assert text_of(tab, "later.txt") == "one"


def test_a_visit_in_mid_upload_gets_one_whole_version(tab, host, deploy, no_python, tmp_path):
    deploy(version("one"))
    first_visit(tab, host)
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

    def copies():
        tab.open(host.app)
        tab.until("window.unbraidStored")
        return [url for url in stored_urls(tab) if url.startswith(f"{host.app}app.js")]

    assert any(len(copies()) == 1 for _ in range(20))  # A page that was left may linger a little.


def test_a_first_visit_in_mid_upload_leaves_nothing_mixed(tab, host, deploy, no_python):
    deploy(version("two"))
    write_files(host.folder, {"app.js": version("one")["app.js"]})
    tab.open(host.app)
    assert tab.until("crossOriginIsolated && window.unbraidStored && [await unbraidStored]") == [
        False
    ]
    deploy(version("two"))
    first_visit(tab, host)
    host.stop()
    assert shown(tab, host) == "two,two"


@pytest.mark.parametrize("removed", [True, False], ids=["in its place", "over it"])
def test_another_site_takes_the_address(tab, host, deploy, no_python, removed):
    deploy(version("one"))
    first_visit(tab, host)
    host.status = 503
    assert shown(tab, host) == "one,one"
    assert tab.value("unbraidStored")
    if removed:
        shutil.rmtree(host.folder)
    write_files(host.folder, version("other"))
    host.status = None
    visit_until(tab, host, "other")
    assert tab.until(SHOWN) == "other,other"
    assert not tab.value("!!(await navigator.serviceWorker.getRegistration())")
    assert not [url for url in stored_urls(tab) if url.startswith(host.app)]


def test_a_replaced_model_goes_once_the_new_one_is_there(tab, host, deploy, no_python, tmp_path):
    def with_model(name, weights, **where):
        model = write_files(tmp_path / name, {"m.gguf": b"GGUF\3\0\0\0" + weights}) / "m.gguf"
        site = deploy(version(name), "--model", model, **where)
        (entry,) = json.loads((site / contents.LOCK).read_bytes())["info"]["unbraid"][
            "models"
        ].values()
        return host.app + entry["files"][0]

    def download(url):
        return tab.value(f"""({MODELS}).prefetch([{url!r}], new AbortController().signal)
          .then(() => "", (error) => error.message)""")

    def cached():
        assert tab.until("window.unbraidStored")
        urls = tab.value(f"(await ({MODELS}).list()).map(({{ url }}) => url)")
        return {url for url in urls if url.startswith(host.app)}

    old, own = with_model("one", b"1" * 99), f"{host.app}models/own.gguf"
    shutil.copy(tmp_path / "one/m.gguf", host.folder / "models/own.gguf")
    first_visit(tab, host)
    assert download(old) == download(own) == ""
    new = with_model("two", b"2" * 99, to=tmp_path / "new")
    all_but_the_model = shutil.ignore_patterns("*.gguf")
    shutil.copytree(tmp_path / "new", host.folder, ignore=all_but_the_model, dirs_exist_ok=True)
    assert (shown(tab, host), cached()) == ("one,one", {old, own})
    assert "mid-upload" in download(new)
    shutil.copytree(tmp_path / "new", host.folder, dirs_exist_ok=True)
    visit_until(tab, host, "two")
    assert (download(new), cached()) == ("", {new, own})


@pytest.mark.parametrize("name", ["service-worker.js", "sw.js"])
def test_a_sites_own_service_worker_stays(tab, host, deploy, no_python, capsys, name):
    deploy(version("one"))
    first_visit(tab, host)
    worker = """skipWaiting(); onfetch = (event) => {
      if (event.request.url.endsWith("who")) event.respondWith(new Response("mine"));
    }"""
    page = f"<title>own</title><script>navigator.serviceWorker.register('{name}')</script>"
    deploy({"index.html": page, "plain.html": "<title>plain</title>", name: worker})
    assert f"{name} is the site's own service worker" in capsys.readouterr().out
    visit_until(tab, host, "own")
    tab.until("(await navigator.serviceWorker.getRegistration())?.active?.state === 'activated'")
    tab.until("await (await fetch('who')).text() === 'mine'", lambda: shown(tab, host))
    tab.open(f"{host.app}plain.html")
    tab.until("document.readyState === 'complete' && !(await window.unbraidStored)")
    assert text_of(tab, "who") == "mine"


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
    assert tab.until("window.unbraidStored")
    assert not [name for name in tab.value("caches.keys()") if f"unbraid-app {host.app}" in name]
    host.stop()
    assert shown(tab, host) == "new,new"


def manuals_page():
    page = next(page for page in blocks("html").values() if "capital of France" in page)
    page, count = re.subn(r"max_tokens=\d+", "max_tokens=8, temperature=0", page)
    assert count == 1
    return page.replace("smollm2_135m)", "smollm2_135m, threads=1)")


def test_the_manuals_page_shows_progress_and_works_offline(tab, host, deploy):
    page = manuals_page().replace("chat = ", 'display("Grèce 你好")\nchat = ', 1)
    deploy({"my.html": page}, page="my.html")
    host.cut_at = 20 << 20
    host.may_close.clear()
    tab.open(host.app)
    tab.until_text("Grèce 你好")
    tab.until("/Downloading the model: \\d+ of 145 MB/.test(document.body.innerText)")
    host.cut_at = None
    host.may_close.set()
    tab.until_text("Paris")
    assert tab.value("!document.querySelector('progress') && crossOriginIsolated")
    host.stop()
    tab.open(host.app)
    tab.until_text("Paris")


def test_a_missing_package_is_named_in_the_page(tab, host, deploy, capsys):
    listed = manuals_page().replace('["unbraid"]', '["unbraid", "numpy"]')
    imported = manuals_page().replace("import unbraid", "import numpy")
    in_worker = ('type="py"', 'type="py" worker')
    pages = {
        "index.html": (listed, "The package numpy is not in this site"),
        "listed.html": (listed.replace(*in_worker), "The package numpy is not in this site"),
        "imported.html": (imported.replace(*in_worker), "No module named 'numpy'"),
    }
    deploy({name: page for name, (page, _) in pages.items()})
    assert "Add --package numpy" in capsys.readouterr().out
    for name, (_, error) in pages.items():
        tab.open(host.app + name)
        tab.until_text(error)


def answers(page):
    ask(page, "What is the capital of France?", wait=False)
    expect(page.get_by_role("article").last).to_contain_text("Paris")
    page.get_by_role("textbox", name="Message").press("Escape")
    expect(button(page, "Send")).to_be_visible()


def paths(host):
    return " ".join(path for path, _ in host.requests)


def test_isolated_then_redeployed_then_offline(page, host, tmp_path, monkeypatch):
    pages, greedy = (
        contents.pages,
        {"demo/app.py": (WEB / "demo/demo/app.py").read_bytes() + GREEDY},
    )
    monkeypatch.setattr(contents, "pages", lambda *arguments: pages(*arguments) | greedy)
    assert main(["bundle", str(host.folder)]) == 0
    open_demo(page, host.app)
    assert page.evaluate("crossOriginIsolated")
    assert "compat" not in paths(host)
    answers(page)
    host.app = page.url

    edited = shutil.copytree(WEB / "demo", tmp_path / "edited")
    index = edited / "index.html"
    index.write_text(re.sub("<title>.*</title>", "<title>New</title>", index.read_text()))
    assert main(["bundle", str(host.folder), "--page", str(edited)]) == 0
    host.requests.clear()
    visit_until(ChromiumTab(page), host, "New")
    host.stop()
    assert ".gguf" not in paths(host)
    page.close()

    page = open_demo(page.context.new_page(), host.app)
    assert "<title>New" in page.evaluate("async () => (await fetch('index.html')).text()")
    expect(page.get_by_role("article")).to_have_count(2)
    answers(page)


def test_the_compat_build_comes_from_the_site_and_is_stored(page, host, deploy):
    deploy({"index.html": manuals_page()})
    page.add_init_script("delete WebAssembly.Suspending")
    tab = ChromiumTab(page)
    tab.open(host.app)
    tab.until_text("Paris")
    assert "compat/wllama.wasm" in paths(host)
    host.stop()
    for name in ("wllama.js", "wllama.wasm"):
        assert tab.value(f"(await fetch('unbraid/compat/{name}')).ok")


def test_pyscripts_own_cache_does_not_outlive_a_deployment(page, host, deploy, tmp_path):
    html = """<script type="module" src="pyscript/core.js"></script><title>{name}</title><body>
    <script type="py" config='{{"interpreter": "./pyodide/pyodide.mjs", "packages": ["unbraid"]}}'>
    from pyscript import display
    from unbraid import storage
    display(f"Models: {{list(storage.bundled_models())}}")
    </script>"""
    tab = ChromiumTab(page)
    for name in ("one", "two"):
        model = write_files(tmp_path, {f"{name}.gguf": b"GGUF\3" + bytes(99)}) / f"{name}.gguf"
        deploy({"index.html": html.format(name=name)}, "--model", model)
        visit_until(tab, host, name)
        tab.until_text(f"Models: ['{name}']")
