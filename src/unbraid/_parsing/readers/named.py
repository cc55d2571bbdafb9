"""A name, then the arguments in brackets: `name[ARGS]{"a": 1}` or `name(a=1)`."""

import re
from functools import lru_cache

from unbraid._parsing.cursor import Read, UnreadableError
from unbraid._parsing.draft import Draft
from unbraid._parsing.markers import atoms
from unbraid._parsing.readers.untyped import read_quoted
from unbraid._parsing.values import (
    MAX_NAME_CHARS,
    expect,
    read_argument,
    read_aside,
    read_members,
    to_json,
)

SLOT = re.compile(r"\{(name|id|index)\}")
_DIGITS = re.compile("[0-9]*")


@lru_cache(maxsize=64)
def _slot_pattern(before: str) -> re.Pattern[str]:
    """The characters of a name or id that `before` follows."""
    return re.compile(rf"[\w{re.escape(''.join(c for c in './:-' if c != before))}]*")


def fill_slots(text: str, slots: dict[str, str]) -> str:
    """A head or an id's form, with its slots filled in."""
    return SLOT.sub(lambda match: slots[match[1]], text)


def read_head(draft: Draft) -> Read[None]:
    """Read the name and any id. The name is announced if the head ends with a marker."""
    cursor = draft.cursor
    parts = SLOT.split(draft.syntax.head)[1:]
    slots: dict[str, str] = {}
    present = True
    for slot, text in zip(parts[::2], parts[1::2], strict=True):
        if present:  # A slot is left out along with the marker before it.
            yield from cursor.skip_space()
            pattern = _DIGITS if slot == "index" else _slot_pattern(text[:1])
            slots[slot] = yield from cursor.take(pattern, MAX_NAME_CHARS)
        found = yield from cursor.accept_some(atoms(text))
        present = bool(found) or not atoms(text)
    draft.name, draft.id = slots.get("name", "").lstrip(":"), slots.get("id", "")
    if not draft.name:
        raise UnreadableError("it has no name")
    if draft.syntax.id_form and slots.get("index"):
        draft.id = fill_slots(draft.syntax.id_form, slots)
    if found:
        draft.announce()


def _read_bracketed(draft: Draft) -> Read[None]:
    return read_members(draft, 0, read_quoted if draft.syntax.quotes_all else read_argument)


def read_arguments(draft: Draft) -> Read[None]:
    """Read an object, which may have been encoded a second time as a string."""
    if (yield from draft.cursor.skip_space()) == "{":
        yield from _read_bracketed(draft)
        return
    value = yield from read_aside(draft)
    text = to_json(value) if isinstance(value, str) and value else "{}"
    if not text.startswith("{") or not isinstance(value, str | None):
        raise UnreadableError("its arguments are not an object")
    draft.add_value(text, draft.parameters)


def read_named(draft: Draft) -> Read[None]:
    """Read a head, unless the name is known, and an object. Round brackets do as well."""
    if draft.name:
        draft.announce()
    else:
        yield from read_head(draft)
    is_adjacent = not (yield from draft.cursor.peek()).isspace()  # Unlike a remark in brackets.
    char = yield from draft.cursor.skip_space()
    if char == "(" and (is_adjacent or draft.named):
        draft.announce()
        if not (yield from draft.cursor.accept("({")):
            return (yield from _read_bracketed(draft))
        draft.cursor.pos -= 1
        yield from _read_bracketed(draft)
        return (yield from expect(draft.cursor, ")"))
    if char == "{":
        draft.announce()
    elif not draft.named:
        raise UnreadableError("no arguments follow the name")
    yield from read_arguments(draft)


def read_python(draft: Draft) -> Read[None]:
    """Read a name and keyword arguments. Only literals are read; nothing is evaluated."""
    yield from read_head(draft)
    if (yield from draft.cursor.peek()) != "(":
        raise UnreadableError("no arguments follow the name")
    draft.announce()
    yield from _read_bracketed(draft)
