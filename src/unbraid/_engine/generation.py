"""`Generation`: the raw stream that `Engine.generate` returns."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from unbraid._decoding.requests import Chunk, Request
from unbraid._engine.queue import Queue
from unbraid._events import Error, Event, Reading, Token
from unbraid._streams import Stream
from unbraid._transformers import EscapedToken


class Generation(Stream):
    """Raw `token` events, then one `usage` or `error`."""

    def __init__(self, queue: Queue, request: Request) -> None:
        super().__init__(_events(queue, _Relay(request)))
        self.format = replace(request.prompt.format, thinking_forced_open=False)
        """How to parse this stream. If the prompt opened reasoning, the stream has that marker."""


class _Relay:
    """The machine that passes one request's chunks on as they are."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._events: list[Event] = []
        tags = request.prompt.format.reasoning
        self._opening = tags.open_tag if tags and request.prompt.thinking_forced_open else ""

    def start(self) -> Request:
        return self._request

    def feed(self, chunk: Chunk | Error) -> Request | None:
        if isinstance(chunk, Error):
            self._events.append(chunk)
            return None
        self._events += [chunk.logprob] if chunk.logprob else []
        self._events += [self._token(text) for text in (self._opening, chunk.text) if text]
        self._opening = ""
        if chunk.usage.finish_reason:
            self._events.append(chunk.usage)
            return None
        return self._request

    def _token(self, text: str) -> Token:
        escaped = self._request.prompt.format.escaped
        return EscapedToken(text, escaped) if escaped else Token(text)

    def note(self, reading: Reading) -> None:
        self._events.append(reading)

    def take(self) -> list[Event]:
        events, self._events = self._events, []
        return events


async def _events(queue: Queue, relay: _Relay) -> AsyncGenerator[Event, None]:
    async with aclosing(queue.run(relay)) as batches:
        async for events in batches:
            for event in events:
                yield event
