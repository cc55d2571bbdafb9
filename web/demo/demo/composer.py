"""The message box, and the buttons that start and stop an answer."""

from dataclasses import replace
from typing import Any

import js

from demo.dom import get, on, on_single_click, put
from demo.state.drafts import Draft
from demo.state.session import Session


class Composer:
    """Shows the open chat's draft."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._was_running = False
        if (typed := get("message").value) != session.chat.draft.text:  # While Python started.
            session.chat.edit(session.chat.draft + Draft(typed))
        on("message", "input", self._typed)
        on("message", "keydown", self._key)
        on("ideas", "click", self._idea)
        on_single_click(send=lambda: session.chat.send(), stop=lambda: session.chat.stop())
        on_single_click(regenerate=lambda: session.chat.regenerate())
        on("earlier", "click", lambda _: self._step(-1))
        on("later", "click", lambda _: self._step(1))

    def draw(self) -> None:
        """Show the draft, and the buttons that apply."""
        chat = self._session.chat
        thread, is_running = chat.thread, chat.is_running
        has_switched, self._was_running = is_running != self._was_running, is_running
        if has_switched and js.document.activeElement.matches("main button"):
            get("message").focus()  # The button is about to be hidden.
        put("message", value=chat.draft.text)
        put("send", hidden=is_running)
        put("stop", hidden=not is_running)
        put("again", hidden=is_running or not thread.questions)
        put("versions", hidden=not thread.other_answers)
        put("version", textContent=f"{thread.position + 1} of {len(thread.other_answers) + 1}")
        put("earlier", ariaDisabled=str(thread.position == 0).lower())
        put("later", ariaDisabled=str(thread.position == len(thread.other_answers)).lower())

    def _typed(self, event: Any) -> None:
        chat = self._session.chat
        chat.edit(replace(chat.draft, text=event.target.value))

    def _key(self, event: Any) -> None:
        if event.key == "Enter" and not (event.shiftKey or event.isComposing):
            event.preventDefault()
            self._session.chat.send()
        elif event.key == "Escape":
            self._session.chat.stop()

    def _idea(self, event: Any) -> None:
        if event.target.matches("button"):
            self._session.chat.send_example(event.target.textContent, event.target.dataset.tool)

    def _step(self, by: int) -> None:
        chat = self._session.chat
        chat.show_answer(chat.thread.position + by)
