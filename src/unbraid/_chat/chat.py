"""`Chat`: a conversation with tools, on any engine."""

import asyncio
import datetime
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import aclosing, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Self

from unbraid._chat import history
from unbraid._chat.running import RunningTurn
from unbraid._chat.saves import Save
from unbraid._chat.tool_runner import Approve, ToolRunner
from unbraid._chat.turn import Turn
from unbraid._chat.window import Window
from unbraid._engine.engine import Engine
from unbraid._engine.messages import checked_images, image_parts, user_message
from unbraid._engine.response import Events, Outcome, Response
from unbraid._errors import UsageError, check_count
from unbraid._events import ContextTrimmed, Event, Message, ToolCall
from unbraid._models.sampling import checked_sampling
from unbraid._templates.history import read_messages
from unbraid._templates.objects import plain_messages
from unbraid._templates.prompt import Prompt
from unbraid._tools.results import result_of
from unbraid._tools.tool import Tool
from unbraid._tools.toolset import ToolChoice, tools_by_name

_PLACEHOLDER = "zqComingQz"
"""Stands in for the user's next message, to find the text that the prompt has before it."""
_AFTER_FIRST_STEP = {"tool_choice": "auto", "continue_final_message": False}
_ADDED_TOKENS = 4
"""What a tokenizer may add to a text, such as BOS. Any other token holds at least one byte."""
_enclosing_turns: ContextVar[tuple[weakref.ref[RunningTurn], ...]] = ContextVar("turns", default=())
"""The turns whose loop or tools the current code is part of."""


class Chat:
    """Keeps the history, runs the tools, and reads the prompt ahead while the user is idle.

    `approve` is given each valid call before it runs, and may be async. Only `True` approves, and
    a string is a reason for the model. `auto_warm=False` leaves the engine idle between turns.
    With `concurrent_tools`, the calls of one reply run together. Sampling options, such as
    `temperature`, are the defaults of each `send`.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        system: str | None = None,
        tools: Iterable[Any] | None = None,
        messages: Iterable[Message] | None = (),
        approve: Approve | None = None,
        enable_thinking: bool | None = None,
        auto_warm: bool = True,
        concurrent_tools: bool = False,
        **sampling: float | None,
    ) -> None:
        if not isinstance(engine, Engine):
            raise UsageError(
                f"Chat needs an engine; got {type(engine).__name__}. Await load() first."
            )
        if not (approve is None or callable(approve)):
            raise UsageError(f"approve must be a function that takes a call; got {approve!r:.80}.")
        self.engine = engine
        """The engine that writes the replies."""
        self.enable_thinking = enable_thinking
        """Whether the model thinks before it answers. `None` leaves that to the preset."""
        self.concurrent_tools = concurrent_tools
        """Whether the async calls of one reply run together."""
        self.sampling = checked_sampling(sampling)
        """The sampling options that each `send` starts from."""
        self._tools = tools_by_name(tools)
        self._approve = approve
        first = [{"role": "system", "content": system}] if system else []
        self._messages: list[Message] = _checked([*first, *(messages or ())])
        self._date = datetime.date.today()  # Fixed, so that the prompt's start stays cached.
        self._window = Window(engine.context)
        self._reported_trim = ContextTrimmed(0)
        """The last `context_trimmed` event. Another is sent only when the window has changed."""
        self._auto_warm = auto_warm
        self._warming: asyncio.Task[None] | None = None
        self._latest: RunningTurn | None = None
        """The latest turn that has begun."""
        self._waiting = asyncio.Lock()
        """Keeps turns in order, however long their images take to read."""
        self._turn: Callable[[], Turn | None] = lambda: None
        """That turn's `Turn`. The reference is weak, since dropping a `Turn` stops it."""
        self._warm_in_background()

    @property
    def messages(self) -> list[Message]:
        """The history in OpenAI's shape, which may be edited or replaced between turns.

        During a turn it is a copy, which shows what would be kept if the turn stopped now.
        """
        if running := self._running():
            messages = list(self._messages)
            running.stop(messages)
            return messages
        self._messages[:] = plain_messages(self._messages)
        return self._messages

    @messages.setter
    def messages(self, messages: list[Message]) -> None:
        self._check_idle("messages")
        self._messages[:] = _checked(messages)
        self._warm_in_background()

    @property
    def system(self) -> str | None:
        """The system message at the start of the history. It can be set between turns."""
        return read_messages(self._messages[:1])[0].content if self._has_system else None

    @system.setter
    def system(self, text: str | None) -> None:
        self._check_idle("system")
        message = {"role": "system", "content": text or ""}
        read_messages([message])
        self._messages[: self._has_system] = [message] if text else []
        self._warm_in_background()

    @property
    def tools(self) -> tuple[Tool, ...]:
        """The tools on offer. They can be set between turns, to anything that `Chat` takes."""
        return tuple(self._tools.values())

    @tools.setter
    def tools(self, tools: Iterable[Any] | None) -> None:
        self._check_idle("tools")
        self._tools = tools_by_name(tools)
        self._warm_in_background()

    def send(
        self,
        text: str | None,
        *,
        images: Sequence[Any] | None = None,
        tool_choice: ToolChoice = "auto",
        max_steps: int = 8,
        continue_final_message: bool = False,
        enable_thinking: bool | None = None,
        **options: Any,
    ) -> Turn:
        """Add a user's message and reply to it. With `None`, go on from the history as it is.

        Each of `images` is bytes, a picked file, a data URL, a `Path` or a PIL image.
        `max_steps` counts replies: the calls of the last one are returned and not run.
        `tool_choice` is for the first. With `None` and `continue_final_message`, the assistant's
        last message is made longer. The other options are those of `Engine.respond`.
        """
        images = checked_images(images)
        if text is not None:
            read_messages([{"role": "user", "content": text}])
        elif images:
            raise UsageError('Images need a text to go with them, which may be "".')
        if "tools" in options:
            raise UsageError("send has no option 'tools'. Set chat.tools before it.")
        check_count("max_steps", max_steps, least=1)
        thinking = self.enable_thinking if enable_thinking is None else enable_thinking
        if continue_final_message and text is not None:
            raise UsageError("To continue the last message, pass None as the text.")
        options = self.sampling | {key: one for key, one in options.items() if one is not None}
        options |= {"tool_choice": tool_choice, "enable_thinking": thinking}
        answer = self.engine.demands(tools=self.tools, **options).answer
        options |= {"schema": answer, "continue_final_message": continue_final_message}
        outcome = Outcome()
        turn = Turn(self._run(text, images, max_steps, options, outcome, lambda: made()), outcome)
        made = weakref.ref(turn)
        return turn

    def add_result(self, call: ToolCall, value: Any, *, is_error: bool = False) -> None:
        """Answer a call yourself, on its event or after the turn. Then go on with `send(None)`."""
        if not isinstance(call, ToolCall):
            raise UsageError(f"add_result needs the ToolCall that it answers; got {call!r:.80}.")
        result = result_of(call, value, is_error=is_error)
        if running := self._running():
            running.add_result(result)
        else:
            history.add_result(self._messages, result)

    async def warm(self) -> None:
        """Have the engine read the history now, so that the next reply starts sooner."""
        await asyncio.wait([task := self._start_warming()])
        if not task.cancelled():
            task.result()

    def to_json(self) -> str:
        """The chat as JSON text, with a format version. Tools are not saved."""
        return Save(self.messages, self._date, self.enable_thinking, self._window).to_json()

    @classmethod
    def from_json(
        cls,
        engine: Engine,
        text: str | bytes,
        *,
        auto_warm: bool = True,
        **options: Any,
    ) -> Self:
        """Restore a chat, on the same model or another. The options are those of `Chat`."""
        save = Save.from_json(text)
        options = {"enable_thinking": save.enable_thinking} | options
        chat = cls(engine, messages=save.messages, auto_warm=False, **options)
        chat._date, chat._auto_warm = save.date, auto_warm
        if save.window.context == engine.context:
            chat._window = save.window
        chat._warm_in_background()
        return chat

    @property
    def _has_system(self) -> bool:
        return history.system_count(self._messages[:1]) > 0

    def _running(self) -> RunningTurn | None:
        """The turn that is running, if there is one.

        Python closes a turn only some time after its loop was left. Such a turn is ended here, so
        that the line after a `break` finds the history as it will stay.
        """
        latest, turn = self._latest, self._turn()
        if latest is None or latest.ended.is_set():
            return None
        if turn is None or turn.is_left:
            latest.end()
            return None
        return latest

    def _check_idle(self, name: str) -> None:
        if self._running():
            raise UsageError(f"{name} can only be changed between turns. Let this one end first.")

    async def _run(
        self,
        text: str | None,
        images: list[Any],
        max_steps: int,
        options: dict[str, Any],
        outcome: Outcome,
        turn: Callable[[], Turn | None],
    ) -> Events:
        """Wait for earlier turns, and run this one."""
        if self._running() and any(one() is self._latest for one in _enclosing_turns.get()):
            raise UsageError(
                "send was called inside a turn of the same chat, and would wait for it for ever. "
                "Let that turn end first, or use another Chat or engine.respond."
            )
        async with self._waiting:
            parts = await image_parts(self.engine, images)
            while earlier := self._running():
                await earlier.ended.wait()
        self._stop_warming()
        asked = None if text is None else user_message(text, parts)
        self._open_turn(asked, options["continue_final_message"])
        runner = ToolRunner(self._tools, self._approve, self.concurrent_tools)
        running = RunningTurn(self._messages, asked, runner, outcome)
        self._latest, self._turn = running, turn
        _enclosing_turns.set(
            (*(one for one in _enclosing_turns.get() if one()), weakref.ref(running))
        )

        async def ask(step: int) -> tuple[Response, list[Event]]:
            return await self._ask(options | (_AFTER_FIRST_STEP if step else {}))

        async with aclosing(running.run(ask, max_steps)) as events:
            async for event in events:
                if event.kind == "context_trimmed":
                    self._reported_trim = event
                if event.kind != "error":  # A prompt that is refused does not move the window.
                    self._window.dropped = self._reported_trim.dropped
                yield event
        if not self._running():
            self._warm_in_background()

    def _open_turn(self, asked: Message | None, continues: bool) -> None:
        """Check the history, which the caller may have edited, and add the user's message."""
        self._messages[:] = _checked(self._messages)
        history.answer_open_calls(self._messages)
        if asked:
            history.end_turn(self._messages)
            self._messages.append(asked)
            return
        roles = ("assistant",) if continues else ("user", "tool")
        if not self._messages or self._messages[-1]["role"] not in roles:
            raise UsageError(
                "send(None) needs a history that ends with a user or a tool, or else with the "
                "assistant and continue_final_message=True."
            )

    async def _ask(self, options: dict[str, Any]) -> tuple[Response, list[Event]]:
        """The reply to the history, and the event that says how the window has changed."""
        shown, trimmed = await self._fit(self._messages, options)
        # Ids count on from the whole history, and not from the part that is in the prompt.
        calls = sum(len(message.get("tool_calls") or ()) for message in self._messages)
        response = self.engine.respond(
            shown, tools=self.tools, date=self._date, calls_before=calls, **options
        )
        return response, [trimmed] if trimmed != self._reported_trim else []

    async def _fit(
        self, messages: list[Message], options: dict[str, Any]
    ) -> tuple[list[Message], ContextTrimmed]:
        """The messages that fit the context. The engine counts a prompt only if it may be long."""

        async def measure(shown: list[Message], enough: int) -> int:
            prompt = self._prompt(shown, options)
            most = len(prompt.text.encode()) + _ADDED_TOKENS
            if most <= enough and not prompt.images:
                return most
            count = await self.engine.queue.count_tokens(prompt.text, prompt.images)
            if not isinstance(count, int):
                return 0  # The reply will report the failure.
            if not prompt.images:
                self._window.tokens_per_char = count / max(len(prompt.text), 1)
            return count

        return await self._window.fit(messages, measure, options.get("max_tokens"))

    def _prompt(self, shown: list[Message], options: dict[str, Any]) -> Prompt:
        tools = [] if options.get("tool_choice") == "none" else self.tools
        return self.engine.prompt(
            shown,
            tools=[tool.definition for tool in tools],
            enable_thinking=options.get("enable_thinking"),
            date=self._date,
            schema=options.get("schema"),
        )

    async def _warm(self) -> None:
        """Have the engine read the next turn's prompt, up to where the user's words will be."""
        if not self.engine.info.obeys_constraints:
            return
        messages = list(self.messages)
        history.end_turn(messages)
        messages.append({"role": "user", "content": _PLACEHOLDER})
        options = {**self.sampling, "enable_thinking": self.enable_thinking}
        shown, _ = await self._fit(messages, options)
        prompt = self._prompt(shown, options)
        start = prompt.text.rpartition(_PLACEHOLDER)[0].rstrip(" ")
        await self.engine.queue.warm(replace(prompt, text=start))

    def _start_warming(self) -> "asyncio.Task[None]":
        self._stop_warming()
        self._warming = asyncio.get_running_loop().create_task(self._warm())
        # What fails in the background is reported by the next send.
        self._warming.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._warming

    def _stop_warming(self) -> None:
        if self._warming:
            self._warming.cancel()

    def _warm_in_background(self) -> None:
        if self._auto_warm and not history.open_calls(self._messages):
            with suppress(RuntimeError):  # Without a loop there is no background.
                self._start_warming()


def _checked(messages: Any) -> list[Message]:
    """A new list of the messages as plain mappings. One that is wrong raises `UsageError`."""
    plain: list[Message] = plain_messages(messages)
    read_messages(plain)
    return plain
