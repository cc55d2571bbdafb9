"""What a site holds: each address, and the file or the bytes behind it."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from unbraid._errors import UsageError
from unbraid._resources import WEB
from unbraid._site import models, vendored, wheels
from unbraid._site.cache import node_modules
from unbraid._site.compiler import compiled, with_bytecode
from unbraid._site.packages import fetch, is_pinned, lock_entries, pyodide_info

Contents = dict[str, Path | bytes]
_PYODIDE = ("pyodide.mjs", "pyodide.js", "pyodide.asm.mjs", "pyodide.asm.wasm")
_REFERENCE = re.compile(r"""["']((?:\./)?[\w][\w./ -]*\.\w+)["']""")
_TEXT = (".html", ".htm", ".toml", ".json", ".css", ".js")


def platform(model_names: Iterable[str] = (), packages: Sequence[str] = ()) -> Contents:
    """Pyodide, PyScript, unbraid and the models: all of a site but its pages."""
    carried = [models.obtain(word) for word in dict.fromkeys(model_names or [models.STARTER])]
    vendored.refresh(WEB)
    npm = node_modules(WEB)
    contents: Contents = {f"pyodide/{name}": npm / "pyodide" / name for name in _PYODIDE}
    info, fetched = pyodide_info(), fetch(packages)
    python = compiled([npm / "pyodide/python_stdlib.zip"])
    python += compiled([wheel for wheel in fetched if is_pinned(wheel)])
    python += [with_bytecode(wheel) for wheel in fetched if not is_pinned(wheel)]
    python += compiled([wheels.own_wheel(with_bridge=False)])
    contents |= {f"pyodide/{path.name}": path for path in python}
    info["unbraid"] = {"models": {model.name: model.entry() for model in carried}}
    lock = {"info": info, "packages": lock_entries(python[1:], packages)}
    contents["pyodide/pyodide-lock.json"] = json.dumps(lock, indent=1).encode()
    folders = {
        "pyscript": npm / "@pyscript/core/dist",
        "unbraid/bridge": WEB / "bridge",
        "unbraid/vendor": WEB / "vendor",
        "unbraid/compat": npm / "@wllama/wllama-compat/wasm",
    }
    for address, folder in folders.items():
        files = wheels.files_in(folder).items()
        contents |= {f"{address}/{name}": path for name, path in files if path.suffix != ".map"}
    wheel = wheels.own_wheel(with_bridge=True)
    contents[wheel.name] = wheel
    for file in (file for model in carried for file in (*model.files, *model.projector)):
        if contents.setdefault(f"models/{file.name}", file) != file:
            raise UsageError(f"Two models have a file named {file.name}. Rename one.")
    return contents


def pages(page: Path | None) -> Contents:
    """The demo, or the user's folder, or the user's page with the files beside it that it names."""
    if page is None:
        examples = {
            f"examples/{name}": path for name, path in wheels.files_in(WEB / "examples").items()
        }
        return {**wheels.files_in(WEB / "demo"), **examples}
    if page.is_dir():
        if not (page / "index.html").is_file():
            raise UsageError(f"The folder {page} has no index.html.")
        return {**wheels.files_in(page)}
    if not page.is_file():
        raise UsageError(f"The page {page} does not exist.")
    contents: Contents = {"index.html": page, page.name: page}
    pending = [page]
    while pending:
        for name in _REFERENCE.findall(pending.pop().read_text(encoding="utf-8", errors="replace")):
            name = name.removeprefix("./")
            path = page.parent / name
            if name not in contents and "/." not in name and path.is_file():
                contents[name] = path
                pending += [path] if path.suffix in _TEXT else []
    return contents
