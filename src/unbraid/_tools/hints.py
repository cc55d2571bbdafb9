"""Turns type hints into JSON Schema, and JSON values back into the hinted types."""

import dataclasses
import enum
import inspect
import types
import typing
from collections import abc
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from unbraid._errors import UsageError
from unbraid._parsing.decimals import has_decimals
from unbraid._parsing.schemas import Schema, json_type, types_of
from unbraid._tools.annotations import BOUNDS, default_of, is_field_info, keywords_of
from unbraid._tools.checks import Check
from unbraid._tools.docstrings import read_class
from unbraid._tools.formats import string_type
from unbraid._tools.validators import adapted, is_pydantic_class, needs_pydantic

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_LISTS = (list, abc.Sequence, abc.Iterable, abc.Collection)
_DICTS = (dict, abc.Mapping)


@dataclass(frozen=True)
class Shape:
    """A schema, and the function that makes the Python value of JSON that satisfies it."""

    schema: Schema
    convert: Callable[[Any], Any] = lambda value: value


@dataclass(frozen=True)
class Field:
    """A parameter, or a member of a record."""

    hint: Any
    required: bool
    description: str = ""
    default: Callable[[], Any] | None = None
    """Makes the value when it is left out, where the function or class would not."""

    @classmethod
    def of(cls, hint: Any, default: Any, required: bool, description: str = "") -> "Field":
        """The field for a hint and a default, either of which may hold pydantic's `Field`."""
        if is_field_info(default):
            hint, required = Annotated[hint, default], True
        notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
        make = next(filter(None, map(default_of, notes[::-1])), None) if required else None
        return cls(hint, required and not make, description, make)


class Shapes:
    """Builds the shapes of one tool or answer, which share their definitions."""

    def __init__(self) -> None:
        self._definitions: Schema = {}
        self._open: dict[Any, list[Shape]] = {}
        """The classes being described. A class's list gets its shape, for fields that recur."""
        self._recursive: set[Any] = set()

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
        hint = type(None) if hint is None else getattr(hint, "__supertype__", hint)
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if type(hint).__name__ == "TypeAliasType":
            return self.of(hint.__value__)
        if hint in (Any, object, inspect.Parameter.empty):
            return Shape({})
        if origin in (Required, NotRequired):
            return self.of(arguments[0])
        if origin is Annotated:
            return self._annotated(hint)
        if formatted := string_type(hint):
            return Shape(*formatted)
        if hint in _SCALARS:
            schema = {"type": _SCALARS[hint]}
            return Shape(schema, hint) if hint in (int, float) else Shape(schema)
        if origin is Literal:
            return _choice(arguments)
        if isinstance(hint, enum.EnumMeta):
            return _choice(list(hint))
        if origin in (Union, types.UnionType):
            return self._union([self.of(one) for one in arguments])
        if origin is tuple and arguments and arguments[-1] is not ...:
            return _fixed([self.of(one) for one in arguments], lambda *items: items)
        if origin in (*_LISTS, set, frozenset, tuple):
            item = self.of(arguments[0] if arguments else Any)
            build = list if origin in _LISTS else origin
            return Shape(
                {"type": "array", "items": item.schema},
                lambda value: build(map(item.convert, value)),
            )
        if origin in _DICTS:
            return self._mapping(*(arguments or (str, Any)))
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

    def _mapping(self, key_hint: Any, item_hint: Any) -> Shape:
        key, item = self.of(key_hint), self.of(item_hint)
        if "string" not in types_of(key.schema, key.schema):
            raise UsageError(f"JSON's keys are strings, so they cannot be of the type {key_hint!r}")
        schema = {"type": "object", "additionalProperties": item.schema or True}
        return Shape(
            schema if key_hint is str else schema | {"propertyNames": key.schema},
            lambda value: {key.convert(name): item.convert(one) for name, one in value.items()},
        )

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
        if hint in self._open:
            self._recursive.add(hint)
            finished = self._open[hint]
            return Shape(
                {"$ref": f"#/$defs/{hint.__name__}"}, lambda value: finished[0].convert(value)
            )
        self._open[hint] = []
        shape = self._described_record(hint)
        self._open.pop(hint).append(shape)
        if hint in self._recursive:
            self._definitions[hint.__name__] = shape.schema
        return shape

    def _described_record(self, hint: Any) -> Shape:
        fields = _fields(hint)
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


def hints_of(owner: Any) -> dict[str, Any]:
    """The type hints of a function or class."""
    try:
        names = {owner.__name__: owner} if isinstance(owner, type) else None
        return typing.get_type_hints(owner, localns=names, include_extras=True)
    except NameError as error:
        raise UsageError(
            f"a type hint cannot be resolved ({error}); define it in the module"
        ) from None


def _fields(hint: Any) -> dict[str, Field]:
    if typing.is_typeddict(hint):
        return {
            name: Field.of(
                one, None, name in hint.__required_keys__ and get_origin(one) is not NotRequired
            )
            for name, one in hints_of(hint).items()
        }
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints = hints_of(hint)
        return {
            field.name: Field.of(
                hints[field.name],
                field.default,
                field.default is field.default_factory,  # Both are MISSING.
                field.metadata.get("description", ""),
            )
            for field in dataclasses.fields(hint)
            if field.init
        }
    if isinstance(hint, type) and issubclass(hint, tuple) and hasattr(hint, "_fields"):
        hints, defaults = hints_of(hint), getattr(hint, "_field_defaults", {})
        return {name: Field(hints.get(name, Any), name not in defaults) for name in hint._fields}
    raise UsageError(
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
    return Shape({**schema, "enum": values}, lambda value: members[values.index(value)])
