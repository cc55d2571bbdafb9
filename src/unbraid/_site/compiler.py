"""Compiles wheels and the standard library to bytecode, which halves Python's start-up."""

import shutil
import sys
import tempfile
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from wheel.wheelfile import WheelFile

from unbraid._site.cache import SetupError, cached, digest, root, run

PYTHON = "3.14"
"""Bytecode must be made by the same minor version as Pyodide's."""
_BUILD_TOOLS = "pyodide-build==0.39.2"
# A file that does not compile is skipped. The bytecode is not tied to the time of its source file,
# since unpacking the wheel changes that.
_COMPILE_ALL = """
import compileall, py_compile
mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
compileall.compile_dir(".", quiet=2, invalidation_mode=mode)
"""


def _find_python() -> str:
    if found := shutil.which(f"python{PYTHON}"):
        with suppress(SetupError):  # A version manager's shim may not run.
            run(found, "--version")
            return found
    if shutil.which("micromamba"):
        prefix = root() / f"python-{PYTHON}"
        with suppress(SetupError):
            if not (prefix / "bin/python").exists():
                print(f"Fetching Python {PYTHON}...", file=sys.stderr, flush=True)
                package = ("-c", "conda-forge", f"python={PYTHON}")
                run("micromamba", "create", "-qy", "-p", prefix, *package)
            return str(prefix / "bin/python")
    run("uv", "python", "install", "--no-bin", PYTHON)
    return run("uv", "python", "find", PYTHON).strip()


@cache
def _compiler() -> Path | None:
    try:
        python = _find_python()

        def install(folder: Path) -> None:
            run(python, "-m", "venv", folder / "venv")
            run(folder / "venv/bin/python", "-m", "pip", "install", "--quiet", _BUILD_TOOLS)

        folder = cached("compiler", python + _BUILD_TOOLS, "Installing pyodide-build", install)
    except SetupError:
        print(
            f"Python {PYTHON} with pyodide-build could not be had (from PATH, micromamba or uv), "
            "so nothing is compiled. The site works, but will start slower.",
            file=sys.stderr,
        )
        return None
    return folder / "venv/bin/python"


def compiled(files: list[Path]) -> list[Path]:
    """Compiled copies of wheels and zip files, or the files themselves without a compiler."""
    python = _compiler()
    if python is None:
        return files

    def make(folder: Path) -> None:
        for file in files:
            shutil.copy(file, folder)
        run(python, "-m", "pyodide_cli", "py-compile", "--silent", folder)

    key = digest(_BUILD_TOOLS, *(file.read_bytes() for file in files))
    return sorted(cached("bytecode", key, "Compiling to bytecode", make).iterdir())


def with_bytecode(wheel: Path) -> Path:
    """A copy of a wheel with bytecode beside its source, which some packages read as they run."""
    python = _compiler()
    if python is None:
        return wheel

    def make(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as unpacked:
            with zipfile.ZipFile(wheel) as original:
                original.extractall(unpacked)
            run(python, "-I", "-c", _COMPILE_ALL, cwd=Path(unpacked))
            with WheelFile(folder / wheel.name, "w") as copy:
                copy.write_files(unpacked)

    key = digest(_COMPILE_ALL, PYTHON, wheel.name, wheel.read_bytes())
    return cached("bytecode", key, f"Compiling {wheel.name}", make) / wheel.name
