"""JSON Schema's regular expressions, which are JavaScript's, as Python's `re` reads them."""

import re
import sys
import unicodedata
from functools import cache
from itertools import groupby

_PIECE = re.compile(
    r"\\[pP]\{[\w=]+\}|\\u\{[0-9a-fA-F]+\}|\\k<\w+>|\\.|\(\?<(?=\w)|\[\^\]|.", re.DOTALL
)
_CLASS = re.compile(r"\\[dDsSwWpP]")
_CATEGORIES = {"Letter": "L", "Alphabetic": "L", "Number": "N", "Punctuation": "P", "Mark": "M"}
_CATEGORIES |= {"Uppercase_Letter": "Lu", "Lowercase_Letter": "Ll", "Decimal_Number": "Nd"}
_OUTSIDE_SETS = {"(?<": "(?P<", "[^]": r"[\s\S]"}


def python_pattern(pattern: str) -> str:
    """The same expression for `re`. `\\d` stays the ten ASCII digits."""
    pieces, in_set, source = [], False, _PIECE.findall(pattern)
    for index, piece in enumerate(source):
        if in_set and piece == "-" and any(map(_CLASS.match, source[index - 1 : index + 2])):
            piece = r"\-"  # Beside a class, as in [\w-.], it is a hyphen and not a range.
        elif piece == r"\d" or piece[:3] in ("\\p{", "\\P{"):
            members = "0-9" if piece == r"\d" else _members(piece[3:-1], piece[1] == "p")
            piece = members if in_set else f"[{members}]"
        elif piece.startswith("\\u{"):
            piece = f"\\U{piece[3:-1]:0>8}"
        elif piece.startswith("\\k<"):
            piece = f"(?P={piece[3:-1]})"
        elif in_set:
            in_set = piece not in ("]", "[^]")
        else:
            in_set, piece = piece == "[", _OUTSIDE_SETS.get(piece, piece)
        pieces.append(piece)
    return "".join(pieces)


@cache
def _members(name: str, inside: bool) -> str:
    """The ranges of the characters in, or outside, a Unicode category or script."""
    name = name.rpartition("=")[2]
    category = _CATEGORIES.get(name, name)
    script = "CJK" if name == "Han" else name.upper()

    def has(code: int) -> bool:
        if len(category) <= 2:
            return unicodedata.category(chr(code)).startswith(category)
        return unicodedata.name(chr(code), "").startswith(script)

    runs = [(key, list(codes)) for key, codes in groupby(range(sys.maxunicode + 1), has)]
    if len(runs) == 1:
        raise ValueError(f"the Unicode property {name!r} is not known")
    return "".join(f"\\U{run[0]:08x}-\\U{run[-1]:08x}" for key, run in runs if key == inside)
