"""What a site holds: each address, and the file or the bytes behind it."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from unbraid._errors import UsageError
from unbraid._resources import WEB
from unbraid._site import markup, models, vendored, wheels
from unbraid._site.cache import node_modules
from unbraid._site.compiler import compiled, with_bytecode
from unbraid._site.packages import fetch, is_pinned, lock_entries, pyodide_info
from unbraid._site.selection import Selection, select

Contents = dict[str, Path | bytes]
_PYODIDE = ("pyodide.mjs", "pyodide.js", "pyodide.asm.mjs", "pyodide.asm.wasm")
_STATUS = "unbraid/status.js"
LOCK = "pyodide/pyodide-lock.json"
REGISTER = "unbraid/register.js"
MANIFEST = "unbraid/version.json"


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
    contents[LOCK] = json.dumps(lock, indent=1).encode()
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


def pages(
    page: Path | None,
    beside: Contents | None = None,
    output: Path | None = None,
    report: Callable[[Selection], object] = lambda _: None,
) -> Contents:
    """The demo, or the user's folder, or the user's page with the files that it names.

    `beside` is the rest of the site, and `output` the folder that it will be written to. `report`
    is told which of the user's files were taken.
    """
    if page is None:
        examples = wheels.files_in(WEB / "examples").items()
        files = wheels.files_in(WEB / "demo") | {f"examples/{name}": at for name, at in examples}
        selection = Selection(files, {name for name in files if name.endswith(".html")})
    else:
        lock = (beside or {}).get(LOCK, b'{"packages": {}}')
        packages = json.loads(bytes_of(lock))["packages"]
        selection = select(page, {*(beside or ()), _STATUS, REGISTER, MANIFEST}, packages, output)
        report(selection)
    prepared = {
        name: markup.prepared(name, selection.files[name].read_bytes()) for name in selection.pages
    }
    pyodide = json.loads((WEB / "package.json").read_bytes())["dependencies"]["pyodide"]
    status = (WEB / "offline/status.js").read_bytes().replace(b"PYODIDE_VERSION", pyodide.encode())
    return {**selection.files, **prepared, _STATUS: status}


def bytes_of(source: Path | bytes) -> bytes:
    """What is at an address."""
    return source if isinstance(source, bytes) else source.read_bytes()
