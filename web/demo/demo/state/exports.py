"""An exported chat: a saved chat, with what only the demo keeps of it under the key "demo"."""

import json
import re
from typing import Any

from demo.state.entries import Message
from demo.state.tools import TOOLS
from unbraid import UsageError, storage

_TEXT = {"type": "string"}


def _list_of_objects(*keys: str) -> dict[str, Any]:
    properties = dict.fromkeys(keys, _TEXT)
    return {"type": "array", "items": _object(properties) | {"required": list(keys)}}


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties}


def _closed_object(properties: dict[str, Any]) -> dict[str, Any]:
    return _object(properties) | {"additionalProperties": False}


# What the page reads of an export, and unbraid does not check.
_MESSAGE = {
    "finish_reason": {"type": ["string", "null"]},
    "invalid_calls": _list_of_objects("id", "name", "raw", "error"),
    "question": _TEXT,
    "passages": _list_of_objects("source", "text"),
}
_REPLY = _object(_MESSAGE | {"role": {"enum": ["assistant", "tool"]}})
_ANSWER = {"type": "array", "items": _REPLY, "minItems": 1}
_SETTINGS = {
    "system": _TEXT,
    "tool_choice": {"enum": ["", "none", "auto", "required", *TOOLS]},
    "thinking": {"type": "boolean"},
    "budget": {"type": ["integer", "null"], "minimum": 0},
    "search": {"type": "boolean"},
}
_STATE = {
    "settings": _closed_object(_SETTINGS),
    "forced_tool": {"enum": ["", *TOOLS]},
    "other_answers": {"type": "array", "items": _ANSWER},
    "position": {"type": "integer", "minimum": 0},
}
_EXPORT = _object(
    {"messages": {"type": "array", "items": _object(_MESSAGE)}, "demo": _closed_object(_STATE)}
)


def write_export(text: str, state: dict[str, Any]) -> str:
    """The export of a saved chat. `Chat.from_json` reads it too."""
    return json.dumps(json.loads(text) | {"demo": state}, ensure_ascii=False)


def read_export(data: bytes) -> tuple[str, dict[str, Any]]:
    """The saved chat and the demo's state in a file, which is refused if any of it is damaged."""
    import fastjsonschema

    storage.messages_in(data)
    saved = json.loads(data)
    try:
        fastjsonschema.validate(_EXPORT, saved)
        json.dumps(saved, ensure_ascii=False, allow_nan=False).encode()
    except ValueError as error:
        problem = str(error).removeprefix("data.")
        raise UsageError(f"The saved chat is damaged: {problem}.") from None
    state = saved.pop("demo", {})
    others: list[Message] = [one for answer in state.get("other_answers", ()) for one in answer]
    storage.messages_in(json.dumps(saved | {"messages": others}))
    return json.dumps(saved, ensure_ascii=False), state


def file_name(title: str) -> str:
    """A name that every file system takes."""
    return " ".join(re.sub(r'[\x00-\x1f<>:"/\\|?*.]', " ", title).split() or ["chat"]) + ".json"
