"""Draws one answer from its events."""

import asyncio
import json
import re
import time
from typing import Any

from demo.dom import get, make
from demo.markdown import Markdown
from demo.state.entries import Passage
from demo.state.notices import for_visitor
from unbraid import (
    ContextTrimmed,
    Error,
    Event,
    Retry,
    Thinking,
    Token,
    ToolCall,
    ToolCallDelta,
    ToolCallStart,
    ToolResult,
)

_FRAME_SECONDS = 0.05
_DRAWING_SHARE = 0.15
_TRIMMED = "The context is full, so the model sees all but the first {} messages."
_ENDINGS = {
    "length": "Cut off: the context is full.",
    "cancelled": "Stopped.",
    "error": "Failed.",
    "max_steps": "The model reached the limit of steps for one answer while still calling tools.",
}
_EXCEPTION_NAMES = re.compile(r"^(\w*Error: )+")


class Reply:
    """One reply's article. Text is drawn a few times a second, however fast it comes."""

    follows = True
    """Whether the reader is at the end of the transcript, and wants to stay there."""

    def __init__(self) -> None:
        self.article = make("article", "assistant", aria_label="Assistant")
        get("transcript").append(self.article)
        self._markdown: Markdown | None = None
        self._open_blocks: Any = None
        self._thought: Any = None
        self._thought_since = 0.0
        self._cards: dict[str, Any] = {}
        """The card of each call that has no result yet, by the call's id."""
        self._open_card: Any = None
        self._timer: asyncio.TimerHandle | None = None
        self._pause = _FRAME_SECONDS
        self._settled = 0
        """How many of the article's children come before the current reply. A retry keeps them."""

    def show(self, event: Event) -> None:
        """Add an event."""
        if event.kind != "token":
            self._end_prose()
        if event.kind != "thinking":
            self._end_thought()
        match event:
            case Token(text):
                self._write(text)
            case Thinking(text):
                self._think(text)
            case ToolCallStart(_, name):
                self._open_card = self._card(name)
            case ToolCallDelta(_, text):
                self._open_card.children[1].append(text)
            case ToolCall():
                self._finish_card(event)
            case ToolResult(call_id, _, content, is_error) if call_id in self._cards:
                text = _EXCEPTION_NAMES.sub("", content) if is_error else content
                self._cards.pop(call_id).append(make("pre", "result" + " bad" * is_error, text))
            case Retry():
                while self.article.childElementCount > self._settled:
                    self.article.lastChild.remove()
            case ContextTrimmed(dropped, shortened):
                if dropped:
                    self._note(_TRIMMED.format(dropped))
                if shortened:
                    self._note("A tool's result is too long, so the model sees only part of it.")
            case Error(message):
                self._note(for_visitor(message), "note bad")
        if event.kind in ("usage", "context_trimmed"):
            self._settled = self.article.childElementCount
        self._timer = self._timer or asyncio.get_running_loop().call_later(self._pause, self.draw)

    def draw(self) -> None:
        """Bring the prose up to date, and keep the end in view if it was."""
        started, self._timer = time.perf_counter(), None
        scroller = get("scroller")
        if self._markdown:
            ended, still_open = self._markdown.render()
            if ended:
                self._open_blocks.insertAdjacentHTML("beforebegin", ended)
            self._open_blocks.innerHTML = still_open
        if Reply.follows and not self.article.nextSibling:
            scroller.scrollTop = scroller.scrollHeight
        self._pause = max(_FRAME_SECONDS, (time.perf_counter() - started) / _DRAWING_SHARE)

    def end(self, ending: str, passages: list[Passage]) -> None:
        """Finish the article, with a note on how the answer ended and the passages that it used."""
        self._end_prose()
        self._end_thought()
        for card in filter(None, (*self._cards.values(), self._open_card)):
            card.append(make("p", "note", "Not run."))
        if ending in _ENDINGS:
            self._note(_ENDINGS[ending])
        if passages:
            self.article.append(_passages(passages))
        self.article.removeAttribute("aria-busy")
        self.draw()

    def _note(self, text: str, classes: str = "note") -> None:
        self.article.append(make("p", classes, text))

    def _write(self, text: str) -> None:
        if not self._markdown:
            self._markdown, self._open_blocks = Markdown(), make("div")
            self.article.append(make("div", "prose", self._open_blocks))
        self._markdown.write(text)

    def _end_prose(self) -> None:
        if self._markdown:
            self.draw()
            self._markdown = None

    def _think(self, text: str) -> None:
        if not self._thought:
            self._thought = make(
                "details", "thought", make("summary", "", "Thinking…"), make("div")
            )
            self._thought_since = time.monotonic()
            self.article.append(self._thought)
        self._thought.lastChild.append(text)

    def _end_thought(self) -> None:
        if self._thought:
            seconds = time.monotonic() - self._thought_since
            is_live = self.article.hasAttribute("aria-busy")
            self._thought.firstChild.textContent = (
                f"Thought for {seconds:.1f} s" if is_live else "Thoughts"
            )
            self._thought = None

    def _card(self, name: str) -> Any:
        title = make("b", "call", name or "unreadable call")
        card = make("div", "card", title, make("pre"), role="group", aria_label=f"Tool call {name}")
        self.article.append(card)
        return card

    def _finish_card(self, call: ToolCall) -> None:
        card = self._cards[call.id] = self._open_card or self._card(call.name)
        self._open_card = None
        text = call.args["_raw"] if call.error else json.dumps(call.args, ensure_ascii=False)
        card.children[1].textContent = text
        if call.error:
            card.append(make("p", "note bad", call.error))


def _passages(passages: list[Passage]) -> Any:
    sources = ", ".join(dict.fromkeys(one["source"] for one in passages))
    block = make("details", "passages", make("summary", "", f"Passages from {sources}"), open="")
    for one in passages:
        block.append(make("blockquote", "", make("cite", "", one["source"]), one["text"]))
    return block
