"""Shows a model the schema of its answer, in plain lines.

A grammar only keeps a model to the fields' names. It has to read what they mean.
"""

from typing import Any

from unbraid._parsing.schemas import Schema
from unbraid._templates.history import read_messages
from unbraid._templates.outline import outline


def with_schema_shown(messages: Any, schema: Schema) -> list[Any]:
    """The messages, with the schema at the start of the user's last one.

    There it leaves the history before it cached, and stays cached itself when only the text after
    it changes.
    """
    roles = [message.role for message in read_messages(messages)]
    note = describe(schema)
    if "user" not in roles:
        return [*messages, {"role": "user", "content": note}] if roles else []
    at = len(roles) - 1 - roles[::-1].index("user")
    content, note = messages[at]["content"], f"{note}\n\n"
    content = note + content if isinstance(content, str) else [_text_part(note), *content]
    return [*messages[:at], {**messages[at], "content": content}, *messages[at + 1 :]]


def describe(schema: Schema) -> str:
    """What the answer is to be, with a line for each field."""
    first, *fields = outline(schema)
    return "\n".join([f"Answer in JSON {first}", *fields])


def _text_part(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
