"""`split_thinking` and `parse_tool_calls`: the parser, over a stream of events."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable
from dataclasses import dataclass, replace
from typing import Any

from unbraid._events import Event, Token
from unbraid._parsing.format import TAGGED_JSON, Format, ThinkingTags
from unbraid._parsing.parser import HasFormat, Parser, format_of
from unbraid._parsing.scanner import Options
from unbraid._streams import Stream


class EscapedToken(Token):
    """A token that carries its stream's `Format.escaped`.

    A transformer needs that to take the escapes out. It can read it here even if the tokens have
    passed through a generator of the user's, which has no `format`.
    """

    def __init__(self, text: str, escaped: str) -> None:
        super().__init__(text)
        self.escaped = escaped

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Token) and other.text == self.text

    def __repr__(self) -> str:
        return repr(Token(self.text))


@dataclass(frozen=True)
class _Job:
    """What a transformer separates."""

    tags: ThinkingTags | None = None
    calls: bool = False
    format: Format | None = None
    generate_id: Callable[[], str] | None = None

    def joined(self, other: "_Job") -> "_Job | None":
        """Both jobs as one, if one is for reasoning and the other for calls."""
        if self.calls == other.calls or (self.calls and self.tags) or (other.calls and other.tags):
            return None
        return replace(self if self.calls else other, tags=self.tags or other.tags)

    def parser(self, reasoning_is_apart: bool, escaped: str, is_last: bool) -> Parser:
        """The parser for this job. What it does not separate is recognised, and stays in the text.

        `reasoning_is_apart` means that the source has already separated the reasoning. `is_last`
        means that no other transformer reads the result, so the answer's escapes can go.
        """
        format = self.format or Format(ThinkingTags(), TAGGED_JSON)
        opened = format.thinking_forced_open and not reasoning_is_apart
        if self.tags:
            # A format's own reasoning markers outrank tags that were left at their defaults.
            own = self.format and self.format.reasoning if self.tags == ThinkingTags() else None
            format = replace(format, reasoning=own or self.tags)
            opened = opened or self.tags.implicit_open
        options = Options(
            reasoning=bool(self.tags or self.format),
            calls=self.calls,
            trim=bool(self.format),
            generate_id=self.generate_id,
            unescape_answer=is_last,
        )
        format = replace(format, thinking_forced_open=opened, escaped=format.escaped + escaped)
        return Parser.with_options(format, options)


def _own_format(source: AsyncIterable[Event]) -> Format | None:
    format = getattr(source, "format", None)
    return format if isinstance(format, Format) else None


def _calls_another_way(format: Format) -> bool:
    """Whether tools are offered, and the model calls them otherwise than with `<tool_call>`."""
    usual = TAGGED_JSON.kind, TAGGED_JSON.lead
    return bool(format.tools) and any((one.kind, one.lead) != usual for one in format.own_calls[:1])


class _Transformed(Stream):
    """A transformer's stream. Two in a row are joined into one, so their order cannot matter."""

    def __init__(self, source: AsyncIterable[Event], job: _Job) -> None:
        self.format: Format | None = _own_format(source)
        """The source's format, if it has one."""
        self.escaped: str = self.format.escaped if self.format else ""
        self.is_last: bool = True
        if isinstance(source, _Transformed):
            self.escaped = "" if source.started else source.escaped
            if source.started:  # It already takes the escapes out.
                job = replace(job, format=job.format and replace(job.format, escaped=""))
            elif joined := source.job.joined(job):
                source, job = source.source, joined
            else:
                source.is_last = False
        self.source: AsyncIterable[Event] = source
        self.job: _Job = job
        self.started: bool = False
        super().__init__(self._run())

    async def aclose(self) -> None:
        await super().aclose()
        await self._close_source()

    async def _close_source(self) -> None:
        if close := getattr(self.source, "aclose", None):
            await close()

    async def _run(self) -> AsyncGenerator[Event, None]:
        self.started = True
        parser: Parser | None = None
        reasoning_is_apart = False
        try:
            async for event in self.source:
                if event.kind == "token":
                    if parser is None:
                        escaped = event.escaped if isinstance(event, EscapedToken) else self.escaped
                        parser = self.job.parser(reasoning_is_apart, escaped, self.is_last)
                    for parsed in parser.feed(event.text):
                        yield parsed
                    continue
                reasoning_is_apart |= event.kind == "thinking"
                if parser and (event.kind == "usage" or event.kind == "error"):
                    reason = event.finish_reason if event.kind == "usage" else "error"
                    for parsed in parser.close(reason):
                        yield parsed
                    parser = None
                yield event
            for parsed in parser.close() if parser else ():
                yield parsed
        finally:
            await self._close_source()


def split_thinking(
    source: AsyncIterable[Event], tags: ThinkingTags | None = None, **fields: Any
) -> Stream:
    """Turn the text between the tags into `thinking`. Nothing else changes; nothing is trimmed.

    `None` means `<think>` and `</think>`. Keywords replace fields of the tags.
    """
    return _Transformed(source, _Job(tags=replace(tags or ThinkingTags(), **fields)))


def parse_tool_calls(
    source: AsyncIterable[Event],
    format: Format | HasFormat | None = None,
    *,
    generate_id: Callable[[], str] | None = None,
) -> Stream:
    """Turn calls into events: `<tool_call>{JSON}</tool_call>`, or all that `format` describes.

    With no `format`, an engine's stream is read in its own, if its model calls tools another way.
    An engine stands for the format of the stream that it made, whatever it has generated since.
    """
    known, own = None if format is None else format_of(format), _own_format(source)
    if own and (hasattr(format, "generate") or (format is None and _calls_another_way(own))):
        known = own
    return _Transformed(source, _Job(calls=True, format=known, generate_id=generate_id))
