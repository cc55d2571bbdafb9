"""llama.cpp's embedding protocol, which wllama and llama-server share."""

import re
from collections.abc import Sequence
from typing import Any, Protocol

from unbraid._backends.llama import BackendError

Vector = list[float]
_TOO_LONG = re.compile(r"\((\d+) tokens\).*?(exceeds)? the .*size\W+(\d+)")


class Transport(Protocol):
    """The way to a running llama.cpp that embeds."""

    async def embeddings(self, body: dict[str, Any]) -> Any:
        """The response to an embedding request. It may raise `BackendError`."""

    async def close(self) -> None:
        """Free the model or the connection."""


class PastWindowError(BackendError):
    """llama.cpp refused a text for its length, before it read any of it."""

    def __init__(self, message: str, tokens: int, window: int) -> None:
        super().__init__(message, recoverable=True)
        self.tokens = tokens
        self.window = window


async def vectors_of(transport: Transport, inputs: Sequence[Any]) -> list[Vector]:
    """A unit-length vector for each input: a text, or a list of texts and token ids."""
    try:
        response = await transport.embeddings({"input": list(inputs), "embd_normalize": 2})
    except BackendError as error:
        if not (match := _TOO_LONG.search(str(error))):
            raise
        # A model with a cache keeps one place free, and its refusal says "exceeds".
        raise PastWindowError(str(error), int(match[1]), int(match[3]) - bool(match[2])) from None
    try:
        by_index = {item["index"]: item["embedding"] for item in response["data"]}
        return [list(map(float, by_index[index])) for index in range(len(inputs))]
    except (TypeError, ValueError, LookupError):
        message = f"The response is not llama.cpp's: {response!r:.200}"
        raise BackendError(message, recoverable=True) from None


async def measure(transport: Transport, text: str, limit: int) -> tuple[int, int]:
    """The tokens of a text and of the window, which is at most `limit`.

    wllama has no call for either, and a server does not say how large its batch is. But a refusal
    names both. So the text is padded with a known number of tokens until it is refused.
    """
    padding = [0] * (limit + 1)
    try:
        await vectors_of(transport, [[text, *padding]])
    except PastWindowError as refusal:
        return refusal.tokens - len(padding), refusal.window
    message = "This llama.cpp cuts a text that is too long, where it should refuse it. Upgrade it."
    raise BackendError(message, recoverable=False)
