"""Decides, for one attempt, where the model writes freely and where it is constrained.

A reply is forced if the caller demands a call or a structured answer. It is then constrained from
the end of its reasoning. Any other reply is written freely and checked afterwards, since that is
the only way to be sure that steering does not change it.
"""

from collections.abc import Callable

from unbraid._decoding.attempt import Attempt, Steps
from unbraid._decoding.calls import Call, Calls
from unbraid._decoding.constraints import ANYTHING, NOTHING, Constraint, characters, sequence
from unbraid._decoding.drafting import add_further_calls
from unbraid._decoding.following import begin, choose, follow
from unbraid._decoding.matching import State
from unbraid._decoding.reasoning import ReasoningBudget
from unbraid._decoding.requests import NO_PENALTIES
from unbraid._decoding.values import SPACE, Json


class Steering:
    """Gets one attempt written."""

    def __init__(self, attempt: Attempt, context: int) -> None:
        self._attempt = attempt
        self._format = attempt.prompt.format
        self._demands = demands = attempt.demands
        self._budget = ReasoningBudget(attempt, context)
        self._has_penalties = any(
            demands.sampling.get(name, neutral) != neutral for name, neutral in NO_PENALTIES.items()
        )

    def write(self, is_retry: bool) -> Steps[None]:
        """Write the reply. `is_retry` means that the attempt before this one was refused."""
        demands = self._demands
        if demands.calls_start and not is_retry:
            yield from self._write_constrained(self._calls(), demands.calls_start)
            if demands.question and not demands.one_call:
                yield from add_further_calls(self._attempt, demands.question)
        elif demands.is_forced:
            yield from self._write_forced()
        else:
            if demands.has_declined:
                yield from self._start_in_words()
            if is_retry and self._format.own_calls:
                yield from self._write_retry()
            else:
                yield from self._write_freely()

    def _write_retry(self) -> Steps[None]:
        """Let the model reply as it likes, but constrain its first call once it names the tool."""
        attempt = self._attempt
        if (yield from self._write_freely(until=lambda: attempt.named_tool is not None)):
            return
        call = self._call()
        start = attempt.raw.rfind(call.up_to_name(attempt.named_tool or ""))
        # A call that is laid out otherwise than the template's cannot be constrained.
        if start >= 0 and (state := State.of(call).after(attempt.raw[start:])):
            yield from follow(attempt, state)
        yield from self._write_freely()

    def _start_in_words(self) -> Steps[None]:
        """Keep a model that has declined to call a tool from starting a call out of habit."""
        attempt, opener = self._attempt, self._format.own_calls[0].section_open
        text = yield from begin(attempt, ANYTHING, lambda text: not opener[:-1].startswith(text))
        if text.startswith(opener[:-1]):
            other = sequence(characters(f"{opener[0]} \n", negated=True), ANYTHING)
            text = yield from begin(attempt, other, bool)
        attempt.write(text)

    def _write_forced(self) -> Steps[None]:
        """Let the model reason if it wants to, and then have it write calls or the answer."""
        attempt, demands = self._attempt, self._demands
        openers = self._reasoning_openers()
        while not attempt.is_over:
            if attempt.parser.open_block and not (yield from self._write_reasoning()):
                return
            options = [sequence(opener) for opener in openers]
            if demands.tools:
                options.append(self._calls())
            if not demands.must_call:
                options += self._answer_starts()
            index, start = yield from choose(attempt, options)
            if index < len(openers):
                yield from self._write_constrained(options[index], start)
                openers = []  # The model may open its reasoning only once.
            elif demands.tools and index == len(openers):
                return (yield from self._write_constrained(options[index], start))
            else:
                return (yield from self._write_answer(options[index], start))

    def _write_reasoning(self) -> Steps[bool]:
        """Write to the end of the open reasoning block. False if the reply has ended with it."""
        attempt, budget, channels = self._attempt, self._budget, self._format.channels
        has_ended = yield from self._write_freely(
            until=lambda: budget.is_closing or not attempt.parser.open_block
        )
        if has_ended:
            reply = attempt.parsed()
            if attempt.is_over or reply.tool_calls or reply.content.strip():
                return False
            budget.close()  # The model ended its turn while it was still reasoning.
        elif channels and not budget.is_closing:
            attempt.write(channels.start + channels.role)
        return True

    def _write_answer(self, chosen: Constraint, start: str) -> Steps[None]:
        """Write the structured answer. The model has begun one of `_answer_starts` with `start`."""
        if chosen != (value := self._answer_value()):
            yield from self._write_constrained(chosen, start)
            start = ""
        self._attempt.read_rest_as_text()
        yield from self._write_constrained(value, start)

    def _write_constrained(self, constraint: Constraint, start: str) -> Steps[None]:
        """Write a text that fits the constraint and has this start.

        If the backend ignores the constraint, the model goes on freely to the end of a call.
        """
        attempt, state = self._attempt, State.of(constraint).after(start)
        attempt.write(start)
        if not (state and (yield from follow(attempt, state))):
            yield from self._write_freely(until=lambda: bool(attempt.calls))

    def _write_freely(self, until: Callable[[], bool] | None = None) -> Steps[bool]:
        """Let the model write until the condition holds. True if the reply ends before that.

        Two things still interrupt it. Reasoning is closed when its budget is used up. And inside a
        call, penalties and stop strings are lifted, which takes a new request.
        """
        attempt = self._attempt
        request, in_value, was_stopped_in_call = None, False, False
        while not attempt.is_over:
            if self._budget.enforce():
                request = None
            if until and until():
                return False
            was_stopped_in_call &= attempt.parser.in_call
            was_in_value = in_value
            in_value = self._may_lift_limits() and (was_stopped_in_call or self._has_penalties)
            if not request or in_value != was_in_value:
                request = attempt.value_request() if in_value else attempt.free_request()
            text, has_ended = yield from attempt.next_chunk(request)
            self._budget.count(text)
            for piece in text if until else [text]:  # The condition may hold in mid-token.
                attempt.write(piece)
                if until and until():
                    return False
            if has_ended:
                # A stop string may have ended the request inside a value, of which it is a part.
                was_stopped_in_call = self._may_lift_limits() and not (in_value or attempt.is_over)
                if not (was_stopped_in_call and attempt.parsed().invalid_calls):
                    break
                request = None
        return True

    def _may_lift_limits(self) -> bool:
        """Whether a call is open, and the caller gave no grammar, which a new request restarts."""
        return self._attempt.parser.in_call and not self._demands.grammar

    def _reasoning_openers(self) -> list[str]:
        """The markers with which the model may start to reason. Empty if it may not."""
        attempt, blocks = self._attempt, self._format.own_reasoning
        is_closed = attempt.prompt.text.rstrip().endswith(tuple(one.close_tag for one in blocks))
        may_think = self._demands.thinking and self._budget.limit
        if is_closed or attempt.parser.open_block or not may_think:
            return []
        return list(dict.fromkeys(one.open_tag for one in blocks))

    def _call(self) -> Call:
        """The constraint on one call to any of the allowed tools."""
        return Call.of(self._format, self._demands.tools.values())

    def _calls(self) -> Constraint:
        """The constraint on all the calls of the reply, with the markers around them."""
        call = self._call()
        syntax = call.syntax
        calls = sequence(call, syntax.section_close) if self._demands.one_call else Calls(call)
        whole = sequence(syntax.section_open, calls)
        if self._attempt.raw:
            return sequence(self._gap(), whole)
        # The prompt may already have written the start of the opening marker.
        return (State.of(whole).after(self._format.opening) or State.of(whole)).rest

    def _answer_starts(self) -> list[Constraint]:
        """What the template writes before an answer, and the value itself if it may come first."""
        format = self._format
        if channels := format.channels:
            return [sequence(channels.channel + channels.answer + channels.message)]
        if not format.dropped:
            return [self._answer_value()]
        wrapper = sequence(self._gap(), format.dropped[0].removeprefix(format.opening))
        return [wrapper] if format.opening else [wrapper, self._answer_value()]

    def _answer_value(self) -> Constraint:
        assert self._demands.answer is not None
        return sequence(SPACE, Json.of(self._demands.answer.schema))

    def _gap(self) -> Constraint:
        """The white space after reasoning, which the model may choose."""
        return SPACE if self._attempt.raw and not self._format.channels else NOTHING
