"""A JSON Schema in plain lines, which small models read better than the schema itself."""

from collections.abc import Iterator
from typing import Any

from unbraid._parsing.schemas import Schema, branches, enum_of, is_local_datetime, required_keys
from unbraid._parsing.writer import dumps

_FORMATS = {
    "date": "date as YYYY-MM-DD",
    "time": "time as HH:MM:SS",
    "date-time": "date and time as YYYY-MM-DDTHH:MM:SS+HH:MM",
    "decimal": "number",
    "duration": "ISO 8601 duration as PnDTnHnM",
}
_LIMITS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "above {}",
    "exclusiveMaximum": "below {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "pattern": "matching {}",
    "default": "by default {}",
}
_MAX_NODES = 2000
"""How many schemas are spelled out. References can make a small schema stand for a huge one."""


def outline(schema: Schema, lists_words: bool = True) -> list[str]:
    """A line for the whole value, and then one for each field.

    Without `lists_words`, a choice among strings is shown as any string.
    """
    return _Outline(schema, lists_words).lines(schema)


class _Outline:
    """Walks one schema. An object that holds itself is spelled out once."""

    def __init__(self, root: Schema, lists_words: bool) -> None:
        self._lists_words = lists_words
        self._root = root
        self._left = _MAX_NODES
        self._open: list[Any] = []

    def lines(self, schema: Any, is_optional: bool = False) -> list[str]:
        """The kind and the description, and then the lines of any fields."""
        fields: list[str] = []
        kind = self._kind(schema, fields) + ", optional" * is_optional
        notes = (one.get("description") for one in branches(schema, self._root))
        note = " ".join(str(next(filter(None, notes), "")).split())
        return [f"({kind}): {note}" if note else f"({kind}){':' if fields else ''}", *fields]

    def _kind(self, schema: Any, fields: list[str]) -> str:
        self._left -= 1
        shapes = branches(schema, self._root) if self._left > 0 else [{}]
        return " or ".join(dict.fromkeys(self._shape(shape, fields) for shape in shapes))

    def _shape(self, shape: Schema, fields: list[str]) -> str:
        if choices := enum_of(shape):
            is_listed = self._lists_words or not all(isinstance(one, str) for one in choices)
            return " or ".join(map(dumps, choices)) if is_listed else "string"
        parts = [shape.get(key) for key in ("properties", "prefixItems", "items")]
        inner = next(filter(None, parts), shape.get("additionalProperties"))
        if inner and any(inner is outer for outer in self._open):
            return f"{shape.get('type', 'object')} like the one that holds it"
        self._open.append(inner)
        kind = self._type(shape, fields)
        self._open.pop()
        limits = (
            words.format(shape[key] if key == "pattern" else dumps(shape[key]))
            for key, words in _LIMITS.items()
            if shape.get(key) is not None and not (key == "pattern" and "format" in shape)
        )
        return ", ".join([kind, *limits])

    def _type(self, shape: Schema, fields: list[str]) -> str:
        items, values = shape.get("items"), shape.get("additionalProperties")
        if shape.get("properties"):
            fields += ["or:"] * bool(fields) + list(self._fields(shape))
            return "object"
        if isinstance(listed := shape.get("prefixItems", items), list):
            return f"[{', '.join(self._kind(item, fields) for item in listed)}]"
        if items and isinstance(items, dict):
            return f"array of {self._kind(items, fields)}"
        if values and isinstance(values, dict):
            names = shape.get("propertyNames")
            keys = f"keys are {self._kind(names, fields)} and whose " if names else ""
            return f"object whose {keys}values are {self._kind(values, fields)}"
        if is_local_datetime(shape):
            return _FORMATS["date-time"].removesuffix("+HH:MM")
        name = shape.get("format") or shape.get("type", "any value")
        return _FORMATS.get(name) or str(name)

    def _fields(self, shape: Schema) -> Iterator[str]:
        required = required_keys(shape)
        for name, member in shape["properties"].items():
            first, *rest = self.lines(member, name not in required)
            yield f"- {name} {first}"
            yield from (f"  {line}" for line in rest)
