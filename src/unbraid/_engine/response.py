"""`Response`: the parsed stream that `Engine.respond` returns."""

from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any

from unbraid._decoding.decoder import Decoder, Update
from unbraid._engine.queue import Queue
from unbraid._errors import GenerationError
from unbraid._events import Error, Event, ParseResult
from unbraid._parsing.format import Format
from unbraid._parsing.parser import Parser
from unbraid._streams import Stream
from unbraid._templates.prompt import Prompt

Events = AsyncGenerator[Event, None]


@dataclass
class Outcome:
    """How far a response has come.

    The generator of its events writes here, and not to the `Response`. A reference to that would
    make a cycle, and a response that is dropped would run on until the garbage is collected.
    """

    result: ParseResult = field(default_factory=ParseResult)
    error: Error | None = None
    prompt: Prompt | None = None
    raw: str = ""

    def stopped_after(self, seen: list[Event]) -> ParseResult:
        """The result of a reply that is stopped when its reader has seen these events.

        The decoder's parser is ahead of the reader, so a new one finds the text that was still
        held back at the reader's place.
        """
        parser = Parser(self.prompt.format if self.prompt else Format())
        parser.feed(self.raw)
        stopped = ParseResult.from_events(seen + parser.close("cancelled"))
        return replace(stopped, finish_reason="cancelled")


class Response(Stream):
    """One reply. Iterate it for the events, or await it for the `ParseResult`."""

    def __init__(self, events: Events, outcome: Outcome) -> None:
        super().__init__(events)
        self._outcome = outcome

    @staticmethod
    def of(queue: Queue, decoder: Decoder, slot: int | None) -> "Response":
        """The response that a decoder writes, once it is iterated or awaited."""
        outcome = Outcome(prompt=decoder.prompt)
        return Response(_decoded(queue.run(decoder, slot), decoder, outcome), outcome)

    @property
    def result(self) -> ParseResult:
        """The last reply that has ended or was stopped."""
        return self._outcome.result

    @property
    def prompt(self) -> Prompt | None:
        """The prompt of the latest reply."""
        return self._outcome.prompt

    @property
    def raw(self) -> str:
        """The raw text of the latest reply, so far."""
        return self._outcome.raw

    def __await__(self) -> Generator[Any, None, ParseResult]:
        return self._finish().__await__()

    async def _finish(self) -> ParseResult:
        async for _ in self:
            pass
        if self._outcome.error:
            raise GenerationError(self._outcome.error.message)
        return self.result


async def _decoded(
    updates: AsyncGenerator[Update, None], decoder: Decoder, outcome: Outcome
) -> Events:
    seen: list[Event] = []
    try:
        async with aclosing(updates):
            async for update in updates:
                outcome.prompt, outcome.raw = update.attempt.prompt, update.raw
                for event in update.events:
                    seen.append(event)
                    if event.kind in ("usage", "error"):
                        outcome.result = replace(ParseResult.from_events(seen), value=decoder.value)
                        outcome.error = event if event.kind == "error" else None
                    yield event
    finally:
        if not outcome.result.finish_reason:
            outcome.result = outcome.stopped_after(seen)
