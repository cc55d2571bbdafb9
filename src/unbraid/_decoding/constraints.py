"""What a stretch of a reply may be, as plain values that print, compare and hash."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import groupby
from os.path import commonprefix


@dataclass(frozen=True, eq=False)
class Constraint:
    """A set of texts. Its hash is cached, since matching looks constraints up at each character."""

    @cached_property
    def _key(self) -> tuple[object, ...]:
        return type(self), *(getattr(self, field.name) for field in fields(self))

    @cached_property
    def _hash(self) -> int:
        return hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constraint) and self._key == other._key


@dataclass(frozen=True, eq=False)
class Text(Constraint):
    """Exactly this text."""

    text: str


@dataclass(frozen=True, eq=False)
class Character(Constraint):
    """One character inside the ranges, or outside them if `negated`. A range holds both ends."""

    ranges: tuple[tuple[str, str], ...]
    negated: bool = False

    def allows(self, char: str) -> bool:
        """Whether the character is one of these."""
        return any(low <= char <= high for low, high in self.ranges) != self.negated


@dataclass(frozen=True, eq=False)
class Sequence(Constraint):
    """Each item in turn."""

    items: tuple[Constraint, ...]


@dataclass(frozen=True, eq=False)
class Choice(Constraint):
    """Any one of the options."""

    options: tuple[Constraint, ...]


@dataclass(frozen=True, eq=False)
class Repeat(Constraint):
    """The item, from `least` to `most` times."""

    item: Constraint
    least: int = 0
    most: int | None = None


@dataclass(frozen=True, eq=False)
class FreeRun(Constraint):
    """Any text and then a closer, such as a raw string and its closing tag.

    A closer ends the run only if one of the `followers` comes next, and is otherwise part of the
    text. The follower belongs to the constraint after this one. When a closer has to be written
    for the model, it is the first of `closers`.
    """

    closers: tuple[str, ...]
    followers: tuple[str, ...] = ("",)
    recent: str = ""
    """The last characters that the run has matched, in which a closer is looked for."""


@dataclass(frozen=True, eq=False)
class Derived(Constraint):
    """A constraint that is spelled out on demand, since it may be recursive or very large."""

    def expand(self) -> Constraint:
        """The same set of texts, one level further spelled out."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Members(Derived):
    """The members of an object, in any order, with `comma` between them.

    Each required or optional member comes at most once. `other` may come any number of times.
    """

    required: tuple[Constraint, ...]
    optional: tuple[Constraint, ...]
    comma: Constraint
    other: Constraint | None = None
    has_begun: bool = False

    def expand(self) -> Constraint:
        """The end, if nothing is required, or any one item and then the rest."""
        options = [] if self.required else [NOTHING]
        for item in (*self.required, *self.optional, *filter(None, [self.other])):
            rest = replace(
                self,
                required=tuple(one for one in self.required if one is not item),
                optional=tuple(one for one in self.optional if one is not item),
                has_begun=True,
            )
            options.append(sequence(self.comma if self.has_begun else "", item, rest))
        return choice(*options)


NOTHING: Constraint = Sequence(())
ANY_CHARACTER = Character((), negated=True)
ANYTHING = Repeat(ANY_CHARACTER)


def sequence(*items: Constraint | str) -> Constraint:
    """A `Sequence`, in which a string stands for its `Text`."""
    kept = tuple(Text(item) if isinstance(item, str) else item for item in items if item != "")
    return kept[0] if len(kept) == 1 else Sequence(kept)


def choice(*options: Constraint | str) -> Constraint:
    """A `Choice`, in which a string stands for its `Text`."""
    kept = tuple(dict.fromkeys(map(sequence, options)))
    return kept[0] if len(kept) == 1 else Choice(kept)


def optional(*items: Constraint | str) -> Constraint:
    """The items, or nothing."""
    return choice(NOTHING, sequence(*items))


def one_of(texts: Iterable[str]) -> Constraint:
    """Any of the texts, as a tree, so that a long list is quick to match."""
    ordered = sorted(set(texts))
    if len(ordered) < 2:
        return choice(*ordered)
    shared = commonprefix(ordered)
    groups = groupby((text[len(shared) :] for text in ordered), lambda text: text[:1])
    return sequence(shared, choice(*(one_of(group) for _, group in groups)))


def characters(members: str, *ranges: str, negated: bool = False) -> Character:
    """One character of `members` or of the ranges. A range is its two ends, such as `"az"`."""
    pairs = [(char, char) for char in members] + [(ends[0], ends[1]) for ends in ranges]
    return Character(tuple(pairs), negated)
