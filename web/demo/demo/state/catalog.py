"""The models that can be picked: the site's, the presets, and whatever else is cached."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from unbraid import Preset, presets, storage

ON_DISK = "file:"
"""Starts the name of a model that was picked from the visitor's disk."""
RECOMMENDED = "qwen3_1_7b"
_SMALLEST_THAT_SEES = "smolvlm_256m"


@dataclass(frozen=True)
class Listing:
    """A model in the picker."""

    name: str
    """The name of a preset or of a model of the site's, an address, or a file's name."""
    preset: Preset
    cached: str = ""
    """Either "cached" or "partly cached", if any of it is."""

    @property
    def title(self) -> str:
        """What the page calls it."""
        return self.preset.title or self.preset.name


def model_named(name: str) -> Preset | str:
    """What `load` takes for a name."""
    known = getattr(presets, name) if name in presets.names() else name
    return storage.bundled_models().get(name, known)


def listing_of(name: str, size: int = 0, cached: str = "") -> Listing:
    """The listing for a name. One without a preset is called after its file."""
    if isinstance(model := model_named(name), Preset):
        return Listing(name, model, cached)
    path = name.removeprefix(ON_DISK) if name.startswith(ON_DISK) else unquote(urlsplit(name).path)
    return Listing(name, Preset(path.rpartition("/")[2] or name, size=size), cached)


def model_that_sees() -> Listing:
    """The model to offer for images: the site's own if it has one, and otherwise a small preset."""
    own = map(listing_of, storage.bundled_models())
    return next((one for one in own if one.preset.supports_images), listing_of(_SMALLEST_THAT_SEES))


def name_of_address(address: str) -> str:
    """The name of the preset that has this address, for its settings, or else the address."""
    names = (name for name in _names() if address in storage.files_of(model_named(name)))
    return next(names, address)


async def listings(on_disk: dict[str, list[Any]]) -> list[Listing]:
    """Every model. A preset whose download was broken off is still listed as that preset."""
    found = [listing_of(name, sum(file.size for file in on_disk[name])) for name in on_disk]
    unlisted = {file.url: file for file in await storage.cached_models()}

    async def add(name: str) -> None:
        model = model_named(name)
        files = [unlisted.pop(url) for url in storage.files_of(model) if url in unlisted]
        cached = "cached" if await storage.is_cached(model) else "partly cached" if files else ""
        found.append(listing_of(name, sum(file.size for file in files), cached))

    for name in _names():
        await add(name)
    for url in list(unlisted):
        if url in unlisted:  # Otherwise it is a further part of the model before it.
            await add(url)
    return found


def _names() -> list[str]:
    downloadable = [name for name in presets.names() if getattr(presets, name).source]
    downloadable.sort(key=lambda name: (name != RECOMMENDED, getattr(presets, name).size))
    return list(dict.fromkeys([*storage.bundled_models(), *downloadable]))
