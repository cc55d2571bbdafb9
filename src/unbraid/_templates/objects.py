"""Turns the message objects of the OpenAI, Ollama and other SDKs into plain messages."""

from collections.abc import Mapping
from typing import Any


def plain_messages(messages: Any) -> Any:
    """A new list in which each object is a mapping. Anything but a list is left to be refused."""
    return list(map(_plain_message, messages)) if isinstance(messages, list | tuple) else messages


def _plain_message(message: Any) -> Any:
    """A mapping stays the same object, unless its calls are an SDK's."""
    message = _plain(message)
    calls = message.get("tool_calls") if isinstance(message, Mapping) else None
    if isinstance(calls, list | tuple) and any(hasattr(call, "model_dump") for call in calls):
        return {**message, "tool_calls": list(map(_plain, calls))}
    return message


def _plain(value: Any) -> Any:
    if not hasattr(value, "model_dump"):
        return value
    return value.model_dump(mode="json", exclude_none=True, warnings=False)
