"""The types that pydantic validates. It is imported only for a hint that needs it."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

from unbraid._errors import UsageError
from unbraid._parsing.schemas import Schema
from unbraid._tools.annotations import BOUNDS
from unbraid._tools.docstrings import read_class
from unbraid._tools.formats import DATETIME, DECIMAL

_BEYOND_SCHEMAS = ("max_digits", "decimal_places", "strip_whitespace", "to_lower", "to_upper")


def is_pydantic_class(hint: Any) -> bool:
    """Whether this is a class of pydantic's, and leaves its schema to pydantic."""
    own = getattr(hint, "model_json_schema", None)
    if own and not own.__module__.startswith("pydantic."):
        return False
    marks = ("__get_pydantic_core_schema__", "__pydantic_validator__")
    return isinstance(hint, type) and any(hasattr(hint, mark) for mark in marks)


def needs_pydantic(note: Any) -> bool:
    """Whether a note in `Annotated` asks for something that JSON Schema cannot say."""
    return (
        hasattr(note, "__get_pydantic_core_schema__")
        or any(getattr(note, name, None) is not None for name in _BEYOND_SCHEMAS)
        or type(note).__name__ == "Predicate"
        or not all(isinstance(getattr(note, name, None), int | float | None) for name in BOUNDS)
        or any(map(needs_pydantic, getattr(note, "metadata", ())))
    )


def adapted(hint: Any, prefix: str = "") -> tuple[Schema, Callable[[Any], Any]]:
    """The hint's schema and its validator. `prefix` goes before the name of each definition."""
    try:
        from pydantic import PydanticUserError, TypeAdapter
    except ImportError:
        raise UsageError(f"the type {hint!r} can only be checked by pydantic; install it") from None
    try:
        adapter = TypeAdapter(hint)
        schema = adapter.json_schema(
            ref_template=f"#/$defs/{prefix}{{model}}", schema_generator=_generator()
        )
    except PydanticUserError as error:
        raise UsageError(f"the type {hint!r} has no JSON form: {error.message}") from None
    if "$defs" in schema:
        schema["$defs"] = {prefix + name: one for name, one in schema["$defs"].items()}
    # A strict model accepts a string for a date only if it is validating JSON text.
    return schema, lambda value: adapter.validate_json(json.dumps(value))


def reason_for(error: Exception) -> str:
    """Why a value was refused, for the model. pydantic's own text has codes and links in it."""
    if type(error).__module__.startswith("pydantic") and hasattr(error, "errors"):
        found = ((".".join(map(str, one["loc"])), one["msg"]) for one in error.errors())
        return "; ".join(f"{place}: {words}" if place else words for place, words in found)
    is_plain = isinstance(error, ValueError | AssertionError) and str(error)
    return str(error) if is_plain else repr(error)


@cache
def _generator() -> Any:
    from decimal import Decimal

    from pydantic.json_schema import GenerateJsonSchema

    class Generator(GenerateJsonSchema):
        """Writes decimals, datetimes and descriptions as they are written for other hints."""

        def decimal_schema(self, schema: Any) -> Schema:
            # A bound that no float can hold is left to the validator.
            limits = {word: str(schema[name]) for name, word in BOUNDS.items() if name in schema}
            return DECIMAL | {
                word: json.loads(text)
                for word, text in limits.items()
                if Decimal(text).is_finite() and Decimal(str(float(text))) == Decimal(text)
            }

        def datetime_schema(self, schema: Any) -> Schema:
            is_aware = schema.get("tz_constraint") not in (None, "naive")
            return {"type": "string", "format": "date-time"} if is_aware else dict(DATETIME)

        def dict_schema(self, schema: Any) -> Schema:
            written = super().dict_schema(schema)
            for values in written.get("patternProperties", {}).values():
                written["additionalProperties"] = values  # The parser looks only here.
            return written

        def model_schema(self, schema: Any) -> Schema:
            return _described(super().model_schema(schema), schema["cls"])

        def dataclass_schema(self, schema: Any) -> Schema:
            return _described(super().dataclass_schema(schema), schema["cls"])

    return Generator


def _described(schema: Schema, owner: type) -> Schema:
    """The schema, with the notes in the class's docstring moved to their fields."""
    properties = schema.get("properties", {})
    description, notes = read_class(owner, properties)
    for name, note in notes.items():
        properties[name].setdefault("description", note)
    if description or notes:
        schema["description"] = description
    return schema
