"""Gets a model's files: from a site's own copy, the browser's cache, a URL or the user's disk."""

import re
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any, Literal

from unbraid import _browser as browser
from unbraid._browser import BridgeError, Job
from unbraid._errors import LoadError, UsageError
from unbraid._models import addresses, hub
from unbraid._models.gguf import MAX_HEADER_BYTES, Header, check_magic, header_if_whole, read_header
from unbraid._models.preset import Preset

_TOKEN = re.compile(r"[!-~]+")
_FIRST_READ = 16 << 20
_PART_HEADER_BYTES = 4 << 20


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a load has come."""

    stage: Literal["download", "load", "ready"]
    """Whether the model is being fetched, is being started, or has started."""
    loaded: int
    """The bytes that are done."""
    total: int
    """The size in bytes, or 0 if the server does not say."""

    @property
    def fraction(self) -> float:
        """From 0 to 1, within the stage."""
        return self.loaded / self.total if self.total else 0.0

    def __str__(self) -> str:
        return f"{self.stage} {self.fraction:.0%} of {self.total / 1e6:,.0f} MB"


async def _run(name: str, arguments: Any = None) -> Any:
    try:
        return await Job(name, arguments).run()
    except BridgeError as error:
        raise LoadError(str(error)) from None


def _name(file: Any) -> str:
    return str(getattr(file, "name", "model"))


class Source:
    """A model's files, wherever they are."""

    def __init__(self, model: Any, token: str | None = None) -> None:
        if token is not None and not (isinstance(token, str) and _TOKEN.fullmatch(token)):
            raise UsageError("token must be an access token: ASCII text without spaces.")
        self.files: list[Any] = []
        self.urls: list[str] = []
        self.sizes: list[int] = []
        self._token = token
        self._picked_projectors: list[Any] = []
        if isinstance(model, Preset | str):
            model = addresses.named(model)
            self.preset = addresses.as_preset(model)
        elif files := browser.as_files(model):
            files.sort(key=_name)
            self.files = [file for file in files if "mmproj" not in _name(file).lower()] or files
            self._picked_projectors = [file for file in files if file not in self.files]
            self.preset = Preset(addresses.stem_of(_name(self.files[0])))
        else:
            raise UsageError(
                f"The model must be a preset, a GGUF's URL or a picked file; got {model!r:.80}."
            )
        self.is_preset = isinstance(model, Preset)

    @property
    def label(self) -> str:
        """What an error calls it."""
        return self.urls[0] if self.urls else f"The file {self.preset.name}"

    @property
    def size(self) -> int:
        """The bytes of all the files."""
        return sum(self.sizes)

    def projector(self, given: Any = None) -> "Source | None":
        """The given projector, one that was picked with the model, or the preset's."""
        found = given or self._picked_projectors
        if not (found or self.files):
            found = addresses.projector_of(self.preset)
        if not found:
            return None
        projector = Source(found)
        hosts = {addresses.host_of(one.preset.source) for one in (self, projector)}
        if len(hosts) == 1:  # A token goes only to the model's own host.
            projector._token = self._token
        return projector

    async def obtain(
        self, check: Callable[[list[int]], None], report: Callable[[Progress], object]
    ) -> list[Header]:
        """Get the files, and give their headers. `check` sees their sizes before any download."""
        if self.urls:  # An earlier try has failed or was cancelled.
            self.files, self.urls = [], []
        await self._measure(check)
        await self._fetch(report)
        try:
            return await self._whole_headers()
        except LoadError:
            await Job("models.remove", self.urls).run()
            raise

    async def _measure(self, check: Callable[[list[int]], None]) -> None:
        if not self.files:
            self.urls = await self._locate()
            if not self.is_preset:
                self.preset = replace(self.preset, name=addresses.as_preset(self.urls[0]).name)
        if len(self.urls) == 1 and self.preset.size:
            check([self.preset.size])
        sizes = await _run("models.measure", {"urls": self.urls, "token": self._token})
        self.sizes = sizes or [int(file.size) for file in self.files]
        check(self.sizes)

    async def _locate(self) -> list[str]:
        """The site's own copy, or else the copy that needs the least downloading."""
        if own := addresses.site_copy(self.preset):
            self._token = None
            return own
        if not self.preset.source:
            raise LoadError(
                f"The model {self.preset.name} has no file to download: only sites made by "
                "`unbraid serve` and `unbraid bundle` carry it. On other pages, use "
                "presets.smollm2_360m."
            )
        cached = {entry["url"]: entry for entry in await _run("models.list")}

        def progress(urls: list[str]) -> tuple[bool, int]:
            entries = [cached.get(url, {"complete": False, "size": 0}) for url in urls]
            return all(one["complete"] for one in entries), sum(one["size"] for one in entries)

        copies = addresses.copies_of(self.preset, list(cached), exact=True)
        reference = hub.Reference.parse(self.preset.source)
        if reference and not any(progress(urls)[0] for urls in copies):
            try:
                path = reference.pick(await self._paths_in(reference))
                copies = [addresses.parts_of(reference.url_of(path))]
            except LoadError:  # Offline, a second choice that was loaded before still serves.
                copies = addresses.copies_of(self.preset, list(cached))
                if not any(progress(urls)[0] for urls in copies):
                    raise
        return max(copies, key=progress)

    async def _paths_in(self, reference: hub.Reference) -> list[str]:
        entries = await _run("models.pages", {"url": reference.listing_url, "token": self._token})
        return [str(entry.get("path")) for entry in entries if isinstance(entry, dict)]

    async def _fetch(self, report: Callable[[Progress], object]) -> None:
        """Download what the cache lacks."""
        for url in self.urls:
            job = Job("models.open", {"url": url, "token": self._token})
            done = sum(int(file.size) for file in self.files)
            try:
                async with aclosing(job.reports()) as updates:
                    async for loaded in updates:
                        report(Progress("download", done + loaded, self.size))
            except BridgeError as error:
                raise LoadError(str(error)) from None
            self.files.append(job.handle)
        self.sizes = [int(file.size) for file in self.files]

    async def _whole_headers(self) -> list[Header]:
        """The header of each file. Refuses a file that is shorter than its header says."""
        headers = [await self._first_header()]
        for file in self.files[1:]:
            start = await browser.first_bytes(file, _PART_HEADER_BYTES)
            headers.append(read_header(start, self.label))
        for header, size in zip(headers, self.sizes, strict=True):
            if size < header.size:
                raise LoadError(
                    f"{self.label} is truncated: a file has {size:,} of its {header.size:,} bytes. "
                    "Get it again."
                )
        return headers

    async def _first_header(self) -> Header:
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
