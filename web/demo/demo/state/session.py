"""The whole state of the page."""

from collections.abc import Callable
from typing import Any

from demo.state import picked
from demo.state.drafts import Draft, remember_draft
from demo.state.exports import read_export
from demo.state.files import Files
from demo.state.models import Models
from demo.state.notices import Notices, Task, ended
from demo.state.open_chat import OpenChat, Shared
from demo.state.progress import Activity
from demo.state.settings import Memory, Settings
from demo.state.thread import Thread
from unbraid.storage import Conversations, Documents

_MAX_EXPORT_BYTES = 100_000_000
_IMAGE_SUFFIXES = ("jpg", "jpeg", "png", "webp", "gif", "heic", "heif")


class Session:
    """The page calls its methods, and draws it whenever it reports a change."""

    def __init__(
        self,
        store: Conversations,
        documents: Documents,
        memory: Memory,
        chat_id: str,
        on_change: Callable[[], object],
        on_event: Callable[[], object],
    ) -> None:
        self.store = store
        self.notices = Notices(self._changed)
        self.models = Models(memory, self.notices, lambda: self.chat.follow_engine(), self._changed)
        self.files = Files(documents, self.notices, self._changed)
        parts = self.notices, self.models, self.files
        self._shared = Shared(store, memory, *parts, self._changed, on_event)
        self._on_change = on_change
        self._closing: Task | None = None
        self.chat: OpenChat = OpenChat(self._shared, chat_id)

    @property
    def activity(self) -> Activity | None:
        """What the progress bar shows."""
        is_wanted = self.models.is_loading or self.chat.is_running
        return (self.models.activity if is_wanted else None) or self.files.activity

    @property
    def status(self) -> str:
        """What the model is doing, or else how it did."""
        engine, turn = self.models.engine, self.chat.turn
        if turn and self.chat.is_running and turn.engine:
            if not (reading := turn.reading):
                return "Writing…"
            return f"Reading… {reading.done / reading.total:.0%}" if reading.total else "Reading…"
        if self.models.is_loading:
            return "Loading the model…"
        if not engine:
            return "No model is loaded"
        if self.chat.is_running:
            has_files = self.files.names or self.files.activity
            return "Searching your files…" if has_files else "Reading…"
        threads = f"{engine.threads} thread{'s' * (engine.threads != 1)}"
        parts = ["Ready", "WebGPU" if engine.device == "webgpu" else "CPU", threads]
        if turn and turn.engine is engine and (usage := turn.usage):
            parts.append(f"first token in {turn.first_token:.1f} s")
            if usage.output_tokens > 1 and usage.decode_ms:
                parts.append(f"{(usage.output_tokens - 1) / usage.decode_ms * 1000:.1f} tokens/s")
        return " · ".join(parts)

    def cancel_activity(self) -> None:
        """Stop what the progress bar shows."""
        if self.models.is_loading:
            self.models.cancel()
        elif self.files.activity:
            self.files.cancel()
        else:
            self.chat.stop()

    def open(self, id: str = "") -> None:
        """Go to a stored chat, or to a new one. The open chat is left as it is, reply and all."""
        if not (id == self.chat.id if id else self.chat.is_blank):
            self.notices.clear("chat", "turn", "images")
            self._closing = self.chat.close()
            self.chat = OpenChat(self._shared, id, after=self._closing)
            self._changed()

    async def delete(self, id: str) -> None:
        """Delete a stored chat, and its draft."""
        if id == self.chat.id:
            self.open()
        await ended(self._closing)
        await self.store.delete(id)
        remember_draft(self._shared.memory, id, Draft())

    def add(self, files: list[Any]) -> None:
        """Take files that were picked, pasted or dropped, each as what it is."""
        takers: dict[Callable[[list[Any]], None], list[Any]] = {}
        for file in files:
            takers.setdefault(self._taker_of(file), []).append(file)
        for take, own in takers.items():
            take(own)

    def import_chats(self, files: list[Any]) -> None:
        """Store exported chats, and open them."""
        self.notices.clear("import")
        for file in files:
            self.notices.run(self._import(file), "import", f"{file.name} was not imported.")

    def _taker_of(self, file: Any) -> Callable[[list[Any]], None]:
        suffix = file.name.lower().rpartition(".")[2]
        if file.type.startswith("image/") or suffix in _IMAGE_SUFFIXES:
            return self.chat.attach
        if suffix == "gguf":
            return self.models.pick_files
        return self.import_chats if suffix == "json" else self.files.add

    async def _import(self, file: Any) -> None:
        text, state = read_export(await picked.bytes_of(file, _MAX_EXPORT_BYTES))
        thread = Thread(Settings())
        thread.restore(text, state)
        self.open((await self.store.save(text, title=thread.title, state=state)).id)

    def _changed(self) -> None:
        self.models.need_sight(self.chat.has_images)
        self._on_change()
