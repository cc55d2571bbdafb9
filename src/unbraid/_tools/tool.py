"""`Tool`: a definition for the model, a check on its arguments, and the function to run."""

import functools
import inspect
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from unbraid._errors import UsageError
from unbraid._events import ToolCall, ToolResult
from unbraid._parsing.schemas import as_function
from unbraid._tools.checks import Check
from unbraid._tools.docstrings import read_docstring
from unbraid._tools.fields import Field, parameter_hints, resolving_hints
from unbraid._tools.hints import Shape, Shapes
from unbraid._tools.results import awaited, result_of
from unbraid._tools.validators import reason_for

_NAME = re.compile(r"\w[\w./-]{0,127}")


class Tool:
    """A tool, from a function's hints and docstring, or from an OpenAI or MCP definition.

    With both, the definition is shown and checked, and the function gets plain JSON values.
    With a definition alone, its calls are returned for the caller to answer.
    `name` and `description` replace the function's or the definition's own.
    """

    def __init__(
        self,
        function: Callable[..., Any] | None = None,
        definition: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        description: str | None = None,
    ) -> None:
        self.function = function
        """What runs for a call, or `None` if the caller answers the calls."""
        if definition is None and function is not None:
            definition, self._shape = _describe(function)
        else:
            self._shape = Shape({})
        shown = as_function(definition)
        for key, text in (("name", name), ("description", description)):
            if not isinstance(text, str | None):
                raise UsageError(f"A tool's {key} must be a string; got {text!r:.80}.")
            shown[key] = shown[key] if text is None else text
        self.name: str = shown["name"]
        """The name that the model calls."""
        self.parameters: dict[str, Any] = shown["parameters"]
        """The JSON Schema of the arguments."""
        self.definition = {"type": "function", "function": shown}
        """What the model is shown, in OpenAI's shape."""
        try:
            if not _NAME.fullmatch(self.name):
                raise UsageError(
                    "its name may hold only letters, digits and _ . / -; give it a `name`"
                )
            self._check = Check(self.parameters)
        except UsageError as error:
            raise UsageError(f"The tool {self.name!r} is wrong: {error}.") from None

    @classmethod
    def of(cls, tool: Any) -> "Tool":
        """The tool for a function, a definition, a `Tool`, or what has `as_tool`, as an `Index`."""
        if isinstance(tool, Tool):
            return tool
        if hasattr(tool, "as_tool"):
            return cls.of(tool.as_tool())
        return cls(tool) if callable(tool) else cls(definition=tool)

    def problem(self, args: Mapping[str, Any]) -> str:
        """What is wrong with these arguments, or an empty string if they are valid."""
        return self._check.problem(args, "arguments")

    async def run(self, call: ToolCall) -> ToolResult:
        """Call the function with checked arguments. An exception becomes an error result."""
        assert self.function is not None
        try:
            arguments = self._shape.convert(json.loads(json.dumps(call.args)))
        except Exception as error:
            return result_of(call, f"The arguments are wrong: {reason_for(error)}", is_error=True)
        try:
            return result_of(call, await awaited(self.function(**arguments)))
        except Exception as error:
            return result_of(call, f"{type(error).__name__}: {error}", is_error=True)


def _describe(function: Callable[..., Any]) -> tuple[dict[str, Any], Shape]:
    """The function's definition, and the shape of its arguments."""
    named = function.func if isinstance(function, functools.partial) else function
    bound = function.keywords if isinstance(function, functools.partial) else {}
    name = getattr(named, "__name__", type(named).__name__)
    try:
        with resolving_hints():
            parameters = [
                one
                for one in inspect.signature(function).parameters.values()
                if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD) and one.name not in bound
            ]
            names = [one.name for one in parameters]
            hints = parameter_hints(named, names)
        if any(one.kind is one.POSITIONAL_ONLY for one in parameters):
            raise UsageError("it has a positional-only parameter, and arguments come by name")
        description, notes = read_docstring(_docstring(named), names)
        fields = {
            one.name: Field.of(
                hints.get(one.name, Any),
                one.default,
                one.default is one.empty,
                notes.get(one.name, ""),
            )
            for one in parameters
        }
        shapes = Shapes()
        shape = shapes.whole(shapes.record(fields))
        return {"name": name, "description": description, "parameters": shape.schema}, shape
    except ValueError as error:
        raise UsageError(f"The function {name} cannot be a tool: {error}.") from None


def _docstring(function: Any) -> str:
    """An object that can be called may have its docstring on its class or on its `__call__`."""
    call = type(function).__call__
    return inspect.getdoc(function) or (inspect.isfunction(call) and call.__doc__) or ""
