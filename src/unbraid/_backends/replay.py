"""The backend that plays given outputs, whatever it is asked."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from unbraid._backends.protocol import Raw
from unbraid._decoding.requests import Chunk, Request
from unbraid._events import Error, Logprob, Usage

Piece = str | Usage | Error
Output = str | Sequence[Piece]
CHARS_PER_TOKEN = 4


class Replay:
    """Plays one output for each request."""

    def __init__(
        self, outputs: Iterable[Output], context: int, chunk_size: int = CHARS_PER_TOKEN
    ) -> None:
        self.prompts: list[str] = []
        self._outputs = iter(outputs)
        self._context = context
        self._chunk_size = chunk_size

    async def complete(self, request: Request) -> Raw:
        """Chunks, up to one with a finish reason or an `error`."""
        size = await self.count_tokens(request.text)
        usage = Usage(size, finish_reason="")
        if size >= self._context:
            message = f"The prompt is too long: {size} tokens, in a context of {self._context}."
            yield Error(message, recoverable=True, prompt_tokens=size)
            return
        limit = request.sampling.get("max_tokens")
        for piece in self._pieces(request, size) if limit != 0 else ():
            await asyncio.sleep(0)
            if not isinstance(piece, str):
                yield piece if isinstance(piece, Error) else Chunk("", piece)
                return
            if usage.output_tokens == limit:
                yield Chunk("", replace(usage, finish_reason="length"))
                return
            usage = replace(usage, output_tokens=usage.output_tokens + 1)
            yield Chunk(piece, usage, _certain(piece, request.logprobs))
        yield Chunk("", replace(usage, finish_reason="stop"))

    async def count_tokens(self, text: str, images: Sequence[str] = ()) -> int:
        """The length of a prompt. An image counts only as its marker."""
        return len(text) // CHARS_PER_TOKEN

    async def close(self) -> None:
        """Drop the outputs that are left."""
        self._outputs = iter(())

    def _pieces(self, request: Request, size: int) -> Iterator[Piece]:
        output = self._next_output(request)
        return self._cut(output) if isinstance(output, str) else iter(output)

    def _next_output(self, request: Request) -> Output:
        self.prompts.append(request.prompt.text)
        return next(
            self._outputs, [Error(f"No output is left for generation {len(self.prompts)}.")]
        )

    def _cut(self, text: str) -> Iterator[Piece]:
        step = self._chunk_size
        return (text[start : start + step] for start in range(0, len(text), step))


def _certain(text: str, top: int | None) -> Logprob | None:
    """The logprob of a token whose probability is 1."""
    token = Logprob(text, 0.0, text.encode())
    return None if top is None else replace(token, top=(token,)[:top])
