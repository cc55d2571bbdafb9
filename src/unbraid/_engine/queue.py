"""The queue in front of a backend, and the one loop that drives a machine against it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Protocol, TypeVar

from unbraid._backends.protocol import Backend, Raw
from unbraid._decoding.requests import Chunk, Request
from unbraid._events import Error, Reading
from unbraid._templates.prompt import Prompt

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")
_CLOSED = "The engine is closed. Load the model again."


class Machine(Protocol[T_co]):
    """Gives requests and takes chunks, as `Decoder` does."""

    def start(self) -> Request | None:
        """The first request."""

    def feed(self, chunk: Chunk | Error) -> Request | None:
        """The same request for more of it, another one, or None at the end."""

    def note(self, reading: Reading) -> None:
        """The backend has read more of a prompt."""

    def take(self) -> T_co:
        """What there is to show since the last call."""


class Queue:
    """Lets one machine at a time use the backend. Machines that name different slots run together.

    A machine runs in a task of its own, and its output is buffered until it is read. So a slow
    reader never holds the backend, and may even await another generation from inside its loop.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._locks: dict[int | None, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._warming: asyncio.Task[None] | None = None
        self._is_closed = False

    async def run(self, machine: Machine[T], slot: int | None = None) -> AsyncGenerator[T, None]:
        """Run a machine when its turn comes, ahead of any warming. Closing this stops it."""
        self._stop_warming()
        # Each output is put in a list of its own, so that an empty list can mark the end.
        made: asyncio.Queue[list[T]] = asyncio.Queue()
        task = asyncio.ensure_future(
            self._drive(machine, slot, lambda item: made.put_nowait([item]))
        )
        task.add_done_callback(lambda _: made.put_nowait([]))
        try:
            while items := await made.get():
                yield items[0]
            task.result()
        finally:
            if task.cancel():
                await asyncio.wait([task])

    async def count_tokens(self, text: str, images: Sequence[str] = ()) -> int | Error:
        """The length of a prompt."""
        self._stop_warming()
        async with self._locks[None]:
            if self._is_closed:
                return Error(_CLOSED)
            return await self.backend.count_tokens(text, images)

    def warm(self, prompt: Prompt) -> "asyncio.Task[None]":
        """Read the start of a prompt into the cache in the background. Any request cancels this."""
        self._stop_warming()
        self._warming = asyncio.ensure_future(self._read(prompt))
        return self._warming

    async def close(self) -> None:
        """Free the model. A machine that is running gets an `error`."""
        self._is_closed = True
        self._stop_warming()
        await self.backend.close()

    async def _drive(
        self, machine: Machine[T], slot: int | None, show: Callable[[T], None]
    ) -> None:
        async with self._locks[slot]:
            wanted = machine.start()
            while request := wanted:
                async with aclosing(self._complete(replace(request, slot=slot))) as chunks:
                    while wanted is request:
                        chunk = await anext(chunks)
                        if isinstance(chunk, Reading):
                            machine.note(chunk)
                        else:
                            wanted = machine.feed(chunk)
                        show(machine.take())
            show(machine.take())

    async def _read(self, prompt: Prompt) -> None:
        request = Request(prompt, "", {"max_tokens": 0})
        async with self._locks[None], aclosing(self._complete(request)) as chunks:
            async for _ in chunks:
                pass

    def _complete(self, request: Request) -> Raw:
        return _refusal() if self._is_closed else self.backend.complete(request)

    def _stop_warming(self) -> None:
        if self._warming:
            self._warming.cancel()
            self._warming = None


async def _refusal() -> Raw:
    yield Error(_CLOSED)
