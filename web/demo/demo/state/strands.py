"""What the inspector says of a model's raw output."""

import json
import re
from dataclasses import fields, replace
from itertools import groupby
from typing import Any

from demo.state.entries import Step
from unbraid import Parser, Prompt, parse

_STRANDS = {"thinking": "thinking", "token": "answer", "tool_call": "call"}
_BETWEEN_STEPS = "\n\n──── next step ────\n"
_NAME = re.compile(r"[A-Za-z_][\w.-]*")
_MAX_NAMES = 200


def joined(texts: list[str]) -> str:
    """The texts of several steps in one."""
    return _BETWEEN_STEPS.join(texts)


def steps_in(raw: str, prompt: Prompt) -> list[Step]:
    """The steps of a text that was pasted or edited."""
    return [Step(prompt, text) for text in raw.split(_BETWEEN_STEPS)]


def strands_of(step: Step, has_ended: bool) -> list[tuple[str, str]]:
    """The kind and the text of each strand, and then what became of the step."""
    parser = Parser(step.prompt.format)
    events = parser.feed(step.raw) + (parser.close() if has_ended else [])
    groups = groupby((one for one in events if one.kind in _STRANDS), lambda one: one.kind)
    strands = [(_STRANDS[kind], "".join(map(_text_of, run)).strip("\n")) for kind, run in groups]
    strands += [("result", result.content) for result in step.results]
    return strands + ([("refused", step.refusal)] if step.refusal else [])


def tools_not_offered(step: Step) -> list[str]:
    """The tools that the text would call if they were offered. Bare JSON needs that to count."""
    format = step.prompt.format
    if parse(step.raw, format).tool_calls:
        return []
    names = list(dict.fromkeys(_NAME.findall(step.raw)))[:_MAX_NAMES]
    offering = replace(format, tools={name: {"type": "object"} for name in names})
    return list(dict.fromkeys(call.name for call in parse(step.raw, offering).tool_calls))


def format_lines(prompt: Prompt) -> list[str]:
    """The detected format, in words."""
    format = prompt.format
    tags, syntax = format.reasoning, next(iter(format.own_calls), None)
    lines = [
        f"reasoning: {f'{tags.open_tag} … {tags.close_tag}' if tags else 'none'}",
        f"starts in reasoning: {'yes' if prompt.thinking_forced_open else 'no'}",
        f"calls: {syntax.kind if syntax else 'none'}",
    ]
    for field in fields(syntax)[1:] if syntax else ():
        if (value := getattr(syntax, field.name)) and value != field.default:
            lines.append(f"  {field.name}: {value!r}")
    return [
        *lines,
        f"stop: {prompt.stop}",
        f"adapter: {format.adapter.name if format.adapter else 'none'}",
    ]


def _text_of(event: Any) -> str:
    if event.kind != "tool_call":
        return str(event.text)
    return f"{event.name} {json.dumps(event.args, ensure_ascii=False)}\n{event.error or ''}\n"
