"""A read position in text that is still arriving.

Readers are generators. Each method here yields until it can answer as it would on the whole
text, which is why chunking cannot change a result. None looks further ahead than one marker, so
the cost of a chunk does not depend on what came before it.
"""

import re
from collections.abc import Callable, Generator, Iterable
from functools import lru_cache
from typing import Protocol, TypeVar

from unbraid._events import Event

T = TypeVar("T")

FastPath = tuple[Callable[[str], object], Callable[[str], Event]]
"""A shortcut that a waiting reader may yield, as two functions.

The first tests whether a chunk is plain text that cannot hold any part of a marker. If so, the
second makes its event, and the reader need not be resumed at all.
"""
Read = Generator[FastPath | None, None, T]
"""A reader: a generator that yields whenever it needs more text, and returns what it has read."""
Sink = Callable[[str], object]

_SPACE = re.compile(r"\s*")


class UnreadableError(Exception):
    """The text is not a call in this syntax, or reading it would need a guess."""


class Boundary(Protocol):
    """Says where a run of text ends."""

    def find(self, text: str, start: int, ended: bool) -> tuple[int, str]:
        """The index up to which the run is certain, and the marker there, or "" if none is yet."""


class Markers:
    """Ends a run at the first of some literal markers; the longest wins."""

    def __init__(self, markers: Iterable[str]) -> None:
        ordered = sorted(markers, key=len, reverse=True)
        self.initials = frozenset(marker[0] for marker in ordered)
        self._longest = max(map(len, ordered), default=0)
        self._prefixes = {marker[:n] for marker in ordered for n in range(1, len(marker))}
        self._whole = re.compile("|".join(map(re.escape, ordered))).search
        self._initial = re.compile("|".join(map(re.escape, self.initials)) or "(?!)").search

    def find(self, text: str, start: int, ended: bool) -> tuple[int, str]:
        first = self._initial(text, start)
        if first is None:
            return len(text), ""
        whole = self._whole(text, first.start())
        end, marker = (whole.start(), whole.group()) if whole else (len(text), "")
        if not ended:
            part = self._initial(text, max(first.start(), len(text) - self._longest), end + 1)
            while part:
                if text[part.start() :] in self._prefixes:
                    return part.start(), ""
                part = self._initial(text, part.end(), end + 1)
        return end, marker


@lru_cache(maxsize=256)
def any_of(*markers: str) -> Markers:
    """A shared `Markers`. Empty markers are left out."""
    return Markers(set(markers) - {""})


class Cursor:
    """The unread text, and the text read since `keep` for going back."""

    __slots__ = ("_base", "_keeping", "_past", "ended", "ended_normally", "pos", "ran_out", "text")

    def __init__(self, text: str = "", *, ended: bool = False) -> None:
        self.text = text
        self.pos = 0
        self.ended = self.ended_normally = ended
        self.ran_out = False
        """A reader wanted text beyond the end."""
        self._base = 0
        self._past: list[str] = []
        self._keeping = False

    @property
    def offset(self) -> int:
        """The position, for `rewind` and `since`."""
        return self._base + self.pos

    def push(self, chunk: str) -> None:
        """Add text."""
        if pos := self.pos:
            if self._keeping:
                self._past.append(self.text[:pos])
            self._base += pos
            self.text, self.pos = self.text[pos:] + chunk, 0
        else:
            self.text += chunk

    def record(self, chunk: str) -> None:
        """Count as read a chunk that took a fast path, which it does only if no text is unread."""
        self._past.append(chunk)
        self._base += len(chunk)

    def keep(self) -> int:
        """Remember the text from here on, and return the offset."""
        self._keeping = True
        return self.offset

    def forget(self) -> None:
        """Nothing before this point will be read again."""
        self._keeping = False
        self._past.clear()

    def rewind(self, offset: int) -> None:
        """Go to an offset that was reached since `keep`."""
        if offset < self._base:
            pieces = [self.text]
            while offset < self._base:
                pieces.append(self._past.pop())
                self._base -= len(pieces[-1])
            self.text = "".join(reversed(pieces))
        self.pos = offset - self._base

    def since(self, offset: int) -> str:
        """The text from `offset` to here."""
        here = self.offset
        self.rewind(offset)
        start, self.pos = self.pos, here - self._base
        return self.text[start : self.pos]

    def peek(self) -> Read[str]:
        """The next character, or "" at the end."""
        while self.pos == len(self.text):
            if self.ended:
                self.ran_out = True
                return ""
            yield None
        return self.text[self.pos]

    def skip_space(self) -> Read[str]:
        """Pass white space, then peek."""
        while char := (yield from self.peek()):
            if not char.isspace():
                break
            self.pos = _SPACE.match(self.text, self.pos).end()  # type: ignore[union-attr]
        return char

    def take(self, pattern: re.Pattern[str], limit: int) -> Read[str]:
        """Read up to `limit` characters of a `[class]*` pattern."""
        pieces = []
        while limit and (yield from self.peek()):
            match = pattern.match(self.text, self.pos, self.pos + limit)
            if not match or not match.group():
                break
            pieces.append(match.group())
            limit -= len(match.group())
            self.pos = match.end()
        return "".join(pieces)

    def sees(self, literal: str) -> Read[bool]:
        """Whether `literal` is next."""
        while len(self.text) - self.pos < len(literal):
            if not literal.startswith(self.text[self.pos :]):
                return False
            if self.ended:
                self.ran_out = True
                return False
            yield None
        return self.text.startswith(literal, self.pos)

    def sees_any(self, literals: Iterable[str]) -> Read[bool]:
        """Whether one of the literals is next."""
        for literal in literals:
            if (yield from self.sees(literal)):
                return True
        return False

    def accept(self, literal: str) -> Read[bool]:
        """Read `literal` if it is next."""
        found = yield from self.sees(literal)
        self.pos += len(literal) * found
        return found

    def accept_some(self, atoms: Iterable[str]) -> Read[list[str]]:
        """Read those of the atoms that follow, in order, each after any white space."""
        found = []
        end = self.offset
        for atom in atoms:
            yield from self.skip_space()
            if (yield from self.accept(atom)):
                found.append(atom)
                end = self.offset
        self.rewind(end)
        return found

    def accept_all(self, atoms: Iterable[str]) -> Read[bool]:
        """Read all of the atoms, each after any white space, or none."""
        start = self.offset
        for atom in atoms:
            yield from self.skip_space()
            if not (yield from self.accept(atom)):
                self.rewind(start)
                return False
        return True

    def until(
        self,
        boundary: Boundary,
        sink: Sink | None = None,
        fast_path: Callable[[], FastPath | None] | None = None,
    ) -> Read[str]:
        """Pass text to `sink` up to a marker, and return that marker unread, or "" at the end."""
        while True:
            text, start = self.text, self.pos
            end, marker = boundary.find(text, start, self.ended)
            self.pos = end
            if sink and end > start:
                sink(text[start:end])
            if marker:
                return marker
            if self.ended:
                self.ran_out = True
                return ""
            if fast_path and end == len(text) and (offer := fast_path()):
                self.push("")
                yield offer
            else:
                yield None
