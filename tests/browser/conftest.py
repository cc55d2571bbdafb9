"""The real site in a real Chromium, for pytest-pyodide's fixtures and for plain pages."""

import io
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

import prepare
import pytest
from hosts import static_host
from playwright.sync_api import expect, sync_playwright

from unbraid._site import chromium, contents, server

TESTS = Path(__file__).parents[1]
BOOTSTRAP = b"""<!doctype html><body><script>
window.logs = [];
window.loadPyodide = async (options) => {
  const { loadPyodide } = await import("./pyodide/pyodide.mjs");
  const pyodide = await loadPyodide({ ...options, packages: ["unbraid"] });
  pyodide.unpackArchive(await (await fetch("tests.zip")).arrayBuffer(), "zip");
  return pyodide;
};
</script>"""
PRELUDE = "from contract import *\nfrom unbraid import *\nfrom unbraid import storage"

expect.set_options(timeout=60_000)


def zipped_tests():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        for path in [*TESTS.glob("*.py"), *TESTS.glob("unit/*.py")]:
            files.write(path, path.relative_to(TESTS))
    return archive.getvalue()


@pytest.fixture(scope="session")
def site():
    extras = {"module_test.html": BOOTSTRAP, "tests.zip": zipped_tests()}
    return contents.pages(None) | prepare.platform() | extras


@pytest.fixture(scope="session")
def site_url(site):
    with server.serving(lambda: site) as url:
        yield url


@pytest.fixture(scope="session")
def web_server_main(site_url):
    return "127.0.0.1", urlsplit(site_url).port, None


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def playwright_browsers(playwright):
    with playwright.chromium.launch(**chromium.launch_options(playwright)) as browser:
        yield {"chrome": browser}


@pytest.fixture
def context(playwright, tmp_path):
    """A browser with empty storage on disk. A request that leaves this computer fails the test."""
    options = chromium.launch_options(playwright)
    with playwright.chromium.launch_persistent_context(tmp_path / "profile", **options) as context:
        context.set_default_timeout(60_000)
        requests = []
        context.on("request", lambda request: requests.append(urlsplit(request.url)))
        yield context
    assert {url.hostname for url in requests if url.scheme.startswith("http")} <= {"127.0.0.1"}


@pytest.fixture
def page(context):
    return context.new_page()


@pytest.fixture
def model_host(starter, tmp_path):
    """Another origin, which has the starter as model.gguf."""
    folder = tmp_path / "models"
    folder.mkdir()
    (folder / "model.gguf").symlink_to(starter)
    with static_host(folder) as host:
        host.folder = folder
        yield host


@pytest.fixture
def python(page, site_url):
    """Runs Python in a blank page of the site, and gives the value of its last expression."""

    def run(code):
        if not page.evaluate("'pyodide' in window"):
            if not page.url.startswith(site_url):
                page.goto(f"{site_url}module_test.html")
            page.evaluate("async () => { window.pyodide = await loadPyodide() }")
            code = f"{PRELUDE}\n{code}"
        return page.evaluate("(code) => pyodide.runPythonAsync(code)", code)

    return run
