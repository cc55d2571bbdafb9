"""Explains tools in the system message, for a model whose template does not show them."""

import math
import tomllib
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import cycle
from pathlib import Path
from typing import Any

from unbraid._events import Message
from unbraid._parsing.format import TAGGED_JSON, CallSyntax
from unbraid._parsing.writer import dumps
from unbraid._templates.history import CheckedMessage

_DECLINING = "No function is needed for this."
_IN_WORDS = "No tool is needed. Reply to this yourself, in plain words:\n\n"
_MOST_QUOTED = 600


@dataclass(frozen=True)
class Question:
    """The question whether to call a tool."""

    least_log_odds: float
    follow_up: tuple[Message, ...]
    """The messages that get an answer in words after a no. They extend the cached prompt."""


@dataclass(frozen=True)
class ToolGuide:
    """How tools are explained to a model, and how it then calls them."""

    text: str
    """Holds the slot `{tools}`."""
    examples: tuple[str, ...] = ()
    """Messages of a user and the assistant in turn. With them, the text starts the first real
    user's message, as it does in theirs. Without, it ends the system message."""
    separator: str = "\n"
    """What stands between two tools."""
    as_json: bool = True
    """Each tool is shown as JSON, and not as a line for it and for each parameter."""
    syntax: CallSyntax = TAGGED_JSON
    least_log_odds: float | None = None
    """If set, the model is asked whether to call a tool, and must favour a call by this much.

    Otherwise it is left to start its reply as it likes.
    """
    least_log_odds_after_results: float | None = None

    def question_after(self, last: CheckedMessage) -> Question | None:
        """How the model is asked whether to call a tool in reply to this message, if it is."""
        least = self.least_log_odds_after_results if last.role == "tool" else self.least_log_odds
        if least is None or last.role == "tool":
            return None if least is None else Question(least, ())
        quoted = last.content if len(last.content) <= _MOST_QUOTED else "(my last message)"
        follow_up = (
            {"role": "assistant", "content": _DECLINING},
            {"role": "user", "content": _IN_WORDS + quoted},
        )
        return Question(least, follow_up)

    def added_to(
        self, messages: list[CheckedMessage], functions: list[dict[str, Any]]
    ) -> list[CheckedMessage]:
        """The messages, with the tools explained."""
        show = dumps if self.as_json else _as_lines
        tools = self.separator.join(show(_compact(function)) for function in functions)
        text = self.text.replace("{tools}", tools)
        first = next((n for n, message in enumerate(messages) if message.role == "user"), None)
        if self.examples and first is not None:
            shown = map(CheckedMessage, cycle(("user", "assistant")), self.examples)
            asked = replace(messages[first], content=text + messages[first].content)
            return [*messages[:first], *shown, asked, *messages[first + 1 :]]
        if messages[0].role != "system":
            return [CheckedMessage("system", text), *messages]
        return [replace(messages[0], content=f"{messages[0].content}\n\n{text}"), *messages[1:]]


@lru_cache(maxsize=32)
def guide_for(template: str, parameters: int = 0) -> ToolGuide:
    """The guide for a model with this template and this many parameters."""
    table = tomllib.loads(Path(__file__).with_name("guides.toml").read_text(encoding="utf-8"))
    for entry in table["guide"]:
        least, most = entry.pop("parameters", (0, math.inf))
        if least <= parameters < most and all(
            one in template for one in entry.pop("fingerprint", ())
        ):
            break
    syntax = CallSyntax.from_data(entry.pop("syntax")) if "syntax" in entry else TAGGED_JSON
    return ToolGuide(**entry | {"examples": tuple(entry.get("examples", ())), "syntax": syntax})


def _compact(function: dict[str, Any]) -> dict[str, Any]:
    """A tool without the keywords that every tool has, which cost time and tell nothing."""
    rest = {key: value for key, value in function["parameters"].items() if value not in (False, [])}
    rest.pop("type", None)
    return {**function, "parameters": rest.pop("properties", {}), **rest}


def _as_lines(tool: dict[str, Any]) -> str:
    """A compact tool in words. Keywords that have no words here follow as JSON."""
    rest = dict(tool)
    lines = [f"{rest.pop('name')}: {rest.pop('description')}"]
    required = rest.pop("required", ())
    for name, schema in rest.pop("parameters").items():
        more = dict(schema) if isinstance(schema, dict) else {}
        kind = f"{more.pop('type', 'any')}{', optional' * (name not in required)}"
        words = f"- {name} ({kind}): {more.pop('description', '')}"
        lines.append(f"{words} {dumps(more) if more else ''}".rstrip(": "))
    return "\n".join([*lines, *[dumps(rest)] * bool(rest)])
