"""Asks a model whether it would call a tool, by reading its probabilities.

A small model that is told of tools calls one for nearly any question. But it is far less sure of a
call that does not fit, and that shows in the odds.
"""

import math

from unbraid._decoding.attempt import Attempt, Steps
from unbraid._decoding.constraints import ANY_CHARACTER, Constraint, choice
from unbraid._decoding.labels import label_probabilities
from unbraid._templates.guides import Question

_TOP_TOKENS = 12
_UNLISTED = 1e-9
"""The probability that is assumed for a token that is not among the likeliest."""


def ask(attempt: Attempt, question: Question) -> Steps[tuple[float, str]]:
    """Ask the question.

    Returns the log odds of calling a tool against declining to, and the text with which the
    likeliest call starts, or "" if the question does not reveal that.
    """
    if question.least_log_odds == math.inf:
        return 0.0, ""
    if question.decoy:
        return (yield from _tools_over_decoy(attempt, question.decoy))
    return (yield from _call_over_prose_and_empty_list(attempt)), ""


def _tools_over_decoy(attempt: Attempt, decoy: str) -> Steps[tuple[float, str]]:
    """Compare the tools' names with the decoy, a function that the model calls to decline.

    Whole names are compared. If the likeliest token were taken at each step, a model that means
    get_order could be led into get_weather.
    """
    opener, names = attempt.prompt.format.own_calls[0].section_open, [*attempt.demands.tools]
    probabilities = yield from label_probabilities(attempt, opener, [decoy, *names], "(")
    if not probabilities:
        return math.inf, ""
    declined, *called = probabilities
    return _log_odds(sum(called), declined), f"{opener}{names[called.index(max(called))]}("


def _call_over_prose_and_empty_list(attempt: Attempt) -> Steps[float]:
    """For a model that declines by writing prose, or by leaving its list of calls empty.

    The log odds of opening the list are added to those of putting a call in it.
    """
    syntax = attempt.prompt.format.own_calls[0]
    opener, closer = syntax.section_open, syntax.section_close[0]
    starts = yield from _next_tokens(attempt, "", ANY_CHARACTER)
    opens = sum(probability for token, probability in starts.items() if token.startswith(opener[0]))
    total = _log_odds(opens, sum(starts.values()) - opens)
    inside = yield from _next_tokens(attempt, opener, choice(closer, "{"))
    calls, ends = (
        sum(
            probability for token, probability in inside.items() if token.lstrip().startswith(start)
        )
        for start in ("{", closer)
    )
    return total + _log_odds(calls, ends)


def _next_tokens(attempt: Attempt, text: str, allowed: Constraint) -> Steps[dict[str, float]]:
    """The probabilities of the likeliest tokens after some text."""
    token = yield from attempt.peek(text, allowed, _TOP_TOKENS)
    return {one.text: math.exp(one.logprob) for one in reversed(token.top)} if token else {}


def _log_odds(one: float, other: float) -> float:
    return math.log((one + _UNLISTED) / (max(other, 0) + _UNLISTED))
