"""Finds the ISO form of a date or time that a model copied as people write it.

Told only the form, a small model writes the same text again. The result is advice in the reason
for a refusal, and is never used as the value. A text with two readings, as 03/04/2027, gets none.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

_DATES = ("%Y %m %d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%d %m %Y", "%m %d %Y")
_TIMES = ("%H:%M", "%H:%M:%S", "%I %p", "%I:%M %p", "%I:%M:%S %p")
_FILLER = re.compile(r"(?<=\d)(st|nd|rd|th|t(?=\d)|(?=[ap]m$))|\b(of|at)\b|[,./-]")
_EITHER_HALF_OF_DAY = re.compile(r"(?<![\d:])\d:[\d:]+$")
_MAX_CHARS = 64


def iso_form(text: str, format: str) -> str | None:
    """The text in one of JSON Schema's formats, if it has exactly one reading."""
    if len(text) > _MAX_CHARS or _EITHER_HALF_OF_DAY.search(text):
        return None
    words = _FILLER.sub(" ", re.sub(r"([ap])\.m\.?", r"\1m", text.lower())).strip()
    if format == "date":
        found = {one.date().isoformat() for one in _readings(words, _DATES)}
    elif format == "time":
        found = {one.time().isoformat() for one in _readings(words, _TIMES)}
    else:
        forms = (f"{day} {clock}" for day in _DATES for clock in _TIMES if format == "date-time")
        found = {one.isoformat() for one in _readings(words, forms)}
    return found.pop() if len(found) == 1 else None


def _readings(words: str, forms: Iterable[str]) -> Iterable[datetime]:
    for form in forms:
        with suppress(ValueError):
            yield datetime.strptime(words, form)
