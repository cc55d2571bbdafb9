"""Asks a model whether it would call a tool, by reading its probabilities.

A small model that is told of tools calls one for nearly any question. But it is far less sure of a
call that does not fit, and that shows in the odds.
"""

import math
from dataclasses import replace

from unbraid._decoding.attempt import Attempt, Steps
from unbraid._decoding.constraints import ANY_CHARACTER, Constraint, choice, one_of
from unbraid._templates.guides import Question

_UNLISTED = 1e-9
"""The probability of what is not among the likeliest tokens."""


def log_odds_of_a_call(attempt: Attempt, question: Question) -> Steps[float]:
    """How much the model favours a call over its way of declining."""
    if question.decoy:
        return (yield from _tool_over_decoy(attempt, question.decoy))
    return (yield from _call_over_prose_and_empty_list(attempt))


def _tool_over_decoy(attempt: Attempt, decoy: str) -> Steps[float]:
    opener, names = attempt.prompt.format.own_calls[0].section_open, attempt.demands.tools
    inside = yield from _next_tokens(attempt, opener, one_of([*names, decoy]), top=64)
    calls = sum(
        chance
        for token, chance in inside.items()
        if token and any(f"{name}(".startswith(token) for name in names)
    )
    return _log_odds(calls, inside.get(decoy, 0.0))


def _call_over_prose_and_empty_list(attempt: Attempt) -> Steps[float]:
    """The sum of the two log odds."""
    syntax = attempt.prompt.format.own_calls[0]
    opener, closer = syntax.section_open, syntax.section_close[0]
    starts = yield from _next_tokens(attempt, "", ANY_CHARACTER)
    opens = sum(chance for token, chance in starts.items() if token.startswith(opener[0]))
    total = _log_odds(opens, sum(starts.values()) - opens)
    inside = yield from _next_tokens(attempt, opener, choice(closer, "{"))
    calls, ends = (
        sum(chance for token, chance in inside.items() if token.lstrip().startswith(start))
        for start in ("{", closer)
    )
    return total + _log_odds(calls, ends)


def _next_tokens(
    attempt: Attempt, text: str, allowed: Constraint, top: int = 12
) -> Steps[dict[str, float]]:
    """The probabilities after some text. If the backend gives none, its one token is certain."""
    request = attempt.value_request(allowed, text)
    sampling = {**request.sampling, "max_tokens": 1, "temperature": 0}
    chunk = yield from attempt.peek(replace(request, sampling=sampling, logprobs=top))
    if not (chunk and chunk.logprob):
        return {chunk.text: 1.0} if chunk else {}
    return {token.text: math.exp(token.logprob) for token in reversed(chunk.logprob.top)}


def _log_odds(one: float, other: float) -> float:
    return math.log((one + _UNLISTED) / (max(other, 0) + _UNLISTED))
