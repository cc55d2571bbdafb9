"""The value that the start of a JSON text stands for."""

import json
import re
from collections.abc import Callable
from typing import Any

_STRING = r'"(?:[^"\\]|\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u\w{4}\\u\w{4})*+'
_PIECE = re.compile(rf'(?P<string>{_STRING})(?P<end>"?)|[\[\]{{}},:]')
_CLOSERS = {"[": "]", "{": "}"}


def partial_value(text: str, decode: Callable[[str], Any] = json.loads) -> Any:
    """The members so far, with the start of an open string. None if there is nothing yet.

    A number is left out until it has ended, since 1 is not the start of 15 as "Os" is of "Oslo".
    """
    # The text up to `whole` is valid JSON once `ending` is added to it.
    whole, ending = 0, ""
    closers, expects_key = "", False
    for piece in _PIECE.finditer(text):
        mark = piece.group()
        if piece["string"]:
            if not expects_key:
                whole, ending = piece.end(), '"' * (not piece["end"]) + closers
            if not piece["end"]:
                break
            continue
        if mark in _CLOSERS:
            closers = _CLOSERS[mark] + closers
        elif mark in "]}":
            closers = closers[1:]
        expects_key = mark in "{," and closers.startswith("}")
        if mark != ":":
            whole, ending = piece.end() - (mark == ","), closers
    try:
        return decode(text[:whole] + ending)
    except ValueError:
        return None
