"""Keeps llama.cpp from filling the tab's memory with old prompts.

When a request keeps less than half of the cached text, llama.cpp first copies the whole cache
aside. Those copies may grow to 8 GB, and wllama has no setting for that. So past an allowance, the
cache is cut down beforehand, by requests that each keep more than half. One costs about a token.
"""

from collections.abc import Iterator
from os.path import commonprefix

_ALLOWANCE_BYTES = 32 << 20
_CHARS_PER_TOKEN = 3
_KEPT = 0.65
_SMALL_CHARS = 120


class Unwinding:
    """Follows what the cache holds."""

    def __init__(self, bytes_per_token: int) -> None:
        self.cached = ""
        """Text that is surely cached. A request that is cancelled early may have added to it."""
        self._allowance = _ALLOWANCE_BYTES // max(bytes_per_token, 1) * _CHARS_PER_TOKEN

    def steps_before(self, prompt: str) -> Iterator[str]:
        """The prompts to send first."""
        shared = commonprefix([self.cached, prompt])
        if len(shared) < len(self.cached) * _KEPT and len(self.cached) <= self._allowance:
            self._allowance -= len(self.cached)
            self.cached = shared
        while len(self.cached) * _KEPT > max(len(shared), _SMALL_CHARS):
            self.cached = self.cached[: int(len(self.cached) * _KEPT)]
            yield self.cached
        self.cached = shared
