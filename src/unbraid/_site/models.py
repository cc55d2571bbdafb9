"""The models that a site carries."""

import hashlib
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from huggingface_hub import hf_hub_download, list_repo_files
from huggingface_hub.constants import HF_HUB_CACHE
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import http_stream_backoff  # type: ignore[attr-defined]

from unbraid import presets
from unbraid._errors import UsageError
from unbraid._models import hub
from unbraid._models.addresses import parts_of, stem_of
from unbraid._models.gguf import check_magic
from unbraid._models.preset import Preset
from unbraid._site.cache import SetupError, cached, digest, root

STARTER = "smollm2_135m"
_TIMEOUT_SECONDS = 20
_SAMPLE = 1 << 20
_PART = 16 << 20
"""The same as PART in web/bridge/models.js."""


@dataclass(frozen=True)
class Model:
    """A model's files on this computer."""

    name: str
    source: str
    """What a preset must have as its source for this copy to stand in. Empty for a plain file."""
    files: list[Path]
    aliases: tuple[str, ...] = ()
    toml: str = ""
    """The text of a preset that is the user's own."""
    projector: tuple[Path, ...] = ()
    """The file that lets the model see, if it has one."""
    is_embedder: bool = False

    def entry(self) -> dict[str, object]:
        """What the site says of it. The version in each address keeps browsers' caches apart."""
        size = sum(file.stat().st_size for file in self.files)
        return {
            "source": self.source,
            "aliases": self.aliases,
            "toml": self.toml,
            "files": list(map(_address, self.files)),
            "projector": list(map(_address, self.projector)),
            "size": size,
            "is_embedder": self.is_embedder,
        }


def _address(file: Path) -> str:
    return f"models/{quote(file.name)}?v={_version(file)}"


def _version(file: Path) -> str:
    """A hash that changes with the file.

    A user's own file may be edited anywhere, so all of it is hashed. A downloaded or converted one
    is only ever replaced, so samples are enough.
    """
    is_cached = file.is_relative_to(root()) or file.is_relative_to(HF_HUB_CACHE)
    return _hash_of_samples(file) if is_cached else _hash_of_parts(file)


def _hash_of_samples(file: Path) -> str:
    size = file.stat().st_size
    samples = []
    with file.open("rb") as stream:
        for step in range(16):
            stream.seek(size * step // 16)
            samples.append(stream.read(_SAMPLE))
    return digest(str(size), *samples)


def _hash_of_parts(file: Path) -> str:
    """A hash of the whole file. A browser can check it from the hashes of the parts it stores."""

    def make(folder: Path) -> None:
        hasher = hashlib.sha256()
        with file.open("rb") as stream:
            while part := stream.read(_PART):
                hasher.update(hashlib.sha256(part).digest())
        (folder / "version").write_text(hasher.hexdigest()[:16])

    found = file.stat()
    key = f"{file.resolve()} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
    return (cached("version", key, f"Hashing {file.name}", make) / "version").read_text()


def obtain(word: str) -> Model:
    """The model that a preset's name, a TOML file, a GGUF file or an address stands for."""
    if word in presets.names():
        return _of_preset(getattr(presets, word), Path())
    if word.startswith(("hf:", "https://", "http://")):
        model = _of_preset(Preset(word, word), Path())
        return replace(model, name=stem_of(model.files[0].name))
    path = Path(word)
    if not path.is_file():
        known = ", ".join(presets.names())
        raise UsageError(f"{word} is neither a file nor a preset. The presets are {known}.")
    if path.suffix.lower() == ".toml":
        model = _of_preset(Preset.from_file(path), path.parent)
        return replace(model, toml=path.read_text(encoding="utf-8-sig"))
    return Model(stem_of(path.name), "", _local(path))


def _local(first: Path) -> list[Path]:
    files = [first.with_name(name) for name in parts_of(first.name)]
    for file in files:
        with file.open("rb") as stream:
            check_magic(stream.read(16), str(file))
    return files


def _of_preset(preset: Preset, folder: Path) -> Model:
    """The preset's own files, or failing that a conversion of its publisher's weights."""
    model = Model(preset.name, preset.origin, [], preset.aliases, is_embedder=preset.is_embedder)
    failures = []
    try:
        if preset.source:
            return _fetched(model, preset.projector, folder)
    except Exception as error:  # The hub's client has no one base for its failures.
        failures.append(f"from {preset.source}: {error}")
    try:
        if preset.convert_from:
            if failures:
                notice = f"{preset.source} could not be had, so {preset.convert_from} stands in."
                print(notice, file=sys.stderr)
            return _converted(model, preset.convert_from)
    except Exception as error:
        failures.append(f"from {preset.convert_from}: {error}")
    raise SetupError(f"The model {preset.name} could not be had " + "\nNor ".join(failures))


def _fetched(model: Model, projector: str, folder: Path) -> Model:
    address, files = _files_at(model.source, folder)
    aliases = (*model.aliases, address) if "://" in address else model.aliases
    projector_files = _files_at(projector, folder)[1] if projector else ()
    return replace(model, files=files, aliases=aliases, projector=tuple(projector_files))


def _files_at(source: str, folder: Path) -> tuple[str, list[Path]]:
    """The address that a source stands for, and its files on this computer."""
    address = hub.downloadable(source)
    if reference := hub.Reference.parse(address):
        paths = list_repo_files(reference.repository, revision=reference.revision)
        address = reference.url_of(reference.pick(paths))
    if "://" not in address:
        return address, _local(folder / address)
    return address, [_downloaded(url) for url in parts_of(address)]


def _converted(model: Model, repository: str) -> Model:
    name = f"{model.name}.gguf"

    def make(folder: Path) -> None:
        from unbraid._site.convert import convert  # NumPy is slow to import.

        convert(repository, folder / name)

    folder = cached("model", repository + name, f"Making {model.name}", make)
    projector = folder / f"{hub.PROJECTOR_PREFIX}{name}"
    projectors = (projector,) if projector.exists() else ()
    return replace(model, files=[folder / name], projector=projectors)


def _downloaded(url: str) -> Path:
    if file := hub.Reference.of_url(url):
        return Path(hf_hub_download(file.repository, file.choice, revision=file.revision))
    name = Path(unquote(urlsplit(url).path)).name

    def make(folder: Path) -> None:
        with (
            http_stream_backoff("GET", url, timeout=_TIMEOUT_SECONDS) as response,
            (folder / name).open("wb") as file,
        ):
            response.raise_for_status()
            try:
                file.writelines(response.iter_bytes())
            except Exception:  # It broke off. http_get resumes, but does not wait out a 503.
                http_get(url, file, resume_size=file.tell())
        with (folder / name).open("rb") as stream:
            check_magic(stream.read(16), url)

    return cached("model", url, f"Downloading {name}", make) / name
