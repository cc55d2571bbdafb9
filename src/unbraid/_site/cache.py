"""Things that are slow to make, kept outside the checkout.

The wheel's build hook runs this file, so it imports only the standard library.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path


class SetupError(Exception):
    """Something that the site needs could not be had."""


def root() -> Path:
    """The cache folder: $UNBRAID_CACHE, or unbraid in the user's cache."""
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("UNBRAID_CACHE") or Path(home, "unbraid")).absolute()


def digest(*parts: str | bytes) -> str:
    """A short hash."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return hasher.hexdigest()[:16]


def cached(name: str, key: str, doing: str, make: Callable[[Path], object]) -> Path:
    """A folder that `make` fills once for each key. It appears whole or not at all."""
    folder = root() / f"{name}-{digest(key)}"
    if not folder.is_dir():
        print(f"{doing}...", file=sys.stderr, flush=True)
        root().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root(), prefix="partial-") as temporary:
            made = Path(temporary, "made")
            made.mkdir()
            make(made)
            try:
                made.rename(folder)
            except OSError:
                if not folder.is_dir():  # Otherwise another process was quicker.
                    raise
    return folder


def run(*command: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Run a program quietly, and return its output."""
    program = shutil.which(command[0])
    if program is None:
        raise SetupError(f"{command[0]} is needed and was not found. Install it, and try again.")
    done = subprocess.run(
        [program, *command[1:]],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        words = " ".join(map(str, command))
        raise SetupError(f"`{words}` failed:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout


def node_modules(web: Path) -> Path:
    """The npm packages that web/package-lock.json pins."""

    def install(folder: Path) -> None:
        for name in ("package.json", "package-lock.json"):
            shutil.copy(web / name, folder)
        run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)

    lock = (web / "package-lock.json").read_text(encoding="utf-8")
    return cached("npm", lock, "Fetching Pyodide, wllama and PyScript", install) / "node_modules"
