"""`choose`: the probability of each label for a text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, overload

from unbraid._decoding.labels import QUOTE, LabelMachine
from unbraid._engine.engine import Engine
from unbraid._engine.messages import Part, checked_images, image_parts, user_message
from unbraid._errors import GenerationError, UnbraidError, UsageError
from unbraid._events import Error, Message
from unbraid._parsing.writer import dumps
from unbraid._tasks.batches import OnProgress, check_engine, checked_instructions, for_texts
from unbraid._templates.prompt import Prompt

Labels = Iterable[str] | Mapping[str, str]
_LABEL = "Label: "
_MOST_EXAMPLES = 20
"""With more labels than this, an example of each would take too much of the context."""


@overload
async def choose(  # type: ignore[overload-overlap]  # A str is an Iterable[str] too.
    engine: Engine,
    text: str,
    labels: Labels,
    *,
    instructions: str | None = ...,
    images: Sequence[Any] | None = ...,
    on_progress: OnProgress | None = ...,
) -> dict[str, float]: ...
@overload
async def choose(
    engine: Engine,
    text: Iterable[str],
    labels: Labels,
    *,
    instructions: str | None = ...,
    images: Sequence[Any] | None = ...,
    on_progress: OnProgress | None = ...,
) -> list[dict[str, float] | UnbraidError]: ...
async def choose(
    engine: Engine,
    text: str | Iterable[str],
    labels: Labels,
    *,
    instructions: str | None = None,
    images: Sequence[Any] | None = None,
    on_progress: OnProgress | None = None,
) -> Any:
    """The probability of each label, the likeliest first. They sum to 1.

    `labels` may map each label to its description, and `instructions` tell the model more of the
    job. For many texts the result is a list, with the error in the place of each text that failed.
    With `images`, the text may be empty.
    """
    chooser = Chooser(engine, labels, checked_instructions(instructions))
    chooser.images = await image_parts(engine, checked_images(images))
    return await for_texts(engine, text, chooser.choose, on_progress)


class Chooser:
    """Scores one set of labels for any text. They start the prompt, so they are read only once."""

    def __init__(self, engine: Engine, labels: Labels, instructions: str = "") -> None:
        check_engine(engine)
        self._engine = engine
        self._instructions = instructions
        self.images: Sequence[Part] = ()
        self._labels = _described(labels)
        self._is_numbered = False
        """The labels cannot be scored as they are spelled, so numbers stand in for them."""

    def prompt(self, text: str) -> Prompt:
        """The prompt, which ends where the label is to start."""
        lines = [
            f"- {dumps(name)}: {meaning}" if meaning else f"- {dumps(name)}"
            for name, meaning in self._shown().items()
        ]
        subject = "image" if self.images else "text"
        job = f"Classify each {subject}. {self._instructions}".strip()
        job = "\n".join([f"{job} The labels are:", *lines])
        if self.images:  # Images go first, so that they stay cached when the labels change.
            messages = [user_message(f"{job}\n\n{text}".strip(), self.images)]
            start = f"This image is best classified as {QUOTE}"
        else:
            messages = [{"role": "system", "content": job}, *self._examples()]
            messages.append({"role": "user", "content": text})
            start = _LABEL + QUOTE
        messages.append({"role": "assistant", "content": start})
        return self._engine.prompt(messages, enable_thinking=False, continue_final_message=True)

    async def choose(self, text: str, slot: int | None) -> dict[str, float]:
        """The probabilities for one text."""
        was_numbered = self._is_numbered
        probabilities = await self._search(self.prompt(text), [*map(dumps, self._shown())], slot)
        if probabilities is None and not was_numbered:
            self._is_numbered = True
            return await self.choose(text, slot)
        if probabilities is None:
            raise GenerationError("The engine gave no probabilities for the labels.")
        return dict(
            sorted(zip(self._labels, probabilities, strict=True), key=lambda pair: -pair[1])
        )

    def _examples(self) -> Iterator[Message]:
        """Each label as the answer to its description, or else a small model favours one."""
        labels = self._shown()
        for name, meaning in labels.items() if len(labels) <= _MOST_EXAMPLES else ():
            yield {"role": "user", "content": meaning or name}
            yield {"role": "assistant", "content": _LABEL + dumps(name)}

    def _shown(self) -> dict[str, str]:
        if not self._is_numbered:
            return self._labels
        meanings = (f"{name} ({note})" if note else name for name, note in self._labels.items())
        return {str(number): meaning for number, meaning in enumerate(meanings, 1)}

    async def _search(
        self, prompt: Prompt, quoted: Sequence[str], slot: int | None
    ) -> list[float] | None:
        if not all(one in prompt.text for one in quoted):  # A label was escaped, as a marker.
            return None
        search = LabelMachine(prompt, [one[1:-1] for one in quoted])
        async with aclosing(self._engine.queue.run(search, slot)) as steps:
            async for _ in steps:
                pass
        if isinstance(search.result, Error):
            raise GenerationError(search.result.message)
        return search.result


def _described(labels: Labels) -> dict[str, str]:
    """Each label, with its description or an empty one."""
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise UsageError(f'labels must be a list such as ["yes", "no"]; got {labels!r:.80}.')
    names = list(labels)
    if not (names and all(isinstance(name, str) and name.strip() for name in names)):
        raise UsageError(f"labels must hold strings that are not empty; got {names!r:.80}.")
    if len(set(names)) < len(names):
        raise UsageError(f"labels has {max(names, key=names.count)!r} twice.")
    return {name: labels[name] or "" if isinstance(labels, Mapping) else "" for name in names}
