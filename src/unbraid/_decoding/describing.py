"""Shows a model the schema of its answer, in plain lines.

A grammar only keeps a model to the fields' names. It has to read what they mean.
"""

from itertools import takewhile
from typing import Any

from unbraid._parsing.schemas import Schema
from unbraid._templates.history import read_messages
from unbraid._templates.outline import outline

_TINY = 300_000_000
"""A model with fewer parameters copies the first of some choices, and does not look at an image."""


def with_schema_shown(messages: Any, schema: Schema, parameters: int) -> list[Any]:
    """The messages, with the schema at the start of the user's last one.

    There it leaves the history before it cached, and stays cached itself when only the text after
    it changes. It follows the images that the message starts with, so that they stay cached too.
    """
    checked = read_messages(messages)
    roles = [message.role for message in checked]
    note = describe(schema, parameters > _TINY or not any(one.images for one in checked))
    if "user" not in roles:
        return [*messages, {"role": "user", "content": note}] if roles else []
    at = len(roles) - 1 - roles[::-1].index("user")
    content, note = messages[at]["content"], f"{note}\n\n"
    if isinstance(content, str):
        content = note + content
    else:
        images = list(takewhile(lambda part: part["type"] != "text", content))
        content = [*images, _text_part(note), *content[len(images) :]]
    return [*messages[:at], {**messages[at], "content": content}, *messages[at + 1 :]]


def describe(schema: Schema, lists_words: bool = True) -> str:
    """What the answer is to be, with a line for each field."""
    first, *fields = outline(schema, lists_words)
    return "\n".join([f"Answer in JSON {first}", *fields])


def _text_part(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
