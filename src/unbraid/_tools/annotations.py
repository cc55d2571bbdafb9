"""Reads the notes in `Annotated`: text, JSON Schema keywords, and pydantic's `Field`.

Constraints are known by their attributes, so neither pydantic nor annotated-types is imported.
"""

from collections.abc import Callable
from typing import Any

from unbraid._parsing.schemas import Schema

BOUNDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}
_KEYWORDS = BOUNDS | {"pattern": "pattern", "description": "description"}
_KEYWORDS |= {"documentation": "description"}
_LENGTHS = {"string": "Length", "array": "Items", "object": "Properties"}


def is_field_info(note: Any) -> bool:
    """Whether pydantic's `Field` made this."""
    return hasattr(note, "is_required") and hasattr(note, "metadata")


def default_of(note: Any) -> Callable[[], Any] | None:
    """The function that makes the default of pydantic's `Field`, if it has one."""
    if not is_field_info(note) or note.is_required():
        return None
    return lambda: note.get_default(call_default_factory=True)


def keywords_of(note: Any, types: frozenset[str]) -> Schema:
    """The JSON Schema keywords that a note adds to a value of these types."""
    if isinstance(note, str):
        return {"description": note}
    if isinstance(note, dict):
        return note
    keywords = {
        word: getattr(note, name) for name, word in _KEYWORDS.items() if hasattr(note, name)
    }
    keywords["pattern"] = getattr(keywords.get("pattern"), "pattern", keywords.get("pattern"))
    for kind in types & _LENGTHS.keys() if types else _LENGTHS:
        for side in ("min", "max"):
            keywords[side + _LENGTHS[kind]] = getattr(note, f"{side}_length", None)
    if is_field_info(note):
        if isinstance(note.default, str | int | float):
            keywords["default"] = note.default
        extra = note.json_schema_extra if isinstance(note.json_schema_extra, dict) else {}
        for part in (*note.metadata, extra):
            keywords |= keywords_of(part, types)
    return {keyword: value for keyword, value in keywords.items() if value is not None}
