"""Keeps the text in messages from acting as control tokens."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from unbraid._events import ToolCall
from unbraid._templates.conventions import CheckedMessage

WORD_JOINER = "\u2060"


@lru_cache(maxsize=16)
def neutraliser(markers: frozenset[str]) -> Callable[[Any], Any]:
    """A function that breaks up each of the markers, in a text or all through JSON data.

    An invisible U+2060 after the first character keeps a tokenizer from seeing a control token.
    """
    spelled = {marker for marker in markers if len(marker) > 1}
    lengths = sorted(set(map(len, spelled)))
    starts = re.compile(
        "|".join({f"{re.escape(m[0])}(?={re.escape(m[1])})" for m in spelled}) or "(?!)"
    )

    def broken(match: re.Match[str]) -> str:
        text, start = match.string, match.start()
        is_marker = any(text[start : start + length] in spelled for length in lengths)
        return match.group() + WORD_JOINER * is_marker

    def neutralise(value: Any) -> Any:
        if isinstance(value, str):
            return starts.sub(broken, value)
        if isinstance(value, Mapping):
            return {neutralise(key): neutralise(item) for key, item in value.items()}
        return list(map(neutralise, value)) if isinstance(value, list | tuple) else value

    return neutralise


def neutralised(
    turns: Iterable[CheckedMessage], markers: frozenset[str], own: frozenset[str]
) -> list[CheckedMessage]:
    """Make markers plain text. The system and the assistant keep those that a reply may hold."""
    strict, mild = neutraliser(markers | own), neutraliser(markers - own)
    result = []
    for turn in turns:
        clean = mild if turn.role in ("system", "assistant") else strict
        calls = [ToolCall(clean(one.id), clean(one.name), clean(one.args)) for one in turn.calls]
        result.append(
            replace(
                turn,
                content=clean(turn.content),
                reasoning=clean(turn.reasoning),
                calls=tuple(calls),
                call_id=mild(turn.call_id),
                name=clean(turn.name),
            )
        )
    return result
