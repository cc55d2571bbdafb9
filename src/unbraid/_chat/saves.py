"""The saved form of a chat. docs/chat.md describes it."""

import datetime
import json
from dataclasses import asdict, dataclass
from typing import Any

from unbraid._chat.window import Window
from unbraid._errors import UsageError
from unbraid._events import Message
from unbraid._saves import read_save
from unbraid._templates.history import read_messages

VERSION = 2
"""Version 2 added images. A chat without any is saved as version 1, which more programs read."""
_FIELDS: dict[str, Any] = {
    "date": str,
    "enable_thinking": bool | None,
    "context": int,
    "dropped": int,
    "tokens_per_char": int | float,
}


@dataclass(frozen=True)
class Save:
    """All that decides a chat's prompt, but for its engine and tools."""

    messages: list[Message]
    date: datetime.date
    enable_thinking: bool | None
    window: Window

    def to_json(self) -> str:
        """The JSON text."""
        has_images = any(message.images for message in read_messages(self.messages))
        data = {
            "format": "unbraid-chat",
            "version": VERSION if has_images else 1,
            "date": self.date.isoformat(),
            "enable_thinking": self.enable_thinking,
            **asdict(self.window),
            "messages": self.messages,
        }
        return json.dumps(data, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Save":
        """Read and check JSON text."""
        data = read_save(text, "chat", VERSION)
        try:
            for key, kind in _FIELDS.items():
                if not isinstance(data.get(key), kind):
                    raise ValueError(f"{key} is missing or of the wrong type.")
            read_messages(data.get("messages"))
            date = datetime.date.fromisoformat(data["date"])
        except ValueError as error:
            raise UsageError(f"The saved chat is damaged: {error}") from None
        window = Window(data["context"], data["dropped"], data["tokens_per_char"])
        return cls(data["messages"], date, data.get("enable_thinking"), window)
