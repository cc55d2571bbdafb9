"""Builds the sites of docs/notebooks.md by its own commands, and gives each a local Pyodide."""

import json
import re
import shutil
import sys

from manual import blocks

from unbraid._site.cache import cached, run
from unbraid._site.packages import fetch, lock_entries

MARIMO = "marimo==0.26.1"
TOOLS = ("jupyterlite-core==0.8.8", "jupyterlite-pyodide-kernel==0.8.8", MARIMO, "uv")


def recipe(number):
    """The commands and the Python of the page's first or second recipe."""
    return (blocks(language)[f"notebooks-{number}"] for language in ("sh", "python"))


def build(folder, commands):
    """Run a recipe's commands, but for installing the tools and serving. Gives the site."""
    venv = cached("notebooks", " ".join(TOOLS), "Installing JupyterLite and marimo", _install)
    # The cache moves a folder once it is made, which breaks the scripts in its bin.
    programs = f'jupyter() {{ "{venv}/bin/python" -m jupyterlite_core "${{@:2}}"; }}\n'
    programs += f'marimo() {{ "{venv}/bin/python" -m marimo "$@"; }}\n'
    own = re.sub(r"(?m)^(pip install|python -m http.server) .*", "", commands)
    env = {"PYTHONPATH": "", "UV": f"{venv}/bin/uv", "MARIMO_SERVER_SKIP_UPDATE_CHECK": "1"}
    run("bash", "-ec", programs + own, cwd=folder, env=env)
    return folder / "site"


def _install(folder):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile", *TOOLS)


def add_pyodide(site, version, wheels):
    """Put Pyodide in the site, with a lock file of these wheels."""

    def install(folder):
        run("npm", "install", "--prefix", folder, "--ignore-scripts", f"pyodide@{version}")

    npm = cached("pyodide", version, f"Fetching Pyodide {version}", install)
    folder = shutil.copytree(npm / "node_modules/pyodide", site / "pyodide")
    for wheel in wheels:
        shutil.copy(wheel, folder)
    path = folder / "pyodide-lock.json"
    lock = json.loads(path.read_bytes()) | {"packages": lock_entries(wheels)}
    if marimo := lock["packages"].pop("marimo", None):
        lock["packages"]["marimo-base"] = marimo | {"name": "marimo-base"}
    path.write_text(json.dumps(lock))


def jupyterlite(folder):
    """Build the site, and give the cell to run in it."""
    commands, cell = recipe(1)
    site = build(folder, commands)
    add_pyodide(site, "314.0.8", fetch(["comm", "ipython", "jedi"]))
    path = site / "jupyter-lite.json"
    config = json.loads(path.read_bytes())
    settings = config["jupyter-config-data"]["litePluginSettings"]
    kernel = settings["@jupyterlite/pyodide-kernel-extension:kernel"]
    kernel |= {"pyodideUrl": "./pyodide/pyodide.mjs", "disablePyPIFallback": True}
    path.write_text(json.dumps(config))
    return cell


def marimo(folder, last_cell):
    """Build the site, with one more cell in its notebook."""
    commands, notebook = recipe(2)
    (wheel,) = folder.glob("*.whl")
    notebook = re.sub(r"unbraid-\S+\.whl", wheel.name, notebook)
    body = "".join(f"    {line}\n" for line in last_cell.splitlines())
    (folder / "notebook.py").write_text(f"{notebook}\n\n@app.cell\ndef _(unbraid):\n{body}")
    site = build(folder, commands)
    (yaml,) = cached("pyyaml", "pure", "Building PyYAML", _build_yaml).iterdir()
    add_pyodide(site, "314.0.0", fetch([MARIMO, "pyodide-http", str(yaml)]))
    local = (
        'data-pyodide-index-url="pyodide/" data-pyodide-lockfile-url="pyodide/pyodide-lock.json"'
    )
    page = site / "index.html"
    page.write_text(page.read_text().replace("<marimo-wasm ", f"<marimo-wasm {local} "))


def _build_yaml(folder):
    """PyPI has no wheel of it for Pyodide. Without libyaml, its source builds a pure one."""
    options = ("--no-cache-dir", "--no-binary", "pyyaml", "-w", folder, "pyyaml")
    run(sys.executable, "-m", "pip", "wheel", *options, env={"PYYAML_FORCE_LIBYAML": "0"})
