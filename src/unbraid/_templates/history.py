"""Checks OpenAI-shaped messages."""

import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from unbraid._errors import UsageError
from unbraid._events import ToolCall
from unbraid._images.urls import check_url
from unbraid._templates.images import placeholder

_ROLES = {"system": "system", "developer": "system", "user": "user"}
_ROLES |= {"assistant": "assistant", "tool": "tool"}


@dataclass(frozen=True)
class CheckedMessage:
    """One checked message, in no template's shape."""

    role: str
    content: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    name: str = ""
    images: tuple[str, ...] = ()
    """Data URLs. The content has a placeholder for each, numbered through the conversation."""


def read_messages(messages: Any) -> list[CheckedMessage]:
    """Check messages, and name the one that is wrong."""
    if not isinstance(messages, list | tuple):
        raise UsageError(
            'messages must be a list such as [{"role": "user", "content": "Hello"}]; '
            f"got {type(messages).__name__}."
        )
    checked, image_numbers = [], itertools.count()
    for index, message in enumerate(messages):
        try:
            checked.append(_read_message(message, image_numbers))
        except ValueError as error:
            raise UsageError(f"messages[{index}] {error}.") from None
    return checked


def _read_message(message: Any, image_numbers: Iterator[int]) -> CheckedMessage:
    if not isinstance(message, Mapping):
        raise ValueError(f"must be a mapping with a role and content; got {type(message).__name__}")
    role = _ROLES.get(str(message.get("role")))
    if role is None:
        raise ValueError(f"has the role {message.get('role')!r}; use one of {', '.join(_ROLES)}")
    if message.get("content") is None and role != "assistant":
        raise ValueError("has no content; give it a string")
    calls = message.get("tool_calls") or ()
    if not isinstance(calls, list | tuple):
        raise ValueError("has tool_calls that are not a list")
    content, images = message.get("content"), []
    if role == "user" and isinstance(content, list):
        images = [_image_url(part) for part in content if _is_image(part)]
        content = [
            {"type": "text", "text": placeholder(next(image_numbers))} if _is_image(part) else part
            for part in content
        ]
    return CheckedMessage(
        role,
        _text(content, "content"),
        _text(message.get("reasoning_content") or message.get("reasoning"), "reasoning_content"),
        tuple(map(_read_call, calls)),
        _text(message.get("tool_call_id"), "tool_call_id"),
        _text(message.get("name"), "name"),
        tuple(images),
    )


def _is_image(part: Any) -> bool:
    return isinstance(part, Mapping) and part.get("type") == "image_url"


def _image_url(part: Mapping[str, Any]) -> str:
    url = part.get("image_url")
    url = url.get("url") if isinstance(url, Mapping) else url
    if not isinstance(url, str):
        raise ValueError('has an image part without {"image_url": {"url": DATA_URL}}')
    try:
        check_url(url)
    except ValueError as error:
        raise ValueError(f"has an image that {error}") from None
    return url


def _text(value: Any, field: str) -> str:
    if isinstance(value, list) and all(isinstance(part, Mapping) for part in value):
        if any(part.get("type") != "text" for part in value):
            raise ValueError(
                f"has a part in its {field} that is not text; "
                "the only other type is image_url, in a user's message"
            )
        return "".join(_text(part.get("text"), field) for part in value)
    if not isinstance(value, str | None):
        raise ValueError(f"has {field} of type {type(value).__name__}; give it a string")
    try:
        (value or "").encode()
    except UnicodeEncodeError:
        raise ValueError(f"has half of a surrogate pair in its {field}; remove it") from None
    return value or ""


def _read_call(call: Any) -> ToolCall:
    function = call.get("function", call) if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or not function.get("name"):
        raise ValueError("has a tool call without a function name")
    arguments = function.get("arguments") or "{}"
    try:
        args = json.loads(arguments if isinstance(arguments, str) else json.dumps(arguments))
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"has a tool call whose arguments are not JSON ({error})") from None
    if not isinstance(args, dict):
        raise ValueError("has a tool call whose arguments are not an object")
    return ToolCall(_text(call.get("id"), "id"), _text(function["name"], "name"), args)
