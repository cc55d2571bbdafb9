"""Keeps a checkout's web/vendor in step with the generator of the kernels."""

import shutil
from functools import partial
from pathlib import Path

from unbraid._resources import PACKAGE
from unbraid._site.cache import cached, digest, node_modules


def refresh(web: Path) -> None:
    """Link wllama afresh if the generator or the pinned packages have changed."""
    inputs = [web / "package-lock.json", *sorted((PACKAGE / "_kernels").glob("*.py"))]
    key = digest(*(path.read_bytes() for path in inputs))
    stamp = web / "vendor/.linked"
    if stamp.is_file() and stamp.read_text() == key:
        return
    from unbraid._kernels.vendor import write  # wasmtime is slow to import.

    linked = cached("wllama", key, "Linking the kernels", partial(write, node_modules(web)))
    shutil.rmtree(stamp.parent, ignore_errors=True)
    shutil.copytree(linked, stamp.parent, dirs_exist_ok=True)
    stamp.write_text(key)
