"""The visitor's text files, which are indexed in this browser and searched for each question."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import unbraid
from demo.state import picked
from demo.state.catalog import listing_of, model_named
from demo.state.entries import Passage
from demo.state.notices import Notice, Notices, Task, for_visitor
from demo.state.progress import Activity, Loading, size_text
from unbraid import LoadError, UnbraidError, storage

_EMBEDDER = "minilm"
_MAX_BYTES = 10_000_000
_QUERY_CHARS = 1000
_MAX_PASSAGES = 3
_LEAST_SCORE = 0.12
_LEAST_SHARE_OF_BEST = 0.6
"""A passage is used only if it reaches both that score and this share of the best passage's."""


def with_passages(question: str, passages: Sequence[Passage]) -> str:
    """What the model is asked. The best passage comes last, next to the question.

    There is no instruction, since a small model would repeat it in place of an answer. Nor is the
    model told to keep to the passages, since they are added to questions on other things too.
    """
    if not passages:
        return question
    quoted = (f"From {one['source']}:\n{one['text']}" for one in reversed(passages))
    return "\n\n".join([*quoted, f"Question: {question}"])


class Files:
    """The files, which every chat shares. The embedder is started only when it is needed."""

    def __init__(
        self, documents: storage.Documents, notices: Notices, on_change: Callable[[], object]
    ) -> None:
        self.names: list[str] = []
        self.activity: Activity | None = None
        self._documents = documents
        self._notices = notices
        self._on_change = on_change
        self._index: unbraid.Index | None = None
        self._waiting: list[tuple[str, str]] = []
        """The name and the text of each file that is not indexed yet."""
        self._lock = asyncio.Lock()
        self._working: Task | None = None
        notices.run(self._list(), "files", "Your files cannot be listed.")

    def add(self, files: list[Any]) -> None:
        """Index files. One takes the place of an earlier file of its name."""
        self._notices.clear("files")
        self._notices.run(self._add(files), "files", "Your files were not added.")

    def remove(self, name: str) -> None:
        """Delete a file's passages from this browser."""
        self._notices.clear("files")
        self._notices.run(self._remove(name), "files", f"{name} was not removed.")

    def cancel(self) -> None:
        """Stop what the progress bar shows. The files that are indexed stay."""
        if self._working:
            self._working.cancel()

    async def search(self, question: str) -> list[Passage]:
        """The passages that bear on a question, the best first. It waits for files on their way."""
        if not question.strip():
            return []
        async with self._lock:
            if not self.names:
                return []
            if not await self._has_embedder():
                self._offer_embedder()
                raise LoadError("Load the model that searches your files, or turn searching off.")
            with self._work():
                index = await self._open()
            found = await index.search(question[-_QUERY_CHARS:], _MAX_PASSAGES)
        least = max(_LEAST_SCORE, found[0].score * _LEAST_SHARE_OF_BEST) if found else 0
        return [{"source": one.source, "text": one.text} for one in found if one.score >= least]

    async def _list(self) -> None:
        async with self._lock:
            self.names = await self._documents.sources()

    async def _add(self, files: list[Any]) -> None:
        async with self._lock:
            if "embedder" not in self._notices.shown:  # The offer was turned down.
                self._waiting.clear()
            for file in files:
                with self._refusing(file.name):
                    self._waiting.append((file.name, await picked.text_of(file, _MAX_BYTES)))
            if self._waiting and await self._has_embedder():
                await self._index_waiting()
            elif self._waiting:
                self._offer_embedder()

    async def _accept(self) -> None:
        async with self._lock:
            await self._index_waiting()

    async def _index_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        with self._work():
            index = await self._open()
            for name, text in waiting:
                with self._refusing(name):
                    await self._index_one(index, name, text)

    async def _index_one(self, index: "unbraid.Index", name: str, text: str) -> None:
        def report(fraction: float | None) -> None:
            self._show(Activity(f"Indexing {name}…", fraction))

        report(None)
        await index.add(text, source=name, replace=True, on_progress=report)
        if name in self.names:
            self._tell(f"{name} has taken the place of the earlier file of that name.", False)
        self.names = index.sources

    async def _remove(self, name: str) -> None:
        async with self._lock:
            await self._documents.remove(name)
            self.names = [one for one in self.names if one != name]
            if not (self.names or self._waiting):
                self._notices.clear("embedder")

    async def _has_embedder(self) -> bool:
        """Whether the embedder is running, or can be started without a download."""
        return self._index is not None or await storage.is_cached(model_named(_EMBEDDER))

    async def _open(self) -> "unbraid.Index":
        if self._index is None:
            self._notices.clear("embedder", "turn")
            loading = Loading(listing_of(_EMBEDDER).title)
            self._show(loading.at_start)
            embedder = await unbraid.load_embedder(
                model_named(_EMBEDDER), on_progress=lambda one: self._show(loading.describe(one))
            )
            try:
                self._index = await self._documents.open(embedder, embed_again=True)
            except BaseException:
                await embedder.close()
                raise
            self.names = self._index.sources
        return self._index

    def _offer_embedder(self) -> None:
        listing = listing_of(_EMBEDDER)
        names = ", ".join(name for name, _ in self._waiting) or "your files"
        text = f"To search {names}, this page needs one more model. Your files stay on this device."
        offer = f"Load {listing.title} ({size_text(listing.preset.size)})"

        def accept() -> None:
            self._notices.run(self._accept(), "files", f"{listing.title} could not be loaded.")

        self._notices.show("embedder", Notice(text, offer=offer, accept=accept))

    @contextmanager
    def _work(self) -> Iterator[None]:
        self._working = asyncio.current_task()
        try:
            yield
        finally:
            self._working = None
            self._show(None)

    @contextmanager
    def _refusing(self, name: str) -> Iterator[None]:
        """Turn an error with one file into a notice, so that the other files are still added."""
        try:
            yield
        except UnbraidError as error:
            self._tell(f"{name} was not added. {for_visitor(error)}", True)

    def _tell(self, text: str, is_error: bool) -> None:
        if earlier := self._notices.shown.get("files"):
            text, is_error = f"{earlier.text}\n{text}", earlier.is_error or is_error
        self._notices.show("files", Notice(text, is_error))

    def _show(self, activity: Activity | None) -> None:
        self.activity = activity
        self._on_change()
