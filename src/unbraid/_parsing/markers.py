"""Divides the text that frames calls and reasoning into atoms, and says which are unmistakable.

An atom is a marker, a word or a bracket. A marker is a whole tag, such as `<tool_call>`.
"""

import re
from functools import lru_cache

_OPENING, _CLOSING = "⟦⟪⟨«‹【〔《〈◁", "⟧⟫⟩»›】〕》〉▷"
_JUMBLE = r"\][<~][\]!]?\w+(?:\[>\[|[\[\]])|\[\w+~\["
"""Some models' markers are mismatched brackets, which no prose holds. One may prefix each tag."""
MARKER = re.compile(
    rf"(?:(?:{_JUMBLE})(?=<))?(?:<<[^<>\s]+>>|<[^<>\s\]]+>)|{_JUMBLE}"
    r"|\[\[[^\[\]\s]+\]\]|\[/?[A-Za-z][\w /-]*\]|@@[\w/-]+@@|%%[\w/-]+%%"
    rf"|[{_OPENING}][^\s{_CLOSING}]+[{_CLOSING}]"
)
ATOM = re.compile(
    rf"(?:{_JUMBLE})<(?![^<>\s]+>)[^\s<>\[\]]*|{MARKER.pattern}|<?[^\s<\[\]{_OPENING}]+|\S"
)
TOKEN_PART = re.compile(rf"{_JUMBLE}|\uff5c\w+\uff5c")
"""Parts of tags that are tokens by themselves in some vocabularies."""


@lru_cache(maxsize=1024)
def atoms(text: str) -> tuple[str, ...]:
    """The markers, words and brackets of `text`. Readers allow any white space between them."""
    return tuple(match.group() for match in ATOM.finditer(text))


def is_marker(atom: str) -> bool:
    """Whether the atom is a whole tag, such as `<tool_call>` or `[ARGS]`."""
    return MARKER.fullmatch(atom) is not None


def is_distinct(atom: str) -> bool:
    """Whether prose is unlikely to hold the atom: a whole tag, or its start (`<function=`)."""
    return is_marker(atom) or (
        len(atom) > 3
        and not atom[0].isalnum()
        and atom[0] not in '`{"'
        and atom.lower() != atom.upper()
    )
