"""`Parser` and `parse`: the two ways into the scanner."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, Protocol

from unbraid._errors import UsageError
from unbraid._events import Event, ParseResult, Token
from unbraid._parsing.cursor import Cursor, FastPath
from unbraid._parsing.escapes import Unescaper
from unbraid._parsing.format import Format, ThinkingTags
from unbraid._parsing.scanner import Options, Scanner

_NORMAL_ENDS = ("stop", "tool_calls")
_NO_FAST_PATH: FastPath = (().__contains__, Token)


class HasFormat(Protocol):
    """An engine or a prompt."""

    @property
    def format(self) -> Format:
        """The format of its output."""


def format_of(source: Format | HasFormat) -> Format:
    """The format itself, or that of an engine."""
    format = source if isinstance(source, Format) else getattr(source, "format", None)
    if not isinstance(format, Format):
        raise UsageError(f"Expected a Format or an engine; got {type(source).__name__}.")
    return format


class Parser:
    """Separates one turn as it arrives. Any chunking gives the same result."""

    __slots__ = ("_cursor", "_events", "_fits", "_make", "_scanner", "_steps", "_unescaper")

    def __init__(
        self, format: Format | HasFormat, *, generate_id: Callable[[], str] | None = None
    ) -> None:
        self._start(format_of(format), Options(generate_id=generate_id))

    @classmethod
    def with_options(cls, format: Format, options: Options) -> "Parser":
        """A parser that may leave the reasoning or the calls in the answer's text."""
        parser = cls.__new__(cls)
        parser._start(format, options)
        return parser

    def _start(self, format: Format, options: Options) -> None:
        self._cursor = Cursor(format.opening)
        self._events: list[Event] = []
        self._scanner = Scanner(self._cursor, format, options, self._events)
        self._steps = self._scanner.run()
        self._fits, self._make = _NO_FAST_PATH
        self._unescaper: Unescaper | None = None
        if format.escaped:
            self._unescaper = Unescaper(format.escaped, in_answer=options.unescape_answer)

    @property
    def open_block(self) -> ThinkingTags | None:
        """The reasoning block that the text so far has left open."""
        return self._scanner.block

    @property
    def in_call(self) -> bool:
        """Whether a call is being read, outside reasoning and code."""
        return self._scanner.calls.is_open

    def feed(self, text: str) -> list[Event]:
        """Add output, and return the events that are now certain."""
        if self._fits(text) and text:
            return [self._make(text)]
        if self._cursor.ended:
            raise UsageError("This Parser is closed. Make a new one for each turn.")
        self._cursor.push(text)
        return self._advance()

    def close(self, finish_reason: str = "stop") -> list[Event]:
        """End the turn, and return what was held back. Any reason but "stop" means cut off."""
        self._cursor.ended = True
        self._cursor.ended_normally = finish_reason in _NORMAL_ENDS
        return self._advance()

    def _advance(self) -> list[Event]:
        fast_path = next(self._steps, None)
        events = self._events.copy()
        self._events.clear()
        if self._unescaper:  # No fast path is used, since its events would keep their escapes.
            return self._unescaper.apply(events, self._cursor.ended)
        self._fits, self._make = fast_path or _NO_FAST_PATH
        return events


def parse(
    output: str,
    format: Format | HasFormat,
    *,
    reasoning_format: Literal["auto", "none"] = "auto",
    is_partial: bool = False,
    thinking_forced_open: bool | None = None,
) -> ParseResult:
    """Separate a whole output. No output makes it raise.

    With `is_partial`, more may follow, so an unfinished call or marker is not reported yet.
    """
    format = format_of(format)
    if reasoning_format not in ("auto", "none"):
        raise UsageError(f'reasoning_format must be "auto" or "none"; got {reasoning_format!r}.')
    if thinking_forced_open is not None:
        tags = format.reasoning or (ThinkingTags() if thinking_forced_open else None)
        format = replace(format, reasoning=tags, thinking_forced_open=thinking_forced_open)
    try:
        parser = Parser.with_options(format, Options(reasoning=reasoning_format == "auto"))
        events = parser.feed(output)
        return ParseResult.from_events(events if is_partial else events + parser.close())
    except Exception:
        logging.getLogger("unbraid").exception("The parser failed, so the raw output is returned.")
        return ParseResult(content=output)
