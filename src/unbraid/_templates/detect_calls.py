"""Works out the call syntax from where telltale names, keys and values land in a reply."""

import json
import re
from dataclasses import replace
from typing import Any

from unbraid._events import ToolCall
from unbraid._parsing.format import CallSyntax, ThinkingTags
from unbraid._parsing.markers import MARKER, atoms, is_marker
from unbraid._templates.detect_prose import Frame, without_turn_end
from unbraid._templates.diffing import between, shared_end, shared_start
from unbraid._templates.history import CheckedMessage
from unbraid._templates.probe import ANSWER, ASK, IDS, KEYS, NAMES, VALUES, Probe, call

_SAMPLES = {
    "integer": 73519,
    "number": 735.19,
    "boolean": True,
    "array": [73519],
    "object": {"a": 1},
}
"""A telltale value of each type that is not a string."""
_SAMPLE_START = re.compile(r"735|[Tt]rue(?![\"'])|\[\s*735|\{\s*['\"]a")
"""The start of any of those, written as JSON or as Python."""
_EXAMPLE = re.compile(
    rf"(?:({MARKER.pattern})\s{{0,4}}|\b(\w{{1,32}})(?=\[))(\[?)\s{{0,8}}"
    r"""\{\s{0,8}["']name["']:[^{}]{0,80}?["'](arguments|parameters)["']"""
)
"""An example call in a template's instructions: a marker or a word, perhaps `[`, and then JSON."""
_AWKWARD = f'{VALUES[0]}<"&\n{VALUES[1]}'
"""A string that a template has to quote or wrap, if it ever does so."""


class CallProbe:
    """Finds the syntax of one template."""

    def __init__(
        self, probe: Probe, frame: Frame, tags: ThinkingTags | None, wrappers: tuple[str, ...]
    ) -> None:
        self._probe = probe
        self._frame = frame
        self._tags = tags
        self._wrappers = wrappers

    def find(self) -> CallSyntax | None:
        """The syntax, or None if it is of no known kind."""
        text = self._render(call(0, *VALUES))
        syntax = _envelope(text) or self._headed(text)
        if syntax is None:
            return None
        if syntax.kind != "tagged":
            number = _SAMPLES["integer"]
            quotes_all = self._render(call(0, number)) == self._render(call(0, str(number)))
            syntax = replace(syntax, quotes_all=quotes_all)
        start, end = _span(syntax, text, 0)
        before, after = text[:start], text[end:]
        if not self._probe.conventions.parallel_calls:
            if syntax.kind == "json" and before.rstrip().endswith("["):
                return replace(syntax, section_open=before, separator=", ", section_close=after)
            return replace(syntax, call_open=before, call_close=after)
        text = self._render(call(0, *VALUES), call(1, *VALUES))
        middle = text[_span(syntax, text, 0)[1] : _span(syntax, text, 1)[0]]
        closer = shared_start(after, middle).rstrip()
        after = text[_span(syntax, text, 1)[1] :]  # Some close the section only after two calls.
        opener = shared_end(before, middle[len(closer) :]).lstrip()
        if not before and any(
            not atom.startswith((",", ";")) for atom in atoms(middle[len(closer) :])
        ):
            before = opener = middle[len(closer) :].lstrip()  # The prompt wrote the first opener.
        return replace(
            syntax,
            section_open=before.removesuffix(opener),
            call_open=opener,
            call_close=closer,
            separator=middle[len(closer) : len(middle) - len(opener)],
            section_close=after[len(closer) :].rstrip(),
        )

    def _render(self, *calls: ToolCall) -> str:
        """Just the calls, as the model would write them."""
        reply = self._probe.reply(CheckedMessage("assistant", calls=calls))
        text = without_turn_end(self._frame.written(reply, self._tags), self._frame, self._wrappers)
        for wrapper in self._wrappers:  # An empty answer, in its wrappers.
            text = text.lstrip("\n").removeprefix(wrapper)
        return text.lstrip("\n")

    def _headed(self, text: str) -> CallSyntax | None:
        """The syntax, if it is one in which the name stands before the arguments' brackets."""
        if not all(word in text for word in (NAMES[0], *KEYS, *VALUES)):
            return None
        head = text[_head_start(text, 0) : text.index(KEYS[0])]
        to_value = between(text, KEYS[0], VALUES[0])
        id_form = self._probe.syntax.id_form if self._probe.syntax else ""
        if counted := re.search(rf"(\w+\.){NAMES[0]}:0", text):
            id_form = counted[1] + "{name}:{index}"
        if match := re.search(r"""\{\s*["']$""", head):
            return CallSyntax("named", head=_slots(head[: match.start()]), id_form=id_form)
        if head.endswith("(") and to_value.strip().startswith("="):
            return CallSyntax("python", head=_slots(head[:-1]))
        if match := re.search(r"\{\s*$", head):
            quote = to_value.strip().removeprefix(":").strip()
            quote = "" if quote in "\"'" else quote
            return CallSyntax("named", head=_slots(head[: match.start()]), quote=quote)
        return self._tagged(text, head, to_value)

    def _tagged(self, text: str, head: str, to_value: str) -> CallSyntax | None:
        middle = between(text, VALUES[0], KEYS[1]).replace(KEYS[0], "{key}")
        after = text.partition(VALUES[1])[2].replace(KEYS[1], "{key}")
        empty = self._render(replace(call(), args={}))
        # The head is what a call without arguments keeps. The rest of it opens the first key.
        kept = shared_start(head, empty[_head_start(empty, 0) :]) if NAMES[0] in empty else ""
        key_open = shared_end(head[len(kept.rstrip()) :] or head, middle)
        value_close = shared_start(middle[: len(middle) - len(key_open)], after).rstrip()
        if not key_open.strip() or not to_value.strip():
            return None
        syntax = CallSyntax(
            "tagged",
            head=_slots(head[: len(head) - len(key_open)]),
            key_open=key_open,
            key_close=to_value,
            value_close=value_close,
            key_separator=middle[len(value_close) : len(middle) - len(key_open)],
        )
        return self._with_typing(self._with_quoting(syntax))

    def _with_quoting(self, syntax: CallSyntax) -> CallSyntax:
        """See how a string with awkward characters is written."""
        text = self._render(call(0, _AWKWARD))
        if json.dumps(_AWKWARD) in text:
            key_close, value_close = syntax.key_close[:-1], syntax.value_close[1:]
            return replace(syntax, json_values=True, key_close=key_close, value_close=value_close)
        opener = between(text, KEYS[0], VALUES[0]).removeprefix(syntax.key_close)
        closer = between(text, VALUES[1], syntax.value_close.replace("{key}", KEYS[0]) or "\0")
        return replace(syntax, value_wrap=(opener, closer)) if opener and closer else syntax

    def _with_typing(self, syntax: CallSyntax) -> CallSyntax:
        """See whether the tag says that a value is not a string."""
        typed = {}
        for kind, sample in _SAMPLES.items():
            rest = self._render(call(0, sample)).partition(KEYS[0])[2]
            match = _SAMPLE_START.search(rest)
            if not match or rest[: match.start()] == syntax.key_close:
                break
            typed[kind] = rest[: match.start()]
        if typed:
            rest = self._render(call(0, None)).partition(KEYS[0])[2]
            match = re.search(r"(?:null|None)(?![\"'])", rest)
            typed["null"] = rest[: match.start()] if match else typed["integer"]
        return replace(syntax, typed_key_close=typed)


def find_instructed(probe: Probe) -> CallSyntax | None:
    """The syntax of the example in the template's instructions, if a word or marker opens it."""
    text = probe.render([ASK], generate=True)
    for example in _EXAMPLE.finditer(text):
        marker, word, bracket, arguments_key = example.groups("")
        if NAMES[0] in example.group() or not text[: example.start()].strip():
            continue  # It is the list of tools.
        twins = (f"{marker[:n]}/{marker[n:]}" for n in (1, 2))
        closer = next((one for one in twins if marker and one in text[example.end() :]), "")
        syntax = CallSyntax(arguments_key=arguments_key)
        if bracket:
            opener = f"{marker}{word}["
            return replace(syntax, section_open=opener, separator=", ", section_close=f"]{closer}")
        if closer:
            return replace(syntax, call_open=marker, call_close=closer, separator="\n")
    return None


def split_turn_end(
    syntax: CallSyntax, stops: tuple[str, ...]
) -> tuple[CallSyntax, tuple[str, ...]]:
    """Take off the marker that ends a turn with calls, where it differs from the usual one."""
    closers = atoms(syntax.section_close)
    ends = [atom for atom in closers if atom in stops]
    if not ends and closers and is_marker(closers[-1]) and not syntax.section_open.strip():
        ends = [closers[-1]]
    if not ends:
        return syntax, ()
    section_close = syntax.section_close.partition(ends[0])[0].rstrip()
    return replace(syntax, section_close=section_close), (ends[0],)


def _slots(head: str) -> str:
    """A rendered head, with a slot in place of the telltale name, the id and the index."""
    head = head.replace(NAMES[0], "{name}").replace(IDS[0], "{id}").replace(ANSWER, "")
    return re.sub(r"(?<![\w|])[01](?!\w)", "{index}", head)


def _head_start(text: str, index: int) -> int:
    return min(text.find(word) for word in (NAMES[index], IDS[index]) if word in text)


def _object_around(text: str, index: int) -> tuple[int, int, dict[str, Any]] | None:
    """The largest JSON object that holds this call and no other."""
    position = text.find(NAMES[index])
    for brace in re.finditer(r"\{", text[: max(position, 0)]):
        try:
            value, end = json.JSONDecoder().raw_decode(text, brace.start())
        except (ValueError, RecursionError):
            continue
        inside = text[brace.start() : end]
        if end > position and NAMES[1 - index] not in inside and isinstance(value, dict):
            if not any(isinstance(member, list) for member in value.values()):
                return brace.start(), end, value
    return None


def _envelope(text: str) -> CallSyntax | None:
    found = _object_around(text, 0)
    if found is None:
        return None
    inner = found[2].get("function")
    members = {**found[2], **inner} if isinstance(inner, dict) else found[2]
    if NAMES[0] in members:
        return CallSyntax(name_key="")
    members = {key: value for key, value in members.items() if value is not inner}
    keys = [
        next((key for key, value in members.items() if word in json.dumps(value)), "")
        for word in (NAMES[0], KEYS[0])
    ]
    id_key = next((key for key, value in members.items() if value in (IDS[0], "0")), "")
    order = list(members)
    id_last = bool(id_key) and all(keys) and order.index(id_key) > order.index(keys[1])
    syntax = CallSyntax(name_key=keys[0], arguments_key=keys[1], id_key=id_key, id_last=id_last)
    return syntax if all(keys) else None


def _span(syntax: CallSyntax, text: str, index: int) -> tuple[int, int]:
    """Where a call's body starts and ends."""
    if syntax.kind == "json" and (found := _object_around(text, index)):
        return found[0], found[1]
    start = _head_start(text, index)
    end = text.index(VALUES[1], start) + len(VALUES[1])
    if syntax.kind == "tagged":
        return start, end + syntax.json_values + len(syntax.value_close.replace("{key}", KEYS[1]))
    return start, text.index(")" if syntax.kind == "python" else "}", end) + 1
