"""The constraint on a string's characters: its pattern, its format and its length."""

import json
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

from unbraid._decoding.constraints import (
    ANY_CHARACTER,
    NOTHING,
    Character,
    Constraint,
    Repeat,
    characters,
    choice,
    one_of,
    optional,
    sequence,
)
from unbraid._parsing.escapes import WORD_JOINER
from unbraid._parsing.schemas import Schema, is_local_datetime
from unbraid._tools.patterns import python_pattern

Spell = Callable[[Character], Constraint]
"""Gives the ways in which one of some characters is written."""

# A format fixes the punctuation, and leaves the digits to the model. If it forced those too, then
# 30 February, 31/01/2027 or 03:30 PM would be bent into a valid value that the model did not mean.
# These patterns let such a value be written out, so that the check refuses it.
_IN_WORDS = r"[A-Za-z ][0-9A-Za-z ,./:+-]{0,32}"
_DAY_FIRST = r"\d\d?[A-Za-z ./-][0-9A-Za-z ,./:+-]{0,32}"
_DATE = r"\d{4}-\d\d?-\d{1,3}"
_CLOCK = r"\d\d?:\d{1,3}(:\d{1,3}(\.\d+)?)?"
_ZONE = rf"([+-]\d\d?(:?\d\d)?|{_IN_WORDS})"
_TIME = rf"({_CLOCK}{_ZONE}?|\d\d?{_IN_WORDS})"
_LOCAL_DATETIME = f"^({_DATE}[tT ]{_TIME}|{_DAY_FIRST})$"
_FORMATS = {
    "date": f"^({_DATE}|{_DAY_FIRST})$",
    "time": f"^{_TIME}$",
    "date-time": rf"^({_DATE}[tT ]\d\d?:\d\d?:\d\d?(\.\d+)?{_ZONE}|{_DAY_FIRST})$",
    "duration": r"^-?P(T?\d+([.,]\d+)?[YMWDHS])+$",
    "decimal": r"^[+-]?(\d|\.\d)[\d.,]*([eE][+-]?\d+)?$",
    "uuid": "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
}
_ESCAPED = '"\\' + "".join(map(chr, range(32)))
_ASCII = [chr(code) for code in range(128)]
_BEYOND_ASCII = ("\x80", "\U0010ffff")
_HEX = characters("", "09", "af", "AF")
_LOW_SURROGATE = sequence("\\u", characters("dD"), characters("", "cf", "CF"), _HEX, _HEX)
_UNCOUNTED = optional(choice(WORD_JOINER, "\\u2060", _LOW_SURROGATE))
"""What adds nothing to a value's length: a joiner that is taken out, or the rest of a character."""
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_CATEGORIES |= {f"NOT_{name}": code.upper() for name, code in _CATEGORIES.items()}


class UnsupportedError(Exception):
    """A pattern cannot be a constraint. The value is still checked against it afterwards."""


def in_json(allowed: Character) -> Constraint:
    """One of the characters, as it stands in a JSON string."""
    wide = any(high > "\x7f" for _, high in allowed.ranges) or allowed.negated
    escapes = [json.dumps(char)[1:-1] for char in _ESCAPED if allowed.allows(char)]
    escapes = [one for one in escapes if not (wide and one.startswith("\\u"))]
    escapes += ["\\/"] * allowed.allows("/")
    if allowed.negated:
        plain = Character((*allowed.ranges, ('"', '"'), ("\\", "\\"), ("\0", "\x1f")), True)
    else:
        cuts = ((" ", "!"), ("#", "["), ("]", _BEYOND_ASCII[1]))
        parts = ((max(low, a), min(high, b)) for low, high in allowed.ranges for a, b in cuts)
        plain = Character(tuple((low, high) for low, high in parts if low <= high))
    return choice(
        *[plain] * bool(plain.ranges),
        *[one_of(escapes)] * bool(escapes),
        *[sequence("\\u", Repeat(_HEX, 4, 4))] * wide,
    )


def patterned(schema: Schema, spell: Spell) -> Constraint | None:
    """The texts that the schema's pattern or format allows, or None if that cannot be said."""
    implied = _FORMATS.get(str(schema.get("format")))
    pattern = schema.get("pattern") or (_LOCAL_DATETIME if is_local_datetime(schema) else implied)
    if not pattern:
        return None
    try:
        # The standard library's own reader of patterns has no public name.
        tree = import_module("re._parser").parse(python_pattern(pattern))
        if tree.state.flags & ~re.UNICODE:
            return None
        return _searched(list(tree), spell, open_start=True, open_end=True)
    except (UnsupportedError, ImportError, AttributeError):
        return None


def any_json_text(schema: Schema) -> Constraint:
    """What may stand between the quotes of a JSON string that has no pattern."""
    least, most = room_for(schema, "Length")
    character = in_json(ANY_CHARACTER)
    return Repeat(character if most is None else sequence(character, _UNCOUNTED), least, most)


def room_for(schema: Schema, unit: str) -> tuple[int, int | None]:
    """The least and the most characters or items to allow.

    The most is one past the schema's limit. At the limit itself, the constraint would close a
    longer value and make it look whole. One more shows it to be too long, and ends it early.
    """
    most = schema.get(f"max{unit}")
    return int(schema.get(f"min{unit}", 0)), None if most is None else int(most) + 1


def _searched(items: list[Any], spell: Spell, open_start: bool, open_end: bool) -> Constraint:
    """A pattern matches anywhere, so any text may stand at an end that has no anchor."""
    while items and str(items[0][1]).startswith("AT_BEGINNING"):
        items, open_start = items[1:], False
    while items and str(items[-1][1]).startswith("AT_END"):
        items, open_end = items[:-1], False
    if len(items) == 1 and (options := _options(*items[0])):
        return choice(*(_searched(list(one), spell, open_start, open_end) for one in options))
    parts = [_item(item, spell) for item in items]
    if open_start or open_end:
        anything = Repeat(spell(ANY_CHARACTER))
        parts = [*[anything] * open_start, *parts, *[anything] * open_end]
    return sequence(*parts)


def _options(name: object, value: Any) -> list[Any]:
    """The alternatives of a branch, or the body of a plain group."""
    if str(name) == "BRANCH":
        return list(value[1])
    return [value[3]] if str(name) == "SUBPATTERN" and not (value[1] or value[2]) else []


def _item(node: Any, spell: Spell) -> Constraint:
    name, value = node
    if options := _options(name, value):
        return choice(*(sequence(*(_item(item, spell) for item in one)) for one in options))
    match str(name):
        case "LITERAL" | "NOT_LITERAL":
            return spell(characters(chr(value), negated=str(name) != "LITERAL"))
        case "ANY":
            return spell(characters("\n", negated=True))
        case "IN":
            return spell(_character_set(value))
        case "MAX_REPEAT" | "MIN_REPEAT" if value[2].getwidth()[0] or value[1] == 1:
            least, most, body = value
            item = sequence(*(_item(one, spell) for one in body))
            return Repeat(item, least, None if str(most) == "MAXREPEAT" else most)
        case "ASSERT" | "ASSERT_NOT":  # Leaving out a look-around only allows more.
            return NOTHING
        case "AT" if "BOUNDARY" in str(value):
            return NOTHING
    raise UnsupportedError


def _character_set(members: list[Any]) -> Character:
    """Beyond ASCII, a category such as `\\w` is taken to allow everything."""
    negated = str(members[0][0]) == "NEGATE"
    ranges: list[tuple[str, str]] = []
    for name, value in members[negated:]:
        if str(name) == "CATEGORY":
            matches = re.compile(_CATEGORIES[str(value).removeprefix("CATEGORY_")]).match
            ranges += [(char, char) for char in _ASCII if matches(char)]
            ranges += [] if negated else [_BEYOND_ASCII]
        else:
            low, high = value if str(name) == "RANGE" else (value, value)
            ranges.append((chr(low), chr(high)))
    return Character(tuple(ranges), negated)
