"""The course of one attempt: where the model is left alone, and where it is constrained.

A reply that nothing forces is written freely and checked afterwards. That is the only way to be
sure that steering does not change it.
"""

from collections.abc import Callable

from unbraid._decoding.attempt import Attempt, Steps
from unbraid._decoding.calls import Call, Calls
from unbraid._decoding.constraints import ANYTHING, NOTHING, Constraint, characters, sequence
from unbraid._decoding.following import begin, choose, follow
from unbraid._decoding.matching import State
from unbraid._decoding.requests import NO_PENALTIES
from unbraid._decoding.values import SPACE, Json

_MAX_CLOSINGS = 3
"""How often a model's reasoning is closed, if it opens it again and again."""


class Steering:
    """Writes one attempt."""

    def __init__(self, attempt: Attempt, context: int) -> None:
        self._attempt = attempt
        self._format = attempt.prompt.format
        self._demands = demands = attempt.demands
        self._is_forced = demands.must_call or demands.answer is not None
        self._budget = demands.thinking_budget
        if self._is_forced and self._budget is None:  # The call or the answer needs room too.
            self._budget = int(demands.sampling.get("max_tokens", context)) // 2
        self._thought = 0
        self._closings = 0
        self._is_closing = False
        """A closer is supplied, and the parser has yet to decide on it."""
        self._is_penalised = any(
            demands.sampling.get(name, none) != none for name, none in NO_PENALTIES.items()
        )

    def write(self, is_retry: bool) -> Steps[None]:
        """Write the reply. After a refused call, the next one is constrained once it is named."""
        attempt = self._attempt
        if self._demands.calls_start and not is_retry:
            yield from self._finish(self._calls(), self._demands.calls_start)
            return
        if self._is_forced:
            yield from self._forced()
            return
        if self._demands.has_declined:
            yield from self._start_in_words()
        if is_retry and self._format.own_calls:
            if (yield from self._free(lambda: self._has_named_a_tool)):
                return
            start = attempt.raw.rfind(self._call_start())
            if state := State.of(self._call()).after(attempt.raw[start:] if start >= 0 else "\0"):
                yield from follow(attempt, state)
        yield from self._free()

    def _start_in_words(self) -> Steps[None]:
        """A model that has declined to call a tool may still start a call out of habit."""
        attempt, opener = self._attempt, self._format.own_calls[0].section_open
        text = yield from begin(attempt, ANYTHING, lambda text: not opener[:-1].startswith(text))
        if text.startswith(opener[:-1]):
            other = sequence(characters(f"{opener[0]} \n", negated=True), ANYTHING)
            text = yield from begin(attempt, other, bool)
        attempt.write(text)

    def _forced(self) -> Steps[None]:
        """Free reasoning, then calls or a value."""
        attempt, demands = self._attempt, self._demands
        openers = self._reasoning_openers()
        while not attempt.is_over:
            if attempt.parser.open_block and not (yield from self._reason()):
                return
            calls = [self._calls()] if demands.tools else []
            answer = [] if demands.must_call else self._answer()
            options = [*map(sequence, openers), *calls, *answer[:1]]
            index, text = yield from choose(attempt, options)
            if index >= len(openers):
                break
            yield from self._finish(options[index], text)
            openers = []
        else:
            return
        if index < len(openers) + len(calls):
            yield from self._finish(options[index], text)
            return
        if answer[1:]:
            yield from self._finish(answer[0], text)
            text = ""
        attempt.read_rest_as_text()
        yield from self._finish(answer[-1], text)

    def _finish(self, constraint: Constraint, text: str) -> Steps[None]:
        """Write the start that was chosen, and the rest."""
        attempt, state = self._attempt, State.of(constraint).after(text)
        attempt.write(text)
        if not (state and (yield from follow(attempt, state))):
            yield from self._free(lambda: bool(attempt.calls))

    def _reasoning_openers(self) -> list[str]:
        attempt = self._attempt
        tags = self._format.own_reasoning
        declined = attempt.prompt.text.rstrip().endswith(tuple(one.close_tag for one in tags))
        if declined or attempt.parser.open_block or not (self._demands.thinking and self._budget):
            return []
        return list(dict.fromkeys(one.open_tag for one in tags))

    def _reason(self) -> Steps[bool]:
        """Write to the end of the reasoning. False if the reply has ended."""
        attempt, channels = self._attempt, self._format.channels
        if (yield from self._free(lambda: self._is_closing or not attempt.parser.open_block)):
            reading = attempt.reading()
            if attempt.is_over or reading.tool_calls or reading.content.strip():
                return False
            self._close_reasoning()
        elif channels and not self._is_closing:
            attempt.write(channels.start + channels.role)
        return True

    def _calls(self) -> Constraint:
        """The section of calls: one call, or as many as are meant."""
        call = self._call()
        syntax = call.syntax
        calls = sequence(call, syntax.section_close) if self._demands.one_call else Calls(call)
        whole = sequence(syntax.section_open, calls)
        if self._attempt.raw:
            return sequence(self._gap(), whole)
        return (State.of(whole).after(self._format.opening) or State.of(whole)).rest

    def _answer(self) -> list[Constraint]:
        """What the template writes before an answer, if anything, and then the value."""
        format, answer = self._format, self._demands.answer
        assert answer is not None
        value = sequence(SPACE, Json.of(answer.schema))
        if channels := format.channels:
            return [sequence(channels.channel + channels.answer + channels.message), value]
        if format.dropped:
            return [sequence(self._gap(), format.dropped[0].removeprefix(format.opening)), value]
        return [value]

    def _gap(self) -> Constraint:
        """The white space after reasoning is the model's to choose."""
        return SPACE if self._attempt.raw and not self._format.channels else NOTHING

    def _call(self) -> Call:
        syntax = self._format.own_calls[0]
        options = {"quote": syntax.quote, "python_words": True}
        tools = self._demands.tools.values()
        values = tuple((tool.name, Json.of(tool.parameters, **options)) for tool in tools)
        return Call(syntax, values, self._format.calls_before)

    def _call_start(self) -> str:
        """The start of what every call starts with."""
        return self._format.own_calls[0].call_open or State.of(self._call()).forced()[:2]

    @property
    def _has_named_a_tool(self) -> bool:
        return any(event.kind == "tool_call_start" for event in self._attempt.events[-3:])

    def _free(self, until: Callable[[], bool] | None = None) -> Steps[bool]:
        """Leave the model alone, but for the reasoning's budget. True if the reply has ended."""
        attempt = self._attempt
        request, in_value, is_resumed = None, False, False
        while not attempt.is_over:
            if self._is_over_budget():
                self._close_reasoning()
                request = None
            if until and until():
                return False
            is_resumed &= attempt.parser.in_call
            was_in_value = in_value
            in_value = self._may_leave_request() and (is_resumed or self._is_penalised)
            if not request or in_value != was_in_value:
                request = attempt.value_request() if in_value else attempt.free_request()
            text, has_ended = yield from attempt.next_chunk(request)
            self._thought += bool(text and attempt.parser.open_block)
            for piece in text if until else [text]:
                attempt.write(piece)
                if until and until():
                    return False
            if has_ended:
                # A stop string inside a value is part of the value.
                is_resumed = self._may_leave_request() and not (in_value or attempt.is_over)
                if not (is_resumed and attempt.reading().invalid_calls):
                    break
                request = None
        return True

    def _may_leave_request(self) -> bool:
        """Whether a call is open. The caller's own grammar would start over in a new request."""
        return self._attempt.parser.in_call and not self._demands.grammar

    def _is_over_budget(self) -> bool:
        self._is_closing &= self._attempt.parser.open_block is not None
        return (
            self._budget is not None
            and self._thought >= self._budget
            and self._attempt.parser.open_block is not None
            and not self._is_closing
            and self._closings < _MAX_CLOSINGS
        )

    def _close_reasoning(self) -> None:
        attempt, channels = self._attempt, self._format.channels
        block = attempt.parser.open_block
        assert block is not None
        self._closings += 1
        self._is_closing = True
        if channels:
            attempt.write(block.close_tag + channels.start + channels.role)
        else:
            ended_line = attempt.raw.endswith("\n")
            gap = "" if self._is_forced else "\n\n"
            attempt.write("\n" * (not ended_line) + block.close_tag + gap)
