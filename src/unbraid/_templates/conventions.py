"""The shape in which a template wants its messages, and the reshaping."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from unbraid._events import Message, ToolCall
from unbraid._parsing.format import CallSyntax
from unbraid._parsing.writer import Writer, dumps
from unbraid._templates.history import CheckedMessage
from unbraid._templates.pairing import paired

REASONING_KEYS = ("reasoning_content", "reasoning", "thinking", "thought", "tool_plan")
REASONING_FORMS = (*REASONING_KEYS, "parts", "blocks")
_RESULT = "The tool {name} returned:\n{content}\n\n{advice}"
_ANSWER = "Answer with this, in plain words, or use another tool if you must."
_CALL_ANOTHER = (
    "Do not repeat that call. Give the final result if you can, or else call another function."
)
"""For a model that must choose a tool. Asked for words that it may not write, it calls again."""


@dataclass(frozen=True)
class Conventions:
    """What the probes found. The defaults are OpenAI's, with arguments as a mapping."""

    content_as_parts: bool = False
    has_system: bool = True
    many_systems: bool = True
    """A second or later system message is shown."""
    system_needs_user_last: bool = False
    """The system message is shown only when the conversation ends with the user's."""
    tools_need_system: bool = False
    tools_in_system: bool = False
    """The tools are JSON text, under the system message's own key `tools`."""
    needs_tool_list: bool = False
    """Having no tools must be said with an empty list, and not with None."""
    has_tool_role: bool = True
    shows_unpaired_results: bool = True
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
    user_first: bool = False
    answer_after_calls: bool = False
    """A user's message may not follow a call or a result."""
    short_ids: bool = False
    """Ids must be nine letters and digits."""
    thinking_on: dict[str, Any] = field(default_factory=dict, hash=False)
    thinking_off: dict[str, Any] = field(default_factory=dict, hash=False)
    """The variables to set, where the switch has a name of its own."""

    def shape(
        self, messages: list[CheckedMessage], syntax: CallSyntax | None, must_choose: bool = False
    ) -> list[Message]:
        """New messages in the shape that the template wants.

        On the way, messages may have three more roles. "unpaired" is a result that answers no
        call. "result" is a result, and "instruction" a system message, that the template has no
        place for, and that is passed as the user's.
        """
        messages = paired(messages, syntax, self.short_ids)
        if syntax and not self.renders_calls:
            messages = [_calls_as_text(message, syntax) for message in messages]
        # Only the latest results are worded for this reply, so that the rest stays cached.
        last_reply = max(
            (n for n, one in enumerate(messages) if one.role == "assistant"), default=0
        )
        known = (
            self._with_known_role(one, _CALL_ANOTHER if must_choose and n > last_reply else _ANSWER)
            for n, one in enumerate(messages)
        )
        messages = _merged(known, "result")
        messages = self._with_system_placed(messages)
        if self.strict_order:
            messages = _merged(messages, into_calls=self.content_with_calls)
        if not self.parallel_calls:
            messages = list(_one_call_each(messages))
        return [self._message(message) for message in self._with_gaps_filled(messages)]

    def _with_known_role(self, message: CheckedMessage, advice: str) -> CheckedMessage:
        if message.role == "unpaired" and self.shows_unpaired_results:
            message = replace(message, role="tool")
        if message.role == "unpaired" or (message.role == "tool" and not self.has_tool_role):
            text = _RESULT.format(name=message.name, content=message.content, advice=advice)
            return CheckedMessage("result", text)
        return message

    def _with_system_placed(self, messages: list[CheckedMessage]) -> list[CheckedMessage]:
        """A system message that the template would drop or refuse joins the user's side."""
        if self.has_system and self.many_systems:
            return messages
        messages = _merged(messages, "system")
        first, last = messages[0], messages[-1]
        keeps_first = self.has_system
        if first.role == "system" and self.system_needs_user_last:
            if first is last or last.role not in ("user", "result", "system"):
                at = max((n for n, one in enumerate(messages) if one.role == "user"), default=1)
                messages, keeps_first = [*messages[1:at], first, *messages[at:]], False
        placed = [
            replace(message, role="instruction")
            if message.role == "system" and (index or not keeps_first)
            else message
            for index, message in enumerate(messages)
        ]
        return _merged(placed, "instruction" if self.has_system else "")

    def _with_gaps_filled(self, messages: list[CheckedMessage]) -> Iterator[CheckedMessage]:
        """Add the empty messages that a template's rules of order call for."""
        last = CheckedMessage("system")
        for message in messages:
            is_first = last.role == "system" and self.user_first
            is_repeated = last.role == "assistant" and not last.calls and self.strict_order
            if message.role == "assistant" and (is_first or is_repeated):
                yield CheckedMessage("user")
            elif _side(message) == "user" and self.answer_after_calls:
                if last.role == "tool" or last.calls:
                    yield CheckedMessage("assistant")
            yield (last := message)

    def _message(self, message: CheckedMessage) -> Message:
        content = message.content
        shaped: Message = {"role": _side(message)}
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


def _calls_as_text(message: CheckedMessage, syntax: CallSyntax) -> CheckedMessage:
    if not message.calls:
        return message
    text = "\n".join(filter(None, (message.content, Writer(syntax).calls(message.calls))))
    return replace(message, content=text, calls=())


def _side(message: CheckedMessage) -> str:
    """A result or an instruction that the template has no role for comes from the user."""
    return "user" if message.role in ("result", "instruction") else message.role


def _merged(
    messages: Iterable[CheckedMessage], only: str = "", into_calls: bool = True
) -> list[CheckedMessage]:
    """Join neighbouring messages from the same side: all, or where one has the role `only`."""
    merged: list[CheckedMessage] = []
    for message in messages:
        last = merged[-1] if merged else CheckedMessage("")
        wanted = not only or only in (last.role, message.role)
        wanted = wanted and (into_calls or not message.calls)
        if wanted and _side(last) == _side(message) and message.role != "tool" and not last.calls:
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
