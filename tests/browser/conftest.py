"""The real site in a real browser: for pytest-pyodide's fixtures, plain pages and bundles."""

import io
import uuid
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

import prepare
import pytest
from hosts import static_host
from playwright.sync_api import expect, sync_playwright
from sites import small_platform, write_files
from tabs import chromium_tab, firefox_tab

from unbraid._cli import main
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


@pytest.fixture(
    scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.large)]
)
def browser_tab(request, playwright, tmp_path_factory):
    is_firefox, profile = request.param == "firefox", tmp_path_factory.mktemp("profile")
    with firefox_tab() if is_firefox else chromium_tab(playwright, profile) as tab:
        yield tab


@pytest.fixture
def tab(browser_tab):
    """A new tab in Chromium, or with --large in Firefox."""
    with browser_tab.another() as tab:
        yield tab


@pytest.fixture
def host(tmp_path):
    """A plain static host. The site's address, `app`, is new, so the browser has nothing stored."""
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
    """Leaves Pyodide and the starter out of bundles, which are then quick to write and store."""
    monkeypatch.setattr(contents, "platform", small_platform)
