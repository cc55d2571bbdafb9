"""The stream inspector: raw output beside its strands, for the latest answer or for pasted text."""

import asyncio
import json
from typing import Any

from demo.dom import get, make, on, put
from demo.state import strands
from demo.state.entries import Answer, Step
from demo.state.session import Session
from unbraid import UnbraidError, format_chat
from unbraid.testing import TEMPLATE

_EXAMPLE = """<think>
The user wants the weather, so I should look it up.
</think>
One moment.
<tool_call>
{"name": "weather", "arguments": {"city": "Oslo"}}
</tool_call>"""
_FRAME_SECONDS = 0.3


class Inspector:
    """The side panel. It follows each new answer, until the visitor edits it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._latest: Answer | None = None
        self._followed: Answer | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._missing: list[str] = []
        get("template").value, get("raw").value = TEMPLATE, _EXAMPLE
        on("open-inspector", "click", self._toggle)
        on("inspector", "input", lambda _: self._edited())
        on("offer-tools", "click", lambda _: self._offer_missing())

    def draw_soon(self) -> None:
        """Catch up with the running answer, a few times a second."""
        turn = self._session.chat.turn
        if turn and turn.engine and turn.answer.steps and turn.answer is not self._latest:
            self._latest = self._followed = turn.answer
            offered = turn.answer.steps[0].prompt.format.tools.items()
            tools = [{"name": name, "parameters": schema} for name, schema in offered]
            put("template", value=turn.engine.chat_template)
            put("offered", value=json.dumps(tools))
        if self._followed and not (self._timer or get("inspector").hidden):
            self._timer = asyncio.get_running_loop().call_later(_FRAME_SECONDS, self._draw)

    def _draw(self) -> None:
        self._timer = None
        answer = self._followed
        try:
            steps = answer.steps if answer else self._pasted()
        except json.JSONDecodeError as error:
            self._fail(f"The offered tools are not JSON: {error}.")
        except (UnbraidError, TypeError) as error:
            self._fail(str(error))
        else:
            self._show(steps, is_writing=bool(answer and answer.ending is None))

    def _show(self, steps: list[Step], is_writing: bool) -> None:
        rows = []
        for number, step in enumerate(steps, 1):
            rows += [make("h4", "", f"Step {number}")] if len(steps) > 1 else []
            has_ended = not (is_writing and step is steps[-1])
            for kind, text in strands.strands_of(step, has_ended):
                rows.append(make("div", kind, make("small", "", kind), text))
        get("strands").replaceChildren(*rows)
        put("format", textContent="\n".join(strands.format_lines(steps[-1].prompt)))
        if self._followed:
            put("raw", value=strands.joined([step.raw for step in steps]))
            put("prompt", textContent=strands.joined([step.prompt.text for step in steps]))
        else:
            put("prompt", textContent=steps[0].prompt.text)
        self._hint([] if is_writing else strands.tools_not_offered(steps[-1]))

    def _fail(self, message: str) -> None:
        get("strands").replaceChildren(make("span", "bad", message))
        self._hint([])

    def _hint(self, missing: list[str]) -> None:
        self._missing = missing
        put("hint", hidden=not missing)
        put("missing", textContent=", ".join(missing))

    def _offer_missing(self) -> None:
        offered = json.loads(get("offered").value or "[]") or []
        get("offered").value = json.dumps([*offered, *({"name": name} for name in self._missing)])
        self._edited()

    def _toggle(self, event: Any) -> None:
        get("inspector").hidden = not get("inspector").hidden
        event.target.ariaExpanded = str(not get("inspector").hidden).lower()
        self._draw()

    def _edited(self) -> None:
        self._followed = None
        self._draw()

    @staticmethod
    def _pasted() -> list[Step]:
        prompt = format_chat(
            get("template").value,
            [{"role": "user", "content": "Hello"}],
            tools=json.loads(get("offered").value or "[]"),
            enable_thinking=get("opened").checked,
        )
        return strands.steps_in(get("raw").value, prompt)
