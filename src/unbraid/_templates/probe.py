"""Renders conversations of telltale words, to learn what a template does with each part."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from unbraid._errors import TemplateError, UsageError
from unbraid._events import Message, ToolCall
from unbraid._parsing.format import CallSyntax
from unbraid._parsing.writer import dumps
from unbraid._templates.budget import Budget, LimitError
from unbraid._templates.conventions import REASONING_FORMS, CheckedMessage, Conventions
from unbraid._templates.sandbox import render

USER, NEXT_USER, SYSTEM = "zqUserQz", "zqNextQz", "zqSystemQz"
ANSWER, THOUGHT, RESULT = "zqAnswerQz", "zqThoughtQz", "zqResultQz"
NAMES, IDS = ("zqFirstQz", "zqSecondQz"), ("zqIdOneQz", "zqIdTwoQz")
KEYS, VALUES = ("zqKeyAQz", "zqKeyBQz"), ("zqValueAQz", "zqValueBQz")

_PROPERTIES = {key: {"type": "string", "description": "A value."} for key in KEYS}
TOOLS = [
    {
        "name": name,
        "description": "A tool.",
        "parameters": {"type": "object", "properties": _PROPERTIES, "required": []},
    }
    for name in NAMES
]
ASK = CheckedMessage("user", USER)


def call(index: int = 0, *values: Any) -> ToolCall:
    """A telltale call."""
    return ToolCall(IDS[index], NAMES[index], dict(zip(KEYS, values or VALUES[:1], strict=False)))


@dataclass(frozen=True)
class Template:
    """A template's source, with the tokens that it is rendered with."""

    source: str
    bos_token: str = ""
    eos_token: str = ""

    @classmethod
    def of(cls, source: str, bos_token: str | None = "", eos_token: str | None = "") -> "Template":
        """Check what a caller gave."""
        if not isinstance(source, str):
            raise UsageError(f"A template must be Jinja source text; got {type(source).__name__}.")
        return cls(source.removeprefix("\ufeff"), bos_token or "", eos_token or "")

    def render(
        self,
        messages: list[Message],
        tools: Sequence[dict[str, Any]],
        conventions: Conventions,
        *,
        generate: bool,
        thinking: bool | None,
        today: date,
        budget: Budget | None = None,
    ) -> str:
        """Render messages that are already in the template's shape."""
        functions = copy.deepcopy(list(tools))
        variables = {
            "messages": messages,
            "add_generation_prompt": generate,
            "bos_token": self.bos_token,
            "eos_token": self.eos_token,
            "strftime_now": lambda pattern: _format_date(today, pattern),
            "datetime": today.strftime("%b %d %Y"),
            "functions": dumps(functions) if functions else "",
        }
        if thinking is not None:
            variables |= {"enable_thinking": thinking, "thinking": thinking}
        wrapped = [{"type": "function", "function": one} for one in functions]
        variables["tools"] = wrapped if wrapped or conventions.needs_tool_list else None
        return render(self.source, variables, budget)


def _format_date(today: date, pattern: str) -> str:
    return today.strftime(pattern[:100].replace("%:", ""))


class Probe:
    """Renders telltale conversations, and adjusts its `conventions` until they come out."""

    def __init__(self, template: Template) -> None:
        self.template = template
        self.conventions = Conventions()
        self.syntax: CallSyntax | None = None
        self.failure: TemplateError | None = None
        self._budget = Budget()
        self._tools: Sequence[dict[str, Any]] = ()
        self._rendered: dict[str, str] = {}

    def render(
        self,
        conversation: list[CheckedMessage],
        *,
        generate: bool = False,
        thinking: bool = True,
        **changes: Any,
    ) -> str:
        """The text, or "" if the template refuses."""
        conventions = replace(self.conventions, **changes)
        messages = conventions.shape(copy.deepcopy(conversation), self.syntax)
        key = repr((messages, generate, thinking, bool(self._tools), conventions.needs_tool_list))
        if key not in self._rendered:
            try:
                self._rendered[key] = self.template.render(
                    messages,
                    self._tools,
                    conventions,
                    generate=generate,
                    thinking=thinking,
                    today=date(2000, 1, 1),
                    budget=self._budget,
                )
            except LimitError:
                raise
            except TemplateError as error:
                self.failure = self.failure or error
                self._rendered[key] = ""
        return self._rendered[key]

    def reply(self, *conversation: CheckedMessage, **options: Any) -> str:
        """The text after the user's words."""
        return self.render([ASK, *conversation], **options).partition(USER)[2]

    def adopt(self, works: Callable[[dict[str, Any]], object], *choices: dict[str, Any]) -> bool:
        """Keep the first change of conventions that works."""
        for changes in choices:
            if works(changes):
                self.conventions = replace(self.conventions, **changes)
                return True
        return False

    def learn_messages(self) -> bool:
        """Learn the shape of plain messages, and say whether the template shows tools."""
        self.adopt(
            lambda changes: USER in self.render([ASK], generate=True, **changes),
            {},
            {"needs_tool_list": True},
            {"content_as_parts": True},
        )
        self._tools = TOOLS
        shows_tools = NAMES[1] in self.render([ASK], generate=True)
        if not shows_tools:
            self._tools = ()
        empty = [ASK, CheckedMessage("assistant"), CheckedMessage("user", NEXT_USER)]
        self.conventions = replace(
            self.conventions,
            has_system=SYSTEM
            in self.render([CheckedMessage("system", SYSTEM), ASK], generate=True),
            strict_order=not self.render([ASK, ASK], generate=True),
            accepts_empty=bool(self.render(empty, generate=True)),
        )
        return shows_tools

    def learn_calls(self) -> None:
        """Learn how the template wants calls and results."""
        message = CheckedMessage("assistant", calls=(call(),))
        forms: list[dict[str, Any]] = [
            {"arguments_as_text": text, "empty_is_none": none}
            for text in (False, True)
            for none in (False, True)
        ]
        shown = [(self.reply(message, **form), form) for form in forms]
        shown = [(text, form) for text, form in shown if VALUES[0] in text]
        if not shown:
            self.conventions = replace(self.conventions, renders_calls=False)
        else:
            self.conventions = replace(self.conventions, **min(shown, key=_awkwardness)[1])
            if NAMES[0] not in self.reply(message):  # The id is all that names the tool.
                self.syntax = CallSyntax(id_form="functions.{name}:{index}")
            both = self.reply(replace(message, calls=(call(), call(1))))
            spoken = self.reply(replace(message, content=ANSWER, reasoning=THOUGHT))
            self.conventions = replace(
                self.conventions,
                parallel_calls=NAMES[1] in both,
                content_with_calls=spoken.find(ANSWER) < spoken.find(NAMES[0]),
                short_ids=not self.reply(replace(message, calls=(replace(call(), id="call_1"),))),
            )
        result = CheckedMessage("tool", RESULT, call_id=IDS[0])
        self.conventions = replace(
            self.conventions, has_tool_role=RESULT in self.reply(message, result, generate=True)
        )

    def learn_reasoning(self) -> str:
        """Learn where the template takes reasoning from, and return a reply that shows some."""
        plain = CheckedMessage("assistant", ANSWER, THOUGHT)
        forms = [{"reasoning_form": form} for form in REASONING_FORMS]
        forms = [form for form in forms if _may_use(self.template.source, form["reasoning_form"])]
        for message in (plain, CheckedMessage("assistant", "", THOUGHT, (call(),))):
            if self.adopt(lambda form: _is_text(self.reply(message, **form)), *forms):  # noqa: B023
                bare = replace(plain, reasoning="")
                same = self.reply(bare, reasoning_always=True) == self.reply(bare)
                self.conventions = replace(self.conventions, reasoning_always=same)
                return self.reply(message)
        return ""


def _may_use(source: str, form: str) -> bool:
    return ("thinking" if form == "parts" else form) in source


def _is_text(reply: str) -> bool:
    """Whether the reasoning was rendered, and not dumped as part of a structure."""
    return THOUGHT in reply and f"'{THOUGHT}'" not in reply and f'"{THOUGHT}"' not in reply


def _awkwardness(shown: tuple[str, dict[str, Any]]) -> tuple[bool, bool, bool, bool, int]:
    text, form = shown
    encoded_twice, python_repr = f'\\"{KEYS[0]}' in text, f"'{KEYS[0]}'" in text
    stray = "None" in text or "null" in text
    return encoded_twice, python_repr, form["arguments_as_text"], stray, len(text)
