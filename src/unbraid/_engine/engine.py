"""`Engine`: a model's template and defaults, and the queue in front of its backend."""

import asyncio
import datetime
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, Self

from unbraid._backends.protocol import Backend, ModelInfo, Raw, Request
from unbraid._errors import TemplateError, UsageError
from unbraid._events import Error, Event, Token, Usage
from unbraid._models.preset import Preset
from unbraid._models.sampling import checked_sampling
from unbraid._parsing.format import Format
from unbraid._streams import Stream
from unbraid._templates.detect import detect
from unbraid._templates.probe import Template
from unbraid._templates.prompt import Prompt, format_chat

Messages = Sequence[Mapping[str, Any]]


class Engine:
    """A model that is ready to generate. Get one from `load` or `connect`."""

    def __init__(
        self,
        backend: Backend,
        info: ModelInfo,
        preset: Preset,
        *,
        chat_template: str | None = None,
        trust_preset: bool = False,
    ) -> None:
        self.chat_template = chat_template or info.chat_template
        if not self.chat_template:
            raise TemplateError("The model has no chat template. Pass one as chat_template.")
        self.device = info.device
        """What really runs the model: "webgpu" or "cpu", or "server" for a connected one."""
        self.context = info.context
        self.threads = info.threads
        self.info = info
        adapter = None if chat_template else preset.adapter
        detected = detect(Template.of(self.chat_template, info.bos_token, info.eos_token), adapter)
        if chat_template or not trust_preset:
            preset = replace(
                preset,
                supports_tools=detected.supports_tools,
                thinking_tags=detected.format.reasoning,
                adapter=adapter,
            )
        self.preset = preset
        self.supports_tools = preset.supports_tools and detected.supports_tools
        """Whether the model has tools of its own. `Chat` gives tools to those that have not."""
        self.format: Format = detected.format
        """The format of the latest `generate`, with its tools, for `parse(output, engine)`."""
        self._backend = backend
        self._turn = asyncio.Lock()
        self._warming: asyncio.Task[None] | None = None
        self._closed = False

    def prompt(
        self,
        messages: Messages,
        *,
        tools: Iterable[Any] | None = None,
        enable_thinking: bool | None = None,
        date: datetime.date | None = None,
    ) -> Prompt:
        """Render a conversation for this model."""
        tools = list(tools or ())
        return format_chat(
            self.chat_template,
            messages,
            tools=tools,
            enable_thinking=enable_thinking,
            bos_token=self.info.bos_token,
            eos_token=self.info.eos_token,
            adapter=self.preset.adapter,
            control_tokens=self.info.control_tokens,
            prompted_tools=bool(tools) and not self.supports_tools,
            date=date,
        )

    def generate(
        self,
        messages: Messages,
        *,
        tools: Iterable[Any] | None = None,
        enable_thinking: bool | None = None,
        stop: str | Sequence[str] | None = None,
        grammar: str | None = None,
        **sampling: float | None,
    ) -> Stream:
        """Raw `token` events, then one `usage` or `error`.

        The sampling options are max_tokens, temperature, top_p, top_k, min_p, repeat_penalty,
        presence_penalty and seed. Leaving the loop stops generation. Overlapping calls queue.
        """
        tools = list(tools or ())
        if tools and not self.supports_tools:
            raise UsageError(
                f"The model {self.preset.name} has no tools of its own, so generate would ignore "
                "them. Use Chat(engine, tools=...), which gives tools to any model."
            )
        prompt = self.prompt(messages, tools=tools, enable_thinking=enable_thinking)
        request = self.request(prompt, stop=stop, grammar=grammar, **sampling)
        # The stream repeats the opening marker, so this format needs no starting state.
        self.format = replace(prompt.format, thinking_forced_open=False)
        return Stream(self._self_contained(prompt, request))

    def request(
        self,
        prompt: Prompt,
        *,
        stop: str | Sequence[str] | None = None,
        grammar: str | None = None,
        **sampling: float | None,
    ) -> Request:
        """The request for a prompt: the caller's options over the preset's."""
        stops = [stop] if isinstance(stop, str) else list(stop or ())
        if not all(isinstance(one, str) and one for one in stops):
            raise UsageError(f"stop must hold strings that are not empty; got {stop!r}.")
        if not isinstance(grammar, str | None):
            raise UsageError(f"grammar must be GBNF text; got {type(grammar).__name__}.")
        try:
            "".join((prompt.text, *stops, grammar or "")).encode()
        except UnicodeEncodeError as error:
            raise UsageError("The request holds half of a surrogate pair; remove it.") from error
        text = prompt.text.removeprefix(self.info.bos_token) if self.info.adds_bos else prompt.text
        options = self.preset.sampling | checked_sampling(sampling)
        return Request(
            text, options, prompt.stop + stops, prompt.preserved_tokens, grammar, bool(grammar)
        )

    async def complete(self, request: Request) -> Raw:
        """Run a request when its turn comes, ahead of any warming."""
        self._stop_warming()
        # The end is yielded after the turn is given up, so a caller need not read past it.
        end: Usage | Error | None = None
        async with self._turn:
            if self._closed:
                end = Error("The engine is closed. Load the model again.")
            else:
                async with aclosing(self._backend.complete(request)) as events:
                    async for event in events:
                        if event.kind == "token":
                            yield event
                        else:
                            end = event
        assert end is not None
        yield end

    def warm(self, request: Request) -> "asyncio.Task[None]":
        """Read a prompt into the cache in the background. Any request cancels this."""
        self._stop_warming()
        self._warming = asyncio.ensure_future(
            self._read(replace(request, sampling={"max_tokens": 0}))
        )
        return self._warming

    async def close(self) -> None:
        """Free the model. A generation in progress ends with an `error`."""
        self._closed = True
        self._stop_warming()
        await self._backend.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _self_contained(
        self, prompt: Prompt, request: Request
    ) -> AsyncGenerator[Event, None]:
        tags = prompt.format.reasoning
        opening = tags.open_tag if tags and prompt.thinking_forced_open else ""
        async with aclosing(self.complete(request)) as events:
            async for event in events:
                if opening and event.kind != "error":
                    yield Token(opening)
                opening = ""
                yield event

    async def _read(self, request: Request) -> None:
        async with self._turn:
            if not self._closed and self.info.steerable:
                async with aclosing(self._backend.complete(request)) as events:
                    async for _ in events:
                        pass

    def _stop_warming(self) -> None:
        if self._warming:
            self._warming.cancel()
            self._warming = None
