"""A first visit to a bundle on a plain static host, and the next one without the host."""

import re
import shutil

import pytest
from hosts import static_host
from manual import blocks
from sites import write_files
from tabs import ChromiumTab
from visits import first_visit, requested, text_of

from unbraid._cli import main

PICTURE = "<svg xmlns='http://www.w3.org/2000/svg' width='7' height='7'/>"


def test_a_page_with_odd_files_works_offline(tab, host, deploy, no_python):
    odd = {"notes #1.txt": "notes", "models/person.py": "person", "100%.txt": "all", "a?b.txt": "q"}
    urls = ["notes%20%231.txt", "models/person.py", "100%25.txt", "a%3Fb.txt"]
    private = ["private.txt", "outside.txt"]
    page = f"""<!doctype html><script type="text/python">print("<head>")</script>
      <link rel=stylesheet href="css/main.css?v=2"><script type=module src=js/app.js></script>
      <h1>Grèce 你好</h1><img src="photo[1].svg"><img src="my%20photo.svg"><img srcset="logo@2x.svg 1x">
      <a href=prompt.html></a><a href=docs/></a>{"".join(f'<a href="{url}"></a>' for url in urls)}
      <a href="../outside.txt"></a><!-- <a href="private.txt"> -->"""  # noqa: E501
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
        "../outside.txt": "",
    }
    deploy(files, page="my.html")
    assert first_visit(tab, host)
    assert [tab.value(f"(await fetch({name!r})).status") for name in private] == [404, 404]
    host.stop()
    tab.open(host.app)
    assert tab.until("document.readyState === 'complete' && window.word") == "é"
    assert tab.value("document.querySelector('h1').textContent") == "Grèce 你好"
    assert tab.value("getComputedStyle(document.querySelector('h1')).marginTop") == "3px"
    assert tab.value("[...document.images].map((image) => image.naturalWidth)") == [7, 7, 7]
    assert tab.value("document.querySelector('[type*=python]').text") == 'print("<head>")'
    assert [text_of(tab, url) for url in urls] == list(odd.values())
    assert text_of(tab, "prompt.html") == files["prompt.html"]
    assert text_of(tab, "bg.svg") == PICTURE
    part = "(await fetch('models/person.py', { headers: { Range: 'bytes=1-3' } })).text()"
    assert tab.value(part) == "ers"
    tab.open(f"{host.app}docs")
    tab.until("document.title === 'Grèce' && location.href.endsWith('/') && crossOriginIsolated")


def test_a_folder_that_is_bundled_twice_keeps_its_secrets(tab, host, no_python, tmp_path):
    private = ["secrets.env", "id_rsa.pem", "venv/lib/a.py", "credentials/aws.txt"]
    mine = write_files(tmp_path / "mine", dict.fromkeys([*private, "_headers"], "private"))
    (mine / "link.txt").symlink_to(write_files(tmp_path, {"out.txt": "private"}) / "out.txt")
    with static_host(write_files(tmp_path / "cdn", {"a.svg": PICTURE})) as other_host:
        for title in ("one", "two"):
            page = f"<title>{title}</title><img src={other_host.url}a.svg><a href=link.txt></a>"
            write_files(mine, {"index.html": page})
            assert main(["bundle", str(mine / "site"), "--page", str(mine)]) == 0
        shutil.copytree(mine / "site", host.folder)
        (host.folder / "_headers").unlink()  # Netlify reads this file, and does not serve it.
        assert first_visit(tab, host)
        tab.until("document.readyState === 'complete'")
        assert tab.value("[document.title, document.images[0].naturalWidth]") == ["two", 7]
    for name in (*private, "link.txt", "site/index.html"):
        assert tab.value(f"(await fetch({name!r})).status") == 404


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
    assert tab.value("unbraidStored")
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
        tab.until("crossOriginIsolated")  # The first page reloads, which would cut off the next.
        tab.until_text(error)


def test_the_compat_build_comes_from_the_site_and_is_stored(page, host, deploy):
    deploy({"index.html": manuals_page()})
    page.add_init_script("delete WebAssembly.Suspending")
    tab = ChromiumTab(page)
    tab.open(host.app)
    tab.until_text("Paris")
    assert "compat/wllama.wasm" in requested(host)
    host.stop()
    for name in ("wllama.js", "wllama.wasm"):
        assert tab.value(f"(await fetch('unbraid/compat/{name}')).ok")
