"""Finds the adapter for a name or a template. The adapters themselves are in adapters.toml."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from unbraid._errors import UsageError
from unbraid._parsing.format import Adapter
from unbraid._parsing.markers import is_marker


@cache
def _table() -> list[dict[str, Any]]:
    text = Path(__file__).with_name("adapters.toml").read_text(encoding="utf-8")
    return list(tomllib.loads(text)["adapter"])


def adapter_names() -> list[str]:
    """The name of every adapter."""
    return [entry["name"] for entry in _table()]


def adapter_named(name: str) -> Adapter:
    """The adapter that a preset names."""
    for entry in _table():
        if entry["name"] == name:
            return Adapter.from_data(entry)
    known = ", ".join(adapter_names())
    raise UsageError(f"There is no adapter {name!r}. The adapters are {known}.")


def adapter_for(source: str) -> Adapter | None:
    """The adapter whose fingerprint the template bears."""
    for entry in _table():
        if any(all(text in source for text in texts) for texts in entry["fingerprints"]):
            return Adapter.from_data(entry)
    return None


def strays(own: Adapter | None) -> Adapter:
    """The unmistakable markers of the other families."""
    entries = [entry for entry in _table() if entry.get("unmistakable")]
    others = [one for one in map(Adapter.from_data, entries) if one != own]
    reasoning = dict.fromkeys(tags for other in others for tags in other.reasoning)
    calls = (syntax for other in others for syntax in other.calls if is_marker(syntax.lead[0]))
    return Adapter("strays", tuple(reasoning), tuple(calls))
