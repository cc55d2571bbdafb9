"""A message that is not in its chat yet."""

from dataclasses import dataclass

from demo.state.settings import Memory


@dataclass(frozen=True)
class Draft:
    """What is in the message box."""

    text: str = ""
    images: tuple[str, ...] = ()
    """The attached images, as data URLs."""

    def __bool__(self) -> bool:
        return bool(self.text.strip() or self.images)

    def __add__(self, later: "Draft") -> "Draft":
        return Draft("\n".join(filter(None, (self.text, later.text))), self.images + later.images)


def recall_draft(memory: Memory, chat_id: str) -> Draft:
    """The draft of a chat."""
    text, images = map(memory.get, _keys(chat_id))
    return Draft(text, tuple(images.split()))


def remember_draft(memory: Memory, chat_id: str, draft: Draft) -> None:
    """Store a draft. The text has its own key, so it is kept even if the images have no room."""
    for key, value in zip(_keys(chat_id), (draft.text, " ".join(draft.images)), strict=True):
        memory.set(key, value)


def _keys(chat_id: str) -> tuple[str, str]:
    key = f"unbraid-demo-draft-{chat_id or 'new'}"
    return key, f"{key}-images"
