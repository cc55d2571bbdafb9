"""llama.cpp's completion protocol, which wllama and llama-server share."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Protocol

from unbraid._backends.protocol import ModelInfo, Raw, Request
from unbraid._events import Error, Token, Usage

Chunks = AsyncGenerator[dict[str, Any], None]
_TOO_LONG = re.compile(r"\((\d+) tokens\).*context size \((\d+) tokens\)")


class BackendError(Exception):
    """A request failed."""

    def __init__(self, message: str, *, recoverable: bool) -> None:
        super().__init__(message)
        self.recoverable = recoverable


class Transport(Protocol):
    """The way to a running llama.cpp."""

    def chunks(self, body: dict[str, Any]) -> Chunks:
        """The response to a completion request. It may raise `BackendError`."""

    async def close(self) -> None:
        """Free the model or the connection."""


class LlamaBackend:
    """The backend for llama.cpp, wherever it runs."""

    def __init__(self, transport: Transport, info: ModelInfo) -> None:
        self.transport = transport
        self._info = info

    def complete(self, request: Request) -> Raw:
        """Tokens, then one `usage` or `error`."""
        return events_of(self.transport.chunks(body_of(request)), request)

    async def close(self) -> None:
        """Free the model or the connection."""
        await self.transport.close()


def body_of(request: Request) -> dict[str, Any]:
    """The JSON body of a request."""
    optional = {"grammar": request.grammar, "json_schema": request.json_schema}
    return {
        "prompt": request.prompt,
        "stream": True,
        "cache_prompt": True,
        "stop": list(request.stop),
        "preserved_tokens": list(request.preserved_tokens),
        "timings_per_token": request.halt is not None,
        **request.sampling,
        **{name: value for name, value in optional.items() if value is not None},
    }


async def events_of(chunks: Chunks, request: Request) -> Raw:
    """Turn a response into events."""
    end: Usage | Error = Error("The stream was cut off before the reply ended. Try again.", True)
    try:
        async with aclosing(chunks):
            async for chunk in chunks:
                if "error" in chunk:
                    raise BackendError(str(chunk["error"].get("message")), recoverable=True)
                choice = (chunk.get("choices") or [{}])[0]
                if text := choice.get("text"):
                    yield Token(text)
                if reason := choice.get("finish_reason"):
                    end = _usage(chunk, reason)
                elif request.halt and request.halt():
                    end = _usage(chunk, "halted")
                    break
    except BackendError as error:
        end = _explained(error)
    yield end


def _usage(chunk: dict[str, Any], reason: str) -> Usage:
    timings = chunk.get("timings", {})
    cached = max(timings.get("cache_n", 0), 0)
    return Usage(
        prompt_tokens=cached + timings.get("prompt_n", 0),
        cached_tokens=cached,
        output_tokens=timings.get("predicted_n", 0),
        prefill_ms=timings.get("prompt_ms", 0.0),
        decode_ms=timings.get("predicted_ms", 0.0),
        finish_reason=reason,
    )


def _explained(error: BackendError) -> Error:
    if match := _TOO_LONG.search(str(error)):
        return Error(
            f"The prompt is too long: it has {int(match[1]):,} tokens and the context holds "
            f"{int(match[2]):,}. Shorten it, or load the model with a larger context.",
            recoverable=True,
            prompt_tokens=int(match[1]),
        )
    return Error(str(error), error.recoverable)
