"""Explains tools in the system message, for a model whose template does not show them."""

import math
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from unbraid._events import Message
from unbraid._parsing.format import TAGGED_JSON, CallSyntax
from unbraid._parsing.writer import dumps
from unbraid._templates import follow_ups
from unbraid._templates.history import CheckedMessage
from unbraid._templates.outline import outline

BLANK_MESSAGE = {"role": "user", "content": "N/A"}
_COARSE_BITS = 5.5
"""With fewer bits to a weight, as in Q4_K_M, a model is less sure of every call."""
_DECOYS = ("none", "other", "nothing", "skip")


@dataclass(frozen=True)
class Thresholds:
    """How sure a model must be of a call. Log odds compare making a call with declining to."""

    call: float = math.inf
    """The log odds from which the reply is calls. Infinity allows none."""
    call_after_results: float = math.inf
    """The same, when the last message is a tool's result."""
    draft: float = math.inf
    """The lower log odds from which the model drafts a call, to see how sure it is of that."""
    draft_logprob: float = 0.0
    """The least log probability that a draft's tokens may have together."""
    drafts_further_calls: bool = False
    """The model also drafts another call each time that it ends its list."""
    blank_weight: float = 0.0
    """The share of the log odds for a blank message that is subtracted from those for the real one.

    Some tools draw calls whatever the user says, and this takes that out.
    """


@dataclass(frozen=True)
class Question:
    """How a model is asked whether it would call a tool. `_decoding/asking.py` asks it."""

    thresholds: Thresholds
    follow_up: tuple[Message, ...]
    """The messages that get an answer in words after a no. They extend the cached prompt."""
    decoy: str = ""
    """The function that the model calls to say no. Without one, it leaves its list empty."""
    request: str = ""
    """The user's message, from which a drafted call has to take a value."""


@dataclass(frozen=True)
class ToolGuide:
    """How tools are explained to a model, and how it then calls them."""

    text: str
    """Holds the slot `{tools}`. The slot `{decoy}` names a function that stands for no call."""
    examples: tuple[tuple[str, str], ...] = ()
    """The role and the text of each message that goes before the conversation."""
    is_outline: bool = False
    """Tools are shown in plain lines, and not as JSON."""
    separator: str = "\n"
    """What stands between two tools."""
    syntax: CallSyntax = TAGGED_JSON
    thresholds: Thresholds | None = None
    """If set, the model is asked whether to call a tool. Otherwise it replies as it likes."""

    def question_for(self, messages: list[CheckedMessage], tools: Iterable[str]) -> Question | None:
        """How the model is asked whether to call a tool in reply to these messages, if it is."""
        if self.thresholds is None or not messages:
            return None
        last, decoy = messages[-1], self._decoy(tools)
        if last.role == "tool":
            thresholds = Thresholds(self.thresholds.call_after_results)
            return Question(thresholds, follow_ups.after_results(messages), decoy)
        return Question(self.thresholds, follow_ups.after_declining(messages), decoy, last.content)

    def added_to(
        self, messages: list[CheckedMessage], functions: list[dict[str, Any]]
    ) -> list[CheckedMessage]:
        """The messages, with the guide at the end of the system message."""
        decoy = self._decoy(function["name"] for function in functions)
        tools = self.separator.join(map(_in_lines if self.is_outline else _as_json, functions))
        text = self.text.replace("{decoy}", decoy).replace("{tools}", tools)
        examples = [
            CheckedMessage(role, one.replace("{decoy}", decoy)) for role, one in self.examples
        ]
        first, *rest = messages
        if first.role != "system":
            return [*examples, CheckedMessage("system", text), *messages]
        return [*examples, replace(first, content=f"{first.content}\n\n{text}"), *rest]

    def _decoy(self, tools: Iterable[str]) -> str:
        """A name that starts as no tool's does, so that one token tells it from them."""
        if "{decoy}" not in self.text:
            return ""
        names = list(tools)
        free = (one for one in _DECOYS if not any(name.startswith(one) for name in names))
        return next(free, _DECOYS[0])


@lru_cache(maxsize=32)
def guide_for(template: str, parameters: int = 0, size: int = 0) -> ToolGuide:
    """The guide for a model with this template, this many parameters and this many bytes."""
    table = tomllib.loads(Path(__file__).with_name("guides.toml").read_text(encoding="utf-8"))
    for entry in table["guide"]:
        least, most = entry.pop("parameters", (0, math.inf))
        if least <= parameters < most and all(
            one in template for one in entry.pop("fingerprint", ())
        ):
            break
    coarse = entry.pop("coarse_thresholds", {})
    if "thresholds" in entry:
        is_coarse = 0 < size * 8 < parameters * _COARSE_BITS
        entry["thresholds"] = Thresholds(**entry["thresholds"] | (coarse if is_coarse else {}))
    syntax = CallSyntax.from_data(entry.pop("syntax")) if "syntax" in entry else TAGGED_JSON
    examples = tuple((role, text) for role, text in entry.pop("examples", ()))
    return ToolGuide(**entry, syntax=syntax, examples=examples)


def _in_lines(function: dict[str, Any]) -> str:
    parameters = function["parameters"]
    head = f"{function['name']}({', '.join(parameters['properties'])}): {function['description']}"
    return "\n  ".join([head, *outline(parameters)[1:]])


def _as_json(function: dict[str, Any]) -> str:
    """A tool without the keywords that every tool has, which cost time and tell nothing."""
    rest = {key: value for key, value in function["parameters"].items() if value not in (False, [])}
    rest.pop("type", None)
    notes = " ".join(filter(None, (function["description"], rest.pop("description", ""))))
    fields = rest.pop("properties", {})
    return dumps({**function, "description": notes, "parameters": fields, **rest})
