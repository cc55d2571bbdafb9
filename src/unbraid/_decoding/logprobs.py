"""Works out which of a reply's tokens belong to its answer, and so have their logprob shown."""

from collections import deque

from unbraid._events import Logprob


class AnswerLogprobs:
    """Keeps each token's logprob until the parser has said what the token's text is."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[int, Logprob]] = deque()
        """The tokens, each with the place in the raw reply where its text starts."""
        self._place = 0

    def restart_at(self, place: int) -> None:
        """A new request goes on from here, so any token that was written after it is void."""
        self._waiting = deque(one for one in self._waiting if one[0] < place)
        self._place = place

    def add(self, token: Logprob) -> None:
        """Keep the request's next token."""
        self._waiting.append((self._place, token))
        self._place += len(token.text)

    def take(self, raw: str, text: str) -> list[Logprob]:
        """The tokens that hold this answer text, which the parser has just found in `raw`."""
        start = raw.rfind(text) if self._waiting else 0
        start = start if start >= 0 else len(raw) - len(text)  # An escape was taken out of it.
        taken = []
        while self._waiting and self._waiting[0][0] < start + len(text):
            place, token = self._waiting.popleft()
            if place >= start or place + len(token.text) > start:
                taken.append(token)
        return taken
