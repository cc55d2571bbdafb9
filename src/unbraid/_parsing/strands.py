"""Turns prose into events: drops the line breaks that frame markers, and follows Markdown code."""

import re
from collections.abc import Callable

from unbraid._events import Event, Thinking, Token
from unbraid._parsing.cursor import Cursor, Read, any_of

_RUNS = {"`": re.compile("`*"), "~": re.compile("~*")}
_LANGUAGE = re.compile(r"[\w+#.-]*")
_LONGEST_RUN = 64


class Strand:
    """The answer or the reasoning.

    Line breaks at the end of the text so far are held, since a marker may follow. Next to a
    marker they are framing, and only stay as the gap between two parts of the same strand.
    """

    def __init__(
        self, event: Callable[[str], Token | Thinking], events: list[Event], framing: str
    ) -> None:
        self.event = event
        self.started = False
        self._events = events
        self._framing = framing
        self._after_marker = bool(framing)
        self._breaks = 0
        self._gap_is_set = False

    @property
    def settled(self) -> bool:
        """Whether text without a line break would be passed on as it is."""
        return self.started and not (self._breaks or self._after_marker)

    def write(self, text: str) -> None:
        """Add prose."""
        if self._after_marker:
            rest = text.lstrip("\n" if self.started else self._framing)
            if self.started and not self._gap_is_set:
                self._breaks += len(text) - len(rest)
            if not rest:
                return
            text, self._after_marker = rest, False
        body = text.rstrip("\n") if self._framing else text
        if body:
            self._events.append(self.event("\n" * self._breaks + body))
            self.started, self._breaks = True, 0
        self._breaks += len(text) - len(body)

    def resume(self) -> None:
        """What comes next continues earlier prose, so none of it is framing."""
        self.started, self._after_marker = True, False

    def meet_marker(self) -> None:
        """A marker stands here."""
        self._after_marker = bool(self._framing)
        self._gap_is_set = self._breaks > 0

    def end(self) -> None:
        """The output has ended, so held line breaks are text."""
        if self._breaks and not self._after_marker:
            self._events.append(self.event("\n" * self._breaks))


class Code:
    """Knows whether prose is inside inline code or a fence."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Start afresh, on an empty line."""
        self.span = ""
        """The backticks that opened inline code on this line."""
        self.fence = ""
        self.line_is_blank = True
        self._span_may_be_fence = False

    def see(self, text: str) -> None:
        """Follow prose that holds no backticks."""
        if self.span and "\n" in text:
            self.fence = self.span if self._span_may_be_fence else ""
            self.span = ""
        if visible := text.rstrip(" \t"):
            self.line_is_blank = visible[-1] == "\n"

    def read_run(self, cursor: Cursor, write: Callable[[str], None]) -> Read[None]:
        """Read a run of backticks or tildes, and open or close what it stands for."""
        starts_line, char = self.line_is_blank, cursor.text[cursor.pos]
        run = ""
        while len(run) < _LONGEST_RUN and (yield from cursor.accept(char)):
            run += char
            write(char)
        if self.fence:
            following = yield from cursor.peek()
            alone = (starts_line and not following.isalnum()) or following == "\n"
            if alone and run.startswith(self.fence):
                self.fence = ""
        elif self.span:
            self.span = "" if run == self.span else self.span
        elif char == "`" or starts_line:
            self.span, self._span_may_be_fence = run, len(run) > 2 and starts_line
            if len(run) > 2 and not starts_line:
                start = cursor.keep()
                language = yield from cursor.take(_LANGUAGE, _LONGEST_RUN)
                self._span_may_be_fence = bool(language) and (yield from cursor.sees("\n"))
                cursor.rewind(start)

    def read_rest_of_span(self, cursor: Cursor) -> Read[bool]:
        """Read on to the backticks that close the span. False if the line ends first."""
        char = self.span[0]
        while (stop := (yield from cursor.until(any_of(char, "\n")))) == char:
            if (yield from cursor.take(_RUNS[char], _LONGEST_RUN)) == self.span:
                return True
        return not stop and not cursor.ended_normally
