"""A stream of events that stops its source when the loop over it is left."""

import asyncio
import weakref
from collections.abc import AsyncGenerator, Awaitable

from unbraid._errors import UsageError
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
        self._open_loops = 0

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
        """Stop the stream. To stop one that another task is reading, cancel that task instead."""
        async with self._closing:
            try:
                await self._events.aclose()
            except RuntimeError as error:
                if "already running" not in str(error):
                    raise
                raise UsageError(
                    "This stream is being read, and so cannot be closed from outside its loop. "
                    "Leave that loop, or cancel the task that runs it."
                ) from None

    async def _looped(self) -> AsyncGenerator[Event, None]:
        """One loop's events. Python finalises it a moment after a `break`, and not at once.

        So a second loop may start while the source is being closed, and then waits for that. Or it
        may start before the closing does, and then takes the source over.
        """
        self._open_loops += 1
        try:
            async with self._closing:
                pass
            async for event in self._events:
                yield event
        finally:
            self._open_loops -= 1
            if not self._open_loops:
                await self.aclose()
