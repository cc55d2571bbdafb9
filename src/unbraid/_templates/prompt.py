"""`format_chat`: a conversation becomes a prompt, and the format of the reply."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from unbraid._errors import TemplateError, UsageError
from unbraid._parsing.format import TAGGED_JSON, Format
from unbraid._parsing.markers import TOKEN_PART, atoms, is_marker
from unbraid._parsing.parser import parse
from unbraid._parsing.schemas import as_function, listed_tools
from unbraid._templates.detect import detect
from unbraid._templates.escaping import escape
from unbraid._templates.guides import ToolGuide, guide_for
from unbraid._templates.history import CheckedMessage, read_messages
from unbraid._templates.images import MARKER_START, with_markers
from unbraid._templates.objects import plain_messages
from unbraid._templates.template import Template

_END = "zqEndQz"
"""Marks where a message that is to be continued ends."""


@dataclass(frozen=True)
class Prompt:
    """The text for the model, and how to read what it writes next."""

    text: str
    format: Format
    images: tuple[str, ...] = field(default=(), repr=False)
    """A data URL for each `<__media__>` in the text."""

    @property
    def thinking_forced_open(self) -> bool:
        """Whether the text ends inside a reasoning block."""
        return self.format.thinking_forced_open

    @property
    def stop(self) -> list[str]:
        """The strings at which generation should end."""
        lead = self.format.calls.lead if self.format.calls else ()
        return [stop for stop in self.format.stop if stop not in lead]

    @property
    def preserved_tokens(self) -> list[str]:
        """The markers that an engine must keep in the stream if they are control tokens."""
        return sorted(markers_of(self.format) | set(filter(is_marker, self.format.stop)))


def markers_of(format: Format) -> frozenset[str]:
    """The markers that a reply may hold."""
    texts = [*format.dropped, *(format.adapter.dropped if format.adapter else ()), format.opening]
    for tags in format.own_reasoning:
        texts += [tags.open_tag, tags.close_tag]
    for one in format.own_calls:
        texts += [one.section_open, one.call_open, one.head, one.call_close, one.section_close]
        texts += [one.separator, one.quote, one.key_open, one.key_close, one.value_close]
    found = {atom for text in texts for atom in atoms(text) if is_marker(atom)}
    found |= {part for text in texts for part in TOKEN_PART.findall(text)}
    return frozenset(found)


def format_chat(
    template: str,
    messages: Sequence[Mapping[str, Any]],
    *,
    tools: Iterable[Any] | None = None,
    enable_thinking: bool | None = None,
    add_generation_prompt: bool = True,
    continue_final_message: bool = False,
    bos_token: str | None = "",
    eos_token: str | None = "",
    adapter: str | None = None,
    control_tokens: frozenset[str] = frozenset(),
    prompted_tools: bool | ToolGuide = False,
    date: datetime.date | None = None,
    must_choose_tool: bool = False,
) -> Prompt:
    """Render OpenAI-shaped messages with a model's chat template.

    `enable_thinking=None` means on. `control_tokens` are kept from acting as such in the messages,
    as the template's own markers are. `prompted_tools` explains the tools in the system message,
    for a model whose template has none. `date` is the day that the template is told it is.
    With `continue_final_message`, the prompt ends inside the assistant's last message.
    `must_choose_tool` words the latest results for a reply that has to call one of several tools,
    where the template has no place for results.
    """
    source = Template.of(template, bos_token, eos_token)
    detected = detect(source, adapter)
    format, conventions = detected.format, detected.conventions
    functions = [as_function(tool) for tool in listed_tools(tools)]
    checked = _with_reasoning_apart(read_messages(plain_messages(messages)), functions, format)
    if not checked:
        raise UsageError("messages is empty; give at least one message.")
    if prompted_tools or not format.own_calls:
        conventions = replace(conventions, renders_calls=False, has_tool_role=False)
    guide = guide_for(template) if prompted_tools is True else prompted_tools or None
    if guide:
        format = replace(format, calls=guide.syntax, channels=None, opening="")
    own = markers_of(format)
    framing = detected.markers | control_tokens | own.intersection(format.stop) | {MARKER_START}
    images = [url for message in checked for url in message.images]
    escaped = escape(checked, functions, framing, own.difference(format.stop))
    checked, shown = escaped.messages, escaped.functions
    if guide and functions:
        checked, shown = guide.added_to(checked, shown), []
    if detected.listing and shown:
        shown = detected.listing.fit(shown)
    last = checked[-1]
    if continue_final_message:
        if last.role != "assistant" or last.calls:
            raise UsageError("Only an assistant's message without tool calls can be continued.")
        checked = [*checked[:-1], replace(last, content=last.content + _END)]
    text = source.render(
        conventions.shape(checked, (*format.own_calls, TAGGED_JSON)[0], must_choose_tool),
        shown,
        conventions,
        generate=add_generation_prompt and not continue_final_message,
        thinking=enable_thinking is not False,
        today=date or datetime.date.today(),
    )
    end = text[-200:].rstrip()
    if continue_final_message:
        if _END not in text:
            raise TemplateError("The template leaves out the message that is to be continued.")
        text, end = text.rpartition(_END)[0], ""
        format = replace(format, answer_so_far=last.content)
    format = replace(
        format,
        tools={function["name"]: function["parameters"] for function in functions},
        thinking_forced_open=bool(format.reasoning and end.endswith(format.reasoning.open_tag)),
        opening=format.opening if end.endswith(format.opening) else "",
        calls_before=sum(len(message.calls) for message in checked),
        escaped=escaped.characters_in(text),
    )
    text, shown_images = with_markers(text, images)
    return Prompt(text, format, shown_images)


def _with_reasoning_apart(
    checked: list[CheckedMessage], functions: list[dict[str, Any]], format: Format
) -> list[CheckedMessage]:
    """Take reasoning that another program left at the start of an answer out of it.

    An opener that the conversation had already quoted is text, which the model copied.
    """
    known = format.own_reasoning + (format.strays.reasoning if format.strays else ())
    quoted = {tags for tags in known if tags.open_tag in repr(functions)}
    result = []
    for message in checked:
        start = message.content[:200].lstrip() if message.role == "assistant" else ""
        if tags := next((tags for tags in known if start.startswith(tags.open_tag)), None):
            parsed = parse(message.content, Format(tags))
            reasoning = parsed.reasoning_content
            is_repeated = bool(reasoning) and reasoning.strip() == message.reasoning.strip()
            if is_repeated or not (tags in quoted or message.reasoning):
                message = replace(message, content=parsed.content, reasoning=reasoning)
        if message.role != "system":
            text = f"{message.content} {message.calls}"
            quoted.update(tags for tags in known if tags.open_tag in text)
        result.append(message)
    return result
