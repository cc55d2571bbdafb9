"""Matches text against a constraint, a character at a time.

A state is every way in which the text so far may go on. Each way is a stack of constraints whose
first is a `Text`, a `Character` or a `FreeRun`. The empty stack means that the text may end here.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from unbraid._decoding.constraints import (
    ANYTHING,
    Character,
    Choice,
    Constraint,
    Derived,
    FreeRun,
    Repeat,
    Sequence,
    Text,
)
from unbraid._parsing.markers import atoms

Stack = tuple[Constraint, ...]
_MAX_STACKS = 4096
"""Past this many, a constraint is too ambiguous to follow, and allows anything from there on."""
_RECENT_CHARS = 256


@dataclass(frozen=True)
class State:
    """How far a constraint has been matched. It is false once the text has broken it."""

    stacks: tuple[Stack, ...]

    @classmethod
    def of(cls, constraint: Constraint) -> "State":
        """The state before any text."""
        return cls(_unfolded((constraint,)))

    def __bool__(self) -> bool:
        return bool(self.stacks)

    @property
    def may_end(self) -> bool:
        """Whether the text so far is whole."""
        return () in self.stacks

    @property
    def must_end(self) -> bool:
        """Whether the text so far is whole, and nothing may follow."""
        return self.stacks == ((),)

    @property
    def is_free(self) -> bool:
        """Whether the text is inside a `FreeRun`."""
        return any(stack and isinstance(stack[0], FreeRun) for stack in self.stacks)

    @property
    def rest(self) -> Constraint:
        """The constraint on what follows."""
        return Choice(tuple(map(Sequence, self.stacks)))

    def after(self, text: str) -> "State":
        """The state after more text."""
        count, state = self.take(text)
        return state if count == len(text) else State(())

    def take(self, text: str) -> tuple[int, "State"]:
        """How many characters of the text fit, and the state after those."""
        stacks = self.stacks
        for count, char in enumerate(text):
            following = _united(_step(stack, char) for stack in stacks if stack)
            if not following:
                return count, State(stacks)
            stacks = following
        return len(text), State(stacks)

    def forced(self) -> str:
        """The text that every way to go on starts with."""
        state, text = self, ""
        while not state.may_end:
            heads = [stack[0] for stack in state.stacks]
            chars = {head.text[0] if isinstance(head, Text) else "" for head in heads}
            if len(chars) != 1 or not (char := chars.pop()):
                break
            state, text = state.after(char), text + char
        return text

    def leave_free_run(self) -> tuple[int | None, str, "State"]:
        """End the free run here, and return three things.

        The first is the number of characters that have been written after the run's closer, or
        None if no closer has been written. The second is the closer to write in that case. The
        third is the state after the closer.
        """
        run, *rest = next(one for one in self.stacks if one and isinstance(one[0], FreeRun))
        assert isinstance(run, FreeRun)
        closers = (closer.strip() for closer in run.closers)
        tails = (run.recent.rpartition(one)[2] for one in closers if one and one in run.recent)
        starts = ["".join(follower.split()) for follower in run.followers]
        ended = (one for one in tails if any(s.startswith("".join(one.split())) for s in starts))
        return next(map(len, ended), None), run.closers[0], State(_unfolded(tuple(rest)))


def _united(groups: Iterable[tuple[Stack, ...]]) -> tuple[Stack, ...]:
    stacks = tuple(dict.fromkeys(stack for group in groups for stack in group))
    return stacks if len(stacks) <= _MAX_STACKS else _unfolded((ANYTHING,))


def _step(stack: Stack, char: str) -> tuple[Stack, ...]:
    head, rest = stack[0], stack[1:]
    if isinstance(head, Character):
        return _unfolded(rest) if head.allows(char) else ()
    if isinstance(head, Text):
        return _unfolded((Text(head.text[1:]), *rest)) if head.text[0] == char else ()
    assert isinstance(head, FreeRun)
    recent = (head.recent + char)[-_RECENT_CHARS:]
    for follower in head.followers:
        if _ending(head.closers, follower).search(recent):
            return State(_unfolded(rest)).after(follower.rstrip()).stacks
    return ((replace(head, recent=recent), *rest),)


@lru_cache(maxsize=256)
def _ending(closers: tuple[str, ...], follower: str) -> re.Pattern[str]:
    """Finds a closer and the follower at the end of a text. As in parsing, white space is free."""
    either = "|".join(re.escape(closer.strip()) for closer in closers)
    parts = "".join(rf"\s*{re.escape(atom)}" for atom in atoms(follower))
    return re.compile(rf"(?:{either}){parts}\Z")


@lru_cache(maxsize=4096)
def _unfolded(stack: Stack) -> tuple[Stack, ...]:
    """Spell out the top of a stack, until each resulting stack says what character may be next."""
    found: list[Stack] = []
    pending, seen = [stack], set()
    while pending:
        stack = pending.pop()
        if stack in seen:
            continue
        seen.add(stack)
        if len(seen) > _MAX_STACKS * 4:
            return _unfolded((ANYTHING,))
        starts = _starts(stack[0]) if stack else None
        if starts is None:
            found.append(stack)
        else:
            pending += [start + stack[1:] for start in reversed(starts)]
    return tuple(found)


def _starts(constraint: Constraint) -> list[Stack] | None:
    """The alternatives that a constraint stands for, or None if it matches characters itself."""
    match constraint:
        case Text(""):
            return [()]
        case Sequence(items):
            return [items]
        case Choice(options):
            return [(option,) for option in options]
        case Derived():
            return [(constraint.expand(),)]
        case Repeat(_, _, 0):
            return [()]
        case Repeat(item, 0, None):
            return [(), (item, constraint)]
        case Repeat(item, least, most):
            again = (item, Repeat(item, max(least - 1, 0), most and most - 1))
            return [again] if least else [(), again]
    return None
