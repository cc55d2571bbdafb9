"""The constraint on a value, from its JSON Schema.

The constraint allows every value that the schema does, with one exception: an object may have only
the keys that its schema lists, unless the schema describes other keys. It also allows some values
that the schema does not, and those are refused when the finished value is checked.
"""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from unbraid._decoding.constraints import (
    ANY_CHARACTER,
    Character,
    Constraint,
    Derived,
    FreeRun,
    Members,
    Repeat,
    characters,
    choice,
    one_of,
    optional,
    sequence,
)
from unbraid._decoding.strings import (
    Spell,
    UnsupportedError,
    any_json_text,
    in_json,
    patterned,
    room_for,
)
from unbraid._parsing.schemas import Schema, branches, enum_of, json_type, required_keys
from unbraid._parsing.values import NOT_IN_BARE_KEY
from unbraid._parsing.writer import dumps

SPACE = sequence(Repeat(characters("\n"), 0, 2), Repeat(characters(" \t"), 0, 40))
"""Enough white space for any layout, and too little for a model to get lost in."""
BARE_KEY = characters(NOT_IN_BARE_KEY, negated=True)
"""A character of a key that has no quotes around it."""

_DIGITS = Repeat(characters("", "09"), 1)
_NUMBER_END = sequence(
    optional(".", _DIGITS), optional(characters("eE"), optional(characters("+-")), _DIGITS)
)
_WHOLE_PART = choice("0", sequence(characters("", "19"), optional(_DIGITS)))
_THOUSANDS = optional(Repeat(sequence(",", _DIGITS), 1), _NUMBER_END)
"""Lets an amount such as 1,234.50 be written out and refused. Otherwise it would be cut to 1."""
_COMMA = sequence(",", SPACE)
_MAX_LISTED = 256
_KINDS = ("null", "boolean", "number", "string", "array", "object")
_ABOUT_OTHER_KEYS = {"if", "dependencies", "dependentRequired", "dependentSchemas"}
_ABOUT_OTHER_KEYS |= {"minProperties", "propertyNames", "unevaluatedProperties"}
"""Keywords that may describe or demand keys that `properties` does not list."""
_IMPLYING = {"object": {"properties", "required"}, "array": {"items", "prefixItems"}}
"""The keywords from which a type is assumed, where a schema names none."""


@dataclass(frozen=True, eq=False)
class Json(Derived):
    """A value that fits a schema. Schemas are held as JSON text, so that the value hashes."""

    schema: str
    root: str
    """The schema in which references are looked up."""
    quote: str = ""
    """A marker that stands on both sides of raw strings. Keys are then bare."""
    python_words: bool = False
    """`True`, `False` and `None` are allowed too."""

    @classmethod
    def of(cls, schema: Schema, **options: Any) -> "Json":
        """The constraint for a whole schema."""
        text = json.dumps(schema)
        return cls(text, text, **options)

    def part(self, schema: Any) -> "Json":
        """The constraint for a schema inside this one."""
        return replace(self, schema=json.dumps(schema))

    def shapes(self) -> list[tuple[str, Schema]]:
        """Each JSON type that the value may have, with the schema for that type."""
        found = branches(json.loads(self.schema), _decoded(self.root))
        return [(kind, shape) for shape in found for kind in _kinds(shape)]

    def expand(self) -> Constraint:
        """A value of any of its types."""
        return _expanded(self)

    def value(self, kind: str, shape: Schema) -> Constraint:
        """A value of one type."""
        listed = listed_values(kind, shape)
        if kind == "number" and shape.get("format") == "decimal":
            return sequence(_number(listed), _THOUSANDS)
        if kind in ("integer", "number"):
            return _number(listed)
        if listed is not None and kind in ("array", "object"):
            return choice(*(self._exactly(one) for one in listed))
        if listed is not None:
            return one_of(text for one in listed for text in self._spellings(one))
        if kind == "array":
            return self._array(shape)
        if kind == "object":
            is_open = not shape.get("properties")
            key = BARE_KEY if self.quote else ANY_CHARACTER
            content = members(shape, self._member, _COMMA, key, is_open)
            return sequence("{", SPACE, content, SPACE, "}")
        if self.quote:
            return sequence(self.quote, raw_string(shape, FreeRun((self.quote,))))
        return sequence('"', patterned(shape, in_json) or any_json_text(shape), '"')

    def _spellings(self, value: Any) -> list[str]:
        if not isinstance(value, str):
            return [dumps(value), *[repr(value)] * self.python_words]
        return (
            [self.quote + value + self.quote] if self.quote else [dumps(value), json.dumps(value)]
        )

    def _exactly(self, value: Any) -> Constraint:
        if isinstance(value, list):
            items = [{"const": item} for item in value]
            return self._array({"prefixItems": items, "minItems": len(items), "items": False})
        properties = {key: {"const": item} for key, item in value.items()}
        return self.value("object", {"properties": properties, "required": list(value)})

    def _member(self, key: str | Constraint, schema: Any) -> Constraint:
        if not self.quote:
            key = one_of(self._spellings(key)) if isinstance(key, str) else sequence('"', key, '"')
        elif not isinstance(key, str):
            key = choice(key, sequence(self.quote, FreeRun((self.quote,))))
        return sequence(key, ":", SPACE, self.part(schema))

    def _array(self, shape: Schema) -> Constraint:
        first, later = shape.get("prefixItems", []), shape.get("items", True)
        if isinstance(later, list):
            first, later = later, shape.get("additionalItems", True)
        least, most = room_for(shape, "Items")
        if not first and later is not False:
            first = [later]
        room = 0 if later is False else most and max(most - len(first), 0)
        items: Constraint = Repeat(
            sequence(_COMMA, self.part(later)), max(least - len(first), 0), room
        )
        for index in reversed(range(len(first))):
            items = sequence(_COMMA if index else "", self.part(first[index]), items)
            items = items if index < least else optional(items)
        return sequence("[", SPACE, items, SPACE, "]")


@lru_cache(maxsize=32)
def _decoded(root: str) -> Schema:
    return dict(json.loads(root))


@lru_cache(maxsize=1024)
def _expanded(value: Json) -> Constraint:
    return choice(*(value.value(kind, shape) for kind, shape in value.shapes()))


def _kinds(shape: Schema) -> list[str]:
    if isinstance(shape.get("type"), str):
        return [shape["type"]]
    if values := enum_of(shape):
        return list(dict.fromkeys(map(json_type, values)))
    return [kind for kind, keys in _IMPLYING.items() if keys & shape.keys()] or list(_KINDS)


def listed_values(kind: str, shape: Schema) -> list[Any] | None:
    """All the values of this type, if the schema has few enough to list."""
    if values := enum_of(shape):
        kinds = ("integer", "number") if kind in ("integer", "number") else (kind,)
        return [one for one in values if json_type(one) in kinds]
    if kind == "integer":
        low = _bound(shape, "minimum", "exclusiveMinimum", 1)
        high = -_bound(shape, "maximum", "exclusiveMaximum", -1)
        return list(range(int(low), int(high) + 1)) if low <= high < low + _MAX_LISTED else None
    return {"boolean": [False, True], "null": [None]}.get(kind)  # type: ignore[return-value]


def _bound(shape: Schema, inclusive: str, exclusive: str, sign: int) -> float:
    """The least integer that the schema allows, once its numbers are multiplied by the sign."""
    limits = [-math.inf, *([math.ceil(sign * shape[inclusive])] if inclusive in shape else [])]
    if type(shape.get(exclusive)) in (int, float):
        limits.append(math.floor(sign * shape[exclusive]) + 1)
    return max(limits)


def raw_string(shape: Schema, run: FreeRun) -> Constraint:
    """A string that is written as it is, and its closer."""
    closer = run.closers[0]
    if (listed := listed_values("string", shape)) is not None:
        return sequence(one_of(listed), closer)

    def spell(allowed: Character) -> Constraint:
        if not closer.strip() or allowed.allows(closer.strip()[0]):
            raise UnsupportedError  # The closer could be read as more of the value.
        return allowed

    text = patterned(shape, spell)
    return sequence(text, closer) if text else run


def members(
    shape: Schema,
    member: Callable[[str | Constraint, Any], Constraint],
    comma: Constraint,
    key_character: Character,
    is_open: bool = False,
) -> Members:
    """An object's members. `member` writes one, from its key and the schema of its value."""
    required, other = required_keys(shape), shape.get("additionalProperties", is_open)
    is_closed = shape.get("additionalProperties") is False
    if shape.get("patternProperties") or (any(map(shape.get, _ABOUT_OTHER_KEYS)) and not is_closed):
        other = True
    schemas = dict.fromkeys(required, True if other is False else other)
    schemas |= {key: one for key, one in shape.get("properties", {}).items() if one is not False}
    spell: Spell = in_json if key_character == ANY_CHARACTER else lambda allowed: allowed
    return Members(
        tuple(member(key, schemas[key]) for key in dict.fromkeys(required)),
        tuple(member(key, one) for key, one in schemas.items() if key not in required),
        comma,
        None if other is False else member(_other_key(list(schemas), key_character, spell), other),
    )


def _other_key(keys: list[str], allowed: Character, spell: Spell) -> Constraint:
    """Any key but these, so that a listed key cannot escape its own schema as an unlisted one."""
    firsts = sorted({key[0] for key in keys if key})
    unlike = replace(allowed, ranges=allowed.ranges + characters("".join(firsts)).ranges)
    alike = (
        sequence(first, _other_key([key[1:] for key in keys if key[:1] == first], allowed, spell))
        for first in firsts
    )
    ends = [] if "" in keys else [""]
    return choice(sequence(spell(unlike), Repeat(spell(allowed))), *alike, *ends)


def _number(listed: list[Any] | None) -> Constraint:
    """A number, which may go on past what its schema allows.

    So 19.99 for an integer, or 12 for a range of 1 to 5, is written out and refused, and is not cut
    to a valid 19 or 1.
    """
    if listed is None:
        return sequence(optional("-"), _WHOLE_PART, _NUMBER_END)
    whole = [int(one) for one in listed if one == int(one)]
    sizes = one_of(dumps(one).removeprefix("-") for one in listed + whole)
    return sequence(optional("-"), sizes, optional(_DIGITS), _NUMBER_END)
