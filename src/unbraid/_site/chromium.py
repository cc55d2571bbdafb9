"""Finds Chrome or Chromium, and installs one when there is none."""

import os
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from playwright.sync_api import Playwright

from unbraid._site.cache import SetupError, run

_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
# Chromium runs a heap profiler in a few tabs that it picks at random. The profiler can crash such a
# tab by reading past the end of the stack that Pyodide runs on. This flag turns it off, and so
# would --disable-features, but that would replace Playwright's own list.
_NO_HEAP_PROFILER = "--enable-benchmarking"


def launch_options(playwright: Playwright) -> dict[str, Any]:
    """Options for Playwright's launch. $UNBRAID_CHROME names the browser, if it is set."""
    path = os.environ.get("UNBRAID_CHROME") or _find(playwright) or _install(playwright)
    return {
        "executable_path": path,
        "args": [_NO_HEAP_PROFILER, *shlex.split(os.environ.get("UNBRAID_CHROME_FLAGS", ""))],
    }


def _find(playwright: Playwright) -> str | None:
    names = (*_NAMES, playwright.chromium.executable_path)
    return next(filter(None, map(shutil.which, names)), None)


def _install(playwright: Playwright) -> str:
    print("Installing Chromium...", file=sys.stderr, flush=True)
    with suppress(SetupError):
        if Path("/etc/debian_version").exists() and os.geteuid() == 0:
            run("apt-get", "update")
            run("apt-get", "install", "-y", "chromium", env={"DEBIAN_FRONTEND": "noninteractive"})
    with suppress(SetupError):
        if not _find(playwright):
            run(sys.executable, "-m", "playwright", "install", "chromium")
    if found := _find(playwright):
        return found
    raise SetupError(
        "Chromium could not be installed. Install it or Chrome, or set UNBRAID_CHROME."
    )
