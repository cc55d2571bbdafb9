"""Learns what a template does with each part of a conversation, by rendering made-up ones.

Every text in such a conversation is a telltale word, such as zqUserQz, which no template holds
itself. Where a word lands in the output, and what stands around it, shows how that part is written.
"""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from unbraid._errors import TemplateError
from unbraid._events import ToolCall
from unbraid._parsing.format import CallSyntax
from unbraid._templates.budget import Budget, LimitError
from unbraid._templates.conventions import REASONING_FORMS, Conventions
from unbraid._templates.history import CheckedMessage
from unbraid._templates.template import Template

USER, NEXT_USER = "zqUserQz", "zqNextQz"
SYSTEM, NEXT_SYSTEM = "zqSystemQz", "zqAgainQz"
ANSWER, THOUGHT, RESULT = "zqAnswerQz", "zqThoughtQz", "zqResultQz"
NAMES, IDS = ("zqFirstQz", "zqSecondQz"), ("zqIdOneQz", "zqIdTwoQz")
KEYS, VALUES = ("zqKeyAQz", "zqKeyBQz"), ("zqValueAQz", "zqValueBQz")

_DAY = date(2000, 1, 1)
_SWITCH_NAME = re.compile(r"\b[a-z_]{0,20}(?:think|reason)[a-z_]{0,20}\b")
_MAX_SWITCH_NAMES = 24
_ON_WORDS = ("enabled", "on", "thinking", "think", "/think")
_OFF_WORDS = ("disabled", "off", "none", "no_think", "nothink", "/no_think", "chat")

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
        listing = self._tools and (conventions.tools_need_system, conventions.tools_in_system)
        switch = conventions.thinking_on if thinking else conventions.thinking_off
        key = repr((messages, generate, thinking, switch, listing, conventions.needs_tool_list))
        if key not in self._rendered:
            try:
                self._rendered[key] = self.template.render(
                    messages,
                    self._tools,
                    conventions,
                    generate=generate,
                    thinking=thinking,
                    today=_DAY,
                    budget=self._budget,
                )
            except LimitError:
                raise
            except TemplateError as error:
                self.failure = self.failure or error
                self._rendered[key] = ""
        return self._rendered[key]

    def render_tool(self, function: dict[str, Any], budget: Budget) -> str:
        """A prompt that offers one tool, or "" if the template fails on it."""
        try:
            return self.template.render(
                self.conventions.shape([ASK], None),
                [function],
                self.conventions,
                generate=True,
                thinking=True,
                today=_DAY,
                budget=budget,
            )
        except LimitError:
            raise
        except TemplateError:
            return ""

    def reply(self, *conversation: CheckedMessage, **options: Any) -> str:
        """The text after the user's words."""
        return self.render([ASK, *conversation], **options).partition(USER)[2]

    def adopt(self, works: Callable[[dict[str, Any]], object], *choices: dict[str, Any]) -> bool:
        """Keep the first of these changes to the conventions that works. False if none does."""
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
        shows_tools = self.adopt(
            lambda changes: NAMES[1] in self.render([ASK], generate=True, **changes),
            {},
            {"tools_need_system": True},
            {"tools_need_system": True, "tools_in_system": True},
        )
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

    def learn_order(self) -> None:
        """Learn which orders of messages the template drops or refuses."""
        system, again = CheckedMessage("system", SYSTEM), CheckedMessage("system", NEXT_SYSTEM)
        answer, onward = CheckedMessage("assistant", ANSWER), CheckedMessage("user", NEXT_USER)
        calling = CheckedMessage("assistant", calls=(call(),))
        result = CheckedMessage("tool", RESULT, call_id=IDS[0])
        listed = self.render([system, ASK], generate=True).count(NAMES[1])

        def shows(*conversation: CheckedMessage) -> bool:
            text = self.render(list(conversation), generate=True)
            has_all = all(message.content in text for message in conversation)
            return has_all and text.count(NAMES[1]) <= listed

        later = ([system, again, ASK], [system, ASK, answer, again, onward], [system, ASK, again])
        system_needs_user_last = self.conventions.has_system and not shows(system, ASK, answer)
        self.conventions = replace(
            self.conventions,
            many_systems=not system_needs_user_last and all(shows(*one) for one in later),
            system_needs_user_last=system_needs_user_last,
            shows_unpaired_results=shows(ASK, answer, replace(result, call_id="1")),
            user_first=not shows(answer, ASK),
            answer_after_calls=not shows(ASK, calling, result, onward),
        )

    def learn_switch(self) -> None:
        """Learn the variable that turns thinking on and off, if it is not a usual one."""

        def switches(changes: dict[str, Any]) -> bool:
            on, off = (
                self.render([ASK], generate=True, thinking=one, **changes) for one in (True, False)
            )
            return bool(on and off) and on != off and off.count("False") <= on.count("False")

        self.adopt(switches, {}, *_switches(self.template.source))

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
                content_with_calls=0 <= spoken.find(ANSWER) < spoken.find(NAMES[0]),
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


def _switches(source: str) -> Iterator[dict[str, Any]]:
    """Ways of switching thinking that the source has the words for."""
    for name in list(dict.fromkeys(_SWITCH_NAME.findall(source)))[:_MAX_SWITCH_NAMES]:
        quoted = [word for word in _ON_WORDS + _OFF_WORDS if re.search(f"['\"]{word}['\"]", source)]
        on = next(({name: word} for word in _ON_WORDS if word in quoted), {})
        choices: list[tuple[Any, Any]] = [(on, {name: w}) for w in _OFF_WORDS if w in quoted]
        if "budget" in name:
            choices.append(({}, {name: 0}))
        else:
            is_negative = name.startswith(("no", "skip", "disable"))
            choices.append(({name: not is_negative}, {name: is_negative}))
        yield from ({"thinking_on": on, "thinking_off": off} for on, off in choices)


def _may_use(source: str, form: str) -> bool:
    return ("thinking" if form == "parts" else form) in source


def _is_text(reply: str) -> bool:
    """Whether the reasoning was rendered, and not dumped as part of a structure."""
    return THOUGHT in reply and f"'{THOUGHT}'" not in reply and f'"{THOUGHT}"' not in reply


def _awkwardness(shown: tuple[str, dict[str, Any]]) -> tuple[bool, bool, bool, bool, int]:
    """Ranks a way to pass a call by how the template then writes it. The lowest is the best."""
    text, form = shown
    encoded_twice, python_repr = f'\\"{KEYS[0]}' in text, f"'{KEYS[0]}'" in text
    stray = "None" in text or "null" in text
    return encoded_twice, python_repr, form["arguments_as_text"], stray, len(text)
