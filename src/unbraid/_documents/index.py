"""`Index`: texts with their sources, searched by meaning and by exact words together."""

import asyncio
import re
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Sequence
from itertools import islice
from typing import Protocol, TypeVar
from weakref import WeakValueDictionary

from unbraid._browser import IN_BROWSER, Job
from unbraid._documents import vectors
from unbraid._documents.saves import PROBE, Fingerprint, Save
from unbraid._documents.splitting import split
from unbraid._documents.table import Entry, Passage, Table
from unbraid._engine.embedder import TextTooLongError
from unbraid._errors import UsageError, check_count
from unbraid._tools.tool import Tool

MAX_TEXT, MAX_QUERY, MAX_SOURCE = 10_000_000, 10_000, 2_000
"""The limits, in characters."""
_EMBEDDED_AT_ONCE, _FILED_AT_ONCE = 16, 64
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_SHORTEST_PIECE = 8

_Item = TypeVar("_Item")
OnProgress = Callable[[float], object] | None


class Embeds(Protocol):
    """What an index needs of an embedder."""

    async def embed(self, texts: Sequence[str], /) -> Sequence[Sequence[float]]:
        """A vector for each text. A text that is too long raises `TextTooLongError`."""


class Store(Protocol):
    """Where an index keeps each change. A record is a save with some passages of one source."""

    def read(self) -> AsyncIterable[str]:
        """Every record."""

    async def write(self, source: str, records: AsyncIterable[str], *, replace: bool) -> None:
        """Keep all of these records or none, beside the source's earlier ones or in their place."""


class Index:
    """Finds the passages of texts that answer a query, by their meaning and their exact words.

    `embedder` is what `load_embedder` returns. An index is in memory, and `storage.Documents` opens
    one that the browser keeps. In a chat's tools, it lets the model search.
    """

    def __init__(self, embedder: Embeds) -> None:
        if not callable(getattr(embedder, "embed", None)):
            raise UsageError(
                f"An Index needs an embedder, and got {type(embedder).__name__}. "
                "Pass what `await load_embedder(...)` returns."
            )
        self._embedder = embedder
        self._fingerprint: Fingerprint | None = None
        self._table = Table()
        self._store: Store | None = None
        self._changing = asyncio.Lock()
        self._source_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @property
    def sources(self) -> list[str]:
        """The sources that have passages, in alphabetical order."""
        return self._table.sources

    async def add(
        self,
        text: str,
        source: str = "untitled",
        *,
        replace: bool = False,
        on_progress: OnProgress = None,
    ) -> None:
        """Add a text to a source, or with `replace`, make it the source's only text.

        `on_progress` gets the share that is done, up to 1. Even if this fails or is cancelled, the
        index has all of the text or none of it.
        """
        _check("source", source, MAX_SOURCE)
        _check("text", text, MAX_TEXT)
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        if not text.strip():
            raise UsageError(f"The text of {source!r} is empty.")
        async with self._lock_for(source):
            texts = [passage async for some in _batches(split(text)) for passage in some]
            await self._add({source: texts}, replace, on_progress)

    async def remove(self, source: str) -> None:
        """Remove all of a source's passages."""
        async with self._lock_for(source):
            if not self._table.entries(source):
                raise UsageError(f"The index has no source {source!r}. `index.sources` lists them.")
            await asyncio.shield(self._change(source, [], replace=True))

    async def search(self, query: str, count: int = 5) -> list[Passage]:
        """The best `count` passages, the best first."""
        _check("query", query, MAX_QUERY)
        check_count("count", count, least=1)
        if not query.strip() or not self._table:
            return []
        # A query that is longer than the embedder's window stands for the mean of its pieces.
        pieces = [vectors.unpacked(vector) for _, vector in await self._embedded([query])]
        mean = vectors.packed([sum(values) for values in zip(*pieces, strict=True)])
        return self._table.search(query, mean, count)

    def as_tool(
        self,
        name: str = "search_documents",
        description: str = "Search the user's documents. Each passage comes with its source.",
        count: int = 3,
    ) -> Tool:
        """The tool that searches this index. In a list of tools, the index itself stands for it."""
        check_count("count", count, least=1)

        async def search(query: str) -> list[dict[str, str]] | str:
            found = await self.search(query, count)
            return [{"source": one.source, "text": one.text} for one in found] or "Nothing found."

        query = {"type": "string", "description": "A question, or the words to look for."}
        parameters = {
            "type": "object",
            "properties": {"query": query},
            "required": ["query"],
            "additionalProperties": False,
        }
        return Tool(search, {"name": name, "description": description, "parameters": parameters})

    def to_json(self) -> str:
        """The passages, their vectors and a record of the embedder, as JSON text."""
        entries = [entry for source in self.sources for entry in self._table.entries(source)]
        return Save(self._fingerprint, entries).to_json()

    @classmethod
    async def from_json(
        cls,
        embedder: Embeds,
        text: str | bytes,
        *,
        embed_again: bool = False,
        on_progress: OnProgress = None,
    ) -> "Index":
        """Open what `to_json` wrote. Another embedder's vectors are refused, or made again."""
        index = cls(embedder)
        foreign = await index._take(Save.from_json(text), embed_again)
        await index._embed_again(foreign, on_progress)
        return index

    def _lock_for(self, source: str) -> asyncio.Lock:
        """Changes to a source are made in the order of their calls, however long each takes."""
        return self._source_locks.setdefault(source, asyncio.Lock())

    async def _take(self, save: Save, embed_again: bool) -> Sequence[Entry]:
        """Take in a save's entries, or give them back if they have to be embedded again."""
        if save.embedder is None or not save.entries:
            return []
        own = await self._identify()
        if own.matches(save.embedder):
            async for entries in _batches(save.entries):
                self._table.add(entries)
            return []
        if embed_again:
            return save.entries
        raise UsageError(
            f"The saved index has the vectors of the embedder {save.embedder.name!r}, and this "
            f"one, {own.name!r}, makes different vectors. Open it with the embedder that made it, "
            "or pass embed_again=True."
        )

    async def _embed_again(self, foreign: Sequence[Entry], on_progress: OnProgress) -> None:
        """Embed another embedder's passages again. Their sources keep the passages they have."""
        sources = {entry.source for entry in foreign}
        texts = {source: [one.text for one in self._table.entries(source)] for source in sources}
        for entry in foreign:
            texts[entry.source].append(entry.text)
        await self._add(texts, replace=True, on_progress=on_progress)

    async def _add(
        self, texts: dict[str, list[str]], replace: bool, on_progress: OnProgress
    ) -> None:
        """Add passages, by source. One that is already held is not embedded again."""
        done, total = 0, sum(map(len, texts.values()))
        for source, own in texts.items():
            await self._identify()
            entries: list[Entry] = []
            async for batch in _batches(own, _EMBEDDED_AT_ONCE):
                held = {text: self._table.find(source, text) for text in batch}
                new = await self._embedded([text for text, entry in held.items() if not entry])
                entries += [*filter(None, held.values()), *(Entry(source, *pair) for pair in new)]
                done += len(batch)
                if on_progress:
                    on_progress(done / total)
            await asyncio.shield(self._change(source, entries, replace))

    async def _change(self, source: str, entries: Sequence[Entry], replace: bool) -> None:
        """Change the store, and then the table. Callers shield this, so that the two agree."""
        async with self._changing:
            if self._store:
                records = (
                    Save(self._fingerprint, some).to_json() async for some in _batches(entries)
                )
                await self._store.write(source, records, replace=replace)
            async for some in _batches(entries):
                self._table.add(some)
            if replace:
                kept = {entry.text for entry in entries}
                old = [entry for entry in self._table.entries(source) if entry.text not in kept]
                async for some in _batches(old):
                    self._table.remove(some)

    async def _identify(self) -> Fingerprint:
        if self._fingerprint is None:
            (probe,) = await self._embedder.embed([PROBE])
            name = getattr(self._embedder, "name", type(self._embedder).__name__)
            self._fingerprint = Fingerprint(name, vectors.packed(probe))
        return self._fingerprint

    async def _embedded(self, texts: list[str]) -> list[tuple[str, bytes]]:
        """Each text with its packed vector. One that is too long for the embedder is split."""
        try:
            found = await self._embedder.embed(texts) if texts else []
        except TextTooLongError as error:
            text = texts[error.index]
            size = len(text.encode()) * error.window // error.tokens * 3 // 4
            if size < _SHORTEST_PIECE:
                raise
            before, after = texts[: error.index], texts[error.index + 1 :]
            groups = before, list(split(text, size)), after
            return [pair for group in groups for pair in await self._embedded(group)]
        return list(zip(texts, map(vectors.packed, found), strict=True))


async def open_index(
    embedder: Embeds, store: Store, embed_again: bool, on_progress: OnProgress
) -> Index:
    """The index that a store holds. It will keep each change there."""
    index = Index(embedder)
    foreign: list[Entry] = []
    async for record in store.read():
        foreign += await index._take(Save.from_json(record), embed_again)
    index._store = store
    await index._embed_again(foreign, on_progress)
    return index


async def _batches(
    items: Iterable[_Item], size: int = _FILED_AT_ONCE
) -> AsyncIterator[list[_Item]]:
    """The items, a few at a time. The page gets a turn before each batch."""
    rest = iter(items)
    while batch := list(islice(rest, size)):
        await (Job("documents.pause").run() if IN_BROWSER else asyncio.sleep(0))
        yield batch


def _check(what: str, value: object, limit: int) -> None:
    if not isinstance(value, str):
        raise UsageError(f"The {what} must be a str; got {type(value).__name__}.")
    if len(value) > limit:
        raise UsageError(f"The {what} has {len(value):,} characters, and the limit is {limit:,}.")
    if found := _NOT_TEXT.search(value):
        raise UsageError(
            f"The {what} holds U+{ord(found[0]):04X}, which is not a character of any text. It may "
            "be a binary file, or have been read in the wrong encoding."
        )
