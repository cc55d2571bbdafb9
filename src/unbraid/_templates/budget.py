"""The work and memory that an untrusted template may use.

Work is counted and not timed, so a template passes or fails alike on a busy machine. A clock only
backs the count up, in case some operation costs far more than it is charged.
"""

import re
import string
import time
from collections.abc import Iterator, MappingView, Sequence
from contextlib import suppress
from typing import Any

from unbraid._errors import TemplateError

BASE_WORK = 20_000_000
"""The limit for a short conversation. A unit takes about a tenth of a microsecond on CPython."""
_STEP_WORK = 10
_ITEM_WORK = 3
_CHARS_PER_WORK = 50
_WORK_PER_CLOCK_READING = 1000
# Pyodide has no processor clock: its `process_time` also runs while the page waits.
_clock = getattr(time, "thread_time", time.process_time)
_BACKSTOP_SECONDS = 3 if hasattr(time, "thread_time") else 30
BASE_CHARS = 2_000_000
"""A value may hold this much, plus `CHARS_PER_INPUT` for each character of the conversation."""
CHARS_PER_INPUT = 4
_TOTAL_PER_VALUE = 100
_ITEM = 8
_MAX_INTEGER_BITS = 20_000
_WIDE_FIELD = re.compile(r"\d{3}|[*{]")
_PERCENT_FIELD = re.compile(r"[%)][-+#. *\d]+")
_SEARCHING = frozenset({"trim", "strip", "lstrip", "rstrip", "rfind", "rsplit", "rpartition"})
_BY_THE_WORD = frozenset({"wordwrap", "striptags", "pprint", "title", "urlencode"})
"""These loop in Python, and some copy the rest of the text each time round."""


class LimitError(TemplateError):
    """The template went past a limit, so no other conversation is worth trying."""


def _field_specs(pattern: str) -> Iterator[str]:
    """The part of each field that can set a width, in either style of formatting."""
    yield from _PERCENT_FIELD.findall(pattern)
    with suppress(ValueError):
        yield from (field[2] or "" for field in string.Formatter().parse(pattern))


class Budget:
    """Counts down the work of one rendering, or of all the probes of one template."""

    def __init__(self, given: object = None) -> None:
        self._largest = self._left = self._next_reading = 1 << 62
        self._work = 0
        size = self.weigh(given)
        self._largest = BASE_CHARS + CHARS_PER_INPUT * size
        self._left = self._largest * _TOTAL_PER_VALUE
        scale = 1 + size / BASE_CHARS
        self._work = self._next_reading = 0
        self._most_work = int(BASE_WORK * scale)
        self._deadline = _clock() + _BACKSTOP_SECONDS * scale

    def spend(self, work: int) -> None:
        """Account for work."""
        self._work += work
        if self._work > self._next_reading:
            self._next_reading = self._work + _WORK_PER_CLOCK_READING
            if self._work > self._most_work or _clock() > self._deadline:
                raise LimitError("The chat template runs past its limit of work for one prompt.")

    def check(self, size: int) -> None:
        """Refuse a value of this size if it is past the limit."""
        if size > self._largest or self._left < 0:
            raise LimitError(
                f"The chat template makes more text than its limit of {self._largest:,} characters."
            )

    def step(self, made: Any = None) -> Any:
        """Account for one step and the value that it made, and return the value."""
        if isinstance(made, str | list | dict):
            size = len(made) if isinstance(made, str) else len(made) * _ITEM
            self._left -= size
            self.check(size)
        elif isinstance(made, tuple):  # Hashing walks all of it.
            self.weigh(made)
        elif isinstance(made, int) and made.bit_length() > _MAX_INTEGER_BITS:
            raise LimitError("The chat template makes a number that is past its limit.")
        self.spend(_STEP_WORK)
        return made

    def weigh(self, value: object) -> int:
        """About how long the value is as text. A list that it holds twice is counted twice."""
        size, count, pending = 0, 0, [value]
        while pending:
            item = pending.pop()
            count += 1
            if isinstance(item, str):
                size += len(item)
            elif isinstance(item, dict | list | tuple | MappingView):
                size += _ITEM * len(item)
                self.check(size)
                pending += [*item, *item.values()] if isinstance(item, dict) else [*item]  # type: ignore[misc]
            elif isinstance(item, int):
                size += item.bit_length() // 3
        self.check(size)
        self.spend(count * _ITEM_WORK + size // _CHARS_PER_WORK)
        return size

    def foresee(self, operation: str, subject: Any, arguments: Sequence[Any]) -> None:
        """Refuse, before it starts, an operation that can cost far more than its operands."""
        size, given = self.weigh(subject), self.weigh(arguments)
        if operation in ("format", "%") and isinstance(subject, str):
            if any(map(_WIDE_FIELD.search, _field_specs(subject))):
                raise LimitError(
                    "The chat template pads a field to a width that is past its limit."
                )
            self.check((subject.count("{") + subject.count("%")) * given)
        elif operation == "replace" and len(arguments) > 1:
            self.check(str(subject).count(str(arguments[0])) * self.weigh(arguments[1]))
        elif operation == "join":
            self.check(len(subject) * self.weigh(arguments[0] if arguments else ""))
        elif operation == "indent":
            width = sum(one for one in arguments if isinstance(one, int)) + given
            self.check(len(str(subject).splitlines()) * width)
        elif operation in _SEARCHING:
            self.check(size * given // 500)
        elif operation in ("batch", "center"):
            self.check(sum(one for one in arguments if isinstance(one, int)) * max(given, _ITEM))
        elif operation == "round":
            self.check(sum(abs(one) for one in arguments if isinstance(one, int)) * 1000)
        elif operation == "sum" and any(isinstance(one, list | tuple) for one in arguments):
            self.spend(len(subject) * (size + given) // _CHARS_PER_WORK)
        elif operation == "wordwrap":
            self.check(size * given)
        if operation in _BY_THE_WORD:
            self.spend(size * (_STEP_WORK + size // 10_000))
