"""Does one job for a text, or for each of many, in as many slots as the engine has."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar

from unbraid._engine.engine import Engine
from unbraid._errors import GenerationError, UnbraidError, UsageError

T = TypeVar("T")
Job = Callable[[str, int | None], Awaitable[T]]
"""Takes a text, and the slot to use."""
OnProgress = Callable[[int, int], object]
"""Is told how many texts are done, and how many there are."""


def check_engine(engine: Any) -> None:
    """Refuse anything but an engine."""
    if not isinstance(engine, Engine):
        raise UsageError(f"Expected an engine; got {type(engine).__name__}. Await load() first.")


def checked_text(text: Any) -> str:
    """The text, if it is one."""
    if not isinstance(text, str):
        raise UsageError(f"A text must be a string; got {type(text).__name__}.")
    return text


def checked_instructions(instructions: Any) -> str:
    """The instructions, or an empty string for none."""
    if not isinstance(instructions, str | None):
        raise UsageError(f"instructions must be a string; got {type(instructions).__name__}.")
    return instructions or ""


async def for_texts(
    engine: Engine, texts: str | Iterable[str], job: Job[T], on_progress: OnProgress | None
) -> T | list[T | UnbraidError]:
    """The result for one text. For many, a list with the error in the place of each that failed."""
    report = on_progress or (lambda *_: None)
    if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
        result = await job(checked_text(texts), None)
        report(1, 1)
        return result
    listed = list(texts)
    waiting, results = deque(range(len(listed))), dict[int, T | UnbraidError]()
    crowded: list[int] = []
    """The texts that failed beside others, which are tried again alone."""

    async def work(slot: int | None) -> None:
        while waiting:
            index = waiting.popleft()
            try:
                results[index] = await job(checked_text(listed[index]), slot)
            except UnbraidError as error:
                # Slots may share one context, so a text that fails may yet fit by itself.
                if slot is not None and isinstance(error, GenerationError):
                    crowded.append(index)
                    continue
                results[index] = error
            report(len(results), len(listed))

    if (slots := min(engine.info.slots, len(listed))) > 1:
        workers = [asyncio.ensure_future(work(slot)) for slot in range(slots)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
        waiting.extend(crowded)
    await work(None)
    return [results[index] for index in range(len(listed))]
