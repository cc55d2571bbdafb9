"""Other people's Python packages for a site, and the lock file through which Pyodide finds them."""

import email
import hashlib
import json
import re
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from unbraid._resources import WEB
from unbraid._site.cache import cached, digest, node_modules, run

_PINNED = (
    "fastjsonschema==2.22.3",
    "jinja2==3.1.6",
    "markdown-it-py==4.4.0",
    "mdurl==0.1.2",
    "micropip==0.11.1",
)
_MARKUPSAFE = "markupsafe==3.0.4"


def pyodide_info() -> dict[str, Any]:
    """The `info` of Pyodide's own lock file, which has its Python version and its ABI."""
    return dict(json.loads((node_modules(WEB) / "pyodide/pyodide-lock.json").read_bytes())["info"])


def _markers() -> dict[str, str]:
    """What a requirement's environment markers see under Pyodide."""
    python = pyodide_info()["python"]
    return {
        "implementation_name": "cpython",
        "implementation_version": python,
        "os_name": "posix",
        "platform_machine": "wasm32",
        "platform_python_implementation": "CPython",
        "platform_system": "Emscripten",
        "python_full_version": python,
        "python_version": python.rpartition(".")[0],
        "sys_platform": "emscripten",
    }


def is_pinned(wheel: Path) -> bool:
    """Whether every site has this package, and not just one that asked for it."""
    name = parse_wheel_filename(wheel.name)[0]
    return any(Requirement(pin).name == name for pin in (_MARKUPSAFE, *_PINNED))


def _markupsafe() -> Path:
    """A folder with a pure wheel of MarkupSafe, which its source builds without a C compiler."""

    def build(folder: Path) -> None:
        pip = (sys.executable, "-m", "pip", "wheel", "--no-cache-dir", "--no-binary", "markupsafe")
        run(*pip, "-w", folder, _MARKUPSAFE, env={"CC": "false"})

    return cached("markupsafe", _MARKUPSAFE, "Building MarkupSafe", build)


def fetch(extra: Iterable[str] = ()) -> list[Path]:
    """Wheels that run under Pyodide: unbraid's own needs, and `extra` with theirs."""
    wanted = (_MARKUPSAFE, *_PINNED, *sorted(extra))
    markers, info = json.dumps(_markers()), pyodide_info()
    platform = f"pyemscripten_{info['abi_version']}_wasm32"

    def download(folder: Path) -> None:
        pip = (sys.executable, "-P", Path(__file__).with_name("pip_for.py"), markers)
        target = ("--python-version", info["python"], "--platform", platform)
        sources = ("--only-binary", ":all:", "--find-links", _markupsafe())
        run(*pip, "download", *target, *sources, "-d", folder, *wanted)

    own_wheels = [Path(name).read_bytes() for name in wanted if Path(name).is_file()]
    key = digest(markers, platform, *wanted, *own_wheels)
    return sorted(cached("wheels", key, "Fetching Python packages", download).iterdir())


def lock_entries(wheels: Iterable[Path], extra: Iterable[str] = ()) -> dict[str, dict[str, Any]]:
    """The `packages` of a Pyodide lock file. `extra` may ask for extras, as in `rich[jupyter]`."""
    entries: dict[str, dict[str, Any]] = {}
    needs: dict[str, list[Requirement]] = {}
    for path in wheels:
        with zipfile.ZipFile(path) as wheel:
            names = wheel.namelist()
            listed = next(
                name for name in names if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)
            )
            metadata = email.message_from_bytes(wheel.read(listed))
        name = canonicalize_name(metadata["Name"])
        needs[name] = [Requirement(line) for line in metadata.get_all("Requires-Dist", [])]
        tops = {re.split(r"[/.]", name)[0] for name in names if ".dist-info/" not in name}
        entries[name] = {
            "name": metadata["Name"],
            "version": metadata["Version"],
            "file_name": path.name,
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
            "imports": sorted(tops),
            "install_dir": "site",
            "package_type": "package",
            "unvendored_tests": False,
        }
    asked = [Requirement(name) for name in extra if not name.endswith(".whl")]
    depends = _dependencies(needs, [*map(Requirement, needs), *asked])
    return {name: entry | {"depends": sorted(depends[name])} for name, entry in entries.items()}


def _dependencies(
    needs: dict[str, list[Requirement]], pending: list[Requirement]
) -> dict[str, set[str]]:
    """What each package needs under Pyodide, with the extras that anything asks of it."""
    depends: dict[str, set[str]] = {name: set() for name in needs}
    markers, seen = _markers(), set()
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        for extra in {"", *requirement.extras}:
            if name not in needs or (name, extra) in seen:
                continue
            seen.add((name, extra))
            for need in needs[name]:
                if not need.marker or need.marker.evaluate(markers | {"extra": extra}):
                    depends[name] |= {canonicalize_name(need.name)} & needs.keys() - {name}
                    pending.append(need)
    return depends
