"""One reply: free text, a budget on reasoning, guided calls and structured answers.

A reply may take several requests. Each continues the text so far, which the engine has cached.
"""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from unbraid._backends.protocol import Request
from unbraid._engine.engine import Engine
from unbraid._events import Error, Event, Usage
from unbraid._parsing.format import Format
from unbraid._parsing.parser import Parser
from unbraid._parsing.schemas import Schema
from unbraid._tools.guide import Guide
from unbraid._tools.steps import Ask, Steps, is_looping, one_of, units

Events = AsyncGenerator[Event, None]
_MAX_CLOSINGS = 3
_JSON_STARTS = (*'{["-0123456789', '{"', "true", "false", "null")


@dataclass(frozen=True)
class Demands:
    """What a reply must be."""

    tools: Mapping[str, Schema] = field(default_factory=dict)
    """The tools that a guided call may name."""
    must_call: bool = False
    schema: Schema | None = None
    thinking: bool = True
    thinking_budget: int | None = None


class Generation:
    """Runs one reply, and yields its parsed events."""

    def __init__(self, engine: Engine, request: Request, format: Format, demands: Demands) -> None:
        self.text = ""
        """The raw reply so far."""
        self.parser = Parser(format)
        self._engine = engine
        self._request = request
        self._format = format
        self._demands = demands
        self._usage: Usage | None = None
        self._end: Usage | Error | None = None
        """Set once nothing more can be written."""
        self._budget = demands.thinking_budget
        self._has_begun = False
        self._thought = 0
        self._trigger = ""
        self._pieces: list[str] = []
        """The tokens of the latest request."""
        self._guide = None
        if demands.tools and format.own_calls:
            self._guide = Guide(format.own_calls[0], demands.tools, format.calls_before)

    async def events(self) -> Events:
        """The reply's events, ending with one `usage` or `error`."""
        demands = self._demands
        if not self._engine.info.steerable:
            steps = self._ask(self._request, shown=True)
        elif demands.must_call or demands.schema is not None:
            steps = self._forced()
        else:
            steps = self._free()
        # Supplied text waits until the engine has taken the prompt, since it may refuse it.
        held: list[Event] = []
        async with aclosing(steps):
            async for event in steps:
                held.append(event)
                if self._has_begun:
                    for event in held:
                        yield event
                    held.clear()
        end = self._end or replace(self._usage or Usage(), finish_reason="stop")
        held += self.parser.close(end.finish_reason if end.kind == "usage" else "error")
        for event in held if self._has_begun or end.kind == "usage" else ():
            yield event
        yield end

    async def _free(self) -> Events:
        """Let the model write, and step in when a call opens or reasoning goes on too long."""
        guide = None if self._request.grammar else self._guide
        triggers = guide.triggers() if guide else []
        closings = 0
        while not self._end:
            if self._over_budget():
                closings += 1
                self._budget = self._budget if closings < _MAX_CLOSINGS else None
                for event in self._close_reasoning():
                    yield event
            watches = bool(triggers) or self._budget is not None
            request = replace(self._request, halt=self._must_step_in if watches else None)
            async with aclosing(self._ask(request, shown=True, triggers=triggers)) as events:
                async for event in events:
                    yield event
            if guide and self._trigger and not self._end:
                trigger, self._trigger = self._trigger, ""
                async with aclosing(self._follow(guide.calls(trigger, many=True))) as events:
                    async for event in events:
                        yield event
                syntax = self._format.own_calls[0]
                if syntax.section_close.strip() or not syntax.lead:
                    return
            elif not self._over_budget():
                return

    async def _forced(self) -> Events:
        """Free reasoning, then exactly one call or one value."""
        async with aclosing(self._reason()) as events:
            async for event in events:
                yield event
        async with aclosing(self._follow(self._forced_steps())) as events:
            async for event in events:
                yield event

    def _forced_steps(self) -> Steps[None]:
        format = self._format
        if self._guide and (
            self._demands.must_call or (yield from self._prefers_a_call(self._guide))
        ):
            written = format.opening if not self.text else ""
            yield from self._guide.calls(
                written if self._guide.start.startswith(written) else "", False
            )
            return
        if channels := format.channels:
            yield channels.channel + channels.answer + channels.message
        elif format.dropped:
            yield format.dropped[0].removeprefix(format.opening)
        yield Ask(json_schema=self._demands.schema)

    @staticmethod
    def _prefers_a_call(guide: Guide) -> Steps[bool]:
        """Before a structured answer, let the model's first token choose a call instead."""
        opener = units(guide.start)[:1]
        if not opener or opener[0] in _JSON_STARTS or opener[0].startswith("{"):
            return False
        choice = yield Ask(f"root ::= {one_of([*opener, *_JSON_STARTS])}", shown=False)
        return choice == opener[0]

    async def _reason(self) -> Events:
        tags, demands = self._format.reasoning, self._demands
        if tags is None:
            return
        declined = self._request.prompt.rstrip().endswith(tags.close_tag) or self._budget == 0
        if demands.thinking and not (self.parser.open_block or declined):
            other = units(self._guide.start)[0] if self._guide and demands.must_call else "{"
            choice = replace(self._request, grammar=f"root ::= {one_of([tags.open_tag, other])}")
            async for _ in self._ask(choice, shown=False):
                pass
            if "".join(self._pieces) == tags.open_tag:
                self._write(tags.open_tag)
        if self.parser.open_block and not self._end:
            if self._budget is None:  # The call or the value needs room too.
                self._budget = self._half_room()
            request = replace(
                self._request, stop=[*self._request.stop, tags.close_tag], halt=self._over_budget
            )
            if not self._over_budget():
                async with aclosing(self._ask(request, shown=True)) as events:
                    async for event in events:
                        yield event
            for event in self._close_reasoning() if not self._end else ():
                yield event

    async def _follow(self, steps: Steps[None]) -> Events:
        """Carry out a guide's steps. The caller's stop strings do not apply inside them."""
        answer = None
        ends, preserved = self._format.stop, self._request.preserved_tokens
        while not self._end:
            try:
                step = steps.send(answer)  # type: ignore[arg-type]
            except StopIteration:
                return
            if isinstance(step, str):
                for event in self._write(step):
                    yield event
                continue
            request = replace(
                self._request,
                grammar=step.grammar,
                json_schema=step.json_schema,
                stop=[*step.stop, *ends] if step.stop else (),
                preserved_tokens=preserved
                if step.stop
                else [one for one in preserved if one not in ends],
                sampling=_varied(self._request.sampling, step.retry),
                halt=self._is_looping if step.endless and self._demands.must_call else None,
            )
            async with aclosing(self._ask(request, step.shown)) as events:
                async for event in events:
                    yield event
            answer = "".join(self._pieces)
            for event in self._write(answer) if self._end and not step.shown else ():
                yield event

    async def _ask(
        self, request: Request, shown: bool, triggers: list[str] | None = None
    ) -> Events:
        """Continue the text by one request."""
        sampling = dict(request.sampling)
        pieces = self._pieces = []
        if self._usage and "max_tokens" in sampling:
            sampling["max_tokens"] -= self._usage.output_tokens
            if sampling["max_tokens"] < 1:
                self._end = replace(self._usage, finish_reason="length")
                return
        request = replace(request, prompt=request.prompt + self.text, sampling=sampling)
        async with aclosing(self._engine.complete(request)) as events:
            async for event in events:
                self._has_begun |= event.kind != "error"
                if event.kind != "token":
                    self._account(event)
                elif not shown:
                    pieces.append(event.text)
                elif not self._trigger:
                    pieces.append(event.text)
                    self._thought += self.parser.open_block is not None
                    for parsed in self._write_up_to(event.text, triggers or []):
                        yield parsed

    def _account(self, event: Usage | Error) -> None:
        total = self._usage
        if event.kind == "error":
            fills_context = total and event.prompt_tokens is not None
            self._end = replace(total, finish_reason="length") if total and fills_context else event
            return
        self._usage = (
            event
            if total is None
            else replace(
                total,
                output_tokens=total.output_tokens + event.output_tokens,
                decode_ms=total.decode_ms + event.prefill_ms + event.decode_ms,
            )
        )
        if event.finish_reason not in ("stop", "halted"):
            self._end = replace(self._usage, finish_reason=event.finish_reason)

    def _write(self, text: str) -> list[Event]:
        self.text += text
        return self.parser.feed(text)

    def _write_up_to(self, text: str, triggers: list[str]) -> list[Event]:
        """Write a token, but nothing of it that goes past the opening of a call."""
        for trigger in triggers:
            recent = self.text[max(len(self.text) - len(trigger) + 1, 0) :]
            if (at := (recent + text).find(trigger)) >= 0:
                cut = at + len(trigger) - len(recent)
                events = self._write(text[:cut])
                if self.parser.in_call:
                    self._trigger = trigger
                    return events
                return events + self._write(text[cut:])
        return self._write(text)

    def _over_budget(self) -> bool:
        return (
            self._budget is not None
            and bool(self.parser.open_block)
            and self._thought >= self._budget
        )

    def _is_looping(self) -> bool:
        # A long list of numbers may well be meant, so it is let run for half of the room.
        return is_looping(self._pieces, self._request.prompt, len(self._pieces) > self._half_room())

    def _half_room(self) -> int:
        return int(self._request.sampling.get("max_tokens", self._engine.context)) // 2

    def _must_step_in(self) -> bool:
        return bool(self._trigger) or self._over_budget()

    def _close_reasoning(self) -> list[Event]:
        block, channels = self.parser.open_block, self._format.channels
        if block is None:
            return []
        if channels:
            return self._write(block.close_tag + channels.start + channels.role)
        return self._write("\n" * (not self.text.endswith("\n")) + block.close_tag + "\n\n")


def _varied(sampling: Mapping[str, float], retry: int) -> Mapping[str, float]:
    """Sampling that will not just repeat a value that was refused."""
    if not retry:
        return sampling
    return {**sampling, "seed": retry, "temperature": max(sampling.get("temperature", 0), 0.8)}
