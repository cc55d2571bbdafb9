"""A call while it is being read."""

import json
import math
import re
from collections.abc import Callable
from json.encoder import encode_basestring
from typing import Any

from unbraid._events import Event, ToolCallDelta
from unbraid._parsing.cursor import Cursor, UnreadableError
from unbraid._parsing.decimals import has_decimals, quote_decimals
from unbraid._parsing.format import CallSyntax
from unbraid._parsing.schemas import Schema

MAX_CALL_CHARS = 4_000_000
_SURROGATE = re.compile("[\ud800-\udfff]")


def escape(text: str) -> str:
    """Text as it stands inside a JSON string."""
    return encode_basestring(text)[1:-1]


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if members[key] != value:
                raise ValueError(f"the key {key!r} has two different values")
    return members


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"the number {text:.40} is out of range")
    return number


_decode = json.JSONDecoder(object_pairs_hook=_unique, parse_float=_finite).decode


def decode(text: str) -> Any:
    """Decode JSON that a reader wrote, refusing what has no single meaning."""
    try:
        value = _decode(text)
    except ValueError as error:
        raise UnreadableError(str(error)) from error
    if "\\ud" in text.lower() and _SURROGATE.search(json.dumps(value, ensure_ascii=False)):
        raise UnreadableError("a string holds half of a surrogate pair")
    return value


class Draft:
    """Collects a call's name, id and arguments. Whatever the syntax, arguments arrive as JSON text.

    The final arguments are decoded from the very pieces that were previewed, so the two agree.
    """

    def __init__(
        self, cursor: Cursor, syntax: CallSyntax, on_name: Callable[["Draft"], None] | None = None
    ) -> None:
        self.cursor = cursor
        self.syntax = syntax
        self.name = ""
        self.id = ""
        self.parameters: Schema = {}
        self.has_decimals = False
        self.pieces: list[str] = []
        self.args: dict[str, Any] = {}
        self.error = ""
        self.begun = False
        """The text is plainly an attempt at a call, and not prose that mentions a marker."""
        self.named = False
        """The name is certain, and has been announced."""
        self.closed = False
        """The call's closing marker has been read."""
        self.cut_off = False
        """The output ended inside the call."""
        self.body = self.body_end = self.end = cursor.offset
        """The offsets at which the text between the markers starts and ends, and the call ends."""
        self.events: list[Event] | None = None
        """Where previews go, if this reading is being shown."""
        self.preview_id = ""
        self._on_name = on_name

    def announce(self) -> None:
        """Say that the name is certain, so that the preview can start."""
        if not self.named:
            if self._on_name:
                self._on_name(self)
            self.named = self.begun = True

    def set_parameters(self, parameters: Schema) -> None:
        """Set the tool's schema, and apply it to any arguments that came before the name."""
        self.parameters, self.has_decimals = parameters, has_decimals(parameters)
        if self.pieces and self.has_decimals:
            self.pieces = [quote_decimals("".join(self.pieces), parameters, parameters)]

    def add_value(self, text: str, schema: Schema) -> None:
        """Append a whole JSON value, which has this schema."""
        self.add(quote_decimals(text, schema, self.parameters) if self.has_decimals else text)

    def add(self, piece: str) -> None:
        """Append JSON text."""
        self.pieces.append(piece)
        if self.events is not None:
            self.events.append(ToolCallDelta(self.preview_id, piece))

    def add_raw(self, text: str) -> None:
        """Append text to the open JSON string."""
        self.add(escape(text))

    def pass_json(self, chunk: str) -> Event:
        """The fast path for a chunk that is already fit for a JSON string."""
        self.cursor.record(chunk)
        self.pieces.append(chunk)
        return ToolCallDelta(self.preview_id, chunk)

    def pass_raw(self, chunk: str) -> Event:
        """The fast path for a chunk of a raw string."""
        self.cursor.record(chunk)
        piece = encode_basestring(chunk)[1:-1]
        self.pieces.append(piece)
        return ToolCallDelta(self.preview_id, piece)

    def check_size(self) -> None:
        """Refuse a call that is past the limit."""
        if self.cursor.offset - self.body > MAX_CALL_CHARS:
            raise UnreadableError(f"it is longer than the limit of {MAX_CALL_CHARS:,} characters")

    def finish(self) -> None:
        """Decode the arguments."""
        self.check_size()
        self.args = decode("".join(self.pieces))
