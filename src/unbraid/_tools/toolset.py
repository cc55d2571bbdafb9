"""The tools that are offered together, and which of them a `tool_choice` allows."""

from collections.abc import Iterable, Mapping
from typing import Any

from unbraid._errors import UsageError
from unbraid._events import ToolCall
from unbraid._parsing.schemas import listed_tools
from unbraid._tools.tool import Tool

ToolChoice = str | Mapping[str, Any]


def tools_by_name(tools: Iterable[Any] | None) -> dict[str, Tool]:
    """The `Tool` for each function or definition."""
    found: dict[str, Tool] = {}
    for tool in map(Tool.of, listed_tools(tools)):
        if found.setdefault(tool.name, tool) is not tool:
            raise UsageError(f"Two tools are named {tool.name!r}. Rename one.")
    return found


def allowed_tools(tools: dict[str, Tool], choice: ToolChoice) -> dict[str, Tool]:
    """The tools that may be called. A choice is a word, a name, or OpenAI's way to name a tool."""
    name: Any = choice
    if isinstance(choice, Mapping):
        function = choice.get("function", choice)
        name = function.get("name") if isinstance(function, Mapping) else None
    elif choice == "none":
        return {}
    elif choice == "auto" or (choice == "required" and tools):
        return tools
    if isinstance(name, str) and name in tools:
        return {name: tools[name]}
    known = ", ".join(["auto", "none", *(["required", *tools] if tools else [])])
    raise UsageError(f"tool_choice is {choice!r}; with these tools it must be one of {known}.")


def problem_with(call: ToolCall, tools: Mapping[str, Tool]) -> str:
    """Why a call cannot run, in words for the model. Empty if it can."""
    if call.error:
        return f"{call.error} Write it again."
    if call.name not in tools:
        return f"There is no tool {call.name!r}. The tools are: {', '.join(tools) or 'none'}."
    problem = tools[call.name].problem(call.args)
    return problem and f"The arguments are wrong: {problem}."
