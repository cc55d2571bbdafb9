"""The one thing that every backend does: continue a prompt."""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from unbraid._events import Error, Token, Usage

Raw = AsyncGenerator[Token | Usage | Error, None]


@dataclass(frozen=True)
class Request:
    """A prompt, and the limits on what follows it."""

    prompt: str
    sampling: Mapping[str, float] = field(default_factory=dict)
    stop: Sequence[str] = ()
    preserved_tokens: Sequence[str] = ()
    grammar: str | None = None
    doubt_grammar: bool = False
    """The grammar is the caller's, and so may be wrong."""
    json_schema: Mapping[str, Any] | None = None
    halt: Callable[[], bool] | None = None
    """Asked after each token. True ends the stream with a `usage` whose reason is "halted"."""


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
    steerable: bool = True
    """It obeys grammars, and goes on from any prompt."""


class Backend(Protocol):
    """Runs a model. `Engine` sends it one request at a time."""

    def complete(self, request: Request) -> Raw:
        """Tokens, then one `usage` or `error`. Closing the stream stops the work."""

    async def close(self) -> None:
        """Free the model, and end any request with an `error`."""
