"""One chat in the demo: its history, its settings, and the versions of its last answer."""

import json
from dataclasses import asdict, replace
from typing import Any

from demo.state.entries import Entry, Message, Question, entries_of, text_of
from demo.state.settings import Settings
from demo.state.tools import TOOLS
from unbraid import Chat, Engine

_TITLE_CHARS = 60


class Thread:
    """A chat that can be read, exported and given other settings even while no model is loaded."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.entries: list[Entry] = []
        self.forced_tool = ""
        """The tool that the last question is answered with, whatever the settings say."""
        self.other_answers: list[list[Message]] = []
        """The versions of the last answer that are not in the history."""
        self.position = 0
        """How many of the other versions come before the one that is in the history."""
        self._chat: Chat | None = None
        self._saved: dict[str, Any] = {"messages": []}
        """The saved chat, until a model takes it over."""

    def restore(self, text: str, state: dict[str, Any]) -> None:
        """Take on a stored chat. Settings that it lacks are read from its history if possible."""
        saved = json.loads(text)
        messages = saved["messages"]
        has_system = messages and messages[0]["role"] in ("system", "developer")
        shown = {
            "system": text_of(messages[0]) if has_system else "",
            "thinking": saved.get("enable_thinking") is not False,
        }
        self.entries = entries_of(messages)
        self.settings = replace(self.settings, **shown | state.get("settings", {}))
        self.forced_tool = state.get("forced_tool", "")
        self.other_answers = list(state.get("other_answers", ()))
        self.position = min(int(state.get("position", 0)), len(self.other_answers))
        self._chat, self._saved = None, saved

    @property
    def messages(self) -> list[Message]:
        """The history, which may be edited between turns."""
        messages: list[Message] = self._chat.messages if self._chat else self._saved["messages"]
        return messages

    @property
    def questions(self) -> list[Question]:
        """The visitor's messages."""
        return [entry for entry in self.entries if isinstance(entry, Question)]

    @property
    def has_images(self) -> bool:
        """Whether only a model that sees can go on with it."""
        return any(question.images for question in self.questions)

    @property
    def title(self) -> str:
        """The start of the first question."""
        words = next(filter(None, (one.text.split() for one in self.questions)), ["New chat"])
        return " ".join(words)[:_TITLE_CHARS]

    @property
    def state(self) -> dict[str, Any]:
        """What is stored beside the saved chat."""
        return {
            "settings": asdict(self.settings),
            "forced_tool": self.forced_tool,
            "other_answers": list(self.other_answers),
            "position": self.position,
        }

    def to_json(self) -> str:
        """The saved chat."""
        return self._chat.to_json() if self._chat else json.dumps(self._saved, ensure_ascii=False)

    def tool_choice(self, engine: Engine | None) -> str:
        """What the settings say of tools, on this model."""
        return self.settings.tool_choice or ("auto" if engine and engine.supports_tools else "none")

    def chat_on(self, engine: Engine, tool_choice: str = "") -> Chat:
        """The `Chat`, with the settings applied. It is made anew only for another model."""
        if not self._chat or self._chat.engine is not engine:
            is_new = not (self._chat or self.messages)
            self._chat = Chat(engine) if is_new else Chat.from_json(engine, self.to_json())
        chat = self._chat
        chat.enable_thinking = self.settings.thinking
        if (chat.system or "") != self.settings.system:
            chat.system = self.settings.system
        has_tools = (tool_choice or self.tool_choice(engine)) != "none"
        if has_tools != bool(chat.tools):
            chat.tools = TOOLS.values() if has_tools else ()
        return chat

    @property
    def answer_start(self) -> int:
        """Where the last answer starts in the history."""
        asked = (at + 1 for at, message in enumerate(self.messages) if message["role"] == "user")
        return max(asked, default=0)

    def put_answer_aside(self) -> None:
        """Take the last answer out of the history, to make room for another version."""
        self._take_answer()
        self.position = len(self.other_answers)

    def show_answer(self, position: int) -> None:
        """Put another version of the last answer into the history."""
        self._take_answer()
        self.messages.extend(self.other_answers.pop(position))
        self.position = position
        self.entries += entries_of(self.messages[self.answer_start - 1 :])[1:]

    def _take_answer(self) -> None:
        start = self.answer_start
        if answer := self.messages[start:]:
            self.other_answers.insert(self.position, answer)
            del self.messages[start:], self.entries[-1]
