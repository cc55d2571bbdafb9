"""Reads one value, written as JSON, as a Python literal or with quote markers, into JSON text."""

import re
import sys
from collections.abc import Callable
from typing import Any

from unbraid._parsing.cursor import Cursor, FastPath, Markers, Read, UnreadableError, any_of
from unbraid._parsing.draft import Draft, decode, escape
from unbraid._parsing.format import CallSyntax
from unbraid._parsing.schemas import member_schema

MAX_DEPTH = 100
MAX_NAME_CHARS = 256
MAX_DIGITS = sys.int_info.default_max_str_digits

WORDS = {"true": "true", "false": "false", "null": "null"}
WORDS |= {"True": "true", "False": "false", "None": "null"}
_WORD = re.compile(r"[\w.+-]*")
_NUMBER = re.compile(r"([+-]?)(0|[1-9][0-9]*)?(?:(\.)([0-9]*))?([eE][+-]?[0-9]+)?")
NOT_IN_BARE_KEY = ":=,{}[]\"'\n<"
_BARE_KEY = re.compile(f"[^{re.escape(NOT_IN_BARE_KEY)}]*")
_HEX = re.compile(r"[0-9a-fA-F]*")
_JSON_TEXT = re.compile(r'[^"\\\0-\x1f]*(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})[^"\\\0-\x1f]*)*')
_ESCAPES = {"'": "'", '"': '"', "\\": "\\", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_PYTHON_ESCAPES = {"a": "\a", "v": "\v", "\n": ""}
_HEX_WIDTHS = {"x": 2, "u": 4, "U": 8}
_OCTAL = re.compile(r"[0-7]*")


class _JsonText:
    """Ends a run at anything that cannot be copied into a JSON string as it is."""

    @staticmethod
    def find(text: str, start: int, ended: bool) -> tuple[int, str]:
        end = _JSON_TEXT.match(text, start).end()  # type: ignore[union-attr]
        if not ended and end == len(text) - 1 and text[end] == "\\":
            return end, ""
        return end, text[end : end + 1]


def expect(cursor: Cursor, literal: str) -> Read[None]:
    """Read `literal` after any white space."""
    found = yield from cursor.skip_space()
    if not (yield from cursor.accept(literal)):
        raise UnreadableError(f"expected {literal!r} but found {found!r}")


def read_value(draft: Draft, depth: int = 0) -> Read[None]:
    """Read the next value into the draft."""
    cursor = draft.cursor
    if depth > MAX_DEPTH:
        raise UnreadableError(f"it nests deeper than the limit of {MAX_DEPTH}")
    draft.check_size()
    char = yield from cursor.skip_space()
    if char == "{":
        yield from read_members(draft, depth)
    elif char in ("[", "("):
        yield from _read_items(draft, "]" if char == "[" else ")", depth)
    elif not (yield from _read_string(draft)):
        word = yield from cursor.take(_WORD, MAX_DIGITS + 1)
        draft.add(WORDS.get(word) or _number(word or char))


def read_members(
    draft: Draft, depth: int = 0, read_member: Callable[[Draft, str], Read[None]] | None = None
) -> Read[None]:
    """Read `{key: value, ...}` or `(key=value, ...)`, from its opening bracket."""
    cursor = draft.cursor
    closer, assign = ("}", ":") if cursor.text[cursor.pos] == "{" else (")", "=")
    takes_either = closer == ")" or bool(draft.syntax.quote)
    cursor.pos += 1
    before = "{"
    while (yield from cursor.skip_space()) != closer:
        key = yield from read_key(draft)
        found = yield from cursor.skip_space()
        yield from expect(cursor, found if takes_either and found in (":", "=") else assign)
        draft.add(f'{before}"{escape(key)}": ')
        yield from read_member(draft, key) if read_member else read_value(draft, depth + 1)
        before = ", "
        if (yield from cursor.skip_space()) != closer:
            yield from expect(cursor, ",")
    cursor.pos += 1
    draft.add("{}" if before == "{" else "}")


def read_key(draft: Draft) -> Read[str]:
    """Read a quoted or bare key."""
    key = Draft(draft.cursor, draft.syntax)
    if (yield from _read_string(key)):
        return str(decode("".join(key.pieces)))
    bare = yield from draft.cursor.take(_BARE_KEY if draft.syntax.quote else _WORD, MAX_NAME_CHARS)
    if not bare:
        raise UnreadableError(f"expected a key but found {(yield from draft.cursor.peek())!r}")
    return bare.strip()


def read_argument(draft: Draft, key: str) -> Read[None]:
    """Read an argument's value. One that may hold a decimal is added only once it is whole."""
    if draft.has_decimals and not (yield from sees_string(draft)):
        schema = member_schema(draft.parameters, key, draft.parameters)
        draft.add_value((yield from _read_whole(draft, 1)), schema)
    else:
        yield from read_value(draft, 1)


def sees_string(draft: Draft) -> Read[bool]:
    """Whether the next value is a string."""
    yield from draft.cursor.skip_space()
    return (yield from draft.cursor.sees_any(filter(None, (draft.syntax.quote, '"', "'"))))


def read_aside(draft: Draft) -> Read[Any]:
    """Read a value that is not part of the arguments."""
    return decode((yield from _read_whole(draft, 0)))


def _read_whole(draft: Draft, depth: int) -> Read[str]:
    aside = Draft(draft.cursor, draft.syntax)
    yield from read_value(aside, depth)
    return "".join(aside.pieces)


def to_json(text: str) -> str:
    """The JSON text of `text`, which must be exactly one value."""
    draft = Draft(Cursor(text, ended=True), CallSyntax())
    for _ in read_value(draft):
        raise AssertionError("a reader waited on text that has ended")
    if text[draft.cursor.pos :].strip():
        raise UnreadableError("text follows the value")
    return "".join(draft.pieces)


def raw_fast_path(draft: Draft, markers: Markers) -> Callable[[], FastPath | None] | None:
    """The fast path for a raw string that one of `markers` ends."""
    if draft.events is None:
        return None
    fast_path = (markers.initials.isdisjoint, draft.pass_raw)
    return lambda: fast_path


def _read_items(draft: Draft, closer: str, depth: int) -> Read[None]:
    cursor = draft.cursor
    cursor.pos += 1
    draft.add("[")
    first = True
    while (yield from cursor.skip_space()) != closer:
        if not first:
            draft.add(", ")
        yield from read_value(draft, depth + 1)
        # One value in parentheses, with no comma, is not a tuple.
        if (yield from cursor.skip_space()) != closer or (first and closer == ")"):
            yield from expect(cursor, ",")
        first = False
    cursor.pos += 1
    draft.add("]")


def _number(word: str) -> str:
    if len(word) > MAX_DIGITS:
        raise UnreadableError(f"a number is longer than the limit of {MAX_DIGITS:,} digits")
    match = _NUMBER.fullmatch(word)
    if not match or not (match[2] or match[4]):
        raise UnreadableError(f"expected a value but found {word[:40]!r}")
    sign, whole, point, fraction, exponent = match.groups("")
    return sign.strip("+") + (whole or "0") + (point and point + (fraction or "0")) + exponent


def _read_string(draft: Draft) -> Read[bool]:
    """Read a string if one is next."""
    cursor, marker = draft.cursor, draft.syntax.quote
    if marker and (yield from cursor.accept(marker)):
        draft.add('"')
        ends = any_of(marker)
        if not (yield from cursor.until(ends, draft.add_raw, raw_fast_path(draft, ends))):
            raise UnreadableError("a string is not closed")
        cursor.pos += len(marker)
    elif (quote := (yield from cursor.peek())) in ("'", '"'):
        python = quote == "'" or draft.syntax.kind == "python"
        if python and (yield from cursor.sees(quote * 3)):
            quote *= 3
        cursor.pos += len(quote)
        draft.add('"')
        yield from _read_quoted(draft, quote, python)
    else:
        return False
    draft.add('"')
    return True


def _read_quoted(draft: Draft, quote: str, python: bool) -> Read[None]:
    cursor = draft.cursor
    fast_path = (_JSON_TEXT.fullmatch, draft.pass_json) if draft.events is not None else None
    while True:
        if quote == '"':
            stop = yield from cursor.until(_JsonText, draft.add, lambda: fast_path)
        else:
            ends = any_of(quote, "\\")
            stop = yield from cursor.until(ends, draft.add_raw, raw_fast_path(draft, ends))
        cursor.pos += len(stop)
        if stop == quote:
            return
        if not stop:
            raise UnreadableError("a string is not closed")
        draft.check_size()
        draft.add((yield from _read_escape(cursor, python)) if stop == "\\" else escape(stop))


def _read_escape(cursor: Cursor, python: bool) -> Read[str]:
    """Read what follows a backslash, as JSON text."""
    if python and (octal := (yield from cursor.take(_OCTAL, 3))):
        return escape(chr(int(octal, 8)))
    char = yield from cursor.peek()
    cursor.pos += len(char)
    if char in _ESCAPES:
        return escape(_ESCAPES[char])
    if char == "u" or (python and char in _HEX_WIDTHS):
        digits = yield from cursor.take(_HEX, _HEX_WIDTHS[char])
        if len(digits) < _HEX_WIDTHS[char] or int(digits, 16) > sys.maxunicode:
            raise UnreadableError(f"\\{char}{digits} is not a character")
        code = int(digits, 16)
        return f"\\u{digits[-4:]:0>4}" if code <= 0xFFFF else chr(code)
    if python and char:
        return escape(_PYTHON_ESCAPES.get(char, "\\" + char))
    # In "C:\data\new", keeping \d while reading \n as a line break would be a guess.
    raise UnreadableError(f"\\{char} is not a JSON escape")
