"""Keeps the digits of a decimal: where the schema's format is `decimal`, a number becomes a string.

This happens to the JSON text, before it is decoded. So the previews, the arguments and the history
agree, and none of them holds a float.
"""

import json
import re
from collections.abc import Mapping

from unbraid._parsing.schemas import Schema, branches, member_schema

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{},]|-?[0-9]+([.eE][0-9eE+-]*)?')
_SHORT = re.compile(r"-?(\.?[0-9]){1,15}([eE][+-]?[0-9]{1,2})?")
"""A number of up to 15 digits comes back from a float with the same value."""


def has_decimals(schema: object) -> bool:
    """Whether the format `decimal` is anywhere in a schema."""
    if isinstance(schema, Mapping):
        return schema.get("format") == "decimal" or any(map(has_decimals, schema.values()))
    return isinstance(schema, list) and any(map(has_decimals, schema))


def quote_decimals(text: str, schema: Schema, root: Schema) -> str:
    """Valid JSON text, with quotes around each decimal that has a fraction or an exponent."""
    path: list[str | int | None] = []
    """The key or the index at each level. None stands for a key that has yet to be read."""

    def quoted(token: re.Match[str]) -> str:
        word = token[0]
        if word in ("[", "{"):
            path.append(0 if word == "[" else None)
        elif word in ("]", "}"):
            path.pop()
        elif word == ",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
        elif path and path[-1] is None:
            path[-1] = json.loads(word)
        elif token[1]:
            inner = schema
            for step in path:
                assert step is not None
                inner = member_schema(inner, step, root)
            return f'"{word}"' if _is_decimal(word, branches(inner, root)) else word
        return word

    return _TOKEN.sub(quoted, text)


def _is_decimal(number: str, shapes: list[Schema]) -> bool:
    """Where a float is allowed too, a number stays one unless that could change its value."""
    decimals = [one for one in shapes if one.get("format") == "decimal"]
    if not any(one.get("type") == "string" for one in decimals):
        return False
    may_be_float = any(one.get("type") == "number" for one in shapes if one not in decimals)
    return not (may_be_float and (_SHORT.fullmatch(number) or repr(float(number)) == number))
