"""Turns type hints into JSON Schema, and JSON values back into the hinted types."""

import dataclasses
import enum
import inspect
import types
import typing
from collections import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from unbraid._errors import UsageError
from unbraid._parsing.schemas import Schema, json_type, types_of
from unbraid._tools.annotations import default_of, is_field_info, keywords_of
from unbraid._tools.checks import Check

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
        if origin in (Annotated, Required, NotRequired):
            shape = self.of(arguments[0])
            schema = shape.schema
            for note in arguments[1:]:
                schema = schema | keywords_of(note, types_of(schema, schema))
            return Shape(schema, shape.convert)
        if hint in _SCALARS:
            return (
                Shape({"type": _SCALARS[hint]}, hint)
                if hint in (int, float)
                else Shape({"type": _SCALARS[hint]})
            )
        if origin is Literal:
            return _choice(arguments)
        if isinstance(hint, enum.EnumMeta):
            return _choice(list(hint))
        if origin in (Union, types.UnionType):
            return self._union([self.of(one) for one in arguments])
        if origin in (*_LISTS, set, frozenset) or (
            origin is tuple and arguments[1:] in ((), (...,))
        ):
            item, build = (
                self.of(arguments[0] if arguments else Any),
                list if origin in _LISTS else origin,
            )
            return Shape(
                {"type": "array", "items": item.schema},
                lambda value: build(map(item.convert, value)),
            )
        if origin in _DICTS and arguments[:1] in ((), (str,)):
            item = self.of(arguments[1] if arguments else Any)
            return Shape(
                {"type": "object", "additionalProperties": item.schema or True},
                lambda value: {key: item.convert(member) for key, member in value.items()},
            )
        return self._class(hint)

    def _union(self, shapes: list[Shape]) -> Shape:
        def convert(value: Any) -> Any:
            # An integer is a number too, but `float | int` must not round it.
            ranked = sorted(shapes, key=lambda one: _changes(value, one))
            fitting = (one for one in ranked if not Check(self.whole(one).schema).problem(value))
            return next(fitting).convert(value)

        return Shape({"anyOf": [shape.schema for shape in shapes]}, convert)

    def _class(self, hint: Any) -> Shape:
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
        shape = self.record(_fields(hint), hint)
        self._open.pop(hint).append(shape)
        if hint in self._recursive:
            self._definitions[hint.__name__] = shape.schema
        return shape


def _changes(value: Any, shape: Shape) -> bool:
    """Whether the shape asks for another kind of number than the value, or its items, have."""
    schema = shape.schema
    while isinstance(value, list | dict) and value:
        schema = schema.get("items") or schema.get("additionalProperties") or {}
        items = list(value.values()) if isinstance(value, dict) else value
        value = next((item for item in items if isinstance(item, float)), items[0])
        schema = schema if isinstance(schema, dict) else {}
    return schema.get("type") not in (None, json_type(value))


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
                hints[field.name], field.default, field.default is field.default_factory
            )
            for field in dataclasses.fields(hint)
            if field.init
        }
    raise UsageError(
        f"the type {hint!r} has no JSON form; use str, int, float, bool, Literal, Enum, list, "
        "dict, a union, a dataclass, a TypedDict or a class with model_json_schema"
    )


def _choice(members: abc.Sequence[Any]) -> Shape:
    values = [member.value if isinstance(member, enum.Enum) else member for member in members]
    if not all(type(value) in _SCALARS for value in values):
        raise UsageError(f"the choices {values!r} are not all strings, numbers or booleans")
    kinds = set(map(json_type, values))
    schema = {"type": kinds.pop()} if len(kinds) == 1 else {}
    return Shape({**schema, "enum": values}, lambda value: members[values.index(value)])
