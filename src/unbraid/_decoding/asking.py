"""Asks a model whether it would call a tool, by reading its probabilities.

A small model that is told of tools calls one for nearly any question. But it is far less sure of a
call that does not fit, and that shows in the odds.
"""

import math
from dataclasses import replace

from unbraid._decoding.attempt import Attempt, Steps
from unbraid._decoding.constraints import ANY_CHARACTER, Constraint, choice
from unbraid._decoding.drafting import draft_first_call
from unbraid._decoding.labels import label_probabilities
from unbraid._templates.guides import Question

_TOP_TOKENS = 12
_UNLISTED = 1e-9
"""The probability that is assumed for a token that is not among the likeliest."""


def ask(attempt: Attempt, question: Question) -> Steps[str | None]:
    """Ask the question, and return None if the model declines.

    Otherwise the result is the text with which its calls start, as far as that is known yet.
    """
    thresholds = question.thresholds
    if thresholds.call == math.inf:
        return None
    log_odds, start = yield from _corrected_odds(attempt, question)
    if log_odds >= thresholds.call:
        return start
    if log_odds >= thresholds.draft and not attempt.is_over:
        return (yield from draft_first_call(attempt, question)) or None
    return None


def _corrected_odds(attempt: Attempt, question: Question) -> Steps[tuple[float, str]]:
    """The log odds of a call, less a share of those for a blank message, and the call's start."""
    if not attempt.demands.blank_prompt:
        return (yield from _odds(attempt, question.decoy))
    # The blank message goes first, so that the real one is still cached for the reply.
    blank = Attempt(attempt.demands.blank_prompt, attempt.demands, None, False, True)
    bias, _ = yield from _odds(blank, question.decoy)
    log_odds, start = yield from _odds(attempt, question.decoy)
    if blank.usage and attempt.usage:
        attempt.usage = replace(
            attempt.usage,
            cached_tokens=min(attempt.usage.cached_tokens, blank.usage.cached_tokens),
            prefill_ms=attempt.usage.prefill_ms + blank.usage.prefill_ms + blank.usage.decode_ms,
        )
    return log_odds - (question.thresholds.blank_weight * bias if bias < math.inf else 0), start


def _odds(attempt: Attempt, decoy: str) -> Steps[tuple[float, str]]:
    """The log odds of a call, and the start of the likeliest call or "" if that is not found."""
    if decoy:
        return (yield from _tools_over_decoy(attempt, decoy))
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
