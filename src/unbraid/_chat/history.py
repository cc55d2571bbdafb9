"""Keeps a history in a state that every template accepts."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from unbraid._events import Message, ParseResult, ToolCall, ToolResult
from unbraid._templates.history import read_messages

_NOT_RUN = "This call was not run."
_INTERRUPTED = "This call was interrupted while it ran. It may have had some or all of its effect."


def reply_message(reply: ParseResult) -> Message:
    """The message for a reply.

    If the reply is whole, its invalid calls are listed with the valid ones, so that each can be
    given a result that tells the model what was wrong.
    """
    if reply.finish_reason == "stop":
        named = [replace(call, name=call.name or "unknown") for call in reply.invalid_calls]
        calls = reply.tool_calls + named
        return ParseResult(reply.content, reply.reasoning_content, calls).to_message()
    return reply.to_message() | {"finish_reason": reply.finish_reason or "cancelled"}


def continued(message: Message, reply: ParseResult) -> Message:
    """One message for an assistant's message and the reply that continues it."""
    (start,) = read_messages([message])
    content, reasoning = start.content + reply.content, start.reasoning + reply.reasoning_content
    return reply_message(replace(reply, content=content, reasoning_content=reasoning))


def interruption(call: ToolCall) -> ToolResult:
    """The result of a tool that was cancelled while it ran."""
    return ToolResult(call.id, call.name, _INTERRUPTED, is_error=True)


def add_result(messages: list[Message], result: ToolResult) -> None:
    """Add a result. If the history says that its call was not run, the result replaces that."""
    mark = replace(result, content=_NOT_RUN, is_error=True).to_message()
    if mark not in messages:
        messages.append(result.to_message())
        return
    at = len(messages) - 1 - messages[::-1].index(mark)
    messages[at] = result.to_message()
    is_last_reply = all(message["role"] == "tool" for message in messages[at:-1])
    if is_last_reply and messages[-1] == reply_message(ParseResult()):
        messages.pop()  # Without the empty reply that closed it, the turn can go on.


def open_calls(messages: Sequence[Message]) -> list[Message]:
    """The calls of the last reply that have no result."""
    answered = []
    for message in reversed(messages):
        if message["role"] == "tool":
            answered.append(message.get("tool_call_id"))
            continue
        calls = list(message.get("tool_calls") or ())
        for call_id in answered if calls else ():
            calls[:] = _without(calls, call_id)
        return calls
    return []


def _without(calls: list[Message], call_id: str | None) -> list[Message]:
    """The calls, less the one with this id, or less the first if none has it."""
    at = next((index for index, call in enumerate(calls) if call.get("id") == call_id), 0)
    return calls[:at] + calls[at + 1 :]


def answer_open_calls(messages: list[Message]) -> None:
    """Give each call without a result one that says so."""
    for call in open_calls(messages):
        name = call.get("function", call)["name"]
        messages.append(ToolResult(call.get("id", ""), name, _NOT_RUN, is_error=True).to_message())


def end_turn(messages: list[Message]) -> None:
    """Make the history end with the assistant, so that a user's message may follow."""
    answer_open_calls(messages)
    if messages and messages[-1]["role"] in ("user", "tool"):
        messages.append(reply_message(ParseResult()))


def is_system(message: Message) -> bool:
    """Whether it is a system message, which OpenAI also calls a developer's."""
    return message["role"] in ("system", "developer")


def system_count(messages: Sequence[Message]) -> int:
    """How many system messages the history starts with."""
    return len(list(takewhile(is_system, messages)))
