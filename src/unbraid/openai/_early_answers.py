"""Tells which structured answers can be sent while they are written.

The constraint on an answer lets some wrong values be written out, such as 19.99 for an integer, so
that they are refused and not cut to valid ones. An answer whose schema has no place for such a
value is never withdrawn.
"""

from typing import Any

_NOTES = ("title", "description", "default", "examples", "$schema", "$comment")


def is_never_refused(schema: Any) -> bool:
    """Whether every text that the schema's constraint allows is valid for the schema."""
    if not isinstance(schema, dict):
        return schema is True
    return all(_is_enforced(keyword, value) for keyword, value in schema.items())


def _is_enforced(keyword: str, value: Any) -> bool:
    match keyword, value:
        case "type", _:
            return "integer" not in (value if isinstance(value, list) else [value])
        case "enum", list():
            return all(isinstance(one, str | bool | None) for one in value)
        case "const", str():
            return True
        case "properties" | "$defs", dict():
            return all(map(is_never_refused, value.values()))
        case "anyOf", list():
            return all(map(is_never_refused, value))
        case "items" | "additionalProperties", _:
            return value is False or is_never_refused(value)
        case "$ref", str():
            return value == "#" or value.startswith("#/$defs/")
    return keyword == "required" or keyword in _NOTES
