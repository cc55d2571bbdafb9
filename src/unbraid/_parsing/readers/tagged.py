"""Arguments as raw text between tags: `<parameter=city>Oslo</parameter>`."""

import re
from functools import lru_cache

from unbraid._parsing.cursor import Read, UnreadableError, any_of
from unbraid._parsing.draft import Draft, escape
from unbraid._parsing.markers import atoms
from unbraid._parsing.readers.named import read_head
from unbraid._parsing.readers.untyped import NOT_STRING, STRING, RawValue
from unbraid._parsing.schemas import Schema, member_schema, types_of
from unbraid._parsing.values import MAX_NAME_CHARS

MAX_ARGUMENTS = 1000


def read_tagged(draft: Draft) -> Read[None]:
    """Read a head and its arguments, up to the call's closer."""
    cursor, syntax = draft.cursor, draft.syntax
    yield from read_head(draft)
    for count in range(MAX_ARGUMENTS + 1):
        draft.check_size()
        if (yield from _sees_closer(draft)):
            draft.announce()
            draft.add("}" if count else "{}")
            return
        if not (yield from _accept_key_open(draft)):
            raise UnreadableError("expected an argument or the end of the call")
        draft.announce()
        key = (yield from cursor.take(_key_pattern(syntax.key_close), MAX_NAME_CHARS)).strip()
        schema = member_schema(draft.parameters, key, draft.parameters)
        types = yield from _read_key_close(draft, key, types_of(schema, draft.parameters))
        draft.add(f'{", " if count else "{"}"{escape(key)}": ')
        yield from _read_raw_value(draft, key, schema, types)
    raise UnreadableError(f"it has more than the limit of {MAX_ARGUMENTS:,} arguments")


@lru_cache(maxsize=32)
def _key_pattern(key_close: str) -> re.Pattern[str]:
    return re.compile(rf"[^\n{re.escape(key_close.lstrip()[:1])}]*")


def _accept_key_open(draft: Draft) -> Read[bool]:
    yield from draft.cursor.accept_some(atoms(draft.syntax.key_separator))
    return (yield from draft.cursor.accept_all(atoms(draft.syntax.key_open)))


def _closers(draft: Draft) -> tuple[str, ...]:
    return atoms(draft.syntax.call_close) or draft.syntax.closers


def _sees_closer(draft: Draft) -> Read[bool]:
    start = draft.cursor.offset
    yield from draft.cursor.skip_space()
    found = yield from draft.cursor.sees_any(draft.syntax.closers)
    draft.cursor.rewind(start)
    return found


def _read_key_close(draft: Draft, key: str, types: frozenset[str]) -> Read[frozenset[str]]:
    """Read up to the value, and return the types that it may have."""
    cursor, syntax = draft.cursor, draft.syntax
    for text in (syntax.key_close, *syntax.typed_key_close.values()):
        if key and (yield from cursor.accept_all(atoms(text))):
            if framing := text[len(text.rstrip()) :]:
                yield from cursor.accept(framing)
            if not syntax.typed_key_close:
                return types
            if text == syntax.key_close:
                return types if types and "string" not in types else STRING
            return NOT_STRING
    raise UnreadableError("an argument's name is malformed")


def _read_raw_value(draft: Draft, key: str, schema: Schema, types: frozenset[str]) -> Read[None]:
    cursor, syntax = draft.cursor, draft.syntax
    written = syntax.value_close.replace("{key}", key)
    framing = written[: len(written) - len(written.lstrip())]
    closers = [written.strip(), f"</{key}>"]
    if syntax.value_wrap and (yield from cursor.accept(syntax.value_wrap[0])):
        closers = [syntax.value_wrap[1] + written.rstrip()]
    # These end a value whose closer is missing, and are left for the caller to read.
    openers = [*_closers(draft)[:1]]
    if syntax.lenient or not written.strip():
        openers.append(syntax.key_open.strip())
    ends = any_of(*(space + end for end in closers + openers if end for space in (framing, "")))
    value = RawValue(draft, schema, types, ends)
    while marker := (yield from cursor.until(ends, value.write, value.fast_path)):
        start = cursor.offset
        is_closer = marker.strip() in closers
        cursor.pos += len(marker) * is_closer
        after = cursor.offset
        if (yield from _value_ends(draft, is_closer or not written.strip(), types)):
            cursor.rewind(after)
            value.finish()
            return
        cursor.rewind(start)
        cursor.pos += len(marker)
        value.write(marker)
        draft.check_size()
    raise UnreadableError("a value is not closed")


def _value_ends(draft: Draft, closed: bool, types: frozenset[str]) -> Read[bool]:
    """Whether another argument or the call's end follows. `closed` says if a closer came first."""
    cursor, syntax = draft.cursor, draft.syntax
    if not (yield from _sees_closer(draft)):
        return (yield from _accept_key_open(draft))
    closers = _closers(draft)
    found = tuple((yield from cursor.accept_some(closers)))
    if closed and (syntax.lenient or found[-1:] == closers[-1:] or not found):
        return True
    if not closed:
        if found != closers:
            return False
        if types and "string" not in types:
            return True
        if len(closers) < 2:  # A lone closer in a string may well be part of it.
            return False
    yield from cursor.accept_some(atoms(syntax.section_close))
    if not (yield from cursor.skip_space()):
        return closed or cursor.ended_normally
    rest = cursor.text[cursor.pos :] if cursor.ended and closed else None
    if rest and closers[-1].startswith(rest):
        return True
    return bool((yield from cursor.accept_some(syntax.lead)))
