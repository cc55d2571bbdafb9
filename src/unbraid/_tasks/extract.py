"""`extract`: a typed value out of a text."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from contextlib import aclosing
from typing import Any, TypeVar, overload

from unbraid._engine.engine import Engine
from unbraid._engine.messages import Part, checked_images, image_parts, user_message
from unbraid._engine.response import Response
from unbraid._errors import UnbraidError, UsageError
from unbraid._streams import Stream
from unbraid._tasks.batches import (
    OnProgress,
    check_engine,
    checked_instructions,
    checked_text,
    for_texts,
)
from unbraid._tasks.partial import partial_value
from unbraid._tools.answer import Answer

T = TypeVar("T")
_ROLE = "You extract data from a text."
_ABOUT_IMAGES = "Describe the image."
_LEAST_TOKENS, _TOKENS_PER_CHARACTER = 512, 2
"""These give the default `max_tokens`, so that a model that loops fails early."""


@overload
async def extract(engine: Engine, text: str, type: type[T], **options: Any) -> T: ...
@overload
async def extract(
    engine: Engine, text: Iterable[str], type: type[T], **options: Any
) -> list[T | UnbraidError]: ...
@overload
async def extract(engine: Engine, text: str | Iterable[str], type: Any, **options: Any) -> Any: ...
async def extract(
    engine: Engine,
    text: str | Iterable[str],
    type: Any,
    *,
    images: Sequence[Any] | None = None,
    on_progress: OnProgress | None = None,
    **options: Any,
) -> Any:
    """Read a value of a type, or of a JSON Schema, out of a text and any images.

    For many texts the result is a list, with the error in the place of each text that failed.
    `instructions` tell the model more of the job. The other options are those of `Engine.respond`.
    """
    extractor = _Extractor(engine, type, **options)
    parts = await image_parts(engine, checked_images(images))

    async def value_in(text: str, slot: int | None) -> Any:
        return (await extractor.response(text, parts, slot)).value

    return await for_texts(engine, text, value_in, on_progress)


def extract_stream(
    engine: Engine, text: str, type: Any, *, images: Sequence[Any] | None = None, **options: Any
) -> AsyncIterator[Any]:
    """Like `extract`, but yields the JSON value each time that it grows, and last the checked one.

    Only that last value has the type. After a refused attempt, the partial values start over.
    Leaving the loop stops the model.
    """
    return Stream(_growing_values(engine, text, type, images, options))


async def _growing_values(
    engine: Engine, text: str, type: Any, images: Sequence[Any] | None, options: dict[str, Any]
) -> AsyncGenerator[Any, None]:
    extractor = _Extractor(engine, type, **options)
    parts = await image_parts(engine, checked_images(images))
    response = extractor.response(checked_text(text), parts, None)
    written, shown = "", None
    async with aclosing(aiter(response)) as events:
        async for event in events:
            if event.kind == "retry":
                written = ""
            elif event.kind == "token":
                written += event.text
                if (value := partial_value(written, extractor.answer.decoded)) not in (None, shown):
                    yield (shown := value)
    yield (await response).value


class _Extractor:
    """Extracts one type from any text. The schema starts the prompt, so it is read only once."""

    def __init__(
        self, engine: Engine, type: Any, instructions: str | None = None, **options: Any
    ) -> None:
        check_engine(engine)
        self._engine = engine
        self._instructions = checked_instructions(instructions)
        self.answer = Answer(type)
        if "schema" in options:
            raise UsageError("extract has no option 'schema'. Give the schema as its type.")
        defaults = {"temperature": 0, "enable_thinking": False}
        self._options: dict[str, Any] = {**defaults, **options, "schema": self.answer}
        engine.demands(**self._options)  # A wrong option fails the call, and not each text.

    def response(self, text: str, images: Sequence[Part], slot: int | None) -> Response:
        messages = [
            {"role": "system", "content": f"{_ROLE} {self._instructions}".strip()},
            {"role": "user", "content": f"The text:\n{text}"},
        ]
        if images:  # Images go first, so that they stay cached when the schema changes.
            asked = "\n".join(filter(None, (self._instructions, text))) or _ABOUT_IMAGES
            messages = [user_message(asked, images)]
        limit: dict[str, Any] = {"max_tokens": _LEAST_TOKENS + _TOKENS_PER_CHARACTER * len(text)}
        return self._engine.respond(messages, slot=slot, **limit | self._options)
