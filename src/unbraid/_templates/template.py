"""`Template`: a chat template, and the variables that it is rendered with."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from unbraid._errors import UsageError
from unbraid._events import Message
from unbraid._parsing.writer import dumps
from unbraid._templates.budget import Budget
from unbraid._templates.conventions import Conventions
from unbraid._templates.sandbox import render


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
        if functions and conventions.tools_need_system and messages[0]["role"] != "system":
            messages = [{"role": "system", "content": ""}, *messages]
        if functions and conventions.tools_in_system:
            messages[0]["tools"] = dumps(functions)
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
            variables |= conventions.thinking_on if thinking else conventions.thinking_off
        wrapped = [{"type": "function", "function": one} for one in functions]
        variables["tools"] = wrapped if wrapped or conventions.needs_tool_list else None
        return render(self.source, variables, budget)


def _format_date(today: date, pattern: str) -> str:
    return today.strftime(pattern[:100].replace("%:", ""))
