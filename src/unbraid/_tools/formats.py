"""The values that JSON writes as strings: their schemas, and how their text is read."""

import operator
import os
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any

from unbraid._parsing.schemas import Schema, is_local_datetime
from unbraid._tools.spellings import iso_form

DECIMAL: Schema = {"type": ["number", "string"], "format": "decimal"}
DATETIME: Schema = {"type": "string", "format": "date-time", "timezone": "optional"}
"""JSON Schema's `date-time` needs an offset, which a model would have to make up.

`timezone` is unbraid's own keyword, and lets the offset be left out.
"""

_DECIMAL = r"[+-]?([0-9]{1,4300}(\.[0-9]{0,4300})?|\.[0-9]{1,4300})([eE][+-]?[0-9]{1,4})?"
_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = (
    r"([01][0-9]|2[0-3]):[0-5][0-9](:([0-5][0-9]|60)(\.[0-9]+)?)?([zZ]|[+-][0-9]{2}:?[0-5][0-9])?"
)
_AMOUNT = r"([0-9]{1,20}(?:\.[0-9]{1,20})?)"
_DURATION = "(-?)P(?=.)(?:{0}Y)?(?:{0}M)?(?:{0}W)?(?:{0}D)?(?:T(?=.)(?:{0}H)?(?:{0}M)?(?:{0}S)?)?"
_DURATION = _DURATION.format(_AMOUNT)
_SECONDS = (604_800, 86_400, 3_600, 60, 1)
_BOUNDS = {
    "minimum": (operator.ge, "bigger than or equal to"),
    "exclusiveMinimum": (operator.gt, "bigger than"),
    "maximum": (operator.le, "smaller than or equal to"),
    "exclusiveMaximum": (operator.lt, "smaller than"),
}


def string_type(hint: Any) -> tuple[Schema, Callable[[Any], Any]] | None:
    """For a type that JSON writes as a string, its schema and the function that reads one."""
    if not isinstance(hint, type):
        return None
    if hint is datetime:
        return DATETIME, _datetime
    if hint in (date, time, timedelta):
        format, read = _READERS[hint]
        return {"type": "string", "format": format}, read
    # These are known by name, so that a page which does not use them does not import them.
    bases = {f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in hint.__mro__}
    if "decimal.Decimal" in bases:
        return DECIMAL, lambda value: hint(str(value))
    if "uuid.UUID" in bases:
        return {"type": "string", "format": "uuid"}, hint
    if "pathlib.PurePath" in bases:
        return {"type": "string", "format": "path", "minLength": 1}, hint
    if hint is os.PathLike:
        from pathlib import Path

        return string_type(Path)
    return None


def is_own_format(schema: Schema) -> bool:
    """Whether `format_problem` checks this schema's format, in place of fastjsonschema."""
    own_formats = ("date", "time", "duration", "decimal")
    return schema.get("format") in own_formats or is_local_datetime(schema)


def format_problem(text: str, schema: Schema) -> str:
    """What is wrong with a string, in words that tell a model how to write it."""
    if schema["format"] == "decimal":
        return _decimal_problem(text, schema)
    pattern, read, form = _FORMS[schema["format"]]
    if not re.fullmatch(pattern, text):
        iso = iso_form(text, schema["format"])
        return f"must be {form}" + (f', so write "{iso}" in place of "{text}"' if iso else "")
    try:
        read(text)
    except ValueError as error:
        return f"does not exist: {error}"
    return ""


def _decimal_problem(text: str, schema: Schema) -> str:
    """The keywords for numbers hold for a decimal in a string too, and are compared exactly."""
    from fractions import Fraction

    if not re.fullmatch(_DECIMAL, text):
        return "must be a number, with a point before its fraction and no other signs"
    value = Fraction(text)
    for keyword, (holds, words) in _BOUNDS.items():
        if keyword in schema and not holds(value, Fraction(str(schema[keyword]))):
            return f"must be {words} {schema[keyword]}"
    if "multipleOf" in schema and value % Fraction(str(schema["multipleOf"])):
        return f"must be multiple of {schema['multipleOf']}"
    return ""


def _datetime(text: str) -> datetime:
    return datetime.fromisoformat(text.upper())


def _time(text: str) -> time:
    return time.fromisoformat(text.upper())


def _timedelta(text: str) -> timedelta:
    from fractions import Fraction

    match = re.fullmatch(_DURATION, text)
    assert match is not None
    sign, years, months, *amounts = match.groups("0")
    if Fraction(years) or Fraction(months):
        raise ValueError(
            f"the duration {text} has years or months, which have no fixed length; "
            "write days as PnD and minutes as PTnM"
        )
    seconds = sum(Fraction(one) * unit for one, unit in zip(amounts, _SECONDS, strict=True))
    return timedelta(microseconds=round(seconds * 1_000_000)) * (-1 if sign else 1)


def as_duration(value: timedelta) -> str:
    """The ISO 8601 text that a `timedelta` is read from."""
    length = abs(value)
    minutes, seconds = divmod(length.seconds, 60)
    exact = f"{seconds}.{length.microseconds:06}".rstrip("0").rstrip(".")
    parts = (f"{minutes // 60}H", f"{minutes % 60}M", f"{exact}S")
    clock = "".join(part for part in parts if part[:-1] != "0")
    days = f"{length.days}D" if length.days or not clock else ""
    return f"{'-' * (value.days < 0)}P{days}{clock and 'T'}{clock}"


_READERS: dict[type, tuple[str, Callable[[str], Any]]] = {
    date: ("date", date.fromisoformat),
    time: ("time", _time),
    timedelta: ("duration", _timedelta),
}
_FORMS: dict[str, tuple[str, Callable[[str], Any], str]] = {
    "date": (_DATE, date.fromisoformat, "a date written as YYYY-MM-DD"),
    "time": (_TIME, str, "a time written as HH:MM or HH:MM:SS, on the 24-hour clock"),
    "date-time": (
        f"{_DATE}[tT ]{_TIME}",
        _datetime,
        "written as YYYY-MM-DDTHH:MM:SS, on the 24-hour clock, with any offset as +HH:MM",
    ),
    "duration": (_DURATION, str, "an ISO 8601 duration, PnDTnHnMnS, with T before the hours"),
}
"""Each format's pattern, a reader that may still refuse it, and the form in words.

A leap second and a duration in months are valid JSON Schema, so only a conversion refuses them.
"""
