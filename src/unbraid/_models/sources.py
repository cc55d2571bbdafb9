"""Gets a model's files: from a site's own copy, the browser's cache, a URL or the user's disk."""

import re
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote, urljoin, urlsplit

from unbraid import _browser as browser
from unbraid._browser import BridgeError, Job
from unbraid._errors import LoadError, UsageError
from unbraid._models.gguf import MAX_HEADER_BYTES, Header, check_magic, header_if_whole, read_header
from unbraid._models.preset import Preset

_PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf")
_FIRST_READ = 16 << 20


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a load has come."""

    stage: Literal["download", "load", "ready"]
    loaded: int
    total: int
    """In bytes; 0 if the server does not say."""

    @property
    def fraction(self) -> float:
        """From 0 to 1, within the stage."""
        return self.loaded / self.total if self.total else 0.0

    def __str__(self) -> str:
        return f"{self.stage} {self.fraction:.0%} of {self.total / 1e6:,.0f} MB"


def urls_of(preset: Preset) -> list[str]:
    """Where a preset's files are. A site's own copy comes first."""
    site = browser.site()
    wanted = preset.source or preset.convert_from
    root, carried = (site.root, site.models) if site else ("", {})
    for model in carried.values():
        urls = [root + path for path in model["files"]]
        address = urls[0].partition("?")[0]
        if wanted == model["source"] or address in (
            browser.absolute(wanted),
            urljoin(root, wanted),
        ):
            return urls
    if not preset.source:
        raise LoadError(
            f"The model {preset.name} has no file to download: only sites made by `unbraid serve` "
            "and `unbraid bundle` carry it. On other pages, use presets.smollm2_360m."
        )
    return parts_of(browser.absolute(preset.source))


def parts_of(name: str) -> list[str]:
    """The names of all of a model's files, from the name of any one."""
    count = int(part[2]) if (part := _PART.search(name)) else 0
    return [_PART.sub(f"-{n + 1:05}-of-{count:05}.gguf", name) for n in range(count or 1)]


class Source:
    """A model's files, wherever they are."""

    def __init__(self, model: Any) -> None:
        self.files: list[Any] = []
        self.urls: list[str] = []
        self.sizes: list[int] = []
        if isinstance(model, Preset):
            self.preset = model
        elif isinstance(model, str):
            self.preset = Preset(stem_of(unquote(urlsplit(model).path)), model)
        elif files := browser.as_files(model):
            self.files = sorted(files, key=lambda file: str(getattr(file, "name", "")))
            self.preset = Preset(stem_of(getattr(self.files[0], "name", "model")))
        else:
            raise UsageError(
                f"The model must be a preset, a GGUF's URL or a picked file; got {model!r:.80}."
            )
        if not self.files:
            self.urls = urls_of(self.preset)
        self.label = self.urls[0] if self.urls else f"The file {self.preset.name}"

    async def measure(self, check: Callable[[list[int]], None]) -> None:
        """Find the sizes and have them checked, before anything is downloaded."""
        if len(self.urls) == 1 and self.preset.size:
            check([self.preset.size])
        try:
            sizes = await Job("models.measure", self.urls).run()
        except BridgeError as error:
            raise LoadError(str(error)) from None
        self.sizes = sizes or [int(file.size) for file in self.files]
        check(self.sizes)

    async def fetch(self, report: Callable[[Progress], object]) -> None:
        """Download what the cache lacks."""
        for url in self.urls:
            job, done = Job("models.open", url), sum(int(file.size) for file in self.files)
            try:
                async with aclosing(job.reports()) as updates:
                    async for loaded in updates:
                        report(Progress("download", done + loaded, sum(self.sizes)))
            except BridgeError as error:
                raise LoadError(str(error)) from None
            self.files.append(job.handle)
        self.sizes = [int(file.size) for file in self.files]

    async def header(self) -> Header:
        """Read the first file's header, and check that every part is there."""
        for file in self.files[1:]:
            check_magic(await browser.first_bytes(file, 16), self.label)
        first = self.files[0]
        header = header_if_whole(await browser.first_bytes(first, _FIRST_READ), self.label)
        header = header or read_header(
            await browser.first_bytes(first, MAX_HEADER_BYTES), self.label
        )
        if header.parts != len(self.files):
            raise LoadError(
                f"{self.label} belongs to a model of {header.parts} files, but {len(self.files)} "
                "were given. Give all of its parts, under their own names."
            )
        return header

    async def forget(self) -> None:
        """Take files that turned out to be no model out of the cache."""
        await Job("models.remove", self.urls).run()


def stem_of(path: str) -> str:
    """A model's name, from the path of a file."""
    return _PART.sub("", path.rpartition("/")[2]).removesuffix(".gguf")
