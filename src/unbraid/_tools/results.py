"""Turns what a tool returns into text for the model."""

import dataclasses
import enum
import inspect
import json
from collections.abc import AsyncIterable, Iterator, Mapping, MappingView, Sequence, Set
from datetime import date, time, timedelta
from itertools import islice
from typing import Any

from unbraid._errors import UsageError
from unbraid._events import ToolCall, ToolResult
from unbraid._tools.formats import as_duration

MAX_ITEMS = 100_000
"""The most that is taken from a generator, which may never end."""


async def awaited(value: Any) -> Any:
    """The value once it is awaited. An async generator gives a list of its items."""
    if inspect.isawaitable(value):
        value = await value
    if not isinstance(value, AsyncIterable):
        return value
    items = []
    async for item in value:
        items.append(item)
        if len(items) > MAX_ITEMS:
            break
    return _listed(iter(items))


def result_of(call: ToolCall, value: Any, *, is_error: bool = False) -> ToolResult:
    """A result for the model: text as it is, and anything else as JSON."""
    text = value if isinstance(value, str) else json.dumps(_as_json(value), ensure_ascii=False)
    return ToolResult(call.id, call.name, text.encode(errors="replace").decode(), is_error)


def _listed(items: Iterator[Any]) -> list[Any]:
    taken = list(islice(items, MAX_ITEMS + 1))
    if len(taken) > MAX_ITEMS:
        raise UsageError(f"The result has more than the limit of {MAX_ITEMS:,} items.")
    return taken


def _as_json(value: Any) -> Any:
    """The value in JSON's own types. The `default` of `json.dumps` would miss keys, as dates."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, Mapping):
        return {_as_json(key): _as_json(member) for key, member in value.items()}
    return _as_json(_plain(value))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if hasattr(value, "tolist"):  # NumPy's own text for an array leaves out its middle.
        return value.tolist()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return as_duration(value)
    if inspect.isawaitable(value) or isinstance(value, AsyncIterable):
        raise UsageError(f"The result holds {type(value).__name__!r}, which must be awaited first.")
    is_binary = isinstance(value, bytes | bytearray | memoryview)
    if isinstance(value, Iterator | Sequence | Set | MappingView) and not is_binary:
        return _listed(iter(value))  # type: ignore[call-overload, unused-ignore, arg-type]
    return str(value)
