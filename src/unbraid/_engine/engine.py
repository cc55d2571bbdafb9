"""`Engine`: a model's template and defaults, in front of its backend."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from unbraid._backends.protocol import Backend, ModelInfo
from unbraid._decoding.decoder import Decoder
from unbraid._decoding.demands import Demands
from unbraid._decoding.gbnf import Grammar
from unbraid._engine.generation import Generation
from unbraid._engine.queue import Queue
from unbraid._engine.response import Response
from unbraid._errors import TemplateError, UsageError
from unbraid._events import Message
from unbraid._models.preset import Preset
from unbraid._models.sampling import checked_sampling
from unbraid._parsing.format import Format
from unbraid._templates.detect import detect
from unbraid._templates.guides import guide_for
from unbraid._templates.history import read_messages
from unbraid._templates.probe import Template
from unbraid._templates.prompt import Prompt, format_chat
from unbraid._tools.answer import Answer
from unbraid._tools.toolset import ToolChoice, allowed_tools, tools_by_name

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
        """Whether the model has tools of its own. `respond` gives tools to those that have not."""
        self.format: Format = detected.format
        """The format of the latest `generate`, with its tools, for `parse(output, engine)`."""
        self.queue = Queue(backend)
        self._guide = (
            None if self.supports_tools else guide_for(self.chat_template, info.parameters)
        )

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
        prompt = format_chat(
            self.chat_template,
            messages,
            tools=tools,
            enable_thinking=self._thinks(enable_thinking),
            bos_token=self.info.bos_token,
            eos_token=self.info.eos_token,
            adapter=self.preset.adapter,
            control_tokens=self.info.control_tokens,
            prompted_tools=bool(tools) and (self._guide or False),
            date=date,
        )
        _check_encoding(prompt.text)
        return prompt

    def generate(
        self,
        messages: Messages,
        *,
        tools: Iterable[Any] | None = None,
        enable_thinking: bool | None = None,
        stop: str | Sequence[str] | None = None,
        grammar: str | None = None,
        **sampling: float | None,
    ) -> Generation:
        """Raw `token` events, then one `usage` or `error`.

        The sampling options are max_tokens, temperature, top_p, top_k, min_p, repeat_penalty,
        presence_penalty and seed. Leaving the loop stops generation. Overlapping calls queue.
        """
        tools = list(tools or ())
        if tools and not self.supports_tools:
            raise UsageError(
                f"The model {self.preset.name} has no tools of its own, so generate would ignore "
                "them. Use Chat or engine.respond, which give tools to any model."
            )
        prompt = self.prompt(messages, tools=tools, enable_thinking=enable_thinking)
        checked: dict[str, Any] = checked_sampling(sampling)
        demands = self.demands(
            enable_thinking=enable_thinking, stop=stop, grammar=grammar, **checked
        )
        generation = Generation(self.queue, demands.request(prompt))
        self.format = generation.format
        return generation

    def respond(
        self,
        messages: Messages,
        *,
        tools: Iterable[Any] | None = None,
        enable_thinking: bool | None = None,
        date: datetime.date | None = None,
        calls_before: int | None = None,
        **options: Any,
    ) -> Response:
        """One steered, parsed reply. No history is kept, and no tool runs.

        The options are `tool_choice`, `schema`, `thinking_budget` and those of `generate`. Call
        ids count on from `calls_before`, which by default is the number of calls in the messages.
        """
        offered = tools_by_name(tools)
        demands = self.demands(tools=offered.values(), enable_thinking=enable_thinking, **options)
        shown = [tool.definition for tool in offered.values()] if demands.tools else None
        history = list(messages) if isinstance(messages, list | tuple) else messages

        def render(feedback: list[Message]) -> Prompt:
            asked = [*history, *feedback] if feedback else history
            prompt = self.prompt(asked, tools=shown, enable_thinking=enable_thinking, date=date)
            format = prompt.format if shown else _without_calls(prompt.format)
            if calls_before is not None:
                refused = sum("tool_calls" in message for message in feedback)
                format = replace(format, calls_before=calls_before + refused)
            return replace(prompt, format=format)

        is_open = demands.tools and not (demands.must_call or demands.grammar)
        if self._guide and is_open:
            demands = replace(demands, question=self._guide.question_for(read_messages(history)))
        return Response.of(
            self.queue, Decoder(render, demands, self.context, self.info.obeys_constraints)
        )

    def demands(
        self,
        *,
        tools: Iterable[Any] | None = None,
        tool_choice: ToolChoice = "auto",
        schema: Any = None,
        enable_thinking: bool | None = None,
        thinking_budget: int | None = None,
        stop: str | Sequence[str] | None = None,
        grammar: str | None = None,
        **sampling: float | None,
    ) -> Demands:
        """Check a caller's options, and lay them over the preset's."""
        stops = [stop] if isinstance(stop, str) else list(stop or ())
        if not all(isinstance(one, str) and one for one in stops):
            raise UsageError(f"stop must hold strings that are not empty; got {stop!r}.")
        if not isinstance(grammar, str | None):
            raise UsageError(f"grammar must be GBNF text; got {type(grammar).__name__}.")
        _check_encoding("".join((*stops, grammar or "")))
        if thinking_budget is not None:
            check_count("thinking_budget", thinking_budget, least=0)
        must_call = tool_choice not in ("auto", "none")
        if grammar and (schema is not None or must_call):
            raise UsageError("A grammar cannot be combined with a schema or a forced call.")
        return Demands(
            sampling=self.preset.sampling_for(self._thinks(enable_thinking))
            | checked_sampling(sampling),
            stop=stops,
            grammar=Grammar(grammar) if grammar else None,
            tools=allowed_tools(tools_by_name(tools), tool_choice),
            must_call=must_call,
            one_call=must_call,
            answer=None if schema is None else Answer(schema),
            thinking=self._thinks(enable_thinking),
            thinking_budget=thinking_budget,
        )

    async def close(self) -> None:
        """Free the model. A generation in progress ends with an `error`."""
        await self.queue.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _thinks(self, asked: bool | None) -> bool:
        return self.preset.enable_thinking if asked is None else bool(asked)


def check_count(name: str, value: object, least: int) -> None:
    """Refuse an option that is not a whole number."""
    if type(value) is not int or value < least:
        raise UsageError(f"{name} must be a whole number from {least} up; got {value!r}.")


def _check_encoding(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise UsageError("The request holds half of a surrogate pair; remove it.") from error


def _without_calls(format: Format) -> Format:
    """With no tools on offer, what looks like a call stays text."""
    adapter = format.adapter and replace(format.adapter, calls=())
    return replace(format, calls=None, adapter=adapter)
