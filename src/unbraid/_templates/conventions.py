"""The shape in which a template wants its messages, and the reshaping."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from unbraid._events import Message, ToolCall
from unbraid._parsing.calls import make_id
from unbraid._parsing.format import CallSyntax
from unbraid._parsing.writer import Writer, dumps

REASONING_KEYS = ("reasoning_content", "reasoning", "thinking", "thought", "tool_plan")
REASONING_FORMS = (*REASONING_KEYS, "parts", "blocks")
_RESULT = (
    "The tool {name} returned:\n{content}\n\n"
    "Answer with this, in plain words, or use another tool if you must."
)


@dataclass(frozen=True)
class CheckedMessage:
    """One checked message, in no template's shape."""

    role: str
    content: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    name: str = ""


@dataclass(frozen=True)
class Conventions:
    """What the probes found. The defaults are OpenAI's, with arguments as a mapping."""

    content_as_parts: bool = False
    has_system: bool = True
    needs_tool_list: bool = False
    """Having no tools must be said with an empty list, and not with None."""
    has_tool_role: bool = True
    reasoning_form: str = ""
    """The key that holds reasoning, or "parts" or "blocks" where it is part of the content."""
    reasoning_always: bool = False
    """An empty string is passed, since the template otherwise looks for reasoning in the answer."""
    arguments_as_text: bool = False
    renders_calls: bool = True
    parallel_calls: bool = True
    content_with_calls: bool = True
    empty_is_none: bool = False
    accepts_empty: bool = True
    strict_order: bool = False
    """Users and the assistant must alternate."""
    short_ids: bool = False
    """Ids must be nine letters and digits."""

    def shape(self, messages: list[CheckedMessage], syntax: CallSyntax | None) -> list[Message]:
        """Fresh messages for the template."""
        messages = _with_ids(messages, syntax, self.short_ids)
        if syntax and not self.renders_calls:
            messages = [_calls_as_text(message, syntax) for message in messages]
        if not self.has_tool_role:
            messages = _merged(map(_result_as_text, messages), "result")
        if not self.has_system:
            messages = _merged(
                replace(m, role="user") if m.role == "system" else m for m in messages
            )
        if self.strict_order:
            messages = _merged(messages)
        if not self.parallel_calls:
            messages = list(_one_call_each(messages))
        return [self._message(message) for message in messages]

    def _message(self, message: CheckedMessage) -> Message:
        content = message.content
        shaped: Message = {"role": "user" if message.role == "result" else message.role}
        if message.role == "tool":
            shaped |= {"tool_call_id": message.call_id, "name": message.name}
        if message.calls:
            shaped["tool_calls"] = [self._call(call) for call in message.calls]
            content = content if self.content_with_calls else ""
        elif message.role == "assistant" and not (content or self.accepts_empty):
            content = " "
        parts = [{"type": "text", "text": content}] if content or not message.calls else []
        shaped["content"] = parts if self.content_as_parts else content
        if message.calls and not content and self.empty_is_none:
            shaped["content"] = None
        form = self.reasoning_form
        if message.reasoning and form == "parts":
            shaped["content"] = [{"type": "thinking", "thinking": message.reasoning}, *parts]
        elif message.reasoning and form == "blocks" and not message.calls:
            blocks = [("thoughts", message.reasoning), ("response", content)]
            shaped["content"] = {"blocks": [{"type": kind, "text": text} for kind, text in blocks]}
        elif form in REASONING_KEYS and message.role == "assistant":
            if message.reasoning or self.reasoning_always:
                shaped[form] = message.reasoning
        return shaped

    def _call(self, call: ToolCall) -> dict[str, Any]:
        arguments = dumps(call.args) if self.arguments_as_text else call.args
        function = {"name": call.name, "arguments": arguments}
        return {"id": call.id, "type": "function", "function": function}


def _with_ids(
    messages: list[CheckedMessage], syntax: CallSyntax | None, short: bool
) -> list[CheckedMessage]:
    """Give each call an id that the template accepts, and each result its call's id and name."""
    result: list[CheckedMessage] = []
    waiting: list[tuple[str, ToolCall]] = []
    count = 0
    for message in messages:
        if message.calls:
            waiting = []
            for call in message.calls:
                new = call.id
                if not new or (syntax and syntax.id_form):
                    new = make_id(syntax, call.name, count)
                elif short and not (len(new) == len("call00001") and new.isalnum()):
                    new = hashlib.sha256(new.encode()).hexdigest()[:9]
                waiting.append((call.id, replace(call, id=new)))
                count += 1
            message = replace(message, calls=tuple(call for _, call in waiting))
        elif message.role == "tool" and waiting:
            at = next((n for n, (old, _) in enumerate(waiting) if old == message.call_id), 0)
            call = waiting.pop(at)[1]
            message = replace(message, call_id=call.id, name=call.name)
        result.append(message)
    return result


def _calls_as_text(message: CheckedMessage, syntax: CallSyntax) -> CheckedMessage:
    if not message.calls:
        return message
    text = "\n".join(filter(None, (message.content, Writer(syntax).calls(message.calls))))
    return replace(message, content=text, calls=())


def _result_as_text(message: CheckedMessage) -> CheckedMessage:
    if message.role != "tool":
        return message
    return CheckedMessage("result", _RESULT.format(name=message.name, content=message.content))


def _merged(messages: Any, only: str = "") -> list[CheckedMessage]:
    """Join neighbouring messages from the same side."""
    merged: list[CheckedMessage] = []
    for message in messages:
        last = merged[-1] if merged else CheckedMessage("")
        sides = {"user" if one.role == "result" else one.role for one in (last, message)}
        wanted = not only or last.role == message.role == only
        if wanted and len(sides) == 1 and message.role != "tool" and not last.calls:
            merged[-1] = replace(message, content=f"{last.content}\n\n{message.content}")
        else:
            merged.append(message)
    return merged


def _one_call_each(messages: list[CheckedMessage]) -> Iterator[CheckedMessage]:
    """Follow each call with its own result."""
    later: list[ToolCall] = []
    for message in messages:
        if message.role == "tool":
            if call := next((call for call in later if call.id == message.call_id), None):
                later.remove(call)
                yield CheckedMessage("assistant", calls=(call,))
            yield message
            continue
        yield from (CheckedMessage("assistant", calls=(call,)) for call in later)
        later = list(message.calls[1:])
        yield replace(message, calls=message.calls[:1])
    yield from (CheckedMessage("assistant", calls=(call,)) for call in later)
