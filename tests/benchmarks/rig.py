"""A served site and a browser, in which the benchmarks run their Python."""

import json
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import tabs
from playwright.sync_api import sync_playwright

from unbraid._kernels.replacements import USUAL
from unbraid._resources import WEB
from unbraid._site import cache, chromium, contents, packages, server

HERE = Path(__file__).parent
START = """async ([folder, name]) => {
  const { loadPyodide } = await import(`./${folder}/pyodide.mjs`);
  window.pyodide = await loadPyodide({ packages: [name] });
  pyodide.runPython(`import ${name}`);
  return performance.now() / 1000;
}"""
"""Starts the Pyodide in a folder and imports a package. Gives the seconds since the page opened."""
ADD_FILES = """async (files) => {
  pyodide.FS.mkdirTree("demo/state");
  for (const name in files) pyodide.FS.writeFile(name, files[name]);
  await pyodide.loadPackage("markdown-it-py", { messageCallback() {} });
}"""
PRELUDE = "import json, unbraid\ninputs = json.load(open('inputs.json'))"
LONGEST_SECONDS = 3600


class Rig:
    """`inputs` holds texts and templates, which code in the page finds under that name."""

    def __init__(self, browser, site, url, inputs):
        self.browser, self.site, self.url, self.inputs = browser, site, url, inputs

    def serve(self, path):
        """Add a file to the site, and give its address."""
        name = f"{path.parent.name}/{path.name}"
        self.site[name] = path
        return self.url + name

    def page(self):
        """A blank page in Chromium. What it prints goes to stderr."""
        page = self.browser.new_page()
        page.on("console", lambda line: line.type == "log" and print(line.text, file=sys.stderr))
        page.goto(f"{self.url}blank.html")
        return page

    @contextmanager
    def python(self, browser="Chromium"):
        """Gives a function that runs Python in a new page, and returns its last expression.

        `browser` may also be "Firefox", or "compat build" for Chromium as if it had no JSPI.
        """
        with self._tab(browser) as tab:

            def run(code):
                return tab.value(f"pyodide.runPythonAsync({json.dumps(code)})")

            tab.value(f"({START})(['pyodide', 'unbraid'])")
            tab.value(f"({ADD_FILES})({json.dumps(self._files())})")
            if browser == "compat build":
                tab.value("delete WebAssembly.Suspending")
            run(PRELUDE)
            yield run

    def rows_in_page(self, call, setup=""):
        """The rows that an async generator yields in a page, given as `module.function(...)`."""
        module = call.partition(".")[0]
        with self.python() as run:
            rows = run(f"{setup}\nimport {module}\njson.dumps([row async for row in {call}])")
        return json.loads(rows)

    @contextmanager
    def _tab(self, browser):
        if browser == "Firefox":
            with tabs.firefox_tab() as tab:
                tab.driver.set_script_timeout(LONGEST_SECONDS)
                tab.driver.command_executor.client_config.timeout = LONGEST_SECONDS
                tab.open(f"{self.url}blank.html")
                yield tab
        else:
            with self.page() as page:
                yield tabs.ChromiumTab(page)

    def _files(self):
        """The Python files that a page may import: these, the tests' helpers and the demo."""
        sources = [*HERE.glob("*.py"), *HERE.parent.glob("*.py")]
        files = {path.name: path.read_text() for path in sources}
        demo = WEB.glob("demo/demo/**/*.py")
        files |= {path.relative_to(WEB / "demo").as_posix(): path.read_text() for path in demo}
        return files | {"inputs.json": json.dumps(self.inputs)}


def _stock_files(site):
    """Pyodide, Jinja2 and wllama's binary as they are published, under stock/."""
    modules = cache.node_modules(WEB)
    lock = json.loads(site["pyodide/pyodide-lock.json"])
    lock["packages"] = packages.lock_entries(packages.fetch())
    files = {path.name: path for path in (*(modules / "pyodide").iterdir(), *packages.fetch())}
    files |= {"pyodide-lock.json": json.dumps(lock).encode(), "wllama.wasm": modules / USUAL.path}
    return {f"stock/{name}": file for name, file in files.items()}


@contextmanager
def started(inputs):
    site = contents.pages(None) | contents.platform(packages=["openai"])
    site |= _stock_files(site) | {"peer.js": HERE / "peer.js", "blank.html": b"<!doctype html>"}
    with (
        server.serving(lambda: site) as url,
        sync_playwright() as playwright,
        tempfile.TemporaryDirectory() as profile,
    ):
        launch = chromium.launch_options(playwright)
        with playwright.chromium.launch_persistent_context(profile, **launch) as browser:
            yield Rig(browser, site, url, inputs)
