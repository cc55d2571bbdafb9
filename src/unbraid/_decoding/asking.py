"""Asks a model whether it would call a tool, by reading its probabilities.

A small model that is told of tools calls one for nearly any question. But it is far less sure of a
call that does not fit, and that shows in the odds.
"""

import math

from unbraid._decoding.attempt import Attempt, Steps
from unbraid._decoding.constraints import ANY_CHARACTER, Constraint, choice
from unbraid._decoding.labels import label_chances
from unbraid._templates.guides import Question

_TOP_TOKENS = 12
_UNLISTED = 1e-9
"""The probability of what is not among the likeliest tokens."""


def ask(attempt: Attempt, question: Question) -> Steps[tuple[float, str]]:
    """The log odds of a call over the model's way to decline, and how the call starts if known."""
    if question.least_log_odds == math.inf:
        return 0.0, ""
    if question.decoy:
        return (yield from _tools_over_decoy(attempt, question.decoy))
    return (yield from _call_over_prose_and_empty_list(attempt)), ""


def _tools_over_decoy(attempt: Attempt, decoy: str) -> Steps[tuple[float, str]]:
    """Whole names are compared. Token by token, get_order would be steered into get_weather."""
    opener, names = attempt.prompt.format.own_calls[0].section_open, [*attempt.demands.tools]
    chances = yield from label_chances(attempt, opener, [decoy, *names], "(")
    if not chances:
        return math.inf, ""
    declined, *called = chances
    return _log_odds(sum(called), declined), f"{opener}{names[called.index(max(called))]}("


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


def _next_tokens(attempt: Attempt, text: str, allowed: Constraint) -> Steps[dict[str, float]]:
    """The probabilities of the likeliest tokens after some text."""
    token = yield from attempt.peek(text, allowed, _TOP_TOKENS)
    return {one.text: math.exp(one.logprob) for one in reversed(token.top)} if token else {}


def _log_odds(one: float, other: float) -> float:
    return math.log((one + _UNLISTED) / (max(other, 0) + _UNLISTED))
