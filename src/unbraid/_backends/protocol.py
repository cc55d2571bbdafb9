"""The one thing that every backend does: continue a prompt."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from typing import Protocol

from unbraid._decoding.requests import Chunk, Request
from unbraid._events import Error, Reading
from unbraid._images.headers import LONGEST_SIDE

Raw = AsyncGenerator[Chunk | Reading | Error, None]


@dataclass(frozen=True)
class ModelInfo:
    """What a backend knows of its model."""

    chat_template: str
    context: int
    device: str = "cpu"
    threads: int | None = None
    bos_token: str = ""
    eos_token: str = ""
    adds_bos: bool = False
    control_tokens: frozenset[str] = frozenset()
    parameters: int = 0
    """About how many weights it has; 0 if that is not known."""
    size: int = 0
    """The bytes of its files; 0 if that is not known."""
    slots: int = 1
    """How many requests it can work on at once, each with a cache of its own."""
    obeys_constraints: bool = True
    """Whether it can be steered: it keeps to a constraint, and goes on from a partial reply."""
    supports_images: bool = False
    image_side: int = LONGEST_SIDE


class Backend(Protocol):
    """Runs a model. `Engine` sends it one request at a time for each slot."""

    def complete(self, request: Request) -> Raw:
        """Chunks, up to one with a finish reason or an `error`. Closing this stops the work."""

    async def count_tokens(self, text: str, images: Sequence[str] = ()) -> int | Error:
        """The length of a prompt, without reading it."""

    async def close(self) -> None:
        """Free the model, and end any request with an `error`."""
