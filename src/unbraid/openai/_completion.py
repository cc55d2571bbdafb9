"""What chat and text completions share: choices that come in pieces, streamed or joined."""

import secrets
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Protocol

from unbraid._events import Event, Usage
from unbraid._streams import Stream
from unbraid.openai._errors import Json, failed, invalid
from unbraid.openai._parameters import Parameters

Chunks = AsyncGenerator[Json, None]


class Choice(Protocol):
    """Turns the events of one reply into the pieces of a streamed choice."""

    usage: Usage

    def feed(self, event: Event) -> list[Json]:
        """The pieces that can be sent now. It may raise `ApiError`."""

    def joined(self, pieces: list[Json]) -> Json:
        """The whole choice that the pieces make."""


@dataclass(frozen=True)
class Kind:
    """How an endpoint names its responses."""

    id_prefix: str
    whole: str
    chunk: str


class Completion:
    """The response to one request. A whole one is made of a stream's pieces, so the two agree."""

    def __init__(self, kind: Kind, model: str, parameters: Parameters) -> None:
        self._kind = kind
        self._head = {
            "id": new_id(kind.id_prefix),
            "created": int(time.time()),
            "model": model,
        }
        self.is_streamed = parameters.take("stream", bool)
        options = parameters.inside("stream_options")
        self._streams_usage = options.take("include_usage", bool)
        options.take("include_obfuscation", bool)  # It pads what crosses a network.
        options.finish()
        if self._streams_usage and not self.is_streamed:
            raise invalid("stream", "true, since stream_options are given", False)
        self._replies: list[tuple[Choice, Callable[[], Stream]]] = []
        self._prompt_readers: list[Choice] = []

    def add_prompt(self, replies: Sequence[tuple[Choice, Callable[[], Stream]]]) -> None:
        """Add the choices for one prompt, each with the function that starts its events."""
        self._replies += replies
        self._prompt_readers.append(replies[0][0])

    async def response(self) -> Json | Chunks:
        """The whole response, or its chunks."""
        if self.is_streamed:
            return self._chunks()
        choices = []
        for index, (choice, start) in enumerate(self._replies):
            pieces = [piece async for piece in _pieces(choice, start())]
            choices.append({"index": index, **choice.joined(pieces)})
        return self._head | {"object": self._kind.whole, "choices": choices, "usage": self._usage()}

    async def _chunks(self) -> Chunks:
        head: Json = self._head | {"object": self._kind.chunk}
        if self._streams_usage:
            head["usage"] = None
        for index, (choice, start) in enumerate(self._replies):
            async with aclosing(_pieces(choice, start())) as pieces:
                async for piece in pieces:
                    yield head | {"choices": [{"index": index, **piece}]}
        if self._streams_usage:
            yield head | {"choices": [], "usage": self._usage()}

    def _usage(self) -> Json:
        """A prompt counts once, however many choices it has."""
        read = sum(choice.usage.prompt_tokens for choice in self._prompt_readers)
        cached = sum(choice.usage.cached_tokens for choice in self._prompt_readers)
        written = sum(choice.usage.output_tokens for choice, _ in self._replies)
        return {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": cached},
        }


def new_id(prefix: str) -> str:
    """An id that nothing else has."""
    return prefix + secrets.token_hex(12)


def finish_reason(usage: Usage) -> str:
    """OpenAI's word for why a text ended."""
    if usage.finish_reason not in ("stop", "length"):
        raise failed(f"The reply was broken off ({usage.finish_reason}).")
    return usage.finish_reason


def finite(logprob: float) -> float:
    """JSON has no infinity, so OpenAI writes this for a token that has no chance."""
    return max(logprob, -9999.0)


async def _pieces(choice: Choice, events: Stream) -> Chunks:
    async with aclosing(events):
        async for event in events:
            for piece in choice.feed(event):
                yield piece
