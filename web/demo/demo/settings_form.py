"""The settings of the open chat."""

from typing import Any

from demo.dom import get, on, put
from demo.state.session import Session


class SettingsForm:
    """The dialog of settings. Each field's id is the name of its setting."""

    def __init__(self, session: Session) -> None:
        self._session = session
        on("open-settings", "click", lambda _: get("settings").showModal())
        on("settings", "input", self._edited)
        on("settings", "close", lambda _: session.chat.prepare())

    def draw(self) -> None:
        """Show the settings."""
        thread = self._session.chat.thread
        settings = thread.settings
        put("system", value=settings.system)
        put("tool_choice", value=thread.tool_choice(self._session.models.engine))
        put("thinking", checked=settings.thinking)
        put("search", checked=settings.search)
        if not get("budget").matches(":focus"):  # It may hold half of a number.
            put("budget", value="" if settings.budget is None else str(settings.budget))

    def _edited(self, event: Any) -> None:
        field = event.target
        value = field.checked if field.type == "checkbox" else field.value
        if field.type == "number":
            value = max(int(field.valueAsNumber), 0) if value else None
        self._session.chat.configure(**{field.id: value})
