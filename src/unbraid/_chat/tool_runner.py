"""Runs the calls of a reply: one after another, or together."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Callable, Container

from unbraid._chat import history
from unbraid._events import ToolCall, ToolResult
from unbraid._tools.results import result_of
from unbraid._tools.tool import Tool
from unbraid._tools.toolset import problem_with

Approve = Callable[[ToolCall], object]
"""Returns True to let a call run, or else a string that says why not. It may be async."""


class ToolRunner:
    """Checks calls, has them approved one at a time, and gives results in the calls' order."""

    def __init__(self, tools: dict[str, Tool], approve: Approve | None, concurrent: bool) -> None:
        self.tools = tools
        self._approve = approve
        self._concurrent = concurrent
        self._unreported: dict[int, ToolResult] = {}
        """The results that have not been yielded, by the call's place in its reply.

        While a tool runs, its entry says that it was interrupted, in case the turn is stopped.
        """

    def unreported(self) -> list[ToolResult]:
        """The results that have to be added to the history if the turn stops now."""
        return [self._unreported[place] for place in sorted(self._unreported)]

    async def results(
        self, calls: list[ToolCall], answered: Container[str]
    ) -> AsyncGenerator[ToolResult, None]:
        """Run the calls. Those whose id is in `answered`, or that have no function, are skipped."""
        places = list(enumerate(calls))
        for group in [places] if self._concurrent else ([one] for one in places):
            allowed = [one for one in group if await self._allows(*one, answered)]
            if self._concurrent:
                runs = (self._run(*one) for one in allowed)
                for failure in filter(None, await asyncio.gather(*runs, return_exceptions=True)):
                    raise failure
            elif allowed:  # In the turn's own task, as the caller would have run it.
                await self._run(*allowed[0])
            for place in sorted(self._unreported):
                yield self._unreported.pop(place)

    async def _allows(self, place: int, call: ToolCall, answered: Container[str]) -> bool:
        """Whether the call is to run here. If it is refused, that is its result."""
        if call.id in answered:
            return False
        if problem := problem_with(call, self.tools) or await self._refusal(call):
            self._unreported[place] = result_of(call, problem, is_error=True)
            return False
        return self.tools[call.name].function is not None and call.id not in answered

    async def _run(self, place: int, call: ToolCall) -> None:
        self._unreported[place] = history.interruption(call)
        self._unreported[place] = await self.tools[call.name].run(call)

    async def _refusal(self, call: ToolCall) -> str:
        verdict = self._approve(call) if self._approve else True
        verdict = await verdict if inspect.isawaitable(verdict) else verdict
        if verdict is True:
            return ""
        reason = f" The reason: {verdict}" if isinstance(verdict, str) and verdict else ""
        return f"The user refused this call.{reason}"
