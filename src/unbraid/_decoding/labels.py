"""The machine that works out how likely a model is to write each of some labels.

The labels are searched as a tree of tokens, the likeliest branch first. One request gives the
probabilities of all the tokens that may follow a text, so labels of one token cost one request.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from unbraid._decoding.attempt import Steps
from unbraid._decoding.constraints import one_of
from unbraid._decoding.requests import NO_PENALTIES, Chunk, Request
from unbraid._events import Error, Logprob, Reading
from unbraid._templates.prompt import Prompt

CLOSER = '"'
_TOLERANCE = 0.005
"""The search ends when the open branches could move no probability by more than this."""
_TOP_TOKENS = 64
_SAMPLING = {**NO_PENALTIES, "max_tokens": 1, "temperature": 0}


@dataclass(frozen=True)
class _Branch:
    """Labels that start alike."""

    start: bytes
    labels: tuple[bytes, ...]
    chance: float
    """That the model writes the start."""
    share: float = 1.0
    """How much of that may go on to these labels. Less than all, once others are ruled out."""

    @property
    def most(self) -> float:
        return self.chance * self.share


class LabelSearch:
    """Scores labels after a prompt that ends in an opening quote. It is driven as `Decoder` is."""

    def __init__(self, prompt: Prompt, labels: Sequence[str]) -> None:
        self.result: list[float] | Error | None = None
        """The probability of each label, of 1 in all. None if the model spells a label's character
        in several tokens, since no request can start inside a character."""
        self._prompt = prompt
        # A label that is the start of another is only whole with the closing quote.
        self._found = {
            (label + CLOSER * (sum(one.startswith(label) for one in labels) > 1)).encode(): 0.0
            for label in labels
        }
        self._steps = self._search()

    def start(self) -> Request | None:
        """The first request."""
        return next(self._steps, None)

    def feed(self, chunk: Chunk | Error) -> Request | None:
        """Take a chunk, and return the request whose chunk is wanted next."""
        if isinstance(chunk, Error):
            self.result = chunk
            return None
        try:
            return self._steps.send(chunk)
        except StopIteration:
            return None

    def note(self, reading: Reading) -> None:
        """No request asks for this."""

    def take(self) -> None:
        """There is nothing to show before the result."""

    def _search(self) -> Steps[None]:
        found, branches = self._found, [_Branch(b"", tuple(self._found), 1.0)]
        while sum(branch.most for branch in branches) > _TOLERANCE * sum(found.values()):
            branches.sort(key=lambda branch: branch.most)
            branch = branches.pop()
            if not (token := (yield from self._next_token(branch))):
                return
            branches += self._split(branch, token)
        for branch in branches:
            for label in branch.labels if branch.share == 1 else ():
                found[label] += branch.chance / len(branch.labels)
        if total := sum(found.values()):
            self.result = [chance / total for chance in found.values()]

    def _next_token(self, branch: _Branch) -> Steps[Logprob | None]:
        """The likeliest token that keeps to the branch, and the likeliest of all."""
        try:
            start = branch.start.decode()
        except UnicodeDecodeError:
            return None
        rests = one_of(label.decode()[len(start) :] for label in branch.labels)
        request = Request(self._prompt, start, _SAMPLING, constraint=rests, logprobs=_TOP_TOKENS)
        token = None
        while isinstance(chunk := (yield request), Chunk):
            token = token or chunk.logprob
            if chunk.usage.finish_reason:
                break
        return token

    def _split(self, branch: _Branch, token: Logprob) -> list[_Branch]:
        """Count the labels that a token completes, and return the branches that go on."""
        chances = {one.bytes: math.exp(one.logprob) for one in (token, *token.top) if one.bytes}
        branches, reached = [], set()
        for piece, chance in chances.items():
            start, going_on = branch.start + piece, []
            for label in branch.labels:
                if _completes(start, label):
                    self._found[label] += branch.chance * chance
                    reached.add(label)
                elif label.startswith(start):
                    going_on.append(label)
            if going_on:
                branches.append(_Branch(start, tuple(going_on), branch.chance * chance))
                reached.update(going_on)
        others = tuple(label for label in branch.labels if label not in reached)
        if others and reached:  # Their first tokens are less likely than any that was listed.
            share = min(min(chances.values()) * len(others), 1 - sum(chances.values()))
            branches.append(_Branch(branch.start, others, branch.chance, max(share, 0)))
        return branches


def _completes(text: bytes, label: bytes) -> bool:
    """Whether a text is the label, and not a longer word."""
    closer = CLOSER.encode()
    is_closed = label.endswith(closer) and not label.endswith(b"\\" + closer)
    return text == label or text.startswith(label if is_closed else label + closer)
