"""A turn in progress: its steps, its tools, and the history that it leaves however it ends."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from unbraid._chat import history
from unbraid._chat.tool_runner import ToolRunner
from unbraid._engine.response import Events, Outcome, Response
from unbraid._errors import UnbraidError
from unbraid._events import Event, Message, ParseResult, ToolCall, ToolResult

Ask = Callable[[int], Awaitable[tuple[Response, list[Event]]]]
"""Takes a step's number. Returns its reply, and events to send before the reply's first one."""


class RunningTurn:
    """Runs the tool loop, and writes to the history as it goes.

    `asked` is the user's message that was added for this turn, if there is one.
    """

    def __init__(
        self, messages: list[Message], asked: Message | None, runner: ToolRunner, outcome: Outcome
    ) -> None:
        self.ended = asyncio.Event()
        self._messages = messages
        self._asked = asked
        self._is_refused = False
        """The template or the engine would not take the prompt."""
        self._runner = runner
        self._continued = messages[-1] if messages[-1]["role"] == "assistant" else None
        self._outcome = outcome
        self._reply: list[Event] = []
        """The events of a reply that is not in the history yet."""
        self._early: list[ToolResult] = []
        """The results that the caller has given for that reply's calls."""
        self._answered: list[str] = []
        """The ids of the calls of the latest reply that the caller has answered."""

    def add_result(self, result: ToolResult) -> None:
        """Take a result from the caller. It waits until its call is in the history."""
        self._answered.append(result.id)
        if any(event.kind == "tool_call" and event.id == result.id for event in self._reply):
            self._early.append(result)
        else:
            history.add_result(self._messages, result)

    def stop(self, messages: list[Message]) -> None:
        """Bring the history, or a copy of it, to where it would be if the turn stopped now."""
        if self._is_refused and messages[-1] is self._asked:
            messages.pop()  # It would block every later turn.
            return
        if self._reply:
            self._record(messages, self._outcome.stopped_after(self._reply))
        messages += [result.to_message() for result in self._runner.unreported()]
        if self._answered and messages[-1].get("tool_call_id") in self._answered:
            history.answer_open_calls(messages)  # The caller may go on with send(None).
        else:
            history.end_turn(messages)

    def end(self, *, is_whole: bool = False) -> None:
        """Finish writing to the history. Only the first call counts."""
        if not (self.ended.is_set() or is_whole):
            self.stop(self._messages)
        self._messages = list(self._messages)  # For generators that have yet to be closed.
        self.ended.set()

    async def run(self, ask: Ask, max_steps: int) -> Events:
        """The turn's events. However they end, the history is then valid."""
        try:
            async with aclosing(self._steps(ask, max_steps)) as events:
                async for event in events:
                    yield event
                    if self.ended.is_set():
                        return
            self.end(is_whole=not self._outcome.error)
        except UnbraidError:
            self._is_refused = True
            raise
        finally:
            self.end()

    async def _steps(self, ask: Ask, max_steps: int) -> Events:
        """Replies and results, until a reply needs no tool or the steps run out."""
        for step in range(max_steps):
            async with aclosing(self._generate(*await ask(step))) as events:
                async for event in events:
                    yield event
            reply = self._outcome.result
            if reply.finish_reason != "stop":
                if self._messages[-1]["role"] != "user":
                    history.end_turn(self._messages)
                return
            calls = reply.tool_calls + reply.invalid_calls
            if not calls or step + 1 == max_steps:
                return
            async with aclosing(self._runner.results(calls, self._answered)) as results:
                async for result in results:
                    self._messages.append(result.to_message())
                    yield result
            if history.open_calls(self._messages) or any(map(self._is_the_callers, calls)):
                return

    async def _generate(self, response: Response, first: list[Event]) -> Events:
        """One reply's events, after the `first` ones if the engine accepts its prompt."""
        outcome = self._outcome
        outcome.prompt, outcome.raw, self._answered = response.prompt, "", []
        try:
            async with aclosing(aiter(response)) as events:
                async for event in events:
                    outcome.prompt, outcome.raw = response.prompt, response.raw
                    for notice in first if event.kind != "error" else ():
                        yield notice
                    first = []
                    self._follow(event, response)
                    yield event
        finally:
            if response.result.finish_reason == "cancelled":
                self._keep(response.result, always=False)

    def _follow(self, event: Event, response: Response) -> None:
        """Take note of an event of the reply, before the caller gets it."""
        if event.kind == "error":
            self._outcome.error, self._is_refused = event, event.prompt_tokens is not None
        if event.kind in ("usage", "error"):
            self._keep(response.result, always=event.kind == "usage")
        elif event.kind != "reading":
            self._reply.append(event)
        if event.kind == "retry":  # The next attempt may use the same ids.
            self._early, self._answered = [], []

    def _keep(self, reply: ParseResult, always: bool) -> None:
        """End a reply. One with no events goes into the history only with `always`."""
        self._outcome.result = reply
        if always or self._reply:
            self._record(self._messages, reply)
        self._reply, self._early = [], []

    def _record(self, messages: list[Message], reply: ParseResult) -> None:
        """Add a reply, and the early results of those of its calls that the history keeps."""
        is_continued = messages[-1] is self._continued
        messages.append(
            history.continued(messages.pop(), reply)
            if is_continued
            else history.reply_message(reply)
        )
        ids = {call["id"] for call in messages[-1].get("tool_calls", ())}
        messages += [result.to_message() for result in self._early if result.id in ids]

    def _is_the_callers(self, call: ToolCall) -> bool:
        """Whether the caller answered a call that has no function, and so runs the loop itself."""
        tool = self._runner.tools.get(call.name)
        return call.id in self._answered and tool is not None and tool.function is None
