"""Splits a Google, Sphinx or NumPy docstring into a description and notes on parameters."""

import inspect
import re
from collections.abc import Collection

_SECTION = re.compile(
    r"^(?:(?:(?:Keyword )?(?:Args|Arguments)|Attributes|Parameters|Returns|Yields|Raises)"
    r"(?::\s*$|\n-{3,})"
    r"|:(?:param|i?var|returns?)\b)",
    re.MULTILINE,
)
_MORE = r"((?:\n(?P=indent)[ \t]+\S.*)*)"
"""The further lines of a note, which are indented more than its first."""


def read_docstring(text: str, names: Collection[str]) -> tuple[str, dict[str, str]]:
    """The description, and the note on each parameter that has one."""
    text = _dedented(text)
    section = _SECTION.search(text)
    start = section.start() if section else len(text)
    notes = {}
    for name in names:
        key = re.escape(name)
        styles = (
            rf"(?P<indent>):(?:param|i?var) (?:\S+ )?{key}:(.*)",
            rf"(?P<indent>[ \t]+){key}(?: \(.*?\))?:(.*)",
            rf"(?P<indent>)(?:\w+, )*{key}(?:, \w+)*(?: ?:.*)?()$",
        )
        matches = (re.search(f"^{style}{_MORE}", text[start:], re.MULTILINE) for style in styles)
        if match := next(filter(None, matches), None):
            notes[name] = " ".join((match[2] + match[3]).split())
    return text[:start].strip(), notes


def read_class(owner: type, names: Collection[str]) -> tuple[str, dict[str, str]]:
    """A class's description, and the notes on its fields, which may come from its bases."""
    description = ""
    notes: dict[str, str] = {}
    for base in reversed(owner.__mro__):
        text = vars(base).get("__doc__") or ""
        # A dataclass or a named tuple without a docstring is given its signature as one.
        is_made_up = text.startswith(f"{base.__name__}(")
        if is_made_up or base.__module__.partition(".")[0] in ("builtins", "pydantic", "typing"):
            text = ""
        description, own = read_docstring(text, names)
        notes |= own
    return description, notes


def _dedented(text: str) -> str:
    """The text without its margin. A section on the first line gets its items' indent back."""
    heading, _, rest = inspect.cleandoc(text).partition("\n")
    if heading.endswith(":") and _SECTION.match(heading) and not rest.startswith(" "):
        rest = "  " + rest.replace("\n", "\n  ")
    return f"{heading}\n{rest}"
