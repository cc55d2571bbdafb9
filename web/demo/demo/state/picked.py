"""Reads the files that the visitor picks, pastes or drops."""

from typing import Any

from demo.state.progress import size_text
from unbraid import UsageError

_NOT_TEXT = "Only text and Markdown files that are saved as UTF-8 can be searched."
_OTHER_FORMATS = ("%PDF-", "{\\rtf")
"""How those documents start that can pass for text, though most of them is not their words."""


async def bytes_of(file: Any, limit: int) -> bytes:
    """A file's content, unless it is too large."""
    if file.size > limit:
        raise UsageError(f"It is larger than the limit of {size_text(limit)}.")
    try:
        return bytes((await file.arrayBuffer()).to_bytes())
    except Exception as error:  # The browser's own, which CPython does not have.
        raise UsageError("It cannot be read. It may be a folder, or have been moved.") from error


async def text_of(file: Any, limit: int) -> str:
    """The text in a file."""
    try:
        text = (await bytes_of(file, limit)).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(_NOT_TEXT) from None
    if "\0" in text or text.startswith(_OTHER_FORMATS):
        raise UsageError(_NOT_TEXT)
    if not text.strip():
        raise UsageError("It is empty.")
    return text
