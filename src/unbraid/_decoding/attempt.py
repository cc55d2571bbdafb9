"""One attempt at a reply: its text, its events, and what it has cost."""

from collections.abc import Callable, Generator
from dataclasses import replace
from typing import TypeVar

from unbraid._decoding.constraints import Constraint
from unbraid._decoding.demands import Demands
from unbraid._decoding.logprobs import AnswerLogprobs
from unbraid._decoding.requests import NO_PENALTIES, Chunk, Request
from unbraid._events import Error, Event, Logprob, ParseResult, ToolCall, Usage
from unbraid._parsing.format import Format
from unbraid._parsing.parser import Parser, parse
from unbraid._parsing.writer import dumps
from unbraid._templates.prompt import Prompt
from unbraid._tools.toolset import problem_with

T = TypeVar("T")
Steps = Generator[Request, Chunk | Error, T]
"""A generator that yields a request and is sent that request's next chunk.

It yields the same request again to get another chunk of it, and a new request to leave the old one.
"""


class Attempt:
    """Collects and parses a reply's text, whether the model wrote it or steering supplied it.

    `spent` is the cost of earlier attempts. With `checks`, each call is checked against its tool.
    """

    def __init__(
        self, prompt: Prompt, demands: Demands, spent: Usage | None, checks: bool, is_last: bool
    ) -> None:
        self.prompt = prompt
        self.demands = demands
        self._is_last = is_last
        """The model will not be asked again."""
        self.raw = ""
        self.parser = Parser(prompt.format)
        self.events: list[Event] = []
        self.calls: list[ToolCall] = []
        self.named_tool: str | None = None
        """The name in the latest call that has begun."""
        self.usage = spent
        """The cost of the reply so far, with that of earlier attempts."""
        self.has_begun = False
        """The backend has accepted the prompt."""
        self.cut_off: str | Error | None = None
        """The finish reason or the error that keeps the reply from going on, if there is one."""
        self.refused_call: ToolCall | None = None
        """The first call, as it was read, if it cannot run and the model can be asked again."""
        self._checks = checks
        self._request: Request | None = None
        self._spent = spent
        self._logprobs = AnswerLogprobs()

    @property
    def is_over(self) -> bool:
        """Whether there is no use in writing more."""
        return bool(self.cut_off) or self._takes_no_more

    @property
    def _takes_no_more(self) -> bool:
        """Whether a call has ended the reply, by being refused or by being the one that is allowed.

        A forced call does not count, since its constraint still has to write the closing markers.
        """
        has_its_call = self.calls and self.demands.one_call and not self.demands.must_call
        return bool(self.refused_call or has_its_call)

    def write(self, text: str) -> None:
        """Add to the reply."""
        self.raw += text
        self._add(self.parser.feed(text))

    def take_back(self, count: int) -> None:
        """Remove the last characters, which must be framing that no event has shown yet."""
        if count:
            self.rewrite(self.raw[:-count])

    def rewrite(self, raw: str) -> None:
        """Replace the text with one that would have given the same events so far."""
        self.raw, self.parser = raw, Parser(self.prompt.format)
        self.parser.feed(raw)

    def parsed(self) -> ParseResult:
        """What the reply would be if it ended here."""
        return parse(self.raw, self.prompt.format)

    def read_rest_as_text(self) -> None:
        """Stop looking for markers, so that the strings of a JSON answer may hold them."""
        self.close()
        self.parser = Parser(Format(escaped=self.prompt.format.escaped))

    def close(self) -> None:
        """End the text."""
        if not self._takes_no_more:
            self._add(self.parser.close("length" if self.cut_off else "stop"))

    def free_request(self) -> Request:
        """A request to go on with the caller's own sampling options, stop strings and grammar."""
        return self._continuing(self.demands.request(self.prompt))

    def value_request(self, constraint: Constraint | None = None, held: str = "") -> Request:
        """A request to go on inside a call or a structured answer.

        It has no penalties, which would alter a value that the model copies, and no stop strings,
        which may be part of a value. `held` is text that follows the reply but is not yet in it.
        """
        prompt = self.prompt
        preserved = [token for token in prompt.preserved_tokens if token not in prompt.stop]
        sampling = {**self.demands.sampling, **NO_PENALTIES}
        return self._continuing(Request(prompt, held, sampling, (), preserved, constraint))

    def next_chunk(self, request: Request) -> Steps[tuple[str, bool]]:
        """The request's next text, and whether the request has ended."""
        if request is not self._request:
            self._request, self._spent = request, self.usage
            self._logprobs.restart_at(len(request.written))
            if request.sampling.get("max_tokens", 1) < 1:
                self.cut_off = "length"
                return "", True
        chunk = yield request
        if isinstance(chunk, Error):
            self._fail(chunk)
            return "", True
        self.has_begun = True
        self.usage = _total(self._spent, chunk.usage)
        if chunk.logprob:
            self._logprobs.add(chunk.logprob)
        if (reason := chunk.usage.finish_reason) not in ("", "stop"):
            self.cut_off = reason
        return chunk.text, bool(reason)

    def peek(self, text: str, allowed: Constraint, top: int) -> Steps[Logprob | None]:
        """The likeliest allowed token after some text, with the `top` likeliest of all.

        Neither the text nor the token joins the reply. Returns None if the request fails, or if
        the token is only part of a character.
        """
        request = self.value_request(allowed, text)
        sampling = {**request.sampling, "max_tokens": 1, "temperature": 0}
        request, spent, token = replace(request, sampling=sampling, logprobs=top), self.usage, None
        while not self.is_over:
            chunk = yield request
            if isinstance(chunk, Error):
                self._fail(chunk)
                return None
            self.has_begun, token = True, token or chunk.logprob
            self.usage = _total(spent, replace(chunk.usage, output_tokens=0))
            if chunk.usage.finish_reason:
                break
        return token

    def draft(
        self, written: str, allowed: Constraint, wants_more: Callable[[str, Logprob | None], bool]
    ) -> Steps[None]:
        """Have the model write its likeliest text after `written`, which stands in for the reply.

        Each token goes to `wants_more`. None joins the reply or counts towards its `max_tokens`,
        and a draft that runs out of room just ends, and does not cut the reply off.
        """
        request = self.value_request(allowed)
        sampling = {**request.sampling, "temperature": 0}
        request = replace(request, written=written, sampling=sampling, logprobs=0)
        spent, goes_on = self.usage, sampling.get("max_tokens", 1) > 0
        while goes_on:
            chunk = yield request
            if isinstance(chunk, Error):
                self.cut_off = chunk if chunk.prompt_tokens is None else None
                return
            self.usage = _total(spent, replace(chunk.usage, output_tokens=0))
            goes_on = wants_more(chunk.text, chunk.logprob) and not chunk.usage.finish_reason

    def add_cost(self, cost: Usage) -> None:
        """Count a draft that is kept."""
        self.usage = _total(self.usage, cost)

    def _fail(self, error: Error) -> None:
        # A prompt that was accepted before and is too long now has been filled by the reply.
        fills_context = self.has_begun and error.prompt_tokens is not None
        self.cut_off = "length" if fills_context else error

    def _continuing(self, request: Request) -> Request:
        """The request, placed after the reply so far and limited to the tokens that are left."""
        sampling = dict(request.sampling)
        if self.usage and "max_tokens" in sampling:
            sampling["max_tokens"] -= self.usage.output_tokens
        return replace(
            request,
            written=self.raw + request.written,
            sampling=sampling,
            logprobs=self.demands.logprobs,
            report_reading=self.demands.report_reading and not self.has_begun,
        )

    def _add(self, events: list[Event]) -> None:
        for event in events:
            if self._takes_no_more:
                return
            if event.kind == "tool_call_start":
                self.named_tool = event.name
            if event.kind == "token" and self.demands.logprobs is not None:
                self.events += self._logprobs.take(self.raw, event.text)
            self.events.append(self._checked(event) if event.kind == "tool_call" else event)

    def _checked(self, call: ToolCall) -> ToolCall:
        """The call, or an invalid one in its place if it would be refused."""
        self.calls.append(call)
        problem = problem_with(call, self.demands.tools) if self._checks else ""
        # Only a first call is retried, since the caller may have acted on an earlier, valid one.
        if problem and len(self.calls) == 1 and not (self._is_last or self.cut_off):
            self.refused_call = call
        if call.error or not problem:
            return call
        return ToolCall(call.id, call.name, {"_raw": dumps(call.args)}, problem)


def _total(spent: Usage | None, more: Usage) -> Usage:
    """Add a request's cost. Only the first reads the prompt, so later ones count as writing."""
    if spent is None:
        return more
    return replace(
        spent,
        output_tokens=spent.output_tokens + more.output_tokens,
        decode_ms=spent.decode_ms + more.prefill_ms + more.decode_ms,
    )
