"""The machine that gets one reply written: it gives requests, and takes their chunks back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from unbraid._decoding.asking import ask
from unbraid._decoding.attempt import Attempt, Steps
from unbraid._decoding.demands import Demands
from unbraid._decoding.machine import StepMachine
from unbraid._decoding.steering import Steering
from unbraid._errors import TemplateError
from unbraid._events import Error, Event, Message, ParseResult, Reading, Retry, ToolResult, Usage
from unbraid._templates.guides import Question
from unbraid._templates.prompt import Prompt
from unbraid._tools.toolset import problem_with

MAX_ATTEMPTS = 3
_USUAL_BYTES_PER_TOKEN = 3
Render = Callable[[list[Message]], Prompt]
"""Renders the conversation with further messages at its end."""


@dataclass(slots=True)
class Update:
    """New events, and how far the attempt that they belong to had come when they were made."""

    events: list[Event]
    attempt: Attempt
    length: int
    """The length of the raw text. Updates may pile up unread, so none holds a copy of the text."""

    @property
    def raw(self) -> str:
        """The attempt's raw text, up to these events."""
        return self.attempt.raw[: self.length]


class Decoder(StepMachine):
    """Writes a reply and checks it. If it is refused, the model is told why and asked again."""

    def __init__(
        self, render: Render, demands: Demands, context: int, obeys_constraints: bool
    ) -> None:
        self.value: Any = None
        """The structured answer, once it has been checked."""
        self._render = render
        self._demands = demands
        self._context = context
        self._obeys_constraints = obeys_constraints
        prompt = render([])
        may_retry = not demands.grammar and prompt.format.answer_so_far is None
        self._attempts = MAX_ATTEMPTS if obeys_constraints and may_retry else 1
        self._latest = self._new_attempt(prompt, None, 1)
        self._shown = self._latest
        """The attempt whose events go out. A retry takes its place once that has begun."""
        self._taken = 0
        """How many of its events have gone out."""
        self._ready: list[Event] = []
        self._problem = ""
        super().__init__(self._run())

    @property
    def prompt(self) -> Prompt:
        """The prompt of the latest attempt that has begun, or else of the first."""
        return self._shown.prompt

    def note(self, reading: Reading) -> None:
        """Pass on how far the backend has come with a prompt."""
        self._ready.append(reading)

    def take(self) -> Update:
        """The events since the last call. The very last is a `usage` or an `error`."""
        self._collect()
        events, self._ready = self._ready, []
        return Update(events, self._shown, len(self._shown.raw) if self._shown.has_begun else 0)

    def _collect(self) -> None:
        """Make new events ready. None is until the backend has accepted the attempt's prompt."""
        if self._latest is not self._shown and self._latest.has_begun:
            self._ready.append(Retry(self._problem))
            self._shown, self._taken = self._latest, 0
        if self._shown.has_begun:
            self._ready += self._shown.events[self._taken :]
            self._taken = len(self._shown.events)

    def _new_attempt(self, prompt: Prompt, spent: Usage | None, number: int) -> Attempt:
        return Attempt(
            prompt, self._demands, spent, self._obeys_constraints, number == self._attempts
        )

    def _run(self) -> Steps[None]:
        feedback: list[Message] = []
        if self._demands.question and self._obeys_constraints:
            feedback += yield from self._ask(self._demands.question)
        for number in range(1, self._attempts + 1):
            attempt = self._latest
            if self._obeys_constraints:
                yield from Steering(attempt, self._context).write(is_retry=number > 1)
            else:
                yield from _write_unsteered(attempt)
            attempt.close()
            self._collect()
            if attempt is not self._shown:  # The backend refused the retry's prompt.
                break
            reply = ParseResult.from_events(attempt.events)
            self._problem = self._judge(attempt, reply)
            if not self._problem or number == self._attempts:
                break
            feedback += _feedback(attempt, reply, self._problem)
            try:
                self._latest = self._new_attempt(self._render(feedback), attempt.usage, number + 1)
            except TemplateError:
                break
        self._ready.append(self._end(self._shown))

    def _ask(self, question: Question) -> Steps[Sequence[Message]]:
        """Ask the model whether it would call a tool, and hold the reply to what it says.

        Returns the messages that are added to the prompt if it declines.
        """
        asked, demands = self._latest, self._demands
        follow_up: Sequence[Message] = ()
        if (start := (yield from ask(asked, question))) is not None:
            self._demands = replace(demands, must_call=True, calls_start=start)
        elif demands.answer:
            self._demands = replace(demands, tools={})
        else:
            self._demands = replace(demands, has_declined=True)
            follow_up = question.follow_up if self._has_room(asked, question.follow_up) else ()
        prompt = self._render(list(follow_up)) if follow_up else asked.prompt
        self._shown = self._latest = self._new_attempt(prompt, asked.usage, 1)
        self._latest.has_begun, self._latest.cut_off = asked.has_begun, asked.cut_off
        return follow_up

    def _has_room(self, asked: Attempt, follow_up: Sequence[Message]) -> bool:
        """Whether the context holds more messages, even if each of their bytes is a token."""
        guess = len(asked.prompt.text.encode()) // _USUAL_BYTES_PER_TOKEN
        used = asked.usage.prompt_tokens if asked.usage else guess
        return used + len(str(follow_up).encode()) < self._context

    def _judge(self, attempt: Attempt, reply: ParseResult) -> str:
        """Why a finished reply is refused, or "" if it is accepted. Sets `value`."""
        demands = self._demands
        if attempt.refused_call:
            return problem_with(attempt.refused_call, demands.tools)
        if attempt.cut_off or attempt.calls:
            return ""
        if demands.must_call:
            return "The reply holds no tool call." if self._obeys_constraints else ""
        try:
            self.value = demands.answer and demands.answer.value(reply.content)
        except ValueError as error:
            return f"The answer does not fit the schema: {error}"
        return ""

    def _end(self, attempt: Attempt) -> Usage | Error:
        if isinstance(attempt.cut_off, Error):
            return attempt.cut_off
        usage = replace(attempt.usage or Usage(), finish_reason=attempt.cut_off or "stop")
        if not attempt.calls:
            if self._problem:
                return Error(self._problem, recoverable=True)
            if attempt.cut_off and self._demands.answer:
                advice = "The answer was cut off. Raise max_tokens, or the context."
                return Error(advice, recoverable=True, usage=usage)
        return usage


def _write_unsteered(attempt: Attempt) -> Steps[None]:
    """Write the whole reply in one request, for a backend that cannot be steered."""
    request, has_ended = attempt.free_request(), False
    while not has_ended:
        text, has_ended = yield from attempt.next_chunk(request)
        attempt.write(text)


def _feedback(attempt: Attempt, reply: ParseResult, problem: str) -> list[Message]:
    """The refused reply, and the message that says what is wrong with it."""
    if call := attempt.refused_call:
        call = replace(call, name=call.name or "unknown")
        refused = ParseResult(reply.content, reply.reasoning_content, [call])
        return [refused.to_message(), ToolResult(call.id, call.name, problem, True).to_message()]
    advice = f"{problem.rstrip('.')}. Write it again, with that put right."
    return [reply.to_message(), {"role": "user", "content": advice}]
