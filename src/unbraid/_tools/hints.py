"""Turns type hints into JSON Schema, and JSON values back into the hinted types."""

import enum
import inspect
import json
import types
from collections import OrderedDict, abc, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, NewType, Union, get_args, get_origin

from unbraid._errors import UsageError
from unbraid._parsing.decimals import has_decimals
from unbraid._parsing.schemas import Schema, json_type, types_of
from unbraid._tools.annotations import BOUNDS, keywords_of
from unbraid._tools.checks import Check
from unbraid._tools.docstrings import read_class
from unbraid._tools.fields import Field, fields_of, unqualified, with_arguments
from unbraid._tools.formats import string_type
from unbraid._tools.validators import adapted, is_pydantic_class, needs_pydantic

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_ARRAYS: dict[Any, Callable[[Any], Any]] = {
    **dict.fromkeys((abc.Sequence, abc.MutableSequence, abc.Iterable, abc.Collection), list),
    **dict.fromkeys((abc.Set, abc.MutableSet), set),
    **{kind: kind for kind in (list, tuple, set, frozenset, deque)},
}
"""The types that are written as arrays, each with the class of its value."""
_OBJECTS = {dict: dict, abc.Mapping: dict, abc.MutableMapping: dict, OrderedDict: OrderedDict}
_INTEGER_KEY = {"type": "string", "pattern": "^(0|-?[1-9][0-9]*)$"}
_EXACT_INTEGERS = 2**53
"""A float holds every integer below this."""


@dataclass(frozen=True)
class Shape:
    """A schema, and the function that makes the Python value of JSON that satisfies it."""

    schema: Schema
    convert: Callable[[Any], Any] = lambda value: value


class Shapes:
    """Builds the shapes of one tool or answer, which share their definitions."""

    def __init__(self) -> None:
        self._definitions: Schema = {}
        self._open: list[tuple[Any, list[Shape]]] = []
        """The hints that are being described, each with a list that will get its shape."""
        self._recursive: list[Any] = []
        """The hints that hold themselves, and so need a definition."""

    def whole(self, shape: Shape) -> Shape:
        """The shape, with the definitions that it refers to."""
        definitions = {"$defs": self._definitions} if self._definitions else {}
        return Shape({**shape.schema, **definitions}, shape.convert)

    def record(self, fields: dict[str, Field], build: Callable[..., Any] = dict) -> Shape:
        """An object with exactly these members."""
        shapes = {name: self.of(field.hint) for name, field in fields.items()}
        properties = {
            name: shapes[name].schema
            | ({"description": field.description} if field.description else {})
            for name, field in fields.items()
        }
        required = [name for name, field in fields.items() if field.required]
        schema = {"type": "object", "properties": properties, "required": required}

        def convert(value: dict[str, Any]) -> Any:
            members = {key: shapes[key].convert(item) for key, item in value.items()}
            for key, field in fields.items():
                if field.default and key not in members:
                    members[key] = field.default()
            return build(**members)

        return Shape(schema | {"additionalProperties": False}, convert)

    def of(self, hint: Any) -> Shape:
        """The shape of a type hint."""
        hint = type(None) if hint is None else hint
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if isinstance(hint, list | dict | set):  # This is a value, such as [str].
            raise _no_json_form(hint)
        if isinstance(hint, NewType):
            return self.of(hint.__supertype__)
        if type(origin).__name__ == "TypeAliasType":
            return self._named(hint, lambda: self.of(with_arguments(origin.__value__, hint)))
        if hint in (Any, object, inspect.Parameter.empty):
            return Shape({})
        if (inner := unqualified(hint)) is not hint:
            return self.of(inner)
        if origin is Annotated:
            return self._annotated(hint)
        if formatted := string_type(origin):
            return Shape(*formatted)
        if origin in _SCALARS:
            schema = {"type": _SCALARS[hint]}
            if hint is int:
                return Shape(schema, _integer)
            return Shape(schema, float) if hint is float else Shape(schema)
        if origin is Literal:
            return _choice(arguments)
        if isinstance(hint, enum.EnumMeta):
            return _choice(list(hint))
        if origin in (Union, types.UnionType):
            return self._union([self.of(one) for one in arguments])
        if origin is tuple and arguments and arguments[-1] is not ...:
            return _fixed([self.of(one) for one in arguments], lambda *items: items)
        if origin in _ARRAYS:
            item = self.of(arguments[0] if arguments else Any)
            return Shape(
                {"type": "array", "items": item.schema},
                lambda value: _ARRAYS[origin](map(item.convert, value)),
            )
        if origin in _OBJECTS:
            return self._mapping(_OBJECTS[origin], *(arguments or (str, Any)))
        return self._class(hint)

    def _annotated(self, hint: Any) -> Shape:
        bare, *notes = get_args(hint)
        if any(map(needs_pydantic, notes)):
            shape = self._validated(hint)
            notes = [note for note in notes if isinstance(note, str | dict)]
        else:
            shape = self.of(bare)
        schema = shape.schema
        for note in notes:
            schema = schema | keywords_of(note, types_of(schema, schema))
        # A decimal's bounds are checked with its format, so they have to stand beside it.
        if bounds := {word: schema[word] for word in BOUNDS.values() if word in schema}:
            if has_decimals(schema.get("anyOf")):
                schema = schema | {"anyOf": [one | bounds for one in schema["anyOf"]]}
        return Shape(schema, shape.convert)

    def _mapping(self, build: Callable[[Any], Any], key_hint: Any, item_hint: Any) -> Shape:
        key, item = self._key(key_hint), self.of(item_hint)
        schema: Schema = {"type": "object", "additionalProperties": item.schema or True}
        if "enum" in key.schema:  # As properties, the keys are shown to the model and constrained.
            properties = dict.fromkeys(key.schema["enum"], item.schema)
            schema |= {"properties": properties, "additionalProperties": False}
        elif key.schema not in ({}, {"type": "string"}):
            schema["propertyNames"] = key.schema
        return Shape(
            schema,
            lambda value: build(
                {key.convert(name): item.convert(one) for name, one in value.items()}
            ),
        )

    def _key(self, hint: Any) -> Shape:
        """The shape of a mapping's key, which JSON writes as a string even if it is a number."""
        key = self.of(hint)
        if values := key.schema.get("enum"):
            by_name = {one if isinstance(one, str) else json.dumps(one): one for one in values}
            return Shape({"enum": list(by_name)}, lambda name: key.convert(by_name[name]))
        if key.schema == {"type": "integer"}:
            return Shape(_INTEGER_KEY, int)
        if key.schema and "string" not in types_of(key.schema, key.schema):
            raise UsageError(f"JSON's keys are strings, so they cannot be of the type {hint!r}")
        return key

    def _union(self, shapes: list[Shape]) -> Shape:
        @cache
        def check(index: int) -> Check:
            return Check(self.whole(shapes[index]).schema)

        def convert(value: Any) -> Any:
            # An integer is a number too, but `float | int` must not round it.
            ranked = sorted(range(len(shapes)), key=lambda index: _changes(value, shapes[index]))
            fitting = (shapes[index] for index in ranked if not check(index).problem(value))
            return next(fitting).convert(value)

        schema = {"anyOf": [shape.schema for shape in shapes]}
        # A plain string is tried last, so that a date for `str | date` arrives as a date.
        if any("format" in shape.schema for shape in shapes):
            shapes = sorted(shapes, key=lambda shape: shape.schema == {"type": "string"})
        return Shape(schema, convert)

    def _validated(self, hint: Any) -> Shape:
        schema, convert = adapted(hint)
        defined = schema.get("$defs", {}).items()
        if any(self._definitions.get(name, one) != one for name, one in defined):
            schema, convert = adapted(hint, prefix=f"{len(self._definitions)}_")
        self._definitions |= schema.pop("$defs", {})
        return Shape(schema, convert)

    def _class(self, hint: Any) -> Shape:
        if is_pydantic_class(hint):
            return self._validated(hint)
        if hasattr(hint, "model_json_schema"):
            schema = dict(hint.model_json_schema())
            self._definitions |= schema.pop("$defs", {})
            return Shape(schema, getattr(hint, "model_validate", lambda value: hint(**value)))
        if (fields := fields_of(hint)) is None:
            raise _no_json_form(hint)
        return self._named(hint, lambda: self._described_record(get_origin(hint) or hint, fields))

    def _named(self, hint: Any, describe: Callable[[], Shape]) -> Shape:
        """The shape of a class or an alias. Inside itself, that is a reference to a definition."""
        finished = next((shapes for other, shapes in self._open if other == hint), None)
        if finished is not None:
            if hint not in self._recursive:
                self._recursive.append(hint)
            reference = {"$ref": f"#/$defs/{self._definition_name(hint)}"}
            return Shape(reference, lambda value: finished[0].convert(value))
        self._open.append((hint, []))
        shape = describe()
        self._open.pop()[1].append(shape)
        if hint in self._recursive:
            self._definitions[self._definition_name(hint)] = shape.schema
        return shape

    def _definition_name(self, hint: Any) -> str:
        """The hint's name, with a number if another one has that name too."""
        namesakes = [one for one in self._recursive if one.__name__ == hint.__name__]
        return f"{hint.__name__}{namesakes.index(hint) or ''}"

    def _described_record(self, hint: Any, fields: dict[str, Field]) -> Shape:
        description, notes = read_class(hint, fields)
        shape = self.record(fields, hint)
        properties = shape.schema["properties"]
        for name, note in notes.items():
            properties[name].setdefault("description", note)
        if issubclass(hint, tuple):  # A named tuple may be written either way.
            shape = self._union([shape, _fixed([self.of(f.hint) for f in fields.values()], hint)])
        return Shape(
            shape.schema | ({"description": description} if description else {}), shape.convert
        )


def _fixed(items: list[Shape], build: Callable[..., Any]) -> Shape:
    """An array with exactly these items."""
    schema = {"type": "array", "prefixItems": [item.schema for item in items]}
    return Shape(
        schema | {"minItems": len(items), "maxItems": len(items)},
        lambda value: build(*(item.convert(one) for item, one in zip(items, value, strict=True))),
    )


def _changes(value: Any, shape: Shape) -> bool:
    """Whether the shape asks for another kind of number than the value, or its items, have."""
    schema = shape.schema
    while isinstance(value, list | dict) and value:
        schema = schema.get("items") or schema.get("additionalProperties") or {}
        items = list(value.values()) if isinstance(value, dict) else value
        value = next((item for item in items if isinstance(item, float)), items[0])
        schema = schema if isinstance(schema, dict) else {}
    types = schema.get("type", json_type(value))
    return json_type(value) not in (types if isinstance(types, list) else [types])


def _integer(value: float) -> int:
    """JSON Schema counts 2.0 and 1e30 as integers, but the second has lost digits as a float."""
    if isinstance(value, float) and abs(value) >= _EXACT_INTEGERS:
        raise ValueError("so large an integer must be written with no point and no exponent")
    return int(value)


def _no_json_form(hint: Any) -> UsageError:
    return UsageError(
        f"the type {hint!r} has no JSON form; use str, int, float, bool, Decimal, date, datetime, "
        "time, timedelta, UUID, Path, Literal, Enum, list, tuple, dict, a union, a dataclass, a "
        "TypedDict or a pydantic model"
    )


def _choice(members: abc.Sequence[Any]) -> Shape:
    values = [member.value if isinstance(member, enum.Enum) else member for member in members]
    if not all(type(value) in _SCALARS for value in values):
        raise UsageError(f"the choices {values!r} are not all strings, numbers or booleans")
    kinds = set(map(json_type, values))
    schema = {"type": kinds.pop()} if len(kinds) == 1 else {}
    # To Python, True equals 1.
    by_value = {(isinstance(v, bool), v): one for v, one in zip(values, members, strict=True)}
    return Shape({**schema, "enum": values}, lambda value: by_value[isinstance(value, bool), value])
