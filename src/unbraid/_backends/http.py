"""Streams an HTTP response: with `fetch` in a browser, and with HTTPX elsewhere."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from unbraid._browser import IN_BROWSER, BridgeError, Job

_CONNECT_SECONDS = 10
_SILENT_SECONDS = 600


class NetworkError(Exception):
    """The connection could not be made, or broke."""


class Http:
    """Requests to one server. The first item of a response is its status; the rest is its text."""

    def __init__(self, headers: dict[str, str]) -> None:
        self._headers = headers
        self._client: Any = None

    async def send(self, url: str, body: Any = None) -> AsyncGenerator[Any, None]:
        """GET, or POST a JSON body."""
        responses = self._fetch(url, body) if IN_BROWSER else self._httpx(url, body)
        async with aclosing(responses):
            async for item in responses:
                yield item

    async def close(self) -> None:
        """Close the connections."""
        if self._client:
            await self._client.aclose()

    async def _fetch(self, url: str, body: Any) -> AsyncGenerator[Any, None]:
        job = Job("http.send", {"url": url, "headers": self._headers, "body": body})
        try:
            async with aclosing(job.reports()) as items:
                async for item in items:
                    yield item
        except BridgeError as error:
            raise NetworkError(str(error)) from None

    async def _httpx(self, url: str, body: Any) -> AsyncGenerator[Any, None]:
        import httpx

        # Prompts go to the server that was named, and not to a proxy from the environment.
        self._client = self._client or httpx.AsyncClient(
            headers=self._headers,
            timeout=httpx.Timeout(_SILENT_SECONDS, connect=_CONNECT_SECONDS),
            transport=httpx.AsyncHTTPTransport(limits=httpx.Limits(max_keepalive_connections=0)),
        )
        try:
            async with self._client.stream("POST" if body else "GET", url, json=body) as response:
                yield response.status_code
                async for text in response.aiter_text():
                    yield text
        except (httpx.HTTPError, httpx.InvalidURL, httpx.StreamError) as error:
            raise NetworkError(str(error) or type(error).__name__) from None
