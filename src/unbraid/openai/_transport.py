"""Hands the SDK's HTTP requests to the routes, in place of a socket."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from weakref import WeakSet

import httpx2

from unbraid.openai._completion import Chunks
from unbraid.openai._errors import ApiError, Json
from unbraid.openai._routes import Routes

BASE_URL = "http://unbraid.invalid/v1/"
"""No host can have this name, so whatever goes round the transport reaches nobody."""
_TIMED_OUT = "The model did not answer in time."


class Transport(httpx2.AsyncBaseTransport):
    """Answers every request in this process, whatever its host."""

    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self._streams: WeakSet[_EventStream] = WeakSet()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        """Answer a request. A stream waits for its first chunk, as a refusal needs a status."""
        path, body = request.url.path.removeprefix("/v1/"), await request.aread()
        seconds = request.extensions.get("timeout", {}).get("read")
        try:
            async with asyncio.timeout(seconds):
                answer = await self._routes.answer(request.method, path, body)
                if isinstance(answer, dict):
                    return _response(200, answer)
                events = _EventStream(await anext(answer), answer, seconds)
        except ApiError as error:
            return _response(error.status, error.body)
        except TimeoutError:
            raise httpx2.ReadTimeout(_TIMED_OUT) from None
        self._streams.add(events)
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, stream=events)

    async def aclose(self) -> None:
        """Stop the streams that are still open."""
        for stream in list(self._streams):
            await stream.aclose()


class _EventStream(httpx2.AsyncByteStream):
    """Chunks as server-sent events. Closing it stops the model, even while another task reads."""

    def __init__(self, first: Json, rest: Chunks, seconds: float | None) -> None:
        self._first = first
        self._rest = rest
        self._seconds = seconds
        self._reading = asyncio.Lock()
        self._deadline: asyncio.Timeout | None = None
        """The timeout of the read in progress. Closing the stream makes it expire at once."""
        self._has_ended = False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunk: Json | None = self._first
        while chunk and not self._has_ended:
            yield b"data: %b\n\n" % _encoded(chunk)
            chunk = await self._next()
        if not self._has_ended:
            self._has_ended = True  # The SDK iterates once more, to drain the connection.
            yield b"data: [DONE]\n\n"

    async def aclose(self) -> None:
        self._has_ended = True
        if self._deadline:
            with suppress(RuntimeError):  # It has expired already.
                self._deadline.reschedule(0)
        async with self._reading:
            await self._rest.aclose()

    async def _next(self) -> Json | None:
        try:
            async with self._reading, asyncio.timeout(self._seconds) as self._deadline:
                return await anext(self._rest, None)
        except ApiError as error:
            return error.body
        except TimeoutError:
            if self._has_ended:
                return None
            raise httpx2.ReadTimeout(_TIMED_OUT) from None
        finally:
            self._deadline = None


def _response(status: int, body: Json) -> httpx2.Response:
    return httpx2.Response(
        status, headers={"content-type": "application/json"}, content=_encoded(body)
    )


def _encoded(body: Json) -> bytes:
    """In ASCII, as an error may quote half of a surrogate pair."""
    return json.dumps(body).encode()
