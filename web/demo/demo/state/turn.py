"""One try at an answer. It changes its thread for good only once there is something to keep."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager

from demo.state.drafts import Draft
from demo.state.entries import Answer, Passage, Question, Step, ending_of
from demo.state.files import with_passages
from demo.state.thread import Thread
from unbraid import Engine, Error, Event, GenerationError, Reading, Usage

MAX_STEPS = 5
_WRITING = ("token", "thinking", "tool_call_start", "tool_call_delta", "tool_call")


class DemoTurn:
    """The answer to a new message, or with `None` another version of the last answer.

    A message is kept once the model has begun to read it, and so has room for it. A new version is
    kept once the model has begun to write it. Anything less leaves the thread as it was.
    """

    def __init__(self, thread: Thread, message: Draft | None, forced_tool: str) -> None:
        self.message = message
        self.answer = Answer()
        self.is_kept = False
        self.engine: Engine | None = None
        self.reading: Reading | None = Reading(0, 0)
        """How much of its prompt the model has read, or None while it writes."""
        self.first_token = 0.0
        """How many seconds passed before the model began to write."""
        self.usage: Usage | None = None
        self.error: Error | None = None
        self._thread = thread
        self._forced_tool = forced_tool
        self._started = 0.0

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Show the question and the empty answer, and take them back unless the turn is kept."""
        thread = self._thread
        entries, messages = list(thread.entries), list(thread.messages)
        versions = list(thread.other_answers), thread.position, thread.forced_tool
        if self.message is None:
            thread.put_answer_aside()
            self.answer.passages = thread.messages[-1].get("passages", [])
        else:
            thread.entries.append(Question(self.message.text.strip(), list(self.message.images)))
        thread.entries.append(self.answer)
        try:
            yield
        finally:
            if self.is_kept:
                self._end()
            else:
                thread.entries, thread.messages[:] = entries, messages
                thread.other_answers, thread.position, thread.forced_tool = versions

    async def run(
        self, engine: Engine, passages: Sequence[Passage], on_event: Callable[[], object]
    ) -> None:
        """Have the model write the answer."""
        thread, self.engine, self._started = self._thread, engine, time.monotonic()
        tool_choice = self._forced_tool or thread.tool_choice(engine)
        budget = thread.settings.budget
        text = None
        if self.message is not None:
            self.answer.passages = list(passages)
            text = with_passages(self.message.text.strip(), passages)
        response = thread.chat_on(engine, tool_choice).send(
            text,
            images=self.message.images if self.message else None,
            tool_choice=tool_choice,
            thinking_budget=None if budget is None else int(budget),
            max_steps=MAX_STEPS,
            report_reading=True,
        )
        async with aclosing(aiter(response)) as events:
            async for event in events:
                if response.prompt:
                    self._follow_step(Step(response.prompt, response.raw), event)
                self._take(event)
                on_event()
        if self.error and not self.first_token:
            self.is_kept = False
            raise GenerationError(self._cause(self.error, engine))

    def _take(self, event: Event) -> None:
        if event.kind == "reading":
            # Steering has a few tokens read in mid-reply too, which is no pause in the writing.
            self.reading = self.reading and event
        else:
            self.answer.events.append(event)
        if event.kind in _WRITING:
            self.reading = None
            self.first_token = self.first_token or time.monotonic() - self._started
        elif event.kind == "tool_result":
            self.reading = Reading(0, 0)
        elif event.kind == "usage":
            self.usage = event
        elif event.kind == "error":
            self.error = event
        is_progress = event.kind != "error" if self.message is not None else not self.reading
        if is_progress and not self.is_kept:
            self._keep()

    def _follow_step(self, step: Step, event: Event) -> None:
        steps = self.answer.steps
        if event.kind == "retry":
            steps[-1].refusal = event.reason
        if steps and (steps[-1].prompt is step.prompt or not steps[-1].raw):
            steps[-1].prompt, steps[-1].raw = step.prompt, step.raw
        else:
            steps.append(step)
        if event.kind == "tool_result":
            steps[-1].results.append(event)

    def _keep(self) -> None:
        thread, self.is_kept = self._thread, True
        if self.message is not None:
            thread.forced_tool, thread.other_answers, thread.position = self._forced_tool, [], 0
            if self.answer.passages:
                asked = thread.messages[thread.answer_start - 1]
                asked.update(question=self.message.text.strip(), passages=self.answer.passages)

    def _end(self) -> None:
        replies = self._thread.messages[self._thread.answer_start :]
        if replies and replies[-1].get("tool_calls"):
            replies[-1].setdefault("finish_reason", "max_steps")
        self.answer.ending = "error" if self.error else ending_of(replies)

    @staticmethod
    def _cause(error: Error, engine: Engine) -> str:
        if error.prompt_tokens is None:
            return error.message
        return (
            f"It is too long for this model, which reads {engine.context:,} tokens at most. With "
            f"the system prompt and the tools, it has {error.prompt_tokens:,}."
        )
