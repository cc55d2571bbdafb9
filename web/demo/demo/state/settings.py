"""A chat's settings, and the small things that the browser remembers for the visitor."""

import json
from dataclasses import dataclass, replace
from typing import Any, Protocol

_OWN_SETTINGS = "unbraid-demo-settings"


class Memory(Protocol):
    """Text that is stored at once, so that no reload can come in between."""

    def get(self, key: str) -> str:
        """The text under a key, or else an empty one."""

    def set(self, key: str, text: str) -> None:
        """Store text. An empty one removes the key."""


@dataclass(frozen=True)
class Settings:
    """How the model is asked in one chat."""

    system: str = ""
    tool_choice: str = ""
    """Empty until the visitor chooses. Until then, only a model with tools of its own gets any."""
    thinking: bool = True
    budget: int | None = None
    search: bool = True
    """Whether each question is looked up in the visitor's files."""


def own_settings(memory: Memory) -> Settings:
    """What the visitor last chose for each setting. A new chat starts with these."""
    return replace(Settings(), **_chosen(memory))


def remember_settings(memory: Memory, changes: dict[str, Any]) -> None:
    """Note what the visitor has changed, and nothing that came with the open chat."""
    memory.set(_OWN_SETTINGS, json.dumps(_chosen(memory) | changes))


def _chosen(memory: Memory) -> dict[str, Any]:
    return dict(json.loads(memory.get(_OWN_SETTINGS) or "{}"))
