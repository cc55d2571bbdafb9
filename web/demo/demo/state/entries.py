"""A history as the transcript shows it: the visitor's questions, and the answers to them."""

import json
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from unbraid import Event, Prompt, Thinking, Token, ToolCall, ToolResult

Message = dict[str, Any]
Passage = dict[str, str]
"""A `text` from one of the visitor's files, and the name of that `source`."""


@dataclass(eq=False)
class Question:
    """A message of the visitor's."""

    text: str
    images: list[str] = field(default_factory=list)
    """Addresses that hold the image itself, so that showing them fetches nothing."""


@dataclass(eq=False)
class Step:
    """One reply within an answer, as the model wrote it."""

    prompt: Prompt
    raw: str = ""
    results: list[ToolResult] = field(default_factory=list)
    refusal: str = ""
    """Why the model had to write it again."""


@dataclass(eq=False)
class Answer:
    """All that follows a question. While it is being written, its events only grow."""

    events: list[Event] = field(default_factory=list)
    ending: str | None = None
    """A finish reason, or "max_steps". It is None until the answer has ended."""
    passages: list[Passage] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    """The raw replies, for the inspector. They are not stored."""


Entry = Question | Answer


def entries_of(messages: list[Message]) -> list[Entry]:
    """The entries for a history."""
    entries: list[Entry] = []
    question: Message = {}
    spoken = (one for one in messages if one["role"] not in ("system", "developer"))
    for is_question, group in groupby(spoken, lambda message: message["role"] == "user"):
        if is_question:
            for question in group:
                text = question.get("question", text_of(question))
                entries.append(Question(text, _images_of(question)))
        else:
            replies = list(group)
            events = [event for reply in replies for event in _events_of(reply)]
            entries.append(Answer(events, ending_of(replies), question.get("passages", [])))
    return entries


def ending_of(answer: list[Message]) -> str:
    """Why the messages of an answer ended."""
    reasons = (message.get("finish_reason") for message in answer)
    return next(filter(None, reasons), "stop")


def text_of(message: Message) -> str:
    """The text of a message, whose content may be in parts."""
    return "".join(part.get("text") or "" for part in _parts_of(message))


def _parts_of(message: Message) -> list[dict[str, Any]]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _images_of(message: Message) -> list[str]:
    images = (part["image_url"] for part in _parts_of(message) if part["type"] == "image_url")
    urls = (image if isinstance(image, str) else image["url"] for image in images)
    return [url for url in urls if url.startswith("data:")]


def _events_of(message: Message) -> list[Event]:
    text = text_of(message)
    if message["role"] == "tool":
        is_error = bool(message.get("is_error"))
        return [ToolResult(message.get("tool_call_id") or "", "", text, is_error)]
    events: list[Event] = []
    if reasoning := message.get("reasoning_content") or message.get("reasoning"):
        events.append(Thinking(text_of({"content": reasoning})))
    if text:
        events.append(Token(text))
    for call in message.get("tool_calls") or ():
        function = call.get("function", call)
        args = function.get("arguments") or {}
        args = json.loads(args) if isinstance(args, str) else args
        events.append(ToolCall(call.get("id") or "", function["name"], args))
    for call in message.get("invalid_calls") or ():
        events.append(ToolCall(call["id"], call["name"], {"_raw": call["raw"]}, call["error"]))
    return events
