"""Writes calls in a `CallSyntax`: the inverse of the readers."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from unbraid._events import ToolCall
from unbraid._parsing.format import CallSyntax
from unbraid._parsing.readers.named import fill_slots
from unbraid._parsing.schemas import json_type


def dumps(value: Any) -> str:
    """JSON as models write it."""
    return json.dumps(value, ensure_ascii=False)


def _python(value: Any) -> str:
    """A Python literal, with its strings in double quotes."""
    if isinstance(value, list):
        return f"[{', '.join(map(_python, value))}]"
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{dumps(key)}: {_python(item)}' for key, item in value.items())}}}"
    return dumps(value) if isinstance(value, str) else repr(value)


class Writer:
    """The text of a call, in pieces: `head`, then `key`, `value` and `after_value`, then `tail`."""

    def __init__(self, syntax: CallSyntax) -> None:
        self.syntax = syntax

    def head(self, name: str, call_id: str, index: int) -> str:
        """From the call's opener to where the first argument starts."""
        syntax = self.syntax
        if syntax.kind != "json":
            slots = {"name": name, "id": call_id, "index": str(index)}
            bracket = {"named": "{", "python": "(", "tagged": ""}[syntax.kind]
            return syntax.call_open + fill_slots(syntax.head, slots) + bracket
        first = f'"{syntax.id_key}": "{call_id}", ' if syntax.id_key and not syntax.id_last else ""
        named = f'"{syntax.name_key}": {dumps(name)}, "{syntax.arguments_key}"'
        return f"{syntax.call_open}{{{first}{named if syntax.name_key else dumps(name)}: {{"

    def tail(self, call_id: str) -> str:
        """From the end of the last argument to the end of the call's closer."""
        syntax = self.syntax
        last = f', "{syntax.id_key}": "{call_id}"' if syntax.id_last else ""
        brackets = {"json": f"}}{last}}}", "named": "}", "python": ")", "tagged": ""}
        return brackets[syntax.kind] + syntax.call_close

    @property
    def comma(self) -> str:
        """What stands between two arguments."""
        if self.syntax.kind == "tagged":
            return self.syntax.key_separator
        return "," if self.syntax.quote else ", "

    def key(self, key: str) -> str:
        """An argument's name, up to the text that may depend on its type."""
        syntax = self.syntax
        if syntax.kind == "tagged":
            return syntax.key_open + key
        if syntax.quote:
            return f"{key}:"
        return f"{key}=" if syntax.kind == "python" else f"{dumps(key)}: "

    def before_value(self, kind: str) -> str:
        """What stands between the name and a value of this JSON type."""
        return self.syntax.typed_key_close.get(kind, self.syntax.key_close)

    def after_value(self, key: str) -> str:
        """What ends an argument."""
        return self.syntax.value_close.replace("{key}", key)

    def value(self, value: Any) -> str:
        """A value."""
        syntax = self.syntax
        if syntax.kind == "tagged" and isinstance(value, str) and not syntax.json_values:
            return value
        if syntax.quote and isinstance(value, str):
            return syntax.quote + value + syntax.quote
        if syntax.quote and isinstance(value, list):
            return f"[{','.join(map(self.value, value))}]"
        if syntax.quote and isinstance(value, Mapping):
            return f"{{{','.join(f'{key}:{self.value(item)}' for key, item in value.items())}}}"
        return _python(value) if syntax.kind == "python" else dumps(value)

    def calls(self, calls: Sequence[ToolCall]) -> str:
        """A whole section of calls."""
        syntax = self.syntax
        written = (self._call(call, index) for index, call in enumerate(calls))
        return syntax.section_open + syntax.separator.join(written) + syntax.section_close

    def arguments(self, args: Mapping[str, Any]) -> str:
        """All that stands between `head` and `tail`."""
        return self.comma.join(
            self.key(key)
            + self.before_value(json_type(value))
            + self.value(value)
            + self.after_value(key)
            for key, value in args.items()
        )

    def _call(self, call: ToolCall, index: int) -> str:
        return self.head(call.name, call.id, index) + self.arguments(call.args) + self.tail(call.id)
