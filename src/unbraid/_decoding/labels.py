"""Works out how likely a model is to write each of some labels.

The labels are searched as a tree of tokens, the likeliest branch first. One request gives the
probabilities of all the tokens that may follow a text, so labels of one token cost one request.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from unbraid._decoding.attempt import Attempt, Steps
from unbraid._decoding.constraints import one_of
from unbraid._decoding.demands import Demands
from unbraid._decoding.machine import StepMachine
from unbraid._events import Error, Logprob
from unbraid._templates.prompt import Prompt

QUOTE = '"'
_TOLERANCE = 0.005
"""The search ends when the open branches could move no probability by more than this."""
_TOP_TOKENS, _MOST_TOP_TOKENS = 64, 1024
"""How many tokens a request lists at first, and if one that it left out could still matter."""


@dataclass(frozen=True)
class _Branch:
    """Labels that start alike."""

    start: bytes
    labels: tuple[bytes, ...]
    probability: float
    """The probability that the model writes the start."""
    share: float = 1.0
    """The part of it that may go to these labels. It is less than 1 if other labels took some."""
    counted: frozenset[bytes] = frozenset()
    """The next tokens that an earlier request has listed."""

    @property
    def most(self) -> float:
        """The most probability that these labels can still gain."""
        return self.probability * self.share


class LabelMachine(StepMachine):
    """Scores labels after a prompt that ends in an opening quote."""

    def __init__(self, prompt: Prompt, labels: Sequence[str]) -> None:
        self.result: list[float] | Error | None = None
        super().__init__(self._run(Attempt(prompt, Demands(), None, False, True), labels))

    def take(self) -> None:
        """There is nothing to show before the result."""

    def _run(self, attempt: Attempt, labels: Sequence[str]) -> Steps[None]:
        probabilities = yield from label_probabilities(attempt, "", labels, QUOTE)
        self.result = attempt.cut_off if isinstance(attempt.cut_off, Error) else probabilities


def label_probabilities(
    attempt: Attempt, before: str, labels: Sequence[str], closer: str
) -> Steps[list[float] | None]:
    """The probability that each label, and then `closer`, follows the text `before`.

    The probabilities are scaled to sum to 1.
    None if the model spells a label's character in several tokens, since no request can start
    inside a character.
    """
    tally = _Tally(labels, closer)
    branches = [_Branch(b"", tuple(tally.found), 1.0)]
    while sum(branch.most for branch in branches) > _TOLERANCE * tally.total:
        branches.sort(key=lambda branch: branch.most)
        branch = branches.pop()
        try:
            start = branch.start.decode()
        except UnicodeDecodeError:
            return None
        rests = one_of(label.decode()[len(start) :] for label in branch.labels)
        top = _MOST_TOP_TOKENS if branch.counted else _TOP_TOKENS
        if not (token := (yield from attempt.peek(before + start, rests, top))):
            return None
        branches += tally.split(branch, token)
    tally.share_out(branch for branch in branches if not branch.counted)
    return (
        [probability / tally.total for probability in tally.found.values()] if tally.total else None
    )


class _Tally:
    """The probability that has been traced to each label."""

    def __init__(self, labels: Sequence[str], closer: str) -> None:
        self._closer = closer.encode()
        # A label that is the start of another is only whole with its closer.
        self._closed = {
            (label + closer).encode()
            for label, following in zip(sorted(labels), sorted(labels)[1:], strict=False)
            if following.startswith(label)
        }
        closed = ((label + closer).encode() for label in labels)
        self.found = {
            one if one in self._closed else one.removesuffix(self._closer): 0.0 for one in closed
        }

    @property
    def total(self) -> float:
        return sum(self.found.values())

    def split(self, branch: _Branch, token: Logprob) -> list[_Branch]:
        """Count the labels that a token completes, and return the branches that go on."""
        probabilities = {
            one.bytes: math.exp(one.logprob) for one in (token, *token.top) if one.bytes
        }
        branches, completed, begun = [], set(), set()
        for piece, probability in probabilities.items():
            start = branch.start + piece
            ended = [label for label in branch.labels if self._completes(start, label)]
            going_on = [one for one in branch.labels if one.startswith(start) and one not in ended]
            completed.update(ended)
            begun.update(going_on)
            if piece not in branch.counted:
                for label in ended:
                    self.found[label] += branch.probability * probability
                if going_on:
                    branches.append(
                        _Branch(start, tuple(going_on), branch.probability * probability)
                    )
        # A short list may hold "b" and lack "bad". After a long one, only the labels that no listed
        # token starts are left, and the constraint finds their likeliest token.
        settled = completed | begun if branch.counted else completed
        others = tuple(label for label in branch.labels if label not in settled)
        if others and (completed or begun):  # What is not listed is less likely than what is.
            share = min(min(probabilities.values()) * len(others), 1 - sum(probabilities.values()))
            counted = branch.counted.union(probabilities)
            branches.append(
                _Branch(branch.start, others, branch.probability, max(share, 0), counted)
            )
        return branches

    def share_out(self, branches: Iterable[_Branch]) -> None:
        """Divide each branch evenly among its labels, as it is too unlikely to be searched."""
        for branch in branches:
            for label in branch.labels:
                self.found[label] += branch.probability / len(branch.labels)

    def _completes(self, text: bytes, label: bytes) -> bool:
        """Whether a text is the label, and not a longer word."""
        whole = label if label in self._closed else label + self._closer
        return text == label or text.startswith(whole)
