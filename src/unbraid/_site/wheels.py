"""Packs unbraid itself as a wheel for a site."""

import importlib.metadata
import re
from pathlib import Path

from wheel.wheelfile import WheelFile

from unbraid import __version__
from unbraid._resources import PACKAGE, PRESETS, WEB
from unbraid._site.cache import cached, digest

_WHEEL = "Wheel-Version: 1.0\nGenerator: unbraid\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def files_in(folder: Path) -> dict[str, Path]:
    """The files below a folder by relative path, less hidden ones and caches."""
    found = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*"))}
    unwanted = re.compile(r"(^|/)(\.|__pycache__/|node_modules/)")
    return {
        name: path for name, path in found.items() if path.is_file() and not unwanted.search(name)
    }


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
