"""`Engine`: a model's template and defaults, in front of its backend."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from unbraid._backends.protocol import Backend, ModelInfo
from unbraid._decoding.decoder import Decoder
from unbraid._decoding.demands import Demands
from unbraid._decoding.describing import with_schema_shown
from unbraid._engine.generation import Generation
from unbraid._engine.options import check_encoding, checked_demands, thinks
from unbraid._engine.queue import Queue
from unbraid._engine.response import Response
from unbraid._errors import TemplateError, UsageError, check_count
from unbraid._events import Message
from unbraid._models.preset import Preset
from unbraid._models.sampling import checked_sampling
from unbraid._parsing.format import Format
from unbraid._parsing.schemas import listed_tools
from unbraid._templates.detect import detect
from unbraid._templates.guides import BLANK_MESSAGE, guide_for
from unbraid._templates.history import read_messages
from unbraid._templates.objects import plain_messages
from unbraid._templates.prompt import Prompt, format_chat
from unbraid._templates.template import Template
from unbraid._tools.answer import Answer
from unbraid._tools.toolset import tools_by_name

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
        """The Jinja template that turns messages into a prompt."""
        if not self.chat_template:
            raise TemplateError("The model has no chat template. Pass one as chat_template.")
        self.device = info.device
        """What really runs the model: "webgpu" or "cpu", or "server" for a connected one."""
        self.context = info.context
        """How many tokens a prompt and its reply may have together."""
        self.threads = info.threads
        """How many threads run the model."""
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
        if preset.supports_tools is None:
            preset = replace(preset, supports_tools=detected.supports_tools)
        self.preset = preset
        """The model's name and defaults. For a model without a preset, they are detected."""
        self.supports_tools = bool(preset.supports_tools) and detected.supports_tools
        """Whether the model has tools of its own. `respond` gives tools to those that have not."""
        self.supports_images = info.supports_images
        """Whether messages may hold images."""
        self.format: Format = detected.format
        """The format of the latest `generate`, with its tools, for `parse(output, engine)`."""
        self.queue = Queue(backend)
        self._guide = (
            None
            if self.supports_tools
            else guide_for(self.chat_template, info.parameters, info.size)
        )

    def prompt(
        self,
        messages: Messages,
        *,
        tools: Iterable[Any] | None = None,
        enable_thinking: bool | None = None,
        date: datetime.date | None = None,
        schema: Any = None,
        continue_final_message: bool = False,
        must_choose_tool: bool = False,
    ) -> Prompt:
        """The prompt that this model would be sent for a conversation.

        With `schema`, it describes the answer's fields. The other options are `format_chat`'s.
        """
        tools = listed_tools(tools)
        if schema is not None:
            shown = Answer.of(schema).schema
            messages = with_schema_shown(plain_messages(messages), shown, self.info.parameters)
        prompt = format_chat(
            self.chat_template,
            messages,
            tools=tools,
            enable_thinking=thinks(self.preset, enable_thinking),
            bos_token=self.info.bos_token,
            eos_token=self.info.eos_token,
            adapter=self.preset.adapter,
            control_tokens=self.info.control_tokens,
            prompted_tools=bool(tools) and (self._guide or False),
            date=date,
            continue_final_message=continue_final_message,
            must_choose_tool=must_choose_tool,
        )
        check_encoding(prompt.text)
        if prompt.images:
            self.check_sees()
        return prompt

    def check_sees(self) -> None:
        """Refuse images, if the model cannot see."""
        if not self.supports_images:
            remedy = (
                "Start llama-server with --mmproj and a model that can"
                if self.device == "server"
                else "Load one that can, such as presets.smolvlm_256m"
            )
            raise UsageError(f"The model {self.preset.name} cannot see images. {remedy}.")

    def generate(
        self,
        messages: Messages,
        *,
        tools: Iterable[Any] | None = None,
        enable_thinking: bool | None = None,
        stop: str | Sequence[str] | None = None,
        grammar: str | None = None,
        continue_final_message: bool = False,
        **sampling: float | None,
    ) -> Generation:
        """Stream the model's raw output as `token` events, and then one `usage` or `error`.

        The sampling options are `max_tokens`, `temperature`, `top_p`, `top_k`, `min_p`,
        `repeat_penalty`, `presence_penalty`, `frequency_penalty` and `seed`. `stop` holds strings
        that end the output, and `grammar` is in llama.cpp's GBNF.

        If the prompt has opened a reasoning block, the stream starts with that block's marker.
        The stream's `format` says how to parse it. Leaving the loop stops the model, and calls
        that overlap wait their turn.
        """
        tools = listed_tools(tools)
        if tools and not self.supports_tools:
            raise UsageError(
                f"The model {self.preset.name} has no tools of its own, so generate would ignore "
                "them. Use Chat or engine.respond, which give tools to any model."
            )
        prompt = self.prompt(
            messages,
            tools=tools,
            enable_thinking=enable_thinking,
            continue_final_message=continue_final_message,
        )
        generation = self._generation(prompt, sampling, enable_thinking, stop=stop, grammar=grammar)
        self.format = generation.format
        return generation

    def complete(
        self,
        prompt: str,
        *,
        stop: str | Sequence[str] | None = None,
        grammar: str | None = None,
        logprobs: int | None = None,
        **sampling: float | None,
    ) -> Generation:
        """Continue a plain text, with no template. The stream is like that of `generate`.

        The text goes to the model as it is, so a control token that is spelled in it acts as one.
        """
        if not (isinstance(prompt, str) and prompt):
            raise UsageError(f"prompt must be a string that is not empty; got {prompt!r:.80}.")
        check_encoding(prompt)
        options = {"stop": stop, "grammar": grammar, "logprobs": logprobs}
        return self._generation(Prompt(prompt, Format()), sampling, False, **options)

    def respond(
        self,
        messages: Messages,
        *,
        tools: Iterable[Any] | None = None,
        enable_thinking: bool | None = None,
        continue_final_message: bool = False,
        date: datetime.date | None = None,
        calls_before: int | None = None,
        slot: int | None = None,
        **options: Any,
    ) -> Response:
        """One steered, parsed reply. No history is kept, and no tool runs.

        The options are `tool_choice`, `parallel_calls`, `schema`, `thinking_budget`, `logprobs`,
        `report_reading`, and those of `generate`. Call ids count on from `calls_before`, which by
        default is the number of calls in the messages. Replies that name different slots of a
        server are written at the same time.
        """
        offered = tools_by_name(tools)
        demands = self.demands(tools=offered.values(), enable_thinking=enable_thinking, **options)
        if continue_final_message and (demands.must_call or demands.answer):
            raise UsageError("A message cannot be continued under a schema or a forced call.")
        if slot is not None:
            check_count("slot", slot, least=0, most=self.info.slots - 1)
        shown = [tool.definition for tool in offered.values()] if demands.tools else None
        history = plain_messages(messages)
        if demands.answer:
            history = with_schema_shown(history, demands.answer.schema, self.info.parameters)

        def render(feedback: list[Message], history: Messages = history) -> Prompt:
            prompt = self.prompt(
                [*history, *feedback] if feedback else history,
                tools=shown,
                enable_thinking=enable_thinking,
                date=date,
                continue_final_message=continue_final_message,
                must_choose_tool=demands.must_call and len(demands.tools) > 1,
            )
            format = prompt.format if shown else _without_calls(prompt.format)
            if calls_before is not None:
                refused = sum("tool_calls" in message for message in feedback)
                format = replace(format, calls_before=calls_before + refused)
            return replace(prompt, format=format)

        may_choose = not (demands.must_call or demands.grammar or continue_final_message)
        if self._guide and demands.tools and may_choose:
            question = self._guide.question_for(read_messages(history), offered)
            needs_blank = question and question.thresholds.blank_weight
            blank_prompt = render([BLANK_MESSAGE], history[:-1]) if needs_blank else None
            demands = replace(demands, question=question, blank_prompt=blank_prompt)
        decoder = Decoder(render, demands, self.context, self.info.obeys_constraints)
        return Response.of(self.queue, decoder, slot)

    def demands(self, **options: Any) -> Demands:
        """Check the options for a reply, and fill in the preset's defaults."""
        return checked_demands(self.preset, **options)

    async def close(self) -> None:
        """Free the model. A generation in progress ends with an `error`."""
        await self.queue.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _generation(
        self, prompt: Prompt, sampling: Mapping[str, Any], thinking: bool | None, **options: Any
    ) -> Generation:
        """A raw stream. Nothing steers it, so options such as `schema` are refused."""
        options |= checked_sampling(sampling)
        demands = self.demands(enable_thinking=thinking, **options)
        return Generation(self.queue, demands.request(prompt))


def _without_calls(format: Format) -> Format:
    """With no tools on offer, what looks like a call stays text."""
    adapter = format.adapter and replace(format.adapter, calls=())
    return replace(format, calls=None, adapter=adapter)
