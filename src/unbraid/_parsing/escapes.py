"""Takes out of a reply the word joiners that keep a prompt's text from acting as markers.

It works on events, after the scanner, so a marker that the model copied has already been read as
text. The prompt's side is in `_templates/escaping.py`.
"""

import json
import re
from dataclasses import replace
from functools import lru_cache

from unbraid._events import Event, Thinking, Token, ToolCall, ToolCallDelta

WORD_JOINER = "\u2060"
JOINER = rf"(?:{WORD_JOINER}|\\{{1,2}}u2060)"
"""The joiner itself, as a JSON escape, or as that escape inside a JSON string."""
_UNFINISHED_JOINER = r"\\{1,2}(?:u(?:2(?:06?)?)?)?\Z"
_LONGEST_SPELLING = len(r"\ud83d\ude00")


def spellings(characters: str) -> str:
    """A pattern for any one of the characters, as itself or as a JSON escape."""
    escapes = (re.sub("(....)", r"\\\\u(?i:\1)", c.encode("utf-16-be").hex()) for c in characters)
    return f"(?:{'|'.join([*map(re.escape, characters), *escapes])})"


@lru_cache(maxsize=16)
def _patterns(characters: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    first = spellings(characters)
    return re.compile(f"({first}){JOINER}"), re.compile(f"{first}({_UNFINISHED_JOINER})")


class Unescaper:
    """Removes one joiner after each of some characters, however the text is cut."""

    def __init__(self, characters: str, *, in_answer: bool = True) -> None:
        self._escaped, self._unfinished = _patterns(characters)
        self._in_answer = in_answer
        self._run: Token | Thinking | ToolCallDelta | None = None
        """An empty event of the kind, and for the call, that the current run of text belongs to."""
        self._sent = ""
        """The end of what was passed on, since a joiner may follow it."""
        self._held = ""

    def apply(self, events: list[Event], ended: bool) -> list[Event]:
        """The events without their joiners. Half of a JSON escape waits for the rest."""
        result: list[Event] = []
        for event in events:
            if event.kind == "token" and not self._in_answer:
                result += [*self._end_run(), event]
            elif isinstance(event, Token | Thinking | ToolCallDelta):
                if (run := replace(event, text="")) != self._run:
                    result += self._end_run()
                    self._run = run
                if text := self._continue_run(event.text):
                    result.append(replace(event, text=text))
            elif event.kind == "tool_call":
                result += [*self._end_run(), self._call(event)]
            elif event.kind == "tool_call_start":
                result += [*self._end_run(), replace(event, name=self._whole(event.name))]
        return result + self._end_run() if ended else result

    def _whole(self, text: str) -> str:
        return self._escaped.sub(r"\1", text)

    def _call(self, call: ToolCall) -> ToolCall:
        name = self._whole(call.name)
        if call.error:
            raw = self._whole(call.args["_raw"])
            return ToolCall(call.id, name, {"_raw": raw}, self._whole(call.error))
        # As JSON text, so that the arguments agree with their previews.
        args = json.loads(self._whole(json.dumps(call.args, ensure_ascii=False)))
        return ToolCall(call.id, name, args)

    def _continue_run(self, text: str) -> str:
        *parts, rest = self._escaped.split(self._sent + self._held + text)
        unfinished = self._unfinished.search(rest)
        self._held = unfinished[1] if unfinished else ""
        rest = rest.removesuffix(self._held)
        fresh = "".join([*parts, rest])[len(self._sent) :]
        self._sent = rest[-_LONGEST_SPELLING:]
        return fresh

    def _end_run(self) -> list[Event]:
        held: list[Event] = []
        if self._run and self._held:
            held.append(replace(self._run, text=self._held))
        self._run, self._sent, self._held = None, "", ""
        return held
