"""The model that answers, and the loading of another."""

from collections.abc import Callable, Coroutine
from typing import Any

import unbraid
from demo.state.catalog import ON_DISK, listing_of, model_named, model_that_sees
from demo.state.notices import Notice, Notices, Task, ended, for_visitor
from demo.state.progress import Activity, Loading, size_text
from demo.state.settings import Memory
from unbraid import Engine, LoadError, Progress, UsageError, storage

_REMEMBERED = "unbraid-model"


class Models:
    """Holds the engine.

    The working model stays until the next one is downloaded and checked. It then makes room, as
    two may not fit in memory, and is loaded again if the next one does not start.
    """

    def __init__(
        self,
        memory: Memory,
        notices: Notices,
        on_engine: Callable[[], object],
        on_change: Callable[[], object],
    ) -> None:
        self.engine: Engine | None = None
        self.name = ""
        """The name of the last model that worked."""
        self.on_disk: dict[str, list[Any]] = {}
        """The files that were picked on this visit."""
        self.activity: Activity | None = None
        self._loading: Task | None = None
        self._lacks_sight = False
        self._memory = memory
        self._notices = notices
        self._on_engine = on_engine
        self._on_change = on_change

    @property
    def is_loading(self) -> bool:
        """Whether a model is on its way."""
        return self._loading is not None

    def start(self) -> None:
        """Load the model that was used last if it is at hand, or else the site's own."""
        self._run(self._find_first(), "", "No model could be loaded.")

    def pick(self, name: str) -> None:
        """Load a model from the picker's list, or from an address."""
        self._notices.clear("model")
        self._start(name)

    def pick_files(self, files: list[Any]) -> None:
        """Load a model from the visitor's disk."""
        name = ON_DISK + min((file.name for file in files), key=lambda one: ("mmproj" in one, one))
        self.on_disk[name] = files
        self.pick(name)

    def cancel(self) -> None:
        """Stop loading."""
        if self._loading:
            self._loading.cancel()

    async def ready(self, must_see: bool) -> Engine:
        """The engine, once any load has ended."""
        while self.is_loading:
            await ended(self._loading)
        self.activity = None
        if not self.engine:
            raise LoadError("No model is loaded. Pick one at the top of the page.")
        if must_see and not self.engine.supports_images:
            self._offer_sight()
            raise UsageError("It needs a model that sees.")
        return self.engine

    def need_sight(self, is_needed: bool) -> None:
        """Offer a model that sees, for as long as one is needed and the working one is blind."""
        is_blind = self.engine is not None and not self.engine.supports_images
        is_lacking = is_needed and is_blind and not self.is_loading
        was_lacking, self._lacks_sight = self._lacks_sight, is_lacking
        if is_lacking and not was_lacking:
            self._offer_sight()
        elif was_lacking and not is_lacking:
            self._notices.clear("sight")

    def lost(self, cause: str) -> None:
        """The engine has failed for good."""
        self._release()
        self._offer(self.name, f"The model has stopped working. {for_visitor(cause)}", True)

    async def _find_first(self) -> None:
        last, bundled = self._memory.get(_REMEMBERED), storage.bundled_models()
        name = next((name for name in bundled if not listing_of(name).preset.is_embedder), "")
        is_on_disk = last.startswith(ON_DISK)
        if last and not is_on_disk and (last in bundled or await storage.is_cached(last)):
            name = last
        elif last:
            why = "was a file on this device, which a page cannot open again by itself"
            text = f"{listing_of(last).title} {why if is_on_disk else 'is no longer stored here'}."
            text += f" {listing_of(name).title} answers until you pick it again." if name else ""
            self._notices.show("model", Notice(text))
        self._loading = None
        if name:
            self._start(name)

    def _start(self, name: str) -> None:
        earlier, loading = self._loading, Loading(listing_of(name).title)
        self.cancel()
        self.activity = loading.at_start
        failure = f"{listing_of(name).title} could not be loaded."
        self._run(self._load(name, loading, earlier), name, failure)

    def _run(self, work: Coroutine[Any, Any, None], name: str, failure: str) -> None:
        self._loading = self._notices.run(work, "model", failure)
        self._loading.add_done_callback(lambda task: self._finish(task, name))
        self._on_change()

    async def _load(self, name: str, loading: Loading, earlier: Task | None) -> None:
        def report(progress: Progress) -> None:
            """Show the progress of the model, and later of its projector if an image needs it."""
            if progress.stage == "load" and not engine:
                self._release()
            self.activity = None if progress.stage == "ready" else loading.describe(progress)
            self._on_change()

        engine, model = None, self.on_disk.get(name) or model_named(name)
        await ended(earlier)
        # The model that is offered for images gets its projector now, and so also sees offline.
        is_for_images = name == model_that_sees().name
        engine = await unbraid.load(model, images=is_for_images, on_progress=report)
        self.engine, self.name = engine, name
        self._memory.set(_REMEMBERED, name)
        self._on_engine()

    def _finish(self, task: Task, name: str) -> None:
        if name != self.name and not task.cancelled():
            self.on_disk.pop(name, None)
        if task is not self._loading:
            return
        self.activity = self._loading = None
        if not self.engine and self.name not in ("", name):
            self._start(self.name)
        elif not self.engine and task.cancelled():
            self._offer(name, "No model is loaded.", False)
        self._on_change()

    def _release(self) -> None:
        if engine := self.engine:
            self.engine = None
            self._on_engine()
            self._notices.run(engine.close(), "model", "The last model did not close.")

    def _offer_sight(self) -> None:
        other = model_that_sees()
        text = f"{listing_of(self.name).title} cannot see images."
        offer = f"Load {other.title} ({size_text(other.preset.size + other.preset.projector_size)})"
        self._notices.show("sight", Notice(text, offer=offer, accept=lambda: self.pick(other.name)))

    def _offer(self, name: str, text: str, is_error: bool) -> None:
        offer = f"Load {listing_of(name).title}"
        self._notices.show("model", Notice(text, is_error, offer, lambda: self.pick(name)))
