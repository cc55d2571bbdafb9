"""The SDK's client, with streams that stop the model when the loop over them is left."""

from collections.abc import AsyncIterator
from typing import Any, TypeVar, get_args, get_origin

from openai import AsyncOpenAI, AsyncStream

from unbraid._errors import UsageError

T = TypeVar("T")


class Client(AsyncOpenAI):
    """An `AsyncOpenAI` that returns a `_ClosingStream` wherever the SDK would return its own."""

    async def request(self, *args: Any, stream_cls: Any = None, **options: Any) -> Any:
        """Send a request. The SDK calls this for every endpoint."""
        if get_origin(stream_cls) is AsyncStream:
            stream_cls = _ClosingStream[get_args(stream_cls)]  # type: ignore[misc]
        return await super().request(*args, stream_cls=stream_cls, **options)


class _ClosingStream(AsyncStream[T]):
    """A stream that closes itself after a `break`.

    The SDK's own stream stays open then. A remote server hardly minds, but a local model would
    write on to the end of its reply while the next request waited.
    """

    _reads = 0
    _was_left = False

    async def __anext__(self) -> T:
        if self._was_left:
            raise UsageError(
                "This stream was stopped when the loop over it was left. Read it in one loop, or "
                "take single chunks with anext(stream)."
            )
        self._reads += 1
        return await super().__anext__()

    async def __aiter__(self) -> AsyncIterator[T]:
        while (chunk := await anext(self, None)) is not None:
            reads = self._reads
            try:
                yield chunk
            except GeneratorExit:
                # This runs a moment after the `break`. If a second loop has read on by then, the
                # program has only looked at the first chunks, and still wants the rest.
                if reads == self._reads:
                    self._was_left = True
                    await self.close()
                raise
