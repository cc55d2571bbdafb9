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

    def shape(self, turns: list[CheckedMessage], syntax: CallSyntax | None) -> list[Message]:
        """Fresh messages for the template."""
        turns = _with_ids(turns, syntax, self.short_ids)
        if syntax and not self.renders_calls:
            turns = [_calls_as_text(turn, syntax) for turn in turns]
        if not self.has_tool_role:
            turns = _merged(map(_result_as_text, turns), "result")
        if not self.has_system:
            turns = _merged(replace(t, role="user") if t.role == "system" else t for t in turns)
        if self.strict_order:
            turns = _merged(turns)
        if not self.parallel_calls:
            turns = list(_one_call_each(turns))
        return [self._message(turn) for turn in turns]

    def _message(self, turn: CheckedMessage) -> Message:
        content = turn.content
        message: Message = {"role": "user" if turn.role == "result" else turn.role}
        if turn.role == "tool":
            message |= {"tool_call_id": turn.call_id, "name": turn.name}
        if turn.calls:
            message["tool_calls"] = [self._call(call) for call in turn.calls]
            content = content if self.content_with_calls else ""
        elif turn.role == "assistant" and not (content or self.accepts_empty):
            content = " "
        parts = [{"type": "text", "text": content}] if content or not turn.calls else []
        message["content"] = parts if self.content_as_parts else content
        if turn.calls and not content and self.empty_is_none:
            message["content"] = None
        form = self.reasoning_form
        if turn.reasoning and form == "parts":
            message["content"] = [{"type": "thinking", "thinking": turn.reasoning}, *parts]
        elif turn.reasoning and form == "blocks" and not turn.calls:
            blocks = [("thoughts", turn.reasoning), ("response", content)]
            message["content"] = {"blocks": [{"type": kind, "text": text} for kind, text in blocks]}
        elif form in REASONING_KEYS and turn.role == "assistant":
            if turn.reasoning or self.reasoning_always:
                message[form] = turn.reasoning
        return message

    def _call(self, call: ToolCall) -> dict[str, Any]:
        arguments = dumps(call.args) if self.arguments_as_text else call.args
        function = {"name": call.name, "arguments": arguments}
        return {"id": call.id, "type": "function", "function": function}


def _with_ids(
    turns: list[CheckedMessage], syntax: CallSyntax | None, short: bool
) -> list[CheckedMessage]:
    """Give each call an id that the template accepts, and each result its call's id and name."""
    result: list[CheckedMessage] = []
    waiting: list[tuple[str, ToolCall]] = []
    count = 0
    for turn in turns:
        if turn.calls:
            waiting = []
            for call in turn.calls:
                new = call.id
                if not new or (syntax and syntax.id_form):
                    new = make_id(syntax, call.name, count)
                elif short and not (len(new) == len("call00001") and new.isalnum()):
                    new = hashlib.sha256(new.encode()).hexdigest()[:9]
                waiting.append((call.id, replace(call, id=new)))
                count += 1
            turn = replace(turn, calls=tuple(call for _, call in waiting))
        elif turn.role == "tool" and waiting:
            at = next((n for n, (old, _) in enumerate(waiting) if old == turn.call_id), 0)
            call = waiting.pop(at)[1]
            turn = replace(turn, call_id=call.id, name=call.name)
        result.append(turn)
    return result


def _calls_as_text(turn: CheckedMessage, syntax: CallSyntax) -> CheckedMessage:
    if not turn.calls:
        return turn
    text = "\n".join(filter(None, (turn.content, Writer(syntax).calls(turn.calls))))
    return replace(turn, content=text, calls=())


def _result_as_text(turn: CheckedMessage) -> CheckedMessage:
    if turn.role != "tool":
        return turn
    return CheckedMessage("result", _RESULT.format(name=turn.name, content=turn.content))


def _merged(turns: Any, only: str = "") -> list[CheckedMessage]:
    """Join neighbouring messages from the same side."""
    merged: list[CheckedMessage] = []
    for turn in turns:
        last = merged[-1] if merged else CheckedMessage("")
        sides = {"user" if one.role == "result" else one.role for one in (last, turn)}
        wanted = not only or last.role == turn.role == only
        if wanted and len(sides) == 1 and turn.role != "tool" and not last.calls:
            merged[-1] = replace(turn, content=f"{last.content}\n\n{turn.content}")
        else:
            merged.append(turn)
    return merged


def _one_call_each(turns: list[CheckedMessage]) -> Iterator[CheckedMessage]:
    """Follow each call with its own result."""
    later: list[ToolCall] = []
    for turn in turns:
        if turn.role == "tool":
            if call := next((call for call in later if call.id == turn.call_id), None):
                later.remove(call)
                yield CheckedMessage("assistant", calls=(call,))
            yield turn
            continue
        yield from (CheckedMessage("assistant", calls=(call,)) for call in later)
        later = list(turn.calls[1:])
        yield replace(turn, calls=turn.calls[:1])
    yield from (CheckedMessage("assistant", calls=(call,)) for call in later)
