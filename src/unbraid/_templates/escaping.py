"""Keeps the text in messages from acting as control tokens.

An invisible U+2060 after a marker's first character keeps a tokenizer from seeing the token. The
parser takes it out of whatever the model copies: see `_parsing/escapes.py`.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

from unbraid._events import ToolCall
from unbraid._parsing.escapes import JOINER, WORD_JOINER, spellings
from unbraid._templates.history import CheckedMessage

_Change = Callable[[str], str]


@dataclass(frozen=True)
class Escaped:
    """A conversation in which markers are plain text."""

    messages: list[CheckedMessage]
    functions: list[dict[str, Any]]
    characters: str
    """The characters after which a joiner was added."""

    def characters_in(self, prompt: str) -> str:
        """The characters whose joiners the template kept."""
        return "".join(c for c in self.characters if re.search(spellings(c) + JOINER, prompt))


class _Markers:
    """Finds any of a set of markers. A vocabulary may have thousands."""

    def __init__(self, markers: frozenset[str]) -> None:
        self._markers = {marker for marker in markers if len(marker) > 1}
        self._lengths = sorted(set(map(len, self._markers)))
        pairs = {f"{re.escape(m[0])}(?={re.escape(m[1])})" for m in self._markers}
        self._candidates = re.compile("|".join(pairs) or "(?!)").finditer

    def starts(self, text: str) -> list[int]:
        """Where markers start."""
        candidates = (match.start() for match in self._candidates(text))
        return [
            start
            for start in candidates
            if any(text[start : start + length] in self._markers for length in self._lengths)
        ]


_markers = lru_cache(maxsize=16)(_Markers)


def escape(
    messages: list[CheckedMessage],
    functions: list[dict[str, Any]],
    framing: frozenset[str],
    own: frozenset[str],
) -> Escaped:
    """Turn markers into plain text.

    The `framing` markers, which stand around messages, are broken up everywhere. A reply's `own`
    markers, for reasoning and calls, are broken up except in messages that mean them as markers.
    """
    strict, mild = _markers(framing | own), _markers(framing - own)
    neighbours = pairwise([*messages, CheckedMessage("")])
    wanted = [mild if _means_markers(*pair) else strict for pair in neighbours]

    def rewritten(change: Callable[[_Markers], _Change]) -> tuple[list[CheckedMessage], Any]:
        pairs = zip(messages, wanted, strict=True)
        changed = [_in_message(message, change(markers)) for message, markers in pairs]
        return changed, _in_data(functions, change(strict))

    found: set[str] = set()

    def noting(markers: _Markers) -> _Change:
        def note(text: str) -> str:
            found.update(text[start] for start in markers.starts(text))
            return text

        return note

    rewritten(noting)
    if not found:
        return Escaped(messages, functions, "")
    characters = "".join(sorted(found))
    # A joiner that the text already has in such a place gets one more, and so survives.
    before_joiner = re.compile(f"{spellings(characters)}(?={JOINER})")

    def breaking(markers: _Markers) -> _Change:
        def with_joiners(text: str) -> str:
            places = {start + 1 for start in markers.starts(text)}
            cuts = sorted(places.union(match.end() for match in before_joiner.finditer(text)))
            pieces = zip([0, *cuts], [*cuts, len(text)], strict=True)
            return WORD_JOINER.join(text[start:end] for start, end in pieces)

        return with_joiners

    return Escaped(*rewritten(breaking), characters)


def _means_markers(message: CheckedMessage, following: CheckedMessage) -> bool:
    """Whether a message means a reply's markers as markers.

    A system message may be teaching the syntax. An assistant's text that is followed by a result,
    with no call listed, is a call as the model wrote it.
    """
    is_raw_call = message.role == "assistant" and following.role == "tool" and not message.calls
    return message.role == "system" or is_raw_call


def _in_message(message: CheckedMessage, change: _Change) -> CheckedMessage:
    calls = (
        ToolCall(change(c.id), change(c.name), _in_data(c.args, change)) for c in message.calls
    )
    return replace(
        message,
        content=change(message.content),
        reasoning=change(message.reasoning),
        calls=tuple(calls),
        call_id=change(message.call_id),
        name=change(message.name),
    )


def _in_data(value: Any, change: _Change) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Mapping):
        return {_in_data(key, change): _in_data(item, change) for key, item in value.items()}
    return [_in_data(item, change) for item in value] if isinstance(value, list | tuple) else value
