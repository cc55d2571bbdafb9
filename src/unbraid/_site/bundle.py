"""Writes a site as static files, with the service worker that isolates it and keeps it offline."""

import hashlib
import io
import json
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from unbraid._errors import UsageError
from unbraid._resources import WEB
from unbraid._site import markup
from unbraid._site.cache import digest
from unbraid._site.contents import MANIFEST, REGISTER, Contents
from unbraid._site.private import RECORD
from unbraid._site.selection import SERVICE_WORKER

_OPTIONAL = re.compile(
    r"""
    unbraid/compat/.* | unbraid-[^/]*\.whl
    | _headers | _redirects | CNAME | robots\.txt | web\.config
    | (netlify|wrangler)\.toml | (firebase|vercel|staticwebapp\.config)\.json
    """,
    re.VERBOSE,
)
"""The files that a browser stores only once it has used them.

Some are large and seldom needed. The others are for the host, which may change or not serve them.
"""
_MODEL_START = 1 << 20
"""The same as MODEL_START in web/offline/service-worker.js."""
# GitHub Pages must not run Jekyll on the files, nor Git change their line ends.
_FOR_HOSTS = {".nojekyll": b"", ".gitattributes": b"* -text\n"}


def owned_files(folder: Path) -> list[str]:
    """The files that an earlier bundle wrote here. Refuses a folder that is someone else's."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return []
    try:
        names = json.loads((folder / RECORD).read_bytes())["files"]
        return [
            name for name in names if (folder / name).resolve().is_relative_to(folder.resolve())
        ]
    except (OSError, ValueError, KeyError, TypeError):
        raise UsageError(
            f"{folder} is not empty and was not written by `unbraid bundle`. Choose another folder."
        ) from None


def write(folder: Path, contents: Contents) -> None:
    """Write the site. Files that were added to an earlier bundle by hand are left alone."""
    owned = owned_files(folder)
    inside = [name for name, source in contents.items() if _is_inside(source, folder)]
    if inside:
        raise UsageError(
            f"{folder} holds the bundle's own source, {inside[0]}. Choose another folder."
        )
    if SERVICE_WORKER not in contents:  # Otherwise the site has its own.
        contents = _with_service_worker(contents)
    contents = contents | {
        name: text
        for name, text in _FOR_HOSTS.items()
        if name in owned or not (folder / name).exists()
    }
    for name in contents:
        if name not in owned and (folder / name).is_file():
            raise UsageError(f"{folder / name} was not written by `unbraid bundle`. Move it away.")
    folder.mkdir(parents=True, exist_ok=True)
    _record(folder, {*owned, *contents})  # If this run is interrupted, the next can clear up.
    _delete(folder, owned)
    for name, source in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(source, bytes):
            (folder / name).write_bytes(source)
        else:
            shutil.copyfile(source, folder / name)
    _record(folder, contents)


def _record(folder: Path, names: Iterable[str]) -> None:
    (folder / RECORD).write_text(json.dumps({"files": sorted(names)}))


def _delete(folder: Path, names: Iterable[str]) -> None:
    """Delete files, and the folders that this leaves empty."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):  # It is not empty.
                (folder / parent).rmdir()


def _is_inside(source: Path | bytes, folder: Path) -> bool:
    return isinstance(source, Path) and source.resolve().is_relative_to(folder.resolve())


def _with_service_worker(contents: Contents) -> Contents:
    """The site with its worker, its manifest, and the script in each page that starts them."""
    contents = {**contents, REGISTER: WEB / "offline/register.js"}
    files: dict[str, dict[str, object]] = {}
    models = {}
    for name, source in sorted(contents.items()):
        if name.endswith(".gguf"):
            models[name] = _entry(source, _MODEL_START)
            continue
        stamp = ""
        if isinstance(source, bytes):
            contents[name], stamp = markup.with_registration(source)
        notes = {"stamp": stamp, "optional": bool(_OPTIONAL.fullmatch(name))}
        files[name] = _entry(contents[name]) | {key: note for key, note in notes.items() if note}
    version = digest(json.dumps([files, models]))
    manifest = {"application": "unbraid", "version": version, "files": files, "models": models}
    worker = WEB / "offline" / SERVICE_WORKER
    return {**contents, SERVICE_WORKER: worker, MANIFEST: json.dumps(manifest).encode()}


def _entry(source: Path | bytes, hashed: int = -1) -> dict[str, object]:
    """A file's size, and the hash of its first `hashed` bytes or of all."""
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
        sha256 = hashlib.sha256(stream.read(hashed)).hexdigest()
        return {"hash": sha256[:16], "size": stream.seek(0, io.SEEK_END)}
