"""Cuts a text into passages at its natural boundaries. Each passage is a slice of the text."""

import re
import unicodedata
from collections.abc import Iterator

LONGEST = 700
"""The most UTF-8 bytes in a passage. Across scripts, bytes predict tokens better than letters."""
_START = re.compile(r"\S")
_TITLE = r"(?:#{1,6}[ \t][^\n]*|[^\n]+\n(?:={3,}|-{3,})[ \t]*)(?:\n|\Z)"
_TITLES = re.compile(rf"(?:{_TITLE}\s*)*")
_SECTION = re.compile(rf"\n(?=#{{1,6}}[ \t])|\n\n(?={_TITLE})")
_PARAGRAPH = re.compile(r"\n[ \t]*\n|[\f\u2029]")
_CLOSERS = r"""["'”’»)\]*_」』）]*"""
_WITHIN_A_PARAGRAPH = [
    re.compile(pattern)
    for pattern in (
        r"\n(?=[ \t]*(?:[-*+•|]|\d+[.)])[ \t])",  # Before a list's item or a table's row.
        rf"[.!?…؟।۔]{_CLOSERS}\s+(?=[^\sa-z])|[。！？]{_CLOSERS}",  # After a sentence.
        r"\n",
        rf"[.!?,;:،]{_CLOSERS}\s|[，、；：]",
        r"\s",
        r"[-/\\,;|&_\u200b]",
    )
]
"""The boundaries, the best first."""


def split(text: str, longest: int = LONGEST) -> Iterator[str]:
    """The passages of a text, of at most `longest` bytes. Only the space between them is left out.

    A heading starts a passage, and so does a paragraph, unless the passage before is very short.
    """
    end = 0
    while found := _START.search(text, end):
        start = found.start()
        window = text[start : start + longest].encode()[:longest].decode(errors="ignore")
        length = _first_passage(window, is_last=start + len(window) == len(text))
        end = start + max(length, 1)
        yield text[start:end].rstrip()


def _first_passage(window: str, *, is_last: bool) -> int:
    """How many characters the first passage in the window has."""
    titles = _TITLES.match(window)
    body = titles.end() if titles else 0
    enough = len(window.encode()[: LONGEST // 5].decode(errors="ignore"))
    breaks = _SECTION.search(window, body), _PARAGRAPH.search(window, max(body, enough))
    if ends := [found.start() for found in breaks if found]:
        return min(ends)
    if is_last:
        return len(window)
    for boundary in (_PARAGRAPH, *_WITHIN_A_PARAGRAPH):
        earliest = body if boundary is _PARAGRAPH else len(window) // 3
        if ends := [found.end() for found in boundary.finditer(window, earliest)]:
            return ends[-1]
    # There is no boundary at all. A letter still keeps its accents.
    places = range(len(window) - 1, len(window) // 2, -1)
    return next((at for at in places if unicodedata.category(window[at])[0] != "M"), len(window))
