"""What is kept in the browser and on the site: conversations, documents and models."""

import hashlib
import json
import time
import uuid
from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from unbraid import _browser as browser
from unbraid._chat.chat import Chat
from unbraid._chat.saves import Save
from unbraid._errors import StorageError, UsageError
from unbraid._models import addresses
from unbraid._models.preset import Preset

if TYPE_CHECKING:
    from unbraid._documents.index import Embeds, Index, OnProgress

__all__ = [
    "CachedModel",
    "Conversation",
    "Conversations",
    "Documents",
    "bundled_models",
    "cached_models",
    "delete_model",
    "files_of",
    "is_cached",
    "messages_in",
]
_TITLE_CHARS = 60


async def _run(name: str, arguments: Any = None, *handles: Any) -> Any:
    """The result of a job, or else the handle that it leaves."""
    if not browser.IN_BROWSER:
        raise StorageError(
            "unbraid.storage needs a browser. On CPython, write what to_json gives to a file."
        )
    try:
        job = browser.Job(name, arguments, *handles)
        return job.handle if await job.run() is None else job.result
    except browser.BridgeError as error:
        if error.code == "QuotaExceededError":
            raise StorageError(
                "The browser's storage is full, so this was not saved. Export it, or delete a "
                "model, a document or a conversation."
            ) from None
        raise StorageError(f"The browser's storage failed: {error}") from None


@dataclass(frozen=True)
class Conversation:
    """A stored chat."""

    id: str
    """What `get` and `delete` take."""
    title: str
    """One short line, for a list."""
    updated: float
    """Seconds since the epoch."""
    revision: int
    """How often it has been saved."""
    text: str
    """What `Chat.to_json` wrote."""
    state: dict[str, Any] = field(default_factory=dict, hash=False)
    """What the app keeps with it, such as its settings."""

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The history, which needs no engine to be read."""
        return messages_in(self.text)


def messages_in(text: str | bytes) -> list[dict[str, Any]]:
    """The history in a saved chat. A damaged one raises `UsageError`."""
    return Save.from_json(text).messages


def _text_of(content: str | list[dict[str, Any]]) -> str:
    return (
        content if isinstance(content, str) else "".join(one.get("text") or "" for one in content)
    )


class Conversations:
    """Chats in IndexedDB. Apps on one origin that use different names do not see each other's."""

    def __init__(self, name: str = "default") -> None:
        self._database = f"unbraid-conversations-{name}"

    async def save(
        self,
        chat: Chat | str | bytes,
        over: Conversation | None = None,
        *,
        title: str | None = None,
        state: dict[str, Any] | None = None,
    ) -> Conversation:
        """Store a chat or an exported one: as new, or over what was last saved or read.

        If another tab has changed that conversation since, both are kept, and the result has a
        new id. `state` is any JSON object, and stays as it was unless it is given. By default,
        the title is the start of the first question.
        """
        save = Save.from_json(chat.to_json() if isinstance(chat, Chat) else chat)
        asked = (_text_of(one["content"]) for one in save.messages if one["role"] == "user")
        title = next(filter(None, asked), "New chat") if title is None else title
        state = (over.state if over else {}) if state is None else state
        try:
            state = json.loads(json.dumps(dict(state), allow_nan=False))
        except (TypeError, ValueError) as error:
            raise UsageError(f"state must be a JSON object: {error}") from None
        record = {
            "id": over.id if over else uuid.uuid4().hex,
            "title": " ".join(title.split())[:_TITLE_CHARS],
            "updated": time.time(),
            "revision": over.revision if over else 0,
            "text": save.to_json(),
            "state": state,
        }
        request = {"database": self._database, "record": record, "spareId": uuid.uuid4().hex}
        return Conversation(**record | await _run("conversations.put", request))

    async def get(self, id: str) -> Conversation | None:
        """The conversation with this id, if there is one."""
        record = await _run("conversations.get", {"database": self._database, "id": id})
        return Conversation(**record) if record else None

    async def list(self) -> list[Conversation]:
        """Every conversation, the latest first."""
        records = await _run("conversations.list", {"database": self._database})
        return sorted((Conversation(**one) for one in records), key=lambda one: -one.updated)

    async def delete(self, id: str) -> None:
        """Delete a conversation."""
        await _run("conversations.remove", {"database": self._database, "id": id})


@dataclass(frozen=True)
class CachedModel:
    """A model's file in the browser's cache."""

    url: str
    """The address that it came from."""
    size: int
    """The bytes that are stored."""
    complete: bool
    """False while its download is unfinished."""


def bundled_models() -> dict[str, Preset | str]:
    """The models that this site carries, by name, each as `load` takes it."""
    return addresses.bundled()


async def cached_models() -> list[CachedModel]:
    """Every cached file, unfinished downloads too."""
    return [CachedModel(**entry) for entry in await _run("models.list")]


async def is_cached(model: Preset | str) -> bool:
    """Whether a model loads without a download."""
    complete = [entry.url for entry in await cached_models() if entry.complete]
    return any(set(urls).issubset(complete) for urls in _copies_of(model, complete))


async def delete_model(model: CachedModel | Preset | str) -> None:
    """Delete a model from the cache, with its projector."""
    if isinstance(model, CachedModel):
        urls = [model.url]
    else:
        cached = [entry.url for entry in await cached_models()]
        urls = _files_of(model, cached)
    await _run("models.remove", urls)


def files_of(model: Preset | str) -> list[str]:
    """The addresses that a preset or URL may be cached under, and then those of its projector."""
    return _files_of(model, [])


def _files_of(model: Preset | str, cached: list[str]) -> list[str]:
    projector = addresses.projector_of(addresses.as_preset(addresses.named(model)))
    copies = _copies_of(model, cached) + (_copies_of(projector, cached) if projector else [])
    return list(chain(*copies))


def _copies_of(model: Preset | str, cached: list[str]) -> list[list[str]]:
    return addresses.copies_of(addresses.as_preset(addresses.named(model)), cached)


_open_indexes: dict[str, "WeakSet[Index]"] = {}


class Documents:
    """An index in IndexedDB. Apps on one origin that use different names do not share one."""

    def __init__(self, name: str = "default") -> None:
        self._records = _Records(f"unbraid-documents-{name}")
        self._open = _open_indexes.setdefault(name, WeakSet())

    async def open(
        self, embedder: "Embeds", *, embed_again: bool = False, on_progress: "OnProgress" = None
    ) -> "Index":
        """The index, which stores each change at once. The options are `Index.from_json`'s."""
        from unbraid._documents.index import open_index  # A page without one does not import it.

        index = await open_index(embedder, self._records, embed_again, on_progress)
        self._open.add(index)
        return index

    async def sources(self) -> list[str]:
        """The stored sources, in alphabetical order."""
        return sorted(await self._records.run("sources"))

    async def remove(self, source: str) -> None:
        """Delete a source's passages, also from the indexes that this page has open."""
        for index in list(self._open):
            if source in index.sources:
                await index.remove(source)
        await self._records.run("write", source=source, replace=True)

    async def clear(self) -> None:
        """Delete every source, also from the indexes that this page has open."""
        for index in list(self._open):
            for source in index.sources:
                await index.remove(source)
        await self._records.run("clear")


@dataclass(frozen=True)
class _Records:
    """An index's `Store`."""

    database: str

    async def run(self, name: str, *handles: Any, **arguments: Any) -> Any:
        return await _run(f"documents.{name}", {"database": self.database, **arguments}, *handles)

    async def read(self) -> AsyncIterator[str]:
        remaining = await self.run("read")
        while records := await self.run("take", remaining):
            for record in records:
                yield record

    async def write(self, source: str, records: AsyncIterable[str], *, replace: bool) -> None:
        staged = await self.run("begin")
        async for record in records:
            digest = hashlib.sha256(record.encode()).hexdigest()
            await self.run("stage", staged, digest=digest, record=record)
        await self.run("write", staged, source=source, replace=replace)
