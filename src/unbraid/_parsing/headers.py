"""Reads the header of one message in a turn that is made of channels."""

import re
from dataclasses import dataclass

from unbraid._parsing.cursor import Cursor, Read
from unbraid._parsing.format import Channels

_NAME = re.compile(r"[\w.=/:+-]*")
_WORD = re.compile(r"\w*")
_WORD_START = re.compile(r"(?<!\S)\w")
_MAX_PARTS = 64
_MAX_PART_CHARS = 256


@dataclass
class Header:
    """A header, or as much of it as the output holds."""

    channel: str = ""
    recipient: str = ""


def read_header(
    cursor: Cursor, channels: Channels, stops: tuple[str, ...], starts_turn: bool
) -> Read[Header | None]:
    """Read up to the message's text. Parts come in any order and the last of a kind counts.

    Anything else before the marker that opens the text is noise, and is dropped. If that marker
    never comes, the text starts after the last part. None means that this is no header.
    """
    header, known = Header(), (channels.reasoning, channels.answer)
    assign = channels.recipient[: channels.recipient.find("=") + 1] or channels.recipient
    started = labelled = False
    text_start = cursor.offset
    for _ in range(_MAX_PARTS):
        cursor.ran_out = False
        char = yield from cursor.skip_space()
        if (yield from cursor.accept(channels.message)) or (header.recipient and char == "{"):
            return header
        if (yield from cursor.sees_any((*stops, channels.start) if labelled else stops)):
            break
        if (yield from cursor.accept(channels.start)):
            started = True
            yield from cursor.accept(channels.role)
        elif (yield from cursor.accept(channels.channel)):
            yield from cursor.skip_space()
            word = yield from cursor.take(_WORD, _MAX_PART_CHARS)
            if word.endswith(assign[:-1]) and (yield from cursor.sees(assign[-1])):
                word = word.removesuffix(assign[:-1])  # The space before the recipient is missing.
                cursor.rewind(cursor.offset - len(assign[:-1]))
            header.channel, labelled = word or header.channel, True
        elif (yield from cursor.accept(assign)):
            yield from cursor.accept(channels.recipient[len(assign) :])
            name = yield from cursor.take(_NAME, _MAX_PART_CHARS)
            header.recipient, labelled = header.recipient if name == channels.role else name, True
        elif cursor.ran_out:
            if char and not labelled:
                return None
            cursor.pos = len(cursor.text)
            if not cursor.ended_normally:
                return header
            break
        elif not labelled and (starts_turn or not started):
            return None
        else:
            word = yield from cursor.take(_WORD, _MAX_PART_CHARS)
            cursor.pos += not word
            if labelled or word not in known:
                continue
            header.channel, labelled = word, True  # A channel in place of the role.
        text_start = cursor.offset
    else:
        cursor.ran_out = True
    if not (started or header.recipient or header.channel in known):
        return None  # Prose that mentions a marker.
    # Words are text if their channel is known, or if no later message can stand in for them.
    words = _WORD_START.findall(cursor.since(text_start))
    if (words and header.channel in known) or (words[1:] and cursor.ran_out):
        cursor.rewind(text_start)
        yield from cursor.skip_space()
    return header
