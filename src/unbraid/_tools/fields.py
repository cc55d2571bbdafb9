"""Finds the parameters of a function and the members of a record, each with its type hint."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import InitVar, dataclass
from types import SimpleNamespace
from typing import Annotated, Any, TypeVar, get_args, get_origin

from unbraid._errors import UsageError
from unbraid._tools.annotations import default_of, is_field_info

_QUALIFIERS = ("Required", "NotRequired", "ReadOnly", "Final")
"""These say nothing of the value. They go by name, as typing_extensions has its own copies."""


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


def parameter_hints(function: Any, names: Collection[str]) -> dict[str, Any]:
    """The hints of these parameters of a function, a class or another callable.

    No other hint is resolved, as it may name what is imported only for a type checker.
    """
    if isinstance(function, type):
        init = function.__init__  # type: ignore[misc]
        is_written_out = inspect.isfunction(init) and not dataclasses.is_dataclass(function)
        return _class_hints(function) | (parameter_hints(init, names) if is_written_out else {})
    routine = inspect.unwrap(function)
    routine = routine if inspect.isroutine(routine) else inspect.unwrap(type(routine).__call__)
    written = getattr(routine, "__annotations__", {})
    wanted = SimpleNamespace(__annotations__={n: written[n] for n in names if n in written})
    return typing.get_type_hints(wanted, getattr(routine, "__globals__", {}), include_extras=True)


@contextmanager
def resolving_hints() -> Iterator[None]:
    """Explain the `NameError` of a hint that names something out of reach."""
    try:
        yield
    except NameError as error:
        raise UsageError(
            f"a type hint cannot be resolved ({error}); define it in the module"
        ) from None


def unqualified(hint: Any) -> Any:
    """The hint inside a qualifier such as `NotRequired`. Any other is returned as it is."""
    if isinstance(hint, InitVar):
        return hint.type
    return get_args(hint)[0] if _qualifier(hint) else hint


def with_arguments(hint: Any, generic: Any) -> Any:
    """The hint, with the arguments of a generic such as `Page[date]` for its type variables."""
    variables = getattr(get_origin(generic), "__parameters__", ())
    given = dict(zip(variables, get_args(generic), strict=False))
    if isinstance(hint, TypeVar):
        return given.get(hint, hint)
    if given and get_origin(hint) and (own := getattr(hint, "__parameters__", ())):
        return hint[tuple(given.get(one, one) for one in own)]
    return hint


def fields_of(hint: Any) -> dict[str, Field] | None:
    """The members of a `TypedDict`, a dataclass or a named tuple. None for any other hint."""
    owner: Any = get_origin(hint) or hint
    if not isinstance(owner, type):
        return None
    if hasattr(owner, "__required_keys__"):  # typing.is_typeddict misses typing_extensions' kind.
        return {
            name: Field.of(one, None, _is_required(one, name in owner.__required_keys__))
            for name, one in _member_hints(hint).items()
        }
    if dataclasses.is_dataclass(owner):
        hints, stored = _member_hints(hint), dataclasses.fields(owner)
        return {
            name: Field.of(
                hints[name],
                field.default,
                field.default is field.default_factory,  # Both are MISSING.
                field.metadata.get("description", ""),
            )
            for name, field in owner.__dataclass_fields__.items()
            if field.init and (field in stored or isinstance(hints[name], InitVar))
        }
    if issubclass(owner, tuple) and hasattr(owner, "_fields"):
        hints, defaults = _member_hints(hint), getattr(owner, "_field_defaults", {})
        return {
            name: Field.of(hints.get(name, Any), defaults.get(name), name not in defaults)
            for name in owner._fields
        }
    return None


def _class_hints(owner: Any) -> dict[str, Any]:
    with resolving_hints():
        return typing.get_type_hints(owner, localns={owner.__name__: owner}, include_extras=True)


def _member_hints(hint: Any) -> dict[str, Any]:
    """A class's hints, with its own arguments and those that it gives its generic bases."""
    owner = get_origin(hint) or hint
    hints = _class_hints(owner)
    for base in filter(get_origin, getattr(owner, "__orig_bases__", ())):
        declared = _class_hints(get_origin(base))
        inherited = (name for name in declared if hints.get(name) == declared[name])
        filled = _member_hints(base)
        hints |= {name: filled[name] for name in inherited}
    return {name: with_arguments(one, hint) for name, one in hints.items()}


def _is_required(hint: Any, by_default: bool) -> bool:
    """A `TypedDict` cannot see its members' qualifiers when their hints are strings."""
    found = set(_qualifiers(hint))
    return "Required" in found or (by_default and "NotRequired" not in found)


def _qualifiers(hint: Any) -> Iterator[str | None]:
    while _qualifier(hint) or get_origin(hint) is Annotated:
        yield _qualifier(hint)
        hint = get_args(hint)[0]


def _qualifier(hint: Any) -> str | None:
    origin = get_origin(hint)
    name = None if isinstance(origin, type) else getattr(origin, "__name__", None)
    return name if name in _QUALIFIERS else None
