"""Runs a script under Pyodide in headless Chromium."""

import sys
import tempfile
import tokenize
from pathlib import Path

from playwright.sync_api import Error, sync_playwright

from unbraid._resources import WEB
from unbraid._site.cache import SetupError
from unbraid._site.chromium import launch_options
from unbraid._site.contents import Contents
from unbraid._site.server import serving

_PAGE = "unbraid-run.html"


def run_script(script: Path, arguments: list[str], contents: Contents) -> int:
    """Print the script's output as it comes, and return its exit status."""
    with tokenize.open(script) as file:
        job = {"source": file.read(), "argv": [str(script), *arguments]}
    contents = {**contents, _PAGE: WEB / "run.html"}

    def write(text: str, is_error: bool) -> None:
        print(text, end="", file=sys.stderr if is_error else sys.stdout, flush=True)

    # A profile on disk, since the storage of a private one is held in memory and is small.
    with (
        serving(lambda: contents) as address,
        sync_playwright() as playwright,
        tempfile.TemporaryDirectory() as profile,
    ):
        try:
            options = launch_options(playwright)
            with playwright.chromium.launch_persistent_context(profile, **options) as browser:
                page = browser.new_page()
                page.expose_function("write", write)
                page.goto(f"{address}{_PAGE}")
                return int(page.evaluate("(job) => runScript(job)", job))
        except Error as error:
            raise SetupError(f"The browser failed: {error.message}") from None
