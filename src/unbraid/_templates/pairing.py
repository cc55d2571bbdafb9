"""Pairs each tool result with its call, since most templates pair them by position alone."""

import hashlib
from dataclasses import dataclass, replace

from unbraid._events import ToolCall
from unbraid._parsing.calls import make_id
from unbraid._parsing.format import CallSyntax
from unbraid._templates.history import CheckedMessage

_NO_RESULT = "No result was given for this call."


@dataclass
class _Pair:
    call: ToolCall
    result: CheckedMessage | None = None


def paired(
    messages: list[CheckedMessage], syntax: CallSyntax | None, short_ids: bool
) -> list[CheckedMessage]:
    """Follow calls with their results, in the calls' order and under ids that the template accepts.

    A result that answers no call stays where it is, with the role "unpaired".
    """
    groups = [[_Pair(call) for call in message.calls] for message in messages]
    unpaired = _match(messages, groups)
    ordered: list[CheckedMessage] = []
    count = 0
    for index, (message, pairs) in enumerate(zip(messages, groups, strict=True)):
        if message.role == "tool":
            ordered += [replace(message, role="unpaired")] if index in unpaired else []
            continue
        calls = [_with_id(pair.call, syntax, short_ids, count + n) for n, pair in enumerate(pairs)]
        count += len(calls)
        ordered.append(replace(message, calls=tuple(calls)))
        answered = max((n + 1 for n, pair in enumerate(pairs) if pair.result), default=0)
        for call, pair in zip(calls[:answered], pairs, strict=False):
            result = pair.result or CheckedMessage("tool", _NO_RESULT)
            ordered.append(replace(result, call_id=call.id, name=call.name))
    return ordered


def _match(messages: list[CheckedMessage], groups: list[list[_Pair]]) -> set[int]:
    """Give each call its result, by id, or else by name or position.

    Returns the indices of the results that answer no call.
    """
    by_id: dict[str, list[_Pair]] = {}
    latest: list[_Pair] = []
    pending = []
    for index, (message, pairs) in enumerate(zip(messages, groups, strict=True)):
        if message.role == "assistant":
            latest = pairs
            by_id |= {pair.call.id: [] for pair in pairs}  # Some models count from 0 in each turn.
            for pair in pairs:
                by_id[pair.call.id].append(pair)
        elif message.role == "tool":
            if message.call_id and by_id.get(message.call_id):
                by_id[message.call_id].pop(0).result = message
            else:
                pending.append((index, latest))
    left = set()
    for index, pairs in pending:
        waiting = [pair for pair in pairs if not pair.result]
        named = [pair for pair in waiting if pair.call.name == messages[index].name]
        if waiting:
            (named or waiting)[0].result = messages[index]
        else:
            left.add(index)
    return left


def _with_id(call: ToolCall, syntax: CallSyntax | None, short: bool, count: int) -> ToolCall:
    if not call.id or (syntax and syntax.id_form):
        return replace(call, id=make_id(syntax, call.name, count))
    if short and not (len(call.id) == len("call00001") and call.id.isalnum()):
        return replace(call, id=hashlib.sha256(call.id.encode()).hexdigest()[:9])
    return call
