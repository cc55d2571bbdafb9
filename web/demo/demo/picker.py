"""The model picker, the name of the model in use, and the progress bar."""

from typing import Any

import js

from demo.dom import action, get, make, on, on_action, on_files, put
from demo.state import catalog
from demo.state.catalog import Listing
from demo.state.progress import size_text
from demo.state.session import Session
from unbraid import storage

_STARTER = "smollm2_135m"


class Picker:
    """Lists, loads and deletes models."""

    def __init__(self, session: Session) -> None:
        self._session, self._models = session, session.models
        run = session.notices.run
        for opener in ("open-models", "pick-better"):
            on(opener, "click", lambda _: self._show())
        on_action(
            "model-list",
            load=self._pick,
            delete=lambda name: run(self._delete(name), "storage", "The model was not deleted."),
        )
        on("by-url", "submit", lambda _: self._pick(catalog.name_of_address(get("url").value)))
        on_files("gguf", self._pick_files)
        on("cancel", "click", lambda _: session.cancel_activity())

    def draw(self) -> None:
        """Name the model, and show the progress."""
        models, activity = self._models, self._session.activity
        idle = "Loading…" if models.is_loading else "Pick a model"
        title = catalog.listing_of(models.name).title if models.engine else idle
        put("model-name", textContent=title)
        put("starter-note", hidden=not (models.engine and models.name == _STARTER))
        put("loading", hidden=not activity)
        put("progress-text", textContent=activity.text if activity else "")
        if activity and activity.fraction is not None:
            put("progress", value=activity.fraction)
        else:
            get("progress").removeAttribute("value")
        if not models.is_loading:
            js.earlyDownload.abort()

    def _pick(self, name: str) -> None:
        get("models").close()
        self._models.pick(name)

    def _pick_files(self, files: list[Any]) -> None:
        get("models").close()
        self._models.pick_files(files)

    def _show(self) -> None:
        get("model-list").replaceChildren()
        get("models").showModal()
        self._session.notices.run(self._list(), "storage", "The models cannot be listed.")

    async def _list(self) -> None:
        listings = await catalog.listings(self._models.on_disk)
        get("model-list").replaceChildren(*map(self._row, listings))

    def _row(self, listing: Listing) -> Any:
        name, preset, title = listing.name, listing.preset, listing.title
        badges = {
            # Gemma 4 thinks in a channel of its own, and so has no tags.
            ("thinking", "thinking"): preset.thinking_tags or preset.adapter == "gemma4",
            ("tools", "call"): preset.supports_tools,
            ("images", "call"): preset.supports_images,
            (listing.cached, "answer"): listing.cached,
        }
        facts = {
            size_text(preset.size): preset.size,
            preset.license: preset.license,
            "on this site": name in storage.bundled_models(),
            "recommended": name == catalog.RECOMMENDED,
            "searches your files": preset.is_embedder,
            "a file on this device, in use only until a reload": name in self._models.on_disk,
        }
        text = make(
            "div",
            "",
            make("b", "", title),
            *(make("span", f"badge {kind}", word) for (word, kind), has in badges.items() if has),
            make("p", "note", " · ".join(fact for fact, holds in facts.items() if holds)),
        )
        buttons = [action("Delete", "delete", name, title, "quiet")] if listing.cached else []
        if not preset.is_embedder:
            is_in_use = bool(self._models.engine) and name == self._models.name
            verb = "Resume" if listing.cached == "partly cached" else "Load"
            buttons.append(action("In use" if is_in_use else verb, "load", name, title))
            buttons[-1].disabled = is_in_use
        return make("li", "", text, *buttons)

    async def _delete(self, name: str) -> None:
        title = catalog.listing_of(name).title
        if js.confirm(f"Delete {title} from this browser? It would have to be downloaded again."):
            await storage.delete_model(catalog.model_named(name))
            await self._list()
            get("models").querySelector("button").focus()
