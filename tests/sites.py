"""Users' folders, and a stand-in for Pyodide and the models where a test runs no Python."""

import json

from unbraid._resources import WEB
from unbraid._site import contents, models, wheels


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def small_platform(model_names=(), packages=()):
    """What `contents.platform` gives, less all that is large."""
    carried = [models.obtain(name) for name in model_names]
    info = {"unbraid": {"models": {model.name: model.entry() for model in carried}}}
    lock = {"info": info, "packages": {name: {} for name in ("unbraid", *packages)}}
    bridge = wheels.files_in(WEB / "bridge")
    return {
        contents.LOCK: json.dumps(lock).encode(),
        "pyodide/pyodide.mjs": b"",
        "pyscript/core.js": b"",
        **{f"unbraid/bridge/{name}": path for name, path in bridge.items()},
        **{f"models/{file.name}": file for model in carried for file in model.files},
    }
