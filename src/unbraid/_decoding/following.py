"""Has a constraint written: text that it forces is supplied, and the model writes the rest.

Reading several tokens costs about as much as writing one, which is why supplying them pays.
"""

import re
from collections.abc import Callable

from unbraid._decoding.attempt import Attempt, Steps
from unbraid._decoding.constraints import NOTHING, Constraint, choice
from unbraid._decoding.matching import State
from unbraid._parsing.markers import MARKER

# Where tokenizers split text before they merge it. A prompt that ends anywhere else may end
# inside what would have been one token, which the model has never seen.
_UNIT = re.compile(
    rf"{MARKER.pattern}|(?:(?![<\[])[^\w\n])?\w+| ?[^\s\w](?:(?![<\[])[^\s\w])*\n*|\s"
)
_OPEN_MARKER = re.compile(r"<[^\s<>]*\Z|\[[A-Za-z/][^\s\[\]]*\Z")
_WORTH_A_REQUEST = 2
"""The units for which it pays to leave a running request."""


def follow(attempt: Attempt, state: State) -> Steps[bool]:
    """Write to the end of a constraint. False if the model has left it, and goes on by itself."""
    count = len(attempt.calls)

    def has_left(state: State) -> bool:
        """The parser is the authority, and it takes more ways to end a raw value."""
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
    """The start of a constrained text. It is not yet part of the reply."""
    held: list[str] = []
    yield from _follow(attempt, State.of(constraint), held, lambda _: is_enough("".join(held)))
    return "".join(held)


def _follow(
    attempt: Attempt, state: State, held: list[str] | None, is_done: Callable[[State], bool]
) -> Steps[bool]:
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
        # The grammar allowed too much, or has to make way for a free run.
        request = None
        if state.is_free and (is_refused or has_ended):
            state = _closed(attempt, state)
        elif has_ended and not is_refused and (state.may_end or not progress):
            return state.may_end
    return True


def _supplied_units(state: State, must_ask: bool) -> list[str]:
    """The forced text, less an end that may be part of a longer token.

    Some text is left to the model in any case if `must_ask`, so that the prompt is read.
    """
    text = state.forced()
    is_whole = state.after(text).must_end
    if is_whole and not must_ask:
        return _UNIT.findall(text) if text else []
    units: list[str] = _UNIT.findall(_OPEN_MARKER.sub("", text))
    ends_cleanly = units and (_OPEN_MARKER.search(text) or MARKER.fullmatch(units[-1]))
    return units if ends_cleanly and not is_whole else units[:-1]


def _closed(attempt: Attempt, state: State) -> State:
    """The state after a raw value that the model has ended, with the turn or the call, too soon."""
    surplus, closer, after = state.leave_free_run()
    if surplus is not None:
        attempt.take_back(surplus)
    elif attempt.reading().tool_calls[len(attempt.calls) :]:
        return State.of(NOTHING)  # The parser reads the call as whole, so it is.
    else:
        attempt.write(closer)
    return after
