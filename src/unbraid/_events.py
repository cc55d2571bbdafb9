"""The values that flow through a stream, and the result of a turn."""

import builtins
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

Message = dict[str, Any]


@dataclass(slots=True)
class Token:
    """Raw model output when it comes from an engine; answer text once parsed."""

    kind: ClassVar[Literal["token"]] = "token"
    text: str


@dataclass(slots=True)
class Thinking:
    """A piece of reasoning."""

    kind: ClassVar[Literal["thinking"]] = "thinking"
    text: str


@dataclass(slots=True)
class ToolCallStart:
    """A call has begun and its name is known."""

    kind: ClassVar[Literal["tool_call_start"]] = "tool_call_start"
    id: str
    name: str


@dataclass(slots=True)
class ToolCallDelta:
    """A preview of a call's arguments. If the call is valid, its pieces join into JSON."""

    kind: ClassVar[Literal["tool_call_delta"]] = "tool_call_delta"
    id: str
    text: str


@dataclass(slots=True)
class ToolCall:
    """A call that has ended. Run it only if `error` is `None`."""

    kind: ClassVar[Literal["tool_call"]] = "tool_call"
    id: str
    name: str
    args: dict[str, Any]
    error: str | None = None
    """If set, the call is invalid and `args` is `{"_raw": text}`, with the text of the call."""


@dataclass(slots=True)
class ToolResult:
    """What a tool returned, or why it did not."""

    kind: ClassVar[Literal["tool_result"]] = "tool_result"
    id: str
    name: str
    content: str
    is_error: bool = False
    """The call was wrong or refused, or the tool raised. `content` then says why."""

    def to_message(self) -> Message:
        """The result as an OpenAI-shaped message."""
        message: Message = {"role": "tool", "tool_call_id": self.id, "name": self.name}
        if self.is_error:
            return message | {"content": f"Error: {self.content}", "is_error": True}
        return message | {"content": self.content}


@dataclass(slots=True)
class Logprob:
    """A token of the answer, and the logarithm of its probability before any constraint."""

    kind: ClassVar[Literal["logprob"]] = "logprob"
    text: str
    logprob: float
    bytes: builtins.bytes = b""
    """The token in UTF-8. An alternative in `top` may be only part of a character."""
    top: tuple["Logprob", ...] = ()
    """The likeliest tokens in this one's place, the likeliest first."""


@dataclass(slots=True)
class Reading:
    """The engine has read `done` of the `total` tokens of the prompt that were not cached."""

    kind: ClassVar[Literal["reading"]] = "reading"
    done: int
    total: int


@dataclass(slots=True)
class Retry:
    """The reply so far was refused and does not count. The model is told why, and starts again."""

    kind: ClassVar[Literal["retry"]] = "retry"
    reason: str


@dataclass(slots=True)
class ContextTrimmed:
    """The prompt holds less than the history, which stays whole."""

    kind: ClassVar[Literal["context_trimmed"]] = "context_trimmed"
    dropped: int
    """How many of the oldest messages are left out."""
    shortened: tuple[str, ...] = ()
    """The ids of the calls whose results are shown only in part."""


@dataclass(slots=True)
class Usage:
    """The last event of a reply, with what it cost."""

    kind: ClassVar[Literal["usage"]] = "usage"
    prompt_tokens: int = 0
    """The length of the prompt, including `cached_tokens`."""
    cached_tokens: int = 0
    """How much of the prompt the engine had already read."""
    output_tokens: int = 0
    """The tokens that the model wrote, in every attempt. Text that unbraid supplied is left out."""
    prefill_ms: float = 0.0
    """The time spent reading the prompt."""
    decode_ms: float = 0.0
    """The time spent writing the reply."""
    finish_reason: str = "stop"
    """Either "stop", or "length" if `max_tokens` or the context cut the reply off."""


@dataclass(slots=True)
class Error:
    """The end of a failed generation. If `recoverable`, the engine can still be used."""

    kind: ClassVar[Literal["error"]] = "error"
    message: str
    recoverable: bool = False
    prompt_tokens: int | None = field(default=None, repr=False)
    """The prompt's length, when the cause is that it does not fit the context."""
    usage: Usage | None = field(default=None, repr=False, compare=False)
    """What was spent, when the cause is that a structured answer was cut off."""


Event = (
    Token
    | Thinking
    | ToolCallStart
    | ToolCallDelta
    | ToolCall
    | ToolResult
    | Logprob
    | Reading
    | Retry
    | ContextTrimmed
    | Usage
    | Error
)
"""Anything that a stream yields. Each class has a `kind`, such as "tool_call" for `ToolCall`."""


@dataclass(slots=True)
class ParseResult:
    """One reply, separated into its answer, its reasoning and its calls."""

    content: str = ""
    """The answer's text."""
    reasoning_content: str = ""
    """What the model thought before it answered."""
    tool_calls: list[ToolCall] = field(default_factory=list)
    """The calls that can be run."""
    invalid_calls: list[ToolCall] = field(default_factory=list)
    """The calls that were cut off, unreadable or refused, each with its `error`."""
    value: Any = None
    """The checked answer, when a schema was given."""
    usage: Usage | None = field(default=None, compare=False)
    """What the reply cost, if an engine wrote it to its end."""
    finish_reason: str | None = field(default=None, compare=False)
    """Why an engine's reply ended: "stop", "length", "cancelled" or "error"."""
    logprobs: list[Logprob] = field(default_factory=list, compare=False, repr=False)
    """One for each token of the answer, if they were asked for."""

    @classmethod
    def from_events(cls, events: Iterable[Event]) -> Self:
        """The reply that these parsed events make up. What came before a `retry` is left out."""
        result = cls()
        content: list[str] = []
        reasoning: list[str] = []
        for event in events:
            if event.kind == "token":
                content.append(event.text)
            elif event.kind == "thinking":
                reasoning.append(event.text)
            elif event.kind == "tool_call":
                (result.invalid_calls if event.error else result.tool_calls).append(event)
            elif event.kind == "logprob":
                result.logprobs.append(event)
            elif event.kind == "retry":
                result, content, reasoning = cls(), [], []
            elif event.kind == "usage":
                result.usage, result.finish_reason = event, event.finish_reason
            elif event.kind == "error":
                result.finish_reason = "error"
        result.content, result.reasoning_content = "".join(content), "".join(reasoning)
        return result

    def to_message(self) -> Message:
        """The reply as an OpenAI-shaped message. Templates never see its `invalid_calls`."""
        message: Message = {"role": "assistant", "content": self.content}
        if self.reasoning_content:
            message["reasoning_content"] = self.reasoning_content
        if self.tool_calls:
            message["tool_calls"] = [_as_openai(call) for call in self.tool_calls]
        if self.invalid_calls:
            message["invalid_calls"] = [
                {"id": call.id, "name": call.name, "raw": call.args["_raw"], "error": call.error}
                for call in self.invalid_calls
            ]
        return message

    def _repr_html_(self) -> str:
        """How Jupyter and marimo display the reply."""
        from unbraid._notebooks.replies import as_html

        return as_html(self)


def _as_openai(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": json.dumps(call.args, ensure_ascii=False)}
    return {"id": call.id, "type": "function", "function": function}
