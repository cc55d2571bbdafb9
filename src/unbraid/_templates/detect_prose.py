"""Works out the markers around reasoning and the answer, and those that end a turn."""

import re
from dataclasses import dataclass, replace
from itertools import chain, pairwise, permutations

from unbraid._parsing.format import Channels, Format, ThinkingTags
from unbraid._parsing.markers import ATOM, MARKER, atoms, is_marker
from unbraid._templates.diffing import between, beyond, shared_end, shared_start
from unbraid._templates.history import CheckedMessage
from unbraid._templates.probe import ANSWER, NEXT_USER, THOUGHT, Probe

_LABEL = re.compile(rf"(?:{MARKER.pattern})(?:\w+(?:{MARKER.pattern})?)?")
"""A marker, with the word that labels it and that word's closer: `<|channel|>final<|message|>`."""
_SPLIT = re.compile(r"""split\(\s*['"]([^'"\s]+)['"]\s*\)""")
"""In a template's source, a text at which it splits a string."""
_ABOUT_THINKING = re.compile("think|thought|reason", re.IGNORECASE)
_OPERAND = re.compile(rf"""[(=]\s*['"](?:\\n|\s)*({MARKER.pattern})""")
"""In a template's source, a marker that it passes to a function or assigns, and may not print."""
_MAX_UNKNOWN_MARKERS = 16


@dataclass
class Frame:
    """The text that a template writes around a plain answer."""

    thinking: str
    """What follows the user's words in a prompt with thinking on."""
    not_thinking: str
    """The same with thinking off."""
    before: str
    """What stands between the user's words and an answer."""
    after: str
    """What follows the last answer."""
    onward: str
    """What stands between an answer and the next user's words."""

    @classmethod
    def of(cls, probe: Probe) -> "Frame":
        """Render the probes."""
        answer = CheckedMessage("assistant", ANSWER)
        before, _, after = probe.reply(answer).partition(ANSWER)
        onward = between(probe.reply(answer, CheckedMessage("user", NEXT_USER)), ANSWER, NEXT_USER)
        thinking, not_thinking = (probe.reply(generate=True, thinking=on) for on in (True, False))
        return cls(thinking, not_thinking, before, after, onward)

    def written(self, reply: str, tags: ThinkingTags | None = None) -> str:
        """The part of a rendered reply that the model writes, less any empty reasoning."""
        header = self.thinking.rstrip(" ")
        if tags and (closed := header.rstrip().removesuffix(tags.close_tag)) != header.rstrip():
            header = closed
        if tags and header.rstrip().endswith(tags.open_tag):
            header = header.rstrip().removesuffix(tags.open_tag)
        rest, missing = beyond(reply, header), atoms(beyond(header, reply))
        if missing and atoms(rest)[: len(missing)] == missing:  # Only their white space differs.
            rest = rest[list(ATOM.finditer(rest))[len(missing) - 1].end() :]
            rest = rest.removeprefix(header[len(header.rstrip()) :])
        elif missing and is_marker(missing[-1]) and rest.lstrip().startswith(missing[-1]):
            rest = rest.partition(missing[-1])[2]  # The prompt has an extra message before its end.
        for marker in (tags.open_tag, tags.close_tag) if tags else ():
            if rest.lstrip().startswith(marker):
                rest = rest.lstrip()[len(marker) :].lstrip("\n")
        return rest


def find_reasoning(probe: Probe, frame: Frame, shown: str) -> ThinkingTags | None:
    """The reasoning markers, from the best evidence that the template gives.

    `shown` is a rendered reply that has reasoning, or "" if the template never shows any.
    """
    if shown and (tags := _around_thought(frame, shown)):
        return tags
    # A block that is opened and closed at once, to turn thinking off or to leave it out.
    opened = atoms(frame.thinking)[-1:]
    for text in (frame.not_thinking, frame.before):
        pair = atoms(text)[-2:]
        if len(pair) == 2 and all(map(is_marker, pair)) and pair[1:] != opened:
            if _are_twins(*pair) or (text is frame.not_thinking and pair[:1] == opened):
                return ThinkingTags(*pair)
            if text is frame.not_thinking and atoms(beyond(text, frame.thinking)) == pair:
                return ThinkingTags(*pair)
    source = probe.template.source
    mentioned = [match.group() for match in MARKER.finditer(source)]
    # A closer at which the template cuts reasoning out of earlier answers.
    for closer in filter(is_marker, _SPLIT.findall(source)):
        if opened and atoms(beyond(frame.thinking, frame.before)) == opened:
            return ThinkingTags(opened[0], closer)
        if "/" in closer and _cuts_before(probe, closer):
            return ThinkingTags(closer.replace("/", "", 1), closer)
    for opener in (*opened, *filter(_ABOUT_THINKING.search, mentioned)):
        closer = next((one for one in mentioned if _are_twins(opener, one)), "")
        if closer and closer not in frame.after + frame.onward:
            return ThinkingTags(opener, closer)
        if (opener,) == opened and is_marker(opener) and _ABOUT_THINKING.search(opener):
            return ThinkingTags(opener, f"{opener[0]}/{opener[1:]}")
    return None


def _cuts_before(probe: Probe, closer: str) -> bool:
    """Whether the template cuts earlier answers at this marker, or it is named for thinking."""
    earlier = CheckedMessage("assistant", THOUGHT + closer + ANSWER)
    text = probe.reply(
        earlier, CheckedMessage("user", NEXT_USER), CheckedMessage("assistant", NEXT_USER)
    )
    return (ANSWER in text and THOUGHT not in text) or bool(_ABOUT_THINKING.search(closer))


def _are_twins(opener: str, closer: str) -> bool:
    """Whether the closer is the opener with a slash, as `</think>` is of `<think>`."""
    return opener != closer and opener == closer.replace("/", "", 1)


def _around_thought(frame: Frame, shown: str) -> ThinkingTags | None:
    before, _, after = shown.partition(THOUGHT)
    closing = atoms(after)[:3]
    if not closing or ANSWER in closing[0]:
        return None
    # The opener is what this reply has and others lack. Failing that, all of them have it.
    others = (frame.thinking, frame.not_thinking, frame.before)
    lengths = [len(beyond(before, other).lstrip()) for other in others]
    last = list(ATOM.finditer(before))
    start = len(before) - min(filter(None, lengths), default=0)
    start = start if start < len(before) else last[-1].start() if last else 0
    for atom, following in pairwise(last):
        if following.start() == start == atom.end() and not is_marker(following.group()):
            start = atom.start()  # A word that labels the marker before it.
    opener = before[start:].strip()
    if frame.thinking.startswith(before):  # Only the prompt may show the opener.
        opener = frame.thinking[len(before) :].strip() or opener
    label = _LABEL.match(after.lstrip())
    if len(atoms(opener)) == 3 and label and len(atoms(label.group())) == 3:
        closer = label.group()
    else:
        closer = closing[0] if is_marker(closing[0]) else after.partition(ANSWER)[0].strip()
    return ThinkingTags(opener, closer) if opener and closer else None


def find_channels(frame: Frame, tags: ThinkingTags | None, recipient: str) -> Channels | None:
    """Channels, if reasoning and the answer open with the same two markers around their names."""
    thought, answer = atoms(tags.open_tag if tags else ""), atoms(frame.written(frame.before))
    header = atoms(frame.thinking)[-2:]
    if len(thought) == len(answer) == 3 and thought[::2] == answer[::2] and len(header) == 2:
        if is_marker(header[0]) and "=" in recipient and not any(map(is_marker, atoms(recipient))):
            return Channels(
                *header, thought[0], thought[2], thought[1], answer[1], recipient.strip()
            )
    return None


def _labels(text: str) -> tuple[str, ...]:
    """The markers in a text, each with the word that labels it."""
    return tuple(match.group() for match in _LABEL.finditer(text))


def find_wrappers(frame: Frame, tags: ThinkingTags | None, shown: str) -> tuple[str, ...]:
    """The markers around the answer."""
    before = frame.written(frame.before, tags).strip("\n")
    openers = _labels(before)
    if openers and not before.lstrip().startswith(openers[0]):  # Words come before the marker.
        openers = (before, before.lstrip())
    closers = _labels(frame.after)[:1] if openers and len(_labels(frame.after)) > 1 else ()
    if tags and ANSWER in shown:
        openers += _labels(between(shown, THOUGHT, ANSWER).replace(tags.close_tag, "", 1))
    # A header that opens the answer after reasoning may open calls too, with another last marker.
    headers = ["".join(atoms(opener)[:2]) for opener in openers if len(atoms(opener)) == 3]
    headers = [header for header in headers if frame.thinking.endswith(header)]
    return tuple(dict.fromkeys((*openers, *closers, *headers)))


def find_stripped(probe: Probe, format: Format) -> tuple[str, ...]:
    """The wrappers that the template never writes, but takes off earlier answers."""
    known = repr(replace(format, strays=None))
    mentioned = dict.fromkeys(_OPERAND.findall(probe.template.source))
    unknown = [one for one in mentioned if one not in known and not _ABOUT_THINKING.search(one)]
    unknown = unknown[:_MAX_UNKNOWN_MARKERS]

    def shown(content: str) -> str:
        return probe.reply(CheckedMessage("assistant", content), CheckedMessage("user", NEXT_USER))

    plain = shown(ANSWER)
    if ANSWER not in plain:
        return ()
    openers = [one for one in unknown if shown(one + ANSWER) == plain and "/" not in one]
    start = "".join(openers[:1])
    closers = [one for one in unknown if shown(start + ANSWER + one) == plain]
    # A template may cut only between a whole pair.
    pairs = [pair for pair in permutations(unknown, 2) if _are_twins(*pair)]
    pairs = [pair for pair in pairs if pair[0] in openers or shown(ANSWER.join(pair)) == plain]
    return tuple(dict.fromkeys(chain(openers, closers, *pairs)))


def _unwrapped(text: str, wrappers: tuple[str, ...]) -> str:
    return next((text.removeprefix(one) for one in wrappers if text.startswith(one)), text)


def find_stops(frame: Frame, wrappers: tuple[str, ...]) -> tuple[str, ...]:
    """What ends a turn. Where a turn has no end of its own, that is the next one's header."""
    stops = []
    for text in (_unwrapped(frame.after, wrappers), _unwrapped(frame.onward, wrappers)):
        if first := next(iter(atoms(text)), ""):
            stops.append(first if is_marker(first) else text.rstrip())
    return tuple(stop for stop in dict.fromkeys(stops) if ANSWER not in stop and len(stop) > 2)


def without_turn_end(text: str, frame: Frame, wrappers: tuple[str, ...]) -> str:
    """A rendered reply, without the ending that a plain answer has too."""
    ending = shared_end(text, _unwrapped(frame.after, wrappers))
    return text[: len(text) - len(ending)]


def opening_of(frame: Frame, lead: str) -> str:
    """The start of a call's opener, if the prompt always ends with it."""
    prompt = frame.thinking.rstrip()
    start = shared_start(lead.lstrip(), atoms(prompt)[-1] if prompt else "")
    return start if start and atoms(start) == atoms(prompt)[-1:] else ""
