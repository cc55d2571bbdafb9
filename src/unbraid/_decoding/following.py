"""Gets a text written that fits a constraint.

Where the constraint leaves no choice, the text is supplied: it is added to the prompt, and the
model writes only the rest. That pays, because a model reads several tokens in about the time that
it takes to write one.
"""

import re
from collections.abc import Callable

from unbraid._decoding.attempt import Attempt, Steps
from unbraid._decoding.constraints import NOTHING, Constraint, choice
from unbraid._decoding.matching import State
from unbraid._parsing.markers import MARKER

# A unit is a marker, a word or a run of punctuation. Tokenizers never merge two units into a token,
# so supplied text stops between units. Anywhere else it might stop inside what would have been one
# token, and the model has never seen such a prompt.
_UNIT = re.compile(
    rf"{MARKER.pattern}|(?:(?![<\[])[^\w\n])?\w+| ?[^\s\w](?:(?![<\[])[^\s\w])*\n*|\s"
)
_OPEN_MARKER = re.compile(r"<[^\s<>]*\Z|\[[A-Za-z/][^\s\[\]]*\Z")
_WORTH_A_REQUEST = 2
"""The least number of units to supply for which it pays to leave a request and start another."""


def follow(attempt: Attempt, state: State) -> Steps[bool]:
    """Write to the end of a constraint. False if the model has left it, and goes on by itself."""
    count = len(attempt.calls)

    def has_left(state: State) -> bool:
        """Whether the parser has ended the call inside a raw value, as it allows more closers."""
        return state.is_free and len(attempt.calls) > count

    return (yield from _follow(attempt, state, None, has_left))


def choose(attempt: Attempt, options: list[Constraint]) -> Steps[tuple[int, str]]:
    """Have the model start on one of the options.

    Returns its index, and the text so far, which the caller is to write. Of several options that
    the text completes, the first is taken.
    """

    def fitting(text: str) -> dict[int, State]:
        states = (State.of(option).after(text) for option in options)
        return {index: state for index, state in enumerate(states) if state}

    text = yield from begin(attempt, choice(*options), lambda text: len(fitting(text)) < 2)
    states = fitting(text)
    return min(states, key=lambda index: not states[index].may_end, default=0), text


def begin(attempt: Attempt, constraint: Constraint, is_enough: Callable[[str], bool]) -> Steps[str]:
    """Have the model start a text that fits the constraint, and go on until `is_enough` holds.

    The text is returned, and is not added to the reply.
    """
    held: list[str] = []
    yield from _follow(attempt, State.of(constraint), held, lambda _: is_enough("".join(held)))
    return "".join(held)


def _follow(
    attempt: Attempt, state: State, held: list[str] | None, is_done: Callable[[State], bool]
) -> Steps[bool]:
    """Write until the constraint ends or `is_done` holds: into `held` if given, else the reply."""
    write = attempt.write if held is None else held.append
    request, progress = None, 0
    while not (attempt.is_over or state.must_end or is_done(state)):
        may_supply = attempt.demands.logprobs is None
        units = _supplied_units(state, must_ask=not attempt.has_begun) if may_supply else []
        after = state.after("".join(units))
        if units and (not request or after.must_end or len(units) >= _WORTH_A_REQUEST):
            write("".join(units))
            state, request = after, None
            continue
        if not request:
            request, progress = attempt.value_request(state.rest, "".join(held or ())), 0
        text, has_ended = yield from attempt.next_chunk(request)
        was_free = state.is_free
        count, state = state.take(text)
        progress += count
        is_refused = count < len(text)
        if is_refused and not (progress or state.is_free):  # The backend ignores the grammar.
            write(text)
            return False
        write(text[:count])
        if attempt.is_over or not (is_refused or has_ended or state.is_free > was_free):
            continue
        # A new request is needed: this one has ended, its grammar has let through a character
        # that does not fit, or a free run has begun, which is written with no grammar.
        request = None
        if state.is_free and (is_refused or has_ended):
            state = _closed(attempt, state)
        elif has_ended and not is_refused and (state.may_end or not progress):
            return state.may_end
    return True


def _supplied_units(state: State, must_ask: bool) -> list[str]:
    """The units of the text that the constraint forces, less a last one that might go on.

    With `must_ask`, some text is always left to the model, so that the backend sees the prompt.
    """
    text = state.forced()
    is_whole = state.after(text).must_end
    if is_whole and not must_ask:
        return _UNIT.findall(text) if text else []
    units: list[str] = _UNIT.findall(_OPEN_MARKER.sub("", text))
    ends_cleanly = units and (_OPEN_MARKER.search(text) or MARKER.fullmatch(units[-1]))
    return units if ends_cleanly and not is_whole else units[:-1]


def _closed(attempt: Attempt, state: State) -> State:
    """End a raw value in which the model has stopped, or has ended the call too soon.

    Returns the state after the value's closer, which is written here if the model left it out.
    """
    surplus, closer, after = state.leave_free_run()
    if surplus is not None:
        attempt.take_back(surplus)
    elif attempt.parsed().tool_calls[len(attempt.calls) :]:
        return State.of(NOTHING)  # The parser reads the call as whole, so it is.
    else:
        attempt.write(closer)
    return after
