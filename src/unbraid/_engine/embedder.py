"""`Embedder`: turns texts into vectors that lie close together when their meanings do."""

import math
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Self

from unbraid._backends.embedding import PastWindowError, Transport, Vector, measure, vectors_of
from unbraid._backends.llama import BackendError
from unbraid._backends.protocol import ModelInfo
from unbraid._errors import GenerationError, LoadError, UsageError

_BATCH = 8
"""Texts in one request. Another caller gets its turn between two requests."""
_MAX_CHARS_PER_TOKEN = 32


class TextTooLongError(UsageError):
    """A text does not fit in an embedder's window."""

    def __init__(self, index: int, tokens: int, window: int) -> None:
        super().__init__(
            f"texts[{index}] is too long: it has at least {tokens:,} tokens, and the model's "
            f"window holds {window:,}. Split it, or use Index, which does."
        )
        self.index = index
        """The text's place in the list."""
        self.tokens = tokens
        """The text's length. Of a text that is many times too long, only the start is counted."""
        self.window = window
        """The most tokens that a text may have."""


class Embedder:
    """A model that is ready to embed. Get one from `load_embedder` or `connect_embedder`."""

    def __init__(
        self,
        transport: Transport,
        info: ModelInfo,
        name: str,
        *,
        dimensions: int,
        window: int,
        ignores_accents: bool,
    ) -> None:
        self.name = name
        """The name of the model."""
        self.dimensions = dimensions
        """How many numbers a vector has."""
        self.window = window
        """The most tokens that a text may have, as `count_tokens` counts them."""
        self.device = info.device
        """What really runs the model: "webgpu" or "cpu", or "server" for a connected one."""
        self.threads = info.threads
        """How many threads run the model."""
        self._transport = transport
        self._ignores_accents = ignores_accents
        self._is_closed = False

    @classmethod
    async def over(cls, transport: Transport, info: ModelInfo, name: str) -> Self:
        """Learn what a running model does, by trying it."""
        try:
            _, window = await measure(transport, "", info.context)
            (acute,) = await vectors_of(transport, ["é"])
            (grave,) = await vectors_of(transport, ["è"])
        except BackendError as error:
            raise LoadError(f"The model {name} cannot embed. {error}") from None
        is_same = math.dist(acute, grave) < 1e-3
        return cls(
            transport, info, name, dimensions=len(acute), window=window, ignores_accents=is_same
        )

    async def embed(self, texts: Iterable[str]) -> list[Vector]:
        """A vector of length 1 for each text. One past the window raises, and is not cut."""
        if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
            raise UsageError(f"embed takes a list of texts; got {type(texts).__name__}.")
        texts = [_checked(text, f"texts[{index}]") for index, text in enumerate(texts)]
        huge = self.window * _MAX_CHARS_PER_TOKEN
        for index, text in enumerate(texts):
            if len(text) > huge:  # Its start is enough to refuse it by.
                await self._check_fits(index, text[:huge])
        vectors = []
        for start in range(0, len(texts), _BATCH):
            batch = texts[start : start + _BATCH]
            with self._working():
                try:
                    vectors += await vectors_of(self._transport, list(map(self._normal, batch)))
                except PastWindowError:
                    for index, text in enumerate(batch, start):
                        await self._check_fits(index, text)
                    raise
        return vectors

    async def count_tokens(self, text: str) -> int:
        """The length of a text, with the tokens that the model adds. The model does not run."""
        text = self._normal(_checked(text, "text"))
        with self._working():
            return (await measure(self._transport, text, self.window))[0]

    async def close(self) -> None:
        """Free the model. An `embed` in progress raises."""
        self._is_closed = True
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _check_fits(self, index: int, text: str) -> None:
        if (tokens := await self.count_tokens(text)) > self.window:
            raise TextTooLongError(index, tokens, self.window) from None

    def _normal(self, text: str) -> str:
        """Strip accents as BERT's tokenizer does.

        llama.cpp keeps only the first part of a letter that decomposes, which loses most of each
        Korean syllable. Some builds drop Hindi's vowel signs, and others keep separate accents.
        """
        if not self._ignores_accents or text.isascii():
            return text
        parts = unicodedata.normalize("NFD", text)
        return "".join(part for part in parts if unicodedata.category(part) != "Mn")

    @contextmanager
    def _working(self) -> Iterator[None]:
        if self._is_closed:
            raise GenerationError("The embedder is closed. Load the model again.")
        try:
            yield
        except BackendError as error:
            raise GenerationError(str(error)) from None


def _checked(text: object, name: str) -> str:
    if not isinstance(text, str):
        raise UsageError(f"{name} must be a string; got {type(text).__name__}.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise UsageError(f"{name} holds half of a surrogate pair; remove it.") from None
    return text
