"""Finds out whether a call is due, by having the model draft it.

A small model is a poor judge of whether to start a call. But once it is made to start, it writes a
call that is due without hesitating, and is unsure of one that is not. So a draft is kept only if
the model was sure of it, and if it uses a value from the user's message.
"""

import re
from collections.abc import Iterator
from typing import Any

from unbraid._decoding.attempt import Attempt, Steps
from unbraid._decoding.calls import Call
from unbraid._decoding.constraints import choice, sequence
from unbraid._decoding.matching import State
from unbraid._events import Logprob, Usage
from unbraid._parsing.parser import parse
from unbraid._templates.guides import Question
from unbraid._tools.toolset import problem_with


def draft_first_call(attempt: Attempt, question: Question) -> Steps[str]:
    """The text with which the reply is to start, or "" if no call is due."""
    call = Call.of(attempt.prompt.format, attempt.demands.tools.values())
    start = call.syntax.section_open + call.up_to_name("")
    pieces = yield from _draft(attempt, question, call, start, "")
    # The model writes the last token again, since that token also says whether more calls follow.
    return start + "".join(pieces[:-1]) if pieces else ""


def add_further_calls(attempt: Attempt, question: Question) -> Steps[None]:
    """Reopen the reply's list of calls for as long as another call to the same tool is due."""
    format = attempt.prompt.format
    syntax = format.own_calls[0]
    while question.thresholds.drafts_further_calls and attempt.calls and not attempt.is_over:
        tool = attempt.demands.tools.get(attempt.calls[-1].name)
        if not (tool and attempt.raw.endswith(syntax.section_close)):
            return
        call = Call.of(format, [tool])
        start = attempt.raw.removesuffix(syntax.section_close) + syntax.separator
        start += call.up_to_name(tool.name)
        if not (pieces := (yield from _draft(attempt, question, call, start, tool.name))):
            return
        attempt.rewrite(start)
        attempt.write("".join(pieces) + syntax.section_close)


def _draft(
    attempt: Attempt, question: Question, call: Call, start: str, name: str
) -> Steps[list[str]]:
    """The tokens of the rest of a call, or none if it is not due.

    `start` is the reply up to there. It ends with `name`, which is as much of a name as is known.
    """
    syntax, head = call.syntax, call.up_to_name(name)
    state, pieces, logprob = State.of(call).after(head), [], 0.0

    def wants_more(piece: str, token: Logprob | None) -> bool:
        nonlocal state, logprob
        count, state = state.take(piece)
        pieces.append(piece[:count])
        logprob += token.logprob if token else 0
        is_sure = logprob >= question.thresholds.draft_logprob
        return is_sure and count == len(piece) and not state.must_end

    # A call's last token often holds what follows the call too. So that is allowed, and the
    # probability of that token does not count.
    allowed = sequence(state.rest, choice(syntax.section_close, syntax.separator))
    yield from attempt.draft(start, allowed, wants_more)
    alone = syntax.section_open + head + "".join(pieces) + syntax.section_close
    if not (state.must_end and _uses_a_new_value(attempt, alone, question.request)):
        return []
    attempt.add_cost(Usage(output_tokens=len(pieces)))
    return pieces


def _uses_a_new_value(attempt: Attempt, draft: str, request: str) -> bool:
    """Whether a draft is a valid call with a value that the user gave and no call has used yet."""
    calls = parse(draft, attempt.prompt.format).tool_calls
    if len(calls) != 1 or problem_with(calls[0], attempt.demands.tools):
        return False
    used = set(_values([call.args for call in attempt.calls]))
    return any(_holds(request, value) for value in set(_values(calls[0].args)) - used)


def _holds(request: str, value: str) -> bool:
    """Whether a value is in the text, and not just inside another word or number."""
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(value)}(?![0-9])", request.casefold()))


def _values(arguments: Any) -> Iterator[str]:
    """The strings and numbers at any depth, as text in lower case."""
    if isinstance(arguments, dict | list):
        for value in arguments.values() if isinstance(arguments, dict) else arguments:
            yield from _values(value)
    elif arguments not in (None, "") and not isinstance(arguments, bool):
        yield str(arguments).casefold()
