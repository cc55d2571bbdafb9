"""Asks a model whether it would call a tool, by reading its probabilities.

A small model that is told of tools calls one for nearly any question. But it is far less sure of a
call that does not fit, and that shows in the odds.
"""

import math
from dataclasses import replace

from unbraid._decoding.attempt import Attempt, Steps
from unbraid._decoding.constraints import ANY_CHARACTER, Constraint, choice

_TOP_TOKENS = 12
_UNLISTED = 1e-9
"""The probability of what is not among the likeliest tokens."""


def log_odds_of_a_call(attempt: Attempt) -> Steps[float]:
    """The log odds of opening the calls over prose, plus those of a call over an empty list."""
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


def _next_tokens(attempt: Attempt, text: str, allowed: Constraint) -> Steps[dict[str, float]]:
    """The probabilities after some text. If the backend gives none, its one token is certain."""
    request = attempt.value_request(allowed, text)
    sampling = {**request.sampling, "max_tokens": 1, "temperature": 0}
    chunk = yield from attempt.peek(replace(request, sampling=sampling, logprobs=_TOP_TOKENS))
    if not (chunk and chunk.logprob):
        return {chunk.text: 1.0} if chunk else {}
    return {token.text: math.exp(token.logprob) for token in reversed(chunk.logprob.top)}


def _log_odds(one: float, other: float) -> float:
    return math.log((one + _UNLISTED) / (max(other, 0) + _UNLISTED))
