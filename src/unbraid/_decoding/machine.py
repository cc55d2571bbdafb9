"""Lets the engine drive a generator of requests."""

from unbraid._decoding.attempt import Steps
from unbraid._decoding.requests import Chunk, Request
from unbraid._events import Error, Reading


class StepMachine:
    """Call `start`, and then `feed` with the next chunk of the request that was last returned.

    Each returns the same request if it wants more of it, another one, or None at the end.
    """

    def __init__(self, steps: Steps[None]) -> None:
        self._steps = steps

    def start(self) -> Request | None:
        """The first request."""
        return next(self._steps, None)

    def feed(self, chunk: Chunk | Error) -> Request | None:
        """Take a chunk, and return the request whose chunk is wanted next."""
        try:
            return self._steps.send(chunk)
        except StopIteration:
            return None

    def note(self, reading: Reading) -> None:
        """The backend has read more of a prompt."""
