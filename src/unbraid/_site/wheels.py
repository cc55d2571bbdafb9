"""The Python packages of a site, and the lock file through which Pyodide finds them."""

import email
import hashlib
import importlib.metadata
import re
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wheel.wheelfile import WheelFile

from unbraid import __version__
from unbraid._resources import PACKAGE, PRESETS, WEB
from unbraid._site.cache import cached, digest, run
from unbraid._site.compiler import PYTHON

PINNED = (
    "fastjsonschema==2.22.3",
    "jinja2==3.1.6",
    "markdown-it-py==4.4.0",
    "mdurl==0.1.2",
    "micropip==0.11.1",
)
_MARKUPSAFE = "markupsafe==3.0.4"
_PLATFORM = "pyemscripten_2026_0_wasm32"
_WHEEL = "Wheel-Version: 1.0\nGenerator: unbraid\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def files_in(folder: Path) -> dict[str, Path]:
    """The files below a folder by relative path, less hidden ones and caches."""
    found = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*"))}
    unwanted = re.compile(r"(^|/)(\.|__pycache__/|node_modules/)")
    return {
        name: path for name, path in found.items() if path.is_file() and not unwanted.search(name)
    }


def dependencies(extra: Iterable[str] = ()) -> list[Path]:
    """Wheels that run under Pyodide: unbraid's own needs, and `extra` with theirs."""
    wanted = sorted(extra)

    def fetch(folder: Path) -> None:
        pip = (sys.executable, "-m", "pip")
        # MarkupSafe publishes no such wheel. Without a C compiler, its source builds a pure one.
        build = ("wheel", "--no-cache-dir", "--no-binary", "markupsafe", "-w", folder, _MARKUPSAFE)
        run(*pip, *build, env={"CC": "false"})
        target = ("--only-binary", ":all:", "--python-version", PYTHON, "--platform", _PLATFORM)
        run(
            *pip,
            "download",
            *target,
            "--find-links",
            folder,
            "-d",
            folder,
            _MARKUPSAFE,
            *PINNED,
            *wanted,
        )

    key = " ".join((_MARKUPSAFE, *PINNED, *wanted))
    return sorted(cached("wheels", key, "Fetching Python packages", fetch).iterdir())


def own_wheel(*, with_bridge: bool) -> Path:
    """The installed package as a wheel. A site serves the bridge by itself, which loads quicker."""
    files = {
        f"unbraid/{name}": path
        for name, path in files_in(PACKAGE).items()
        if not name.startswith(("_data/", "_site/", "_kernels/", "_cli", "_inspect", "__main__"))
    }
    data = [PRESETS, WEB / "bridge", WEB / "vendor"] if with_bridge else [PRESETS]
    for folder in data:
        inside = folder.relative_to(PRESETS.parent).as_posix()
        files |= {f"unbraid/_data/{inside}/{name}": path for name, path in files_in(folder).items()}
    contents = {name: path.read_bytes() for name, path in files.items()}
    info = f"unbraid-{__version__}.dist-info"
    metadata = importlib.metadata.distribution("unbraid").read_text("METADATA") or ""
    contents |= {
        f"{info}/METADATA": metadata.partition("\n\n")[0].encode(),
        f"{info}/WHEEL": _WHEEL.encode(),
    }
    name = f"unbraid-{__version__}-py3-none-any.whl"

    def pack(folder: Path) -> None:
        with WheelFile(folder / name, "w") as wheel:
            for path, content in contents.items():
                wheel.writestr(path, content)

    return cached("unbraid", digest(*contents, *contents.values()), "Packing unbraid", pack) / name


def lock_entries(wheels: Iterable[Path]) -> dict[str, dict[str, Any]]:
    """The `packages` of a Pyodide lock file."""
    entries: dict[str, dict[str, Any]] = {}
    for path in wheels:
        with zipfile.ZipFile(path) as wheel:
            names = wheel.namelist()
            listed = next(
                name for name in names if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)
            )
            metadata = email.message_from_bytes(wheel.read(listed))
        needs = [need for need in metadata.get_all("Requires-Dist", []) if "extra ==" not in need]
        tops = {re.split(r"[/.]", name)[0] for name in names if ".dist-info/" not in name}
        entries[_normal(metadata["Name"])] = {
            "name": metadata["Name"],
            "version": metadata["Version"],
            "file_name": path.name,
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
            "depends": [_normal(need) for need in needs],
            "imports": sorted(tops),
            "install_dir": "site",
            "package_type": "package",
            "unvendored_tests": False,
        }
    for entry in entries.values():  # pip has left out what does not apply to this platform.
        entry["depends"] = [name for name in entry["depends"] if name in entries]
    return entries


def _normal(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()
