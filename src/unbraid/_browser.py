"""The boundary with JavaScript: the only module that imports `js` or `pyodide`.

Data crosses as JSON text. The one proxy, which wakes a waiting job, is destroyed when that job
ends. Handles to JavaScript objects stay inside the package.
"""

import asyncio
import json
import re
import sys
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import urljoin

from unbraid._resources import WEB

IN_BROWSER = sys.platform == "emscripten"
_TYPES = {"js": "text/javascript", "wasm": "application/wasm", "patch": "application/octet-stream"}
_NOTEBOOK_WORKER = re.compile(r"/(extensions/@jupyterlite/.*|assets/worker-[^/]*)$")
"""Where JupyterLite and marimo keep the script of their worker."""


class BridgeError(Exception):
    """JavaScript failed. `code` says how."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Site:
    """A site that `unbraid bundle` wrote."""

    root: str
    models: dict[str, dict[str, Any]]


@cache
def site() -> Site | None:
    """The site that this Pyodide came from. Its lock file says what the site holds."""
    import js
    import pyodide_js

    info = json.loads(js.JSON.stringify(pyodide_js.lockfile.info))
    if "unbraid" not in info:
        return None
    return Site(urljoin(absolute(pyodide_js.lockfileBaseUrl), ".."), info["unbraid"]["models"])


def absolute(url: str) -> str:
    """Resolve a URL against the page.

    A worker made from a blob has only its page's origin. A notebook's worker is a script at a known
    place in its site, so the site's front page stands in.
    """
    import js

    try:
        base = str(js.document.baseURI)
    except AttributeError:
        base = _NOTEBOOK_WORKER.sub("/", str(js.location.href).removeprefix("blob:"))
    return urljoin(base, url)


def tell_page(stage: str, loaded: int, total: int) -> None:
    """Have a page that unbraid prepared show how far a load has come. Others have no such hook."""
    import js

    with suppress(AttributeError):
        if hook := js.document.defaultView.unbraidProgress:
            hook(stage, loaded, total)


@cache
def url_of(name: str) -> str:
    """A file of the bridge. A site serves these itself, and keeps them out of its wheel."""
    import js
    from pyodide.ffi import to_js

    path, here = WEB / name, site()
    if here and not path.exists():
        return f"{here.root}unbraid/{name}"
    options = js.JSON.parse(json.dumps({"type": _TYPES[name.rpartition(".")[2]]}))
    return str(js.URL.createObjectURL(js.Blob.new(to_js([path.read_bytes()]), options)))


_modules: dict[str, Any] = {}


async def _module(name: str) -> Any:
    from pyodide.code import run_js

    if name not in _modules:
        _modules[name] = await run_js("(url) => import(url)")(url_of(f"bridge/{name}.js"))
    return _modules[name]


class Job:
    """One call to a function of the bridge, which is named as "module.function".

    The function may report values as it goes. It ends with a result, which is plain data, and
    perhaps a handle, which is a JavaScript object to pass to later jobs.
    """

    def __init__(self, name: str, arguments: Any = None, *handles: Any) -> None:
        self.result: Any = None
        self.handle: Any = None
        self._name = name
        self._arguments = json.dumps(arguments)
        self._handles = handles

    async def reports(self) -> AsyncGenerator[Any, None]:
        """Start it, and yield what it reports. Closing this cancels it."""
        from pyodide.ffi import create_proxy

        module, function = self._name.split(".")
        jobs, target = await _module("jobs"), getattr(await _module(module), function)
        has_news = asyncio.Event()
        wake = create_proxy(has_news.set)
        job = jobs.start(target, self._arguments, wake, *self._handles)
        try:
            while await has_news.wait():
                has_news.clear()
                update = json.loads(job.take())
                for report in update["reports"]:
                    yield report
                if error := update.get("error"):
                    raise BridgeError(error["message"], error["code"])
                if update["done"]:
                    self.result, self.handle = update.get("result"), job.takeHandle()
                    return
        finally:
            job.cancel()
            wake.destroy()

    async def run(self) -> Any:
        """Run it to its end, and return its result."""
        async for _ in self.reports():
            pass
        return self.result


def as_files(picked: Any) -> list[Any]:
    """The files of a `File`, a `FileList` or a list; none if it is anything else."""
    many = isinstance(picked, list | tuple) or hasattr(picked, "length")
    files = list(picked) if many else [picked]
    return files if all(hasattr(file, "arrayBuffer") for file in files) else []


async def first_bytes(file: Any, count: int) -> bytes:
    """The start of a file."""
    return bytes((await file.slice(0, count).arrayBuffer()).to_bytes())
