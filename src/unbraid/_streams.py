"""A stream of events that stops its source when the loop over it is left."""

import asyncio
import weakref
from collections.abc import AsyncGenerator, Awaitable

from unbraid._events import Event


class Stream:
    """An async iterator of events.

    A plain async generator stays open after a `break` for as long as a variable refers to it. Here
    each `async for` gets a generator of its own, to which nothing else refers. Python finalises
    that one when the loop is left, and it then closes the source.
    """

    def __init__(self, events: AsyncGenerator[Event, None]) -> None:
        self._events = events
        self._closing = asyncio.Lock()
        self._loop: weakref.ref[AsyncGenerator[Event, None]] | None = None

    @property
    def is_left(self) -> bool:
        """Whether the loop over it was left. That is known at once, while closing takes time."""
        return self._loop is not None and self._loop() is None

    def __aiter__(self) -> AsyncGenerator[Event, None]:
        loop = self._looped()
        self._loop = weakref.ref(loop)
        return loop

    def __anext__(self) -> Awaitable[Event]:
        return anext(self._events)

    async def aclose(self) -> None:
        """Stop the stream."""
        async with self._closing:
            await self._events.aclose()

    async def _looped(self) -> AsyncGenerator[Event, None]:
        try:
            async for event in self._events:
                yield event
        finally:
            await self.aclose()
