"""llama.cpp's completion protocol, which wllama and llama-server share."""

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, Protocol

from unbraid._backends.protocol import ModelInfo, Raw
from unbraid._decoding.gbnf import to_gbnf
from unbraid._decoding.requests import Chunk, Request
from unbraid._errors import UsageError
from unbraid._events import Error, Logprob, Reading, Usage
from unbraid._parsing.format import Format
from unbraid._templates.images import IMAGE_MARKER
from unbraid._templates.prompt import Prompt

Chunks = AsyncGenerator[dict[str, Any], None]
_TOO_LONG = re.compile(r"\((\d+) tokens\).*context size \((\d+) tokens\)")
_SPARE_IMAGES = 4
"""How many images stay decoded, beside those of the latest prompt."""


class BackendError(Exception):
    """A request failed."""

    def __init__(self, message: str, *, recoverable: bool) -> None:
        super().__init__(message)
        self.recoverable = recoverable


class Transport(Protocol):
    """The way to a running llama.cpp."""

    def chunks(self, body: dict[str, Any]) -> Chunks:
        """The response to a completion request. It may raise `BackendError`."""

    async def image_marker(self) -> str:
        """Get ready for images, and give the text that stands for one."""

    async def close(self) -> None:
        """Free the model or the connection."""


class LlamaBackend:
    """The backend for llama.cpp, wherever it runs."""

    def __init__(self, transport: Transport, info: ModelInfo) -> None:
        self.transport = transport
        self._info = info
        self._jpegs: dict[str, str] = {}
        """The images of recent prompts as base64, by their URLs. They are decoded only once."""

    async def complete(self, request: Request) -> Raw:
        """Chunks, up to one with a finish reason or an `error`."""
        end: Chunk | Error = Error(
            "The stream was cut off before the reply ended. Try again.", True
        )
        try:
            async with aclosing(self._response(request)) as response:
                async for data in response:
                    chunk = _chunk(data, request.logprobs)
                    if isinstance(chunk, Chunk) and chunk.usage.finish_reason:
                        end = chunk
                    else:
                        yield chunk
        except BackendError as error:
            end = _explained(error)
        yield end

    async def count_tokens(self, text: str, images: Sequence[str] = ()) -> int | Error:
        """The length of a prompt.

        wllama has no call for that. But llama.cpp refuses a prompt that is too long before it
        reads any, and says how long it is. So the text is padded with a known number of tokens.
        """
        padding = self._info.context + 1
        if self._info.eos_token:
            padded = Prompt(text + self._info.eos_token * padding, Format(), tuple(images))
            async with aclosing(self.complete(Request(padded, "", {"max_tokens": 0}))) as chunks:
                if isinstance(end := await anext(chunks), Error):
                    return end if end.prompt_tokens is None else end.prompt_tokens - padding
        return len(text.encode())

    async def close(self) -> None:
        """Free the model or the connection."""
        await self.transport.close()

    def body_of(self, request: Request) -> dict[str, Any]:
        """The JSON body of a request, without its images."""
        grammar = request.constraint and to_gbnf(request.constraint)
        return {
            "prompt": self._without_bos(request.text),
            "stream": True,
            "cache_prompt": True,
            "stop": list(request.stop),
            "preserved_tokens": list(request.preserved_tokens),
            "timings_per_token": True,
            **request.sampling,
            **({"grammar": grammar} if grammar else {}),
            **({} if request.logprobs is None else {"n_probs": max(request.logprobs, 1)}),
            **({"return_progress": True} if request.report_reading else {}),
        }

    async def _response(self, request: Request) -> Chunks:
        async with aclosing(self.transport.chunks(await self._whole_body(request))) as chunks:
            async for chunk in chunks:
                yield chunk

    async def _whole_body(self, request: Request) -> dict[str, Any]:
        body, images = self.body_of(request), request.prompt.images
        if images:
            files = await self._files(images)
            text = body["prompt"].replace(
                IMAGE_MARKER, await self.transport.image_marker(), len(images)
            )
            body["prompt"] = {"prompt_string": text, "multimodal_data": files}
        return body

    async def _files(self, images: Sequence[str]) -> list[str]:
        """Each image as a small, upright JPEG in base64.

        llama.cpp reads neither WebP nor EXIF, and would hold a photo at its full size.
        """
        from unbraid._images.reading import read_image

        known, side = dict(self._jpegs), self._info.image_side
        for number, url in enumerate(images, 1):
            name = f"Image {number} of the prompt"
            try:
                jpeg = known.pop(url, "") or await read_image(url, name, side)
            except UsageError as error:
                raise BackendError(str(error), recoverable=True) from None
            known[url] = jpeg.rpartition(",")[2]
        self._jpegs = dict(list(known.items())[-len(images) - _SPARE_IMAGES :])
        return [known[url] for url in images]

    def _without_bos(self, text: str) -> str:
        return text.removeprefix(self._info.bos_token) if self._info.adds_bos else text


def message_of(error: Any) -> str:
    """The text of a response's `error`, which is an object or a string."""
    return str(error.get("message", error) if isinstance(error, dict) else error)


def _chunk(data: dict[str, Any], top: int | None) -> Chunk | Reading:
    if data.get("error"):
        raise BackendError(message_of(data["error"]), recoverable=True)
    try:
        if progress := data.get("prompt_progress"):
            return Reading(*(progress[key] - progress["cache"] for key in ("processed", "total")))
        choice, timings = (data.get("choices") or [{}])[0], data.get("timings") or {}
        cached = max(int(timings.get("cache_n") or 0), 0)
        usage = Usage(
            prompt_tokens=cached + int(timings.get("prompt_n") or 0),
            cached_tokens=cached,
            output_tokens=int(timings.get("predicted_n") or 0),
            prefill_ms=float(timings.get("prompt_ms") or 0),
            decode_ms=float(timings.get("predicted_ms") or 0),
            finish_reason=choice.get("finish_reason") or "",
        )
        tokens = (choice.get("logprobs") or {}).get("content")
        logprob = _logprob(tokens[0], top) if tokens else None
        return Chunk("" + (choice.get("text") or ""), usage, logprob)
    except (AttributeError, TypeError, ValueError, LookupError):
        message = f"The response is not llama.cpp's: {data!r:.200}"
        raise BackendError(message, recoverable=True) from None


def _logprob(token: dict[str, Any], top: int | None) -> Logprob:
    likeliest = tuple(_logprob(other, 0) for other in token.get("top_logprobs", ())[:top])
    return Logprob(token["token"], token["logprob"], bytes(token.get("bytes") or ()), likeliest)


def _explained(error: BackendError) -> Error:
    if match := _TOO_LONG.search(str(error)):
        return Error(
            f"The prompt is too long: it has {int(match[1]):,} tokens and the context holds "
            f"{int(match[2]):,}. Shorten it, or load the model with a larger context.",
            recoverable=True,
            prompt_tokens=int(match[1]),
        )
    return Error(str(error), error.recoverable)
