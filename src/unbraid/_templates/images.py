"""Carries images through a template, as words that no user can type.

llama.cpp puts a model's own tokens around an image, so the template only has to keep its place.
"""

import os
import re
from collections.abc import Sequence

from unbraid._errors import UsageError

IMAGE_MARKER = "<__media__>"
"""Stands for an image in a `Prompt`."""
MARKER_START = "<__media_"
"""This is escaped in messages. llama.cpp's own marker starts so too, and goes on at random."""
_WORD = f"zq{os.urandom(12).hex()}Image"
_PLACEHOLDER = re.compile(rf"{_WORD}(\d+)Qz")


def placeholder(number: int) -> str:
    """The word for one of a conversation's images."""
    return f"{_WORD}{number}Qz"


def with_markers(text: str, images: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    """A rendered text with a marker for each placeholder, and the images in that order."""
    if not images:
        return text, ()
    if IMAGE_MARKER in text:  # The template has joined it from pieces, or holds it itself.
        raise UsageError(f"The prompt spells {IMAGE_MARKER}, which is kept for images. Remove it.")
    shown = tuple(images[int(number)] for number in _PLACEHOLDER.findall(text))
    return _PLACEHOLDER.sub(IMAGE_MARKER, text), shown
