"""Gives raw text the type that its schema asks for."""

import re

from unbraid._parsing.cursor import FastPath, Markers, Read, UnreadableError
from unbraid._parsing.draft import Draft, decode, escape
from unbraid._parsing.schemas import Schema, json_type, member_schema, types_of
from unbraid._parsing.values import (
    MAX_DEPTH,
    WORDS,
    raw_fast_path,
    read_argument,
    read_aside,
    sees_string,
    to_json,
)

STRING = frozenset({"string"})
NOT_STRING = frozenset({"number", "boolean", "null", "array", "object"})
_STRUCTURES = frozenset({"array", "object"})
_DIGITS = "+-.0123456789"
_INITIALS = {"integer": _DIGITS, "number": _DIGITS, "array": "[(", "object": "{"}
_LEADING_ZEROS = re.compile(r"^([+-]?)0+(?=[0-9])")
_TAG = r"([\w.:-]{1,256})"
_ITEM_TAG = "item"
"""Where keys are tags and no schema says otherwise, a member of this name starts a list."""
_DECIDED_AFTER = 16
"""After this many characters, a value that may still be of another type is held to its end."""


class RawValue:
    """Takes a raw value: streams it once it must be a string, and otherwise types it at its end."""

    def __init__(self, draft: Draft, schema: Schema, types: frozenset[str], ends: Markers) -> None:
        self._draft = draft
        self._schema = schema
        self._types = types or NOT_STRING | STRING
        self._fast_path = raw_fast_path(draft, ends)
        self._held: list[str] = []
        self._head = ""
        syntax = draft.syntax
        self._tag_start = syntax.key_open.strip() if "{key}" in syntax.value_close else ""
        """What starts a member of a structure, in a syntax that writes those as tags."""
        self._streaming = False
        if types == STRING and not draft.syntax.json_values:
            self._stream()

    def write(self, text: str) -> None:
        """Add text."""
        if self._streaming:
            self._draft.add_raw(text)
            return
        self._held.append(text)
        if len(self._head) < _DECIDED_AFTER:
            self._head = (self._head + text).lstrip()[:_DECIDED_AFTER]
            if self._head and not self._may_be_typed():
                self._stream()

    def fast_path(self) -> FastPath | None:
        """The fast path for more text."""
        return self._fast_path() if self._streaming and self._fast_path else None

    def finish(self) -> None:
        """The value has ended."""
        if self._streaming:
            self._draft.add('"')
        else:
            text = self._as_json("".join(self._held), self._schema, self._types, 0)
            self._draft.add_value(text, self._schema)

    def _stream(self) -> None:
        self._streaming = True
        self._draft.add('"' + escape("".join(self._held)))

    def _may_be_typed(self) -> bool:
        if self._draft.syntax.json_values or "string" not in self._types:
            return True
        if self._tag_start and self._tag_start.startswith(self._head[: len(self._tag_start)]):
            return bool(self._types & _STRUCTURES)
        return any(self._head[0] in _INITIALS.get(name, "") for name in self._types) or any(
            word.startswith(self._head.rstrip()) for word in WORDS
        )

    def _as_json(self, text: str, schema: Schema, types: frozenset[str], depth: int) -> str:
        syntax, bare = self._draft.syntax, text.strip()
        if self._tag_start and types & _STRUCTURES:
            has_tags = bare.startswith(self._tag_start)
            # A string may well be empty or start with "<", but not with a marker before that.
            may_be_string = "string" in types and (not bare or self._tag_start == "<")
            if (has_tags or not bare) and not may_be_string:
                return self._nested(bare, schema, types, depth)
        return _scalar(bare, types, syntax.json_values) or f'"{escape(text)}"'

    def _nested(self, text: str, schema: Schema, types: frozenset[str], depth: int) -> str:
        """Where keys are tags, structures are written as tags too."""
        syntax, root = self._draft.syntax, self._draft.parameters
        if depth > MAX_DEPTH:
            raise UnreadableError(f"it nests deeper than the limit of {MAX_DEPTH}")
        opener = re.escape(syntax.key_open.strip()) + _TAG + re.escape(syntax.key_close.strip())
        closer = re.escape(syntax.value_close.strip()).replace(re.escape("{key}"), _TAG)
        starts_with_item = text.startswith(self._tag_start + _ITEM_TAG + syntax.key_close.strip())
        is_array = "array" in types and ("object" not in types or starts_with_item or not text)
        members: list[str] = []
        key, level, start, end = "", 0, 0, 0
        for tag in re.finditer(f"{opener}|{closer}", text):
            if not level and (not tag[1] or text[end : tag.start()].strip()):
                break
            if not level:
                key, start = tag[1], tag.end()
            level += (tag[1] == key) - (tag[2] == key)
            if not level:
                member = member_schema(schema, len(members) if is_array else key, root)
                end = tag.end()
                value = text[start : tag.start()]
                allowed = types_of(member, root) or NOT_STRING | STRING
                value = self._as_json(value, member, allowed, depth + 1)
                members.append(value if is_array else f'"{key}": {value}')
        if text[end:].strip():
            raise UnreadableError("a value's tags do not match")
        return f"[{', '.join(members)}]" if is_array else f"{{{', '.join(members)}}}"


def read_quoted(draft: Draft, key: str) -> Read[None]:
    """Read an argument in a syntax that writes values of every type as strings."""
    schema = member_schema(draft.parameters, key, draft.parameters)
    types = types_of(schema, draft.parameters)
    if types == STRING or not (yield from sees_string(draft)):
        yield from read_argument(draft, key)
    else:
        text = yield from read_aside(draft)
        typed = _scalar(text.strip(), types or NOT_STRING | STRING, False)
        draft.add_value(typed or f'"{escape(text)}"', schema)


def _scalar(text: str, types: frozenset[str], strings_are_quoted: bool) -> str:
    """The text as JSON of an allowed type, or "" if it stays a string."""
    may_be_string = "string" in types
    if not may_be_string:
        text = _LEADING_ZEROS.sub(r"\1", WORDS.get(text.lower(), text))
    try:
        json_text = to_json(text)
        kind = json_type(decode(json_text))
    except UnreadableError as error:
        if text[:1] in ("[", "{") and not may_be_string:
            raise UnreadableError(f"a value is malformed: {error}") from error
        return ""
    if kind == "string":
        return json_text if strings_are_quoted or not may_be_string else ""
    numeric = kind == "integer" and "number" in types
    numeric |= kind == "number" and "integer" in types and not may_be_string
    return json_text if kind in types or numeric else ""
