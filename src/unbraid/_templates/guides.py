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
from unbraid._templates.history import CheckedMessage
from unbraid._templates.outline import outline

_COARSE_BITS = 5.5
"""With fewer bits to a weight, as in Q4_K_M, a model is less sure of every call."""
_DECOYS = ("none", "other", "nothing", "skip")
_MAX_REPEATED_CHARS = 600
"""A longer message is not repeated after a no, since it would have to be read again."""


@dataclass(frozen=True)
class Question:
    """How a model is asked whether it would call a tool. `_decoding/asking.py` asks it."""

    least_log_odds: float
    """By how much the model must favour a call over declining, for the reply to be a call."""
    follow_up: tuple[Message, ...]
    """The messages that get an answer in words after a no. They extend the cached prompt."""
    decoy: str = ""
    """The function that the model calls to say no. Without one, it leaves its list empty."""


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
    least_log_odds: float | None = None
    """If set, the model is asked whether to call a tool, and must favour a call by this much.

    Otherwise it is left to start its reply as it likes.
    """
    least_log_odds_after_results: float = math.inf
    """The same, when the last message is a tool's result. Infinity allows no further call."""

    def question_for(self, messages: list[CheckedMessage], tools: Iterable[str]) -> Question | None:
        """How the model is asked whether to call a tool in reply to these messages, if it is."""
        if self.least_log_odds is None or not messages:
            return None
        first, last, decoy = messages[0], messages[-1], self._decoy(tools)
        if last.role == "tool":  # The result's own message asks for words.
            return Question(self.least_log_odds_after_results, (), decoy)
        # A new system message takes the model out of its role as a writer of calls.
        is_repeated = first.role == "system" and len(first.content) <= _MAX_REPEATED_CHARS
        role = first.content if is_repeated else "You are a helpful assistant."
        follow_up = [{"role": "system", "content": f"{role} Answer in plain words."}]
        if last.role == "user" and not last.images and len(last.content) <= _MAX_REPEATED_CHARS:
            follow_up.append({"role": "user", "content": last.content})
        return Question(self.least_log_odds, tuple(follow_up), decoy)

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
    coarse = entry.pop("least_log_odds_if_coarse", None)
    if coarse is not None and 0 < size * 8 < parameters * _COARSE_BITS:
        entry["least_log_odds"] = coarse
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
