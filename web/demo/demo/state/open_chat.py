"""The chat that is open in the page: its draft, its running turn and its place in storage."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import unbraid
from demo.state.drafts import Draft, recall_draft, remember_draft
from demo.state.exports import file_name, write_export
from demo.state.files import Files
from demo.state.models import Models
from demo.state.notices import Notice, Notices, Task, ended, is_running
from demo.state.settings import Memory, own_settings, remember_settings
from demo.state.thread import Thread
from demo.state.turn import DemoTurn
from unbraid import UsageError
from unbraid.storage import Conversation, Conversations

_SAVE_SECONDS = 0.4
_FORKED = "Another tab changed this chat too. Both versions are kept in Chats."
_UNKNOWN = "The chat at this address is not stored in this browser, so this is a new one."


@dataclass(frozen=True)
class Shared:
    """The parts of the page's state that stay when another chat is opened."""

    store: Conversations
    memory: Memory
    notices: Notices
    models: Models
    files: Files
    on_change: Callable[[], object]
    on_event: Callable[[], object]
    """Called in place of `on_change` when only the running turn has come further."""


class OpenChat:
    """One chat, from when it is opened until it is left.

    It is made at once and read from storage afterwards, so that nothing which the visitor types
    meanwhile can go to the chat that was open before.
    """

    def __init__(self, shared: Shared, id: str = "", after: Task | None = None) -> None:
        self.id = id
        """Empty until the chat is stored."""
        self.thread = Thread(own_settings(shared.memory))
        self.draft = recall_draft(shared.memory, id)
        self.turn: DemoTurn | None = None
        """The latest turn, which may have ended."""
        self._shared = shared
        self._unsaved = Draft()
        """The message that was sent. It is remembered with the draft until it is stored."""
        self._stored: Conversation | None = None
        self._snapshot: tuple[str, dict[str, Any]] | None = None
        """The saved chat and the demo's state of it, when they were last fit to be stored."""
        self._saving = asyncio.Lock()
        self._is_closed = False
        self._running: Task | None = None
        self._attaching: Task | None = None
        self._opening = shared.notices.run(self._open(after), "chat", "This chat did not open.")
        self._opening.add_done_callback(lambda _: self.prepare())

    @property
    def is_running(self) -> bool:
        """Whether a turn is running, or is still being stored."""
        return self._running is not None

    @property
    def is_blank(self) -> bool:
        """Whether nothing has been sent in it."""
        return not (self.id or self.thread.entries)

    @property
    def has_images(self) -> bool:
        """Whether its history or its draft holds any."""
        return bool(self.draft.images) or self.thread.has_images

    def edit(self, draft: Draft) -> None:
        """Change the draft."""
        earlier, self.draft = self.draft, draft
        remember_draft(self._shared.memory, self.id, self._unsaved + draft)
        if (earlier and not draft) or len(draft.images) < len(earlier.images):
            self._shared.notices.clear("turn")
        if draft.images != earlier.images:
            self._shared.on_change()

    def attach(self, files: list[Any]) -> None:
        """Add images to the draft."""

        async def read(earlier: Task | None) -> None:
            await ended(earlier)
            refusals = []
            for file in files:
                try:
                    image = await unbraid.read_image(file, file.name)
                except UsageError as error:
                    refusals.append(str(error))
                else:
                    self.edit(self.draft + Draft(images=(image,)))
            if refusals:
                raise UsageError("\n".join(refusals))

        self._shared.notices.clear("images")
        failure = "An image was not attached."
        self._attaching = self._shared.notices.run(read(self._attaching), "images", failure)

    def configure(self, **changes: Any) -> None:
        """Change settings, for this chat's next turn and for new chats."""
        self.thread.settings = replace(self.thread.settings, **changes)
        if "tool_choice" in changes:
            self.thread.forced_tool = ""
        remember_settings(self._shared.memory, changes)
        self._save_soon()

    def prepare(self) -> None:
        """Let the model read the chat and its settings ahead of the next message."""
        engine = self._shared.models.engine
        if engine and not (self.is_running or is_running(self._opening) or self._is_closed):
            self.thread.chat_on(engine)

    def follow_engine(self) -> None:
        """Another model is loaded, or none. A reply of the last one ends here."""
        if self.turn and self.turn.engine not in (None, self._shared.models.engine):
            self.stop()
        if self._shared.models.engine:
            self._shared.notices.clear("turn")
        self.prepare()

    def send(self) -> None:
        """Send the draft, once the images that are being attached are in it."""
        if self._attaching and not self._attaching.done():
            self._attaching.add_done_callback(self._send_if_attached)
        elif self.draft and not self.is_running:
            self._unsaved, self.draft = self.draft, Draft()
            self._start(self._unsaved, "")

    def send_example(self, text: str, forced_tool: str = "") -> None:
        """Send one of the page's own questions, and leave the draft alone."""
        if not self.is_running:
            self._start(Draft(text), forced_tool)

    def regenerate(self) -> None:
        """Ask the last question again. The answers so far stay as other versions."""
        if self.thread.questions and not self.is_running:
            self._start(None, self.thread.forced_tool)

    def show_answer(self, position: int) -> None:
        """Go to another version of the last answer."""
        if not self.is_running and 0 <= position <= len(self.thread.other_answers):
            self.thread.show_answer(position)
            self._save_soon()
            self._shared.on_change()

    def stop(self) -> None:
        """Stop the running turn. What the model has written stays."""
        if self._running and not self._running.cancelling():
            self._running.cancel()

    def close(self) -> Task:
        """Stop, and give the task after which all of this chat is stored."""

        async def settle() -> None:
            await ended(self._opening)
            await ended(self._running)
            async with self._saving:
                pass

        self._is_closed = True
        self.stop()
        return self._shared.notices.run(settle(), "chat", "The last chat did not close.")

    def export(self) -> tuple[str, str] | None:
        """A file's name and text, even if the chat could not be stored."""
        if snapshot := self._take_snapshot():
            return file_name(self.thread.title), write_export(*snapshot)
        return None

    @property
    def _may_be_undone(self) -> bool:
        return self.is_running and self.turn is not None and not self.turn.is_kept

    def _send_if_attached(self, attaching: Task) -> None:
        if not attaching.exception():
            self.send()

    def _move_to(self, id: str) -> None:
        """Take on an id, and keep the draft under it."""
        if id != self.id:
            remember_draft(self._shared.memory, self.id, Draft())
            self.id = id
        self.edit(self.draft)
        self._shared.on_change()

    async def _open(self, after: Task | None) -> None:
        await ended(after)
        try:
            if self.id and (conversation := await self._shared.store.get(self.id)):
                self.thread.restore(conversation.text, conversation.state)
                self._stored = conversation
            elif self.id:
                self._shared.notices.show("chat", Notice(_UNKNOWN))
        finally:
            if self.id and not self._stored:
                self.draft = recall_draft(self._shared.memory, "") + self.draft
                self._move_to("")

    def _start(self, message: Draft | None, forced_tool: str) -> None:
        self._shared.notices.clear("chat", "turn", "import", "files", "images")
        if self._shared.models.engine:
            self._shared.notices.clear("model")
        self._take_snapshot()
        turn = self.turn = DemoTurn(self.thread, message, forced_tool)
        failure = "There is no new answer." if message is None else "Your message was not sent."
        self._running = self._shared.notices.run(self._run(turn), "turn", failure)
        self._running.add_done_callback(lambda _: self._finish(turn))
        self._shared.on_change()

    async def _run(self, turn: DemoTurn) -> None:
        shared, message = self._shared, turn.message
        await ended(self._opening)
        keeper = asyncio.create_task(self._keep_saving())
        try:
            with turn.shown():
                shared.on_change()
                query = message.text if message and self.thread.settings.search else ""
                passages = await shared.files.search(query)
                engine = await shared.models.ready(must_see=self.thread.has_images)
                await turn.run(engine, passages, shared.on_event)
        finally:
            keeper.cancel()
            if turn.is_kept:
                await ended(self._save_soon())

    def _finish(self, turn: DemoTurn) -> None:
        """Tidy up after a turn, even one that was stopped before it began."""
        self._running, self._unsaved = None, Draft()
        self.edit(turn.message + self.draft if turn.message and not turn.is_kept else self.draft)
        if turn.error and not turn.error.recoverable:
            self._shared.models.lost(turn.error.message)
        self._save_soon()
        self.prepare()
        self._shared.on_change()

    async def _keep_saving(self) -> None:
        """Save the chat while a turn runs, so that a reload finds the reply as far as it got."""
        while True:
            await asyncio.sleep(_SAVE_SECONDS)
            await ended(self._save_soon())

    def _take_snapshot(self) -> tuple[str, dict[str, Any]] | None:
        """What there is to store. A turn that may still be undone is left out."""
        if self.thread.entries and not self._may_be_undone:
            self._snapshot = self.thread.to_json(), self.thread.state
        return self._snapshot

    def _save_soon(self) -> Task:
        return self._shared.notices.run(self._save(), "storage", "This chat is not saved.")

    async def _save(self) -> None:
        async with self._saving:
            over, snapshot = self._stored, self._take_snapshot()
            if not snapshot or (over and snapshot == (over.text, over.state)):
                return
            text, state = snapshot
            saved_turn = None if self._may_be_undone else self.turn
            store, title = self._shared.store, self.thread.title
            self._stored = await store.save(text, over, title=title, state=state)
        if saved_turn is self.turn:  # Otherwise the latest message is not stored yet.
            self._unsaved = Draft()
        self._shared.notices.clear("storage")
        if over and self._stored.id != over.id:
            self._shared.notices.show("chat", Notice(_FORKED))
        self._move_to(self._stored.id)
