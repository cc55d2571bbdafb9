"""The sdist and the wheel, and the recipes for JupyterLite and marimo with that wheel."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile

import notebooks
import pytest
from hosts import static_host
from manual import ROOT
from playwright.sync_api import expect

from unbraid._site import vendored

pytestmark = pytest.mark.large

HOSTILE = r"""**Bold** <img src="/fetched.png" onerror="window.ran = 1">
and <script>window.ran = 1</script>

![chart](/fetched.png) [link](javascript:window.ran=1) $\bbox[background:url(/fetched.png)]{x}$

```mermaid
graph TD; A["<img src='/fetched.png'>"]
```"""
SHOW_HOSTILE = f"unbraid.ParseResult({HOSTILE!r}, {'</details>Pondering ' + HOSTILE!r})"


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """As `./build.sh wheel` makes it: the sdist, and the wheel from that.

    The cache is empty and npm is not on the path, since the sdist has to hold all that is needed.
    """
    vendored.refresh(ROOT / "web")
    folder = tmp_path_factory.mktemp("dist")
    env = os.environ | {"PATH": "", "PYTHONPATH": "", "UNBRAID_CACHE": str(folder / "cache")}
    subprocess.run([sys.executable, "-m", "build", "-o", folder, ROOT], env=env, check=True)
    return folder


@pytest.fixture
def folder(dist, starter, tmp_path):
    """Where a recipe starts."""
    folder = tmp_path / "host/below"
    folder.mkdir(parents=True)
    shutil.copy(*dist.glob("*.whl"), folder)
    (folder / "model.gguf").symlink_to(starter)
    return folder


def test_the_sdist_and_the_wheel_are_whole_and_pass_twine_check(dist):
    (sdist,), (wheel,) = dist.glob("*.tar.gz"), dist.glob("*.whl")
    subprocess.run([sys.executable, "-m", "twine", "check", "--strict", sdist, wheel], check=True)
    with tarfile.open(sdist) as archive:
        tops = {name.split("/")[1] for name in archive.getnames()}
    assert {"LICENSE", "README.md", "docs", "tests"} <= tops
    with zipfile.ZipFile(wheel) as archive:
        for name in ("presets/smollm2_135m.toml", "web/bridge/engine.js", "web/vendor/wllama.wasm"):
            assert archive.read(f"unbraid/_data/{name}") == (ROOT / name).read_bytes()


@pytest.fixture
def host(folder):
    """It stalls halfway through the model, so that the bar can be seen."""
    with static_host(folder.parent) as host:
        host.cut_at = (folder / "model.gguf").stat().st_size // 2
        host.may_close.clear()
        yield host


def check_load_and_answer(page, host):
    bar = page.get_by_role("progressbar", name="Downloading the model (145 MB)")
    expect(bar).to_have_attribute("value", re.compile(r"^[1-5]?\d$"), timeout=180_000)
    host.cut_at = None
    host.may_close.set()
    expect(page.locator(".tex2jax_ignore", has_text="Paris")).to_be_visible(timeout=180_000)
    expect(page.get_by_role("progressbar", name="The model is ready")).to_be_visible()
    assert {path for path, _ in host.requests if "gguf" in path} == {"/below/site/model.gguf"}


def check_text_stays_text(page, host):
    reply = page.locator(".tex2jax_ignore", has=page.locator("details"))
    expect(reply.locator("> p strong")).to_have_text("Bold")
    expect(reply.get_by_text("Pondering")).to_be_hidden()
    reply.get_by_text("Thinking").click()
    expect(reply.get_by_text("</details>Pondering")).to_be_visible()
    for text in ("<script>window.ran = 1</script>", r"$\bbox[", "graph TD"):
        expect(reply).to_contain_text(text)
    expect(reply.locator("img, script, iframe, mjx-container, [href^=java]")).to_have_count(0)
    assert page.evaluate("window.ran") is None
    assert not [path for path, _ in host.requests if "fetched" in path]


def run_cell(page, code):
    page.locator(".jp-CodeCell .cm-content").last.fill(code)
    page.keyboard.press("Shift+Enter")


def test_jupyterlite(page, folder, host):
    cell = notebooks.jupyterlite(folder)
    page.goto(f"{host.url}below/site/")
    page.locator(".jp-LauncherCard[data-category=Notebook]").click()
    expect(page.get_by_text("Python (Pyodide) | Idle")).to_be_visible(timeout=180_000)
    run_cell(page, cell)
    check_load_and_answer(page, host)
    run_cell(page, f"import IPython\ndisplay({SHOW_HOSTILE})\nIPython.display.Latex('$x$')")
    expect(page.locator(".jp-RenderedLatex mjx-container")).to_be_visible()  # MathJax has run.
    check_text_stays_text(page, host)


def test_marimo(page, folder, host):
    notebooks.marimo(folder, SHOW_HOSTILE)
    page.goto(f"{host.url}below/site/")
    check_load_and_answer(page, host)
    check_text_stays_text(page, host)
