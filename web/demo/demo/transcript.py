"""Draws the open chat: one article for each question and each answer."""

import asyncio
from dataclasses import dataclass
from typing import Any

import js

from demo.dom import get, make, on, put
from demo.reply import Reply
from demo.state.entries import Answer, Entry, Question
from demo.state.session import Session

_NEAR_THE_END = 80
_COPIED_SECONDS = 1.5
_SPOKEN_CHARS = 300


@dataclass
class _Growing:
    """An answer that has not been drawn to its end."""

    answer: Answer
    reply: Reply
    is_live: bool
    drawn: int = 0


class Transcript:
    """Draws only the entries and the events that are new to it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._drawn: list[Entry] = []
        self._growing: _Growing | None = None
        self._top = 0
        on("transcript", "click", self._clicked)
        on("scroller", "scroll", self._scrolled)

    def draw(self) -> None:
        """Catch up with the open chat."""
        entries = self._session.chat.thread.entries
        if self._drawn != entries:
            while self._drawn != entries[: len(self._drawn)]:
                self._drawn.pop()
                self._growing = None
                get("transcript").lastChild.remove()
            put("welcome", hidden=bool(entries))
            Reply.follows = False  # Scrolling after each entry would lay the page out each time.
            for entry in entries[len(self._drawn) :]:
                self._add(entry)
            Reply.follows = True
            get("scroller").scrollTop = get("scroller").scrollHeight if entries else 0
        self._grow()

    def _add(self, entry: Entry) -> None:
        self._drawn.append(entry)
        if isinstance(entry, Question):
            images = (make("img", "", src=url, alt="An attached image") for url in entry.images)
            get("transcript").append(make("article", "user", *images, entry.text, aria_label="You"))
        else:
            self._growing = _Growing(entry, Reply(), is_live=entry.ending is None)
            if self._growing.is_live:
                self._growing.reply.article.ariaBusy = "true"
            self._grow()

    def _grow(self) -> None:
        if not (growing := self._growing):
            return
        answer, reply = growing.answer, growing.reply
        for event in answer.events[growing.drawn :]:
            reply.show(event)
        growing.drawn = len(answer.events)
        if answer.ending is not None:
            self._growing = None
            reply.end(answer.ending, answer.passages)
            if growing.is_live:
                text = "".join(one.textContent for one in reply.article.querySelectorAll(".prose"))
                put("spoken", textContent=f"The reply has ended. {text[:_SPOKEN_CHARS]}")

    def _scrolled(self, event: Any) -> None:
        box = event.target
        is_at_end = box.scrollHeight - box.scrollTop - box.clientHeight < _NEAR_THE_END
        Reply.follows = is_at_end or (Reply.follows and box.scrollTop >= self._top)
        self._top = box.scrollTop

    def _clicked(self, event: Any) -> None:
        if button := event.target.closest("[data-copy]"):
            self._session.notices.run(self._copy(button), "chat", "The code was not copied.")

    @staticmethod
    async def _copy(button: Any) -> None:
        await js.navigator.clipboard.writeText(button.closest(".code").lastChild.textContent)
        button.textContent = "Copied"
        await asyncio.sleep(_COPIED_SECONDS)
        button.textContent = "Copy"
