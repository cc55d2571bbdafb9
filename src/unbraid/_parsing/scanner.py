"""The parse rule: walks a turn, and sends each part to the answer, the reasoning or the calls."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from unbraid._events import Event, Thinking, Token
from unbraid._parsing.calls import CallReader, Proof
from unbraid._parsing.cursor import Cursor, FastPath, Read, any_of
from unbraid._parsing.format import Format, ThinkingTags
from unbraid._parsing.headers import read_header
from unbraid._parsing.markers import is_marker
from unbraid._parsing.plan import Opener, Role, plan_for
from unbraid._parsing.strands import Code, Strand
from unbraid._parsing.values import MAX_NAME_CHARS

_MAX_REREADS = 8
"""How often a stretch of text may be tried as a call in vain. The limit keeps the cost linear."""
_PUNCTUATION = frozenset(",.;!?)\"'…")
_WORD = re.compile(r"[\w./-]*")


@dataclass(frozen=True)
class Options:
    """Whether reasoning and calls are separated. If not, they stay in the answer's text."""

    reasoning: bool = True
    calls: bool = True
    trim: bool = True
    """Whether the line breaks next to markers are dropped."""
    generate_id: Callable[[], str] | None = None
    unescape_answer: bool = True
    """False where another parser reads the answer next, and must still see its escapes."""


class Scanner:
    """Reads one turn from a cursor into a list of events."""

    def __init__(
        self, cursor: Cursor, format: Format, options: Options, events: list[Event]
    ) -> None:
        self.block: ThinkingTags | None = None
        """The reasoning block that is open."""
        self._cursor = cursor
        self._format = format
        self._options = options
        self._plan = plan_for(format)
        self.calls = CallReader(
            cursor, format, events, options.generate_id, silent=not options.calls
        )
        framing = ("\n " if format.leading_space else "\n") if options.trim else ""
        self._answer = Strand(Token, events, framing)
        self._reasoning = Strand(Thinking, events, framing) if options.reasoning else self._answer
        self._code = Code()
        self._seen_from = self._seen_until = 0
        self._read_in_vain = 0
        self._enter(format.reasoning if format.thinking_forced_open else None)

    def run(self) -> Read[None]:
        """Read to the end of the output."""
        cursor = self._cursor
        if self._format.answer_so_far:
            self._resume(self._format.answer_so_far)
        else:
            yield from self._read_start()
        while True:
            cursor.forget()
            marker = yield from cursor.until(self._markers, self._write, self._fast_path)
            if not marker:
                break
            yield from self._read_marker(marker)
        self._strand.end()

    def _enter(self, block: ThinkingTags | None) -> None:
        self.block = block
        self._strand = self._reasoning if block else self._answer
        self._markers = self._plan.reasoning_markers(block) if block else self._plan.answer_markers
        self._plain: FastPath = ((self._markers.initials | {"\n"}).isdisjoint, self._strand.event)
        self._code.reset()

    def _fast_path(self) -> FastPath | None:
        return self._plain if self._strand.settled and not self._code.line_is_blank else None

    def _write(self, text: str) -> None:
        self._code.see(text)
        self._strand.write(text)

    def _resume(self, answer: str) -> None:
        """Go on from an answer, which may have left inline code or a fence open."""
        cursor = Cursor(answer)
        cursor.ended = True
        earlier = Scanner(cursor, Format(), Options(), [])
        next(earlier.run(), None)
        self._code = earlier._code
        self._answer.resume()

    def _read_start(self) -> Read[None]:
        """Read what only counts at the start of the turn."""
        cursor = self._cursor
        if opening := self._format.opening:
            start = cursor.keep()
            marker = yield from cursor.until(self._markers)
            role = self._plan.roles.get(marker) if cursor.offset == start else None
            if role and (yield from self._read_structure(marker, role)):
                return
            cursor.rewind(start + len(opening))
        start = cursor.keep()
        yield from cursor.skip_space()
        for marker, tags in self._plan.blocks.items():
            if self.block in (None, tags) and (yield from cursor.sees(marker)):
                if not self._options.trim:
                    self._answer.write(cursor.since(start))
                self._switch(marker, tags)
                return
        cursor.rewind(start)
        yield from self._read_whole_reply()

    def _read_whole_reply(self) -> Read[None]:
        """Read calls that nothing marks, if they are all that the reply holds."""
        cursor = self._cursor
        if self.block or self._answer.started or self.calls.count:
            return
        start = cursor.keep()
        for syntax in self._plan.whole_reply:
            if not self._may_look_ahead():
                return
            if (yield from self.calls.read([syntax], Proof.WHOLE_REPLY)):
                self._after_calls(start)
                return
            self._go_back(start)

    def _read_marker(self, marker: str) -> Read[None]:
        cursor, code = self._cursor, self._code
        closes = self.block is not None and marker == self.block.close_tag
        role = Role.CLOSE if closes else self._plan.roles[marker]
        if role is Role.CODE:
            yield from code.read_run(cursor, self._write)
            return
        start = cursor.keep()
        if code.span:  # This fails once at most for each length of opener on a line.
            if (yield from code.read_rest_of_span(cursor)):
                self._write(cursor.since(start))
                code.span = ""
                return
            cursor.rewind(start)
            code.span = ""
        is_text = bool(code.fence) and not (closes and (yield from self._is_last(marker)))
        if is_text or not (yield from self._read_structure(marker, role)):
            cursor.rewind(start + len(marker))
            if marker not in self._format.stop or is_text:
                self._write(marker)

    def _is_last(self, closer: str) -> Read[bool]:
        """Whether no other closer follows, in which case the fence around it was never closed."""
        cursor = self._cursor
        start = cursor.offset
        cursor.pos += len(closer)
        later = yield from cursor.until(any_of(closer))
        cursor.rewind(start)
        return not later and cursor.ended_normally

    def _read_structure(self, marker: str, role: Role) -> Read[bool]:
        """Act on a marker outside code. False if it turns out to be text."""
        if role is Role.CALL:
            return (yield from self._read_calls(marker))
        if role is Role.HEADER:
            return (yield from self._read_message_start())
        if role is Role.OPEN:
            self._switch(marker, self._plan.blocks[marker])
        elif role is Role.CLOSE:
            was_open = self.block is not None
            self._switch(marker, None)
            if was_open:
                yield from self._read_whole_reply()
        elif role is Role.DROP or (self.calls.count and self._options.calls):
            self._cursor.pos += len(marker)
            self._strand.meet_marker()
        else:
            return False
        return True

    def _switch(self, marker: str, block: ThinkingTags | None) -> None:
        """Read the marker, and enter a reasoning block, or the answer if `block` is None."""
        self._cursor.pos += len(marker)
        if self._options.reasoning:
            self._strand.meet_marker()
        else:
            self._answer.write(marker)
        self._enter(block)

    def _read_calls(self, marker: str) -> Read[bool]:
        opener = self._plan.openers[marker]
        proof = Proof.ENDS_TURN if self.block else opener.proof
        if proof is Proof.NONE and (yield from self._is_mention(marker, opener)):
            return False
        if proof is not Proof.NONE and not self._may_look_ahead():
            return False
        start = self._cursor.keep()
        closer = self.block.close_tag if self.block else ""
        if (yield from self.calls.read(opener.syntaxes, proof, closer)):
            self._after_calls(start)
            return True
        is_draft = bool(self.block) and self.calls.whole_until > start
        self._go_back(self.calls.whole_until if is_draft else start)
        if is_draft:  # It stays reasoning, with any markers in its strings.
            self._write(self._cursor.since(start))
        return is_draft

    def _is_mention(self, marker: str, opener: Opener) -> Read[bool]:
        """Whether a sentence runs on through a call's opener, as in "the <tool_call> tag".

        That is so if the opener follows text on its line, and is followed by punctuation, or by a
        space and a plain word, and these are neither a tool's name nor more of the call's syntax.
        """
        cursor = self._cursor
        if self._code.line_is_blank or not is_marker(marker):
            return False
        start = cursor.keep()
        cursor.pos += len(marker)
        is_prose = (yield from cursor.peek()) in _PUNCTUATION
        if (yield from cursor.accept(" ")):
            word = (yield from cursor.take(_WORD, MAX_NAME_CHARS)).rstrip(".")
            after = yield from cursor.peek()
            is_whole = after == " " or after in _PUNCTUATION if after else cursor.ended_normally
            is_prose = is_whole and word.isalpha() and word not in self._format.tools
        cursor.rewind(start + len(marker))
        for syntax in opener.syntaxes if is_prose else ():
            if (yield from cursor.accept_some(syntax.lead[1:])):
                is_prose = False
        cursor.rewind(start)
        return is_prose

    def _after_calls(self, start: int) -> None:
        self._strand.meet_marker()
        if not self._options.calls:
            self._answer.write(self._cursor.since(start))
        self._enter(None)

    def _read_message_start(self) -> Read[bool]:
        cursor, format = self._cursor, self._format
        assert format.channels is not None
        start = cursor.keep()
        header = yield from read_header(cursor, format.channels, format.stop, start == 0)
        if header is None:
            self._go_back(start)
            return False
        reasons = header.channel == format.channels.reasoning and not header.recipient
        if reasons and not self._options.reasoning:
            self._answer.write(cursor.since(max(start, len(format.opening))))
        else:
            self._strand.meet_marker()
        self._enter(format.reasoning if reasons else None)
        if header.recipient and format.calls:
            yield from self.calls.read_addressed(format.calls, header.recipient)
        return True

    def _may_look_ahead(self) -> bool:
        """Whether the text here may be tried as a call, or has been reread too often already."""
        if (here := self._cursor.offset) >= self._seen_until:
            self._seen_from = self._seen_until = here
            self._read_in_vain = 0
        return self._read_in_vain <= _MAX_REREADS * (self._seen_until - self._seen_from)

    def _go_back(self, start: int) -> None:
        self._seen_until = max(self._seen_until, self._cursor.offset)
        self._read_in_vain += self._cursor.offset - start
        self._cursor.rewind(start)
