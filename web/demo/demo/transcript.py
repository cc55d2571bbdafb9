"""Draws a conversation: one article for each of the user's messages and each reply."""

import asyncio
import json
import time
from typing import Any

import js

from demo.dom import get, make, on
from demo.markdown import Markdown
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
_NEAR_THE_END = 80
_TRIMMED = "The context is full, so the model sees all but the first {} messages."
ENDINGS = {"length": "Cut off: the context is full.", "cancelled": "Stopped.", "error": "Failed."}


class Reply:
    """One reply's article. Text is drawn a few times a second, however fast it comes."""

    def __init__(self) -> None:
        self.article = make("article", "assistant", aria_label="Assistant")
        get("transcript").append(self.article)
        self._markdown: Markdown | None = None
        self._open_blocks: Any = None
        self._thought: Any = None
        self._thought_since = 0.0
        self._cards: dict[str, Any] = {}
        self._open_card: Any = None
        self._timer: asyncio.TimerHandle | None = None
        self._pause = _FRAME_SECONDS
        self._settled = 0
        """The parts of the article that come before the current reply, and outlast a retry."""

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
                self._cards[call_id].append(make("pre", "result" + " bad" * is_error, content))
            case Retry():
                while self.article.childElementCount > self._settled:
                    self.article.lastChild.remove()
            case ContextTrimmed(dropped, shortened):
                if dropped:
                    self.note(_TRIMMED.format(dropped))
                if shortened:
                    self.note("A tool's result is too long, so the model sees only part of it.")
            case Error(message):
                self.note(message, "note bad")
        if event.kind in ("usage", "context_trimmed"):
            self._settled = self.article.childElementCount
        self._timer = self._timer or asyncio.get_running_loop().call_later(self._pause, self.draw)

    def note(self, text: str, classes: str = "note") -> None:
        """Add a remark."""
        self.article.append(make("p", classes, text))

    def draw(self) -> None:
        """Bring the prose up to date, and keep the end in view if it was."""
        started, self._timer = time.perf_counter(), None
        scroller = get("scroller")
        if self._markdown:
            ended, still_open = self._markdown.render()
            if ended:
                self._open_blocks.insertAdjacentHTML("beforebegin", ended)
            self._open_blocks.innerHTML = still_open
        if Transcript.follows:
            scroller.scrollTop = scroller.scrollHeight
        self._pause = max(_FRAME_SECONDS, (time.perf_counter() - started) / _DRAWING_SHARE)

    def end(self) -> None:
        """Nothing more is coming."""
        self._end_prose()
        self._end_thought()
        if self._open_card:
            self._open_card.append(make("p", "note", "Not run."))
        self.article.removeAttribute("aria-busy")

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


class Transcript:
    """The whole conversation."""

    follows = True
    """Whether the reader is at the end, and wants to stay there."""

    def __init__(self) -> None:
        self._top = 0
        on("transcript", "click", self._copy)
        on("scroller", "scroll", self._scrolled)

    def show(self, messages: list[dict[str, Any]]) -> None:
        """Draw a history from the start."""
        get("transcript").replaceChildren()
        get("welcome").hidden = False
        replies: list[Reply] = []
        for before, message in zip([{}, *messages], messages, strict=False):
            if message["role"] == "user":
                self.add_user(_text(message))
            elif message["role"] in ("assistant", "tool"):
                if before.get("role") not in ("assistant", "tool"):
                    replies.append(Reply())
                for event in _events_of(message):
                    replies[-1].show(event)
                if ending := ENDINGS.get(message.get("finish_reason", "")):
                    replies[-1].note(ending)
        for reply in replies:
            reply.end()

    def add_user(self, text: str) -> None:
        """Add the user's message."""
        Transcript.follows = get("welcome").hidden = True
        get("transcript").append(make("article", "user", text, aria_label="You"))

    def _scrolled(self, event: Any) -> None:
        box = event.target
        is_at_end = box.scrollHeight - box.scrollTop - box.clientHeight < _NEAR_THE_END
        Transcript.follows = is_at_end or (Transcript.follows and box.scrollTop >= self._top)
        self._top = box.scrollTop

    async def _copy(self, event: Any) -> None:
        if button := event.target.closest("[data-copy]"):
            await js.navigator.clipboard.writeText(button.closest(".code").lastChild.textContent)
            button.textContent = "Copied"
            await asyncio.sleep(1.5)
            button.textContent = "Copy"


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _events_of(message: dict[str, Any]) -> list[Event]:
    if message["role"] == "tool":
        return [
            ToolResult(message.get("tool_call_id", ""), "", _text(message), "is_error" in message)
        ]
    events: list[Event] = []
    if reasoning := message.get("reasoning_content"):
        events.append(Thinking(reasoning))
    if text := _text(message):
        events.append(Token(text))
    for call in message.get("tool_calls") or ():
        function = call.get("function", call)
        args = function.get("arguments") or {}
        args = json.loads(args) if isinstance(args, str) else args
        events.append(ToolCall(call.get("id", ""), function["name"], args))
    for call in message.get("invalid_calls") or ():
        events.append(ToolCall(call["id"], call["name"], {"_raw": call["raw"]}, call["error"]))
    return events
