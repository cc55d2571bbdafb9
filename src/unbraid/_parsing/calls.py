"""Reads a run of calls, with the markers around and between them.

A call may be read in several syntaxes. Each try is a reading, and the best one is reported. If none
is valid, the text becomes an invalid call or goes back to being prose.
"""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from unbraid._events import Event, ToolCall, ToolCallDelta, ToolCallStart
from unbraid._parsing.cursor import Cursor, Read, UnreadableError, any_of
from unbraid._parsing.draft import Draft
from unbraid._parsing.format import CallSyntax, Format
from unbraid._parsing.markers import atoms, is_distinct
from unbraid._parsing.readers import READERS
from unbraid._parsing.readers.named import fill_slots
from unbraid._parsing.schemas import has_required

_BEST_MERIT = 4


class Proof(enum.Enum):
    """What it takes for the text after an opener to count as a call."""

    NONE = enum.auto()
    """The opener is unmistakable."""
    OFFERED_NAME = enum.auto()
    """The name of a tool that is offered."""
    WHOLE_CALL = enum.auto()
    """An offered name, and the call's closer."""
    WHOLE_REPLY = enum.auto()
    """An offered name, and nothing else in the reply."""
    ENDS_TURN = enum.auto()
    """The turn ends normally on the call."""


@dataclass
class _Preview:
    """What has been shown of the call being read. Only one reading of a call is ever shown."""

    draft: Draft | None = None


class CallReader:
    """Reads the calls of one turn."""

    def __init__(
        self,
        cursor: Cursor,
        format: Format,
        events: list[Event],
        generate_id: Callable[[], str] | None,
        silent: bool,
    ) -> None:
        self.count = 0
        self.is_open = False
        """Whether a call is being read that is previewed, or names a tool outside reasoning."""
        self.whole_until = 0
        """Where the last whole call of the latest `read` ended, whether or not it counted."""
        self.syntax: CallSyntax | None = None
        """The syntax of the turn's first valid call. Every later call must be in it too."""
        self._cursor = cursor
        self._format = format
        self._events = events
        self._generate_id = generate_id
        self._silent = silent

    def read(
        self, syntaxes: Sequence[CallSyntax], proof: Proof, reasoning_closer: str = ""
    ) -> Read[bool]:
        """Read the calls here. If there are none, return False, and the caller goes back.

        Inside a reasoning block, `reasoning_closer` is the marker that would end it.
        """
        cursor = self._cursor
        if self.syntax:
            syntaxes = [self.syntax] if self.syntax in syntaxes else []
        certain = proof in (Proof.NONE, Proof.OFFERED_NAME)
        previewed = certain or (proof is Proof.WHOLE_REPLY and self._format.calls in syntaxes)
        start = self.whole_until = cursor.keep()
        pending: list[tuple[Draft, _Preview]] = []
        while syntaxes:
            preview, call_start = _Preview(), cursor.offset
            self.is_open = previewed
            draft = yield from self._best(syntaxes, proof, preview if previewed else None, pending)
            self.is_open = False
            if draft.error and not (yield from self._is_failed_call(draft, proof, previewed)):
                if certain:
                    cursor.rewind(self.whole_until)
                return certain and self.whole_until > start
            if proof is Proof.WHOLE_CALL and not (draft.closed or draft.error):
                return False
            # A call that was broken off in reasoning must not borrow the end of a later one.
            if reasoning_closer:
                after = cursor.since(call_start).partition(reasoning_closer)[2]
                if any(opener in after for opener in _openers(draft.syntax)):
                    return False
            pending.append((draft, preview))
            if certain:
                self._report(*pending.pop())
            self.whole_until = cursor.offset
            syntaxes = syntaxes if draft.error else [replace(draft.syntax, lenient=False)]
            if cursor.offset == call_start or not (yield from self._another_follows(draft)):
                return (yield from self._settle(pending, proof))
        return False

    def _settle(self, pending: list[tuple[Draft, _Preview]], proof: Proof) -> Read[bool]:
        """Report the calls that waited to see what follows them."""
        if proof in (Proof.WHOLE_REPLY, Proof.ENDS_TURN) and not (
            yield from self._turn_ends(proof)
        ):
            return False
        for draft, preview in pending:
            self._report(draft, preview)
        return True

    def read_addressed(self, syntax: CallSyntax, name: str) -> Read[None]:
        """Read the arguments of a call whose name a header gave."""
        preview = _Preview()
        body = replace(syntax, section_open="", call_open="", head="")
        self.is_open = True
        draft = yield from self._best([body], Proof.NONE, preview, (), name)
        self.is_open = False
        if draft.error:
            yield from self._is_failed_call(draft, Proof.NONE, previewed=True)
        self._report(draft, preview)

    def _best(
        self,
        syntaxes: Sequence[CallSyntax],
        proof: Proof,
        preview: _Preview | None,
        pending: Sequence[object],
        name: str = "",
    ) -> Read[Draft]:
        """Read one call in each syntax until one is valid. Of equal readings, the first wins."""
        cursor = self._cursor
        start = cursor.offset

        def on_name(draft: Draft) -> None:
            if proof not in (Proof.NONE, Proof.ENDS_TURN) and draft.name not in self._format.tools:
                raise UnreadableError("it names no offered tool")
            self.is_open |= proof is not Proof.ENDS_TURN
            draft.set_parameters(self._format.tools.get(draft.name, {}))
            if preview and not preview.draft:
                self._show(draft, preview, len(pending))

        readings = list(syntaxes)
        readings += [replace(one, lenient=True) for one in syntaxes if one.kind == "tagged"]
        best = None
        for syntax in readings:
            cursor.rewind(start)
            cursor.ran_out = False
            draft = Draft(cursor, syntax, on_name)
            draft.name = name
            try:
                yield from _read_call(draft)
            except UnreadableError as error:
                draft.cut_off = cursor.ran_out
                draft.error = "the output ended inside it" if draft.cut_off else str(error)
            draft.end = cursor.offset
            if best is None or _merit(draft) > _merit(best):
                best = draft
            if _merit(best) == _BEST_MERIT or (best.cut_off and not cursor.ended_normally):
                break
        assert best is not None
        cursor.rewind(best.end)
        return best

    def _is_failed_call(self, draft: Draft, proof: Proof, previewed: bool) -> Read[bool]:
        """Decide between an invalid call and prose. For a call, read to its end."""
        cursor, syntax = self._cursor, draft.syntax
        if proof is Proof.ENDS_TURN:
            return False
        if proof is not Proof.NONE and not (draft.named and (previewed or draft.cut_off)):
            return False
        openers = [atom for atom in _openers(syntax) if is_distinct(atom)]
        if not draft.begun and any(atom in self._format.stop for atom in openers):
            return False
        framing = (
            syntax.closers if syntax.kind != "tagged" else syntax.closers[1:] or syntax.closers
        )
        closers = [atom for atom in framing if is_distinct(atom)]
        # Inside a broken call, an opener may well be part of a string, and must not start a call.
        ends = closers if closers and draft.begun else closers + openers
        stop = ""
        if draft.begun and (yield from cursor.sees_any(openers)):
            stop = "opener"
        elif not draft.cut_off:
            stop = yield from cursor.until(any_of(*ends))
        else:
            cursor.pos = len(cursor.text)
        if closers and not (draft.begun or draft.cut_off or stop in closers):
            return False
        draft.body_end = cursor.offset
        draft.closed = bool((yield from cursor.accept_some(syntax.closers)))
        return True

    def _another_follows(self, draft: Draft) -> Read[bool]:
        """Go to the start of the section's next call, or else past the section's end."""
        cursor, syntax = self._cursor, draft.syntax
        end = cursor.offset
        separated = yield from cursor.accept_some((*atoms(syntax.separator), ",", ";"))
        char = yield from cursor.skip_space()
        if (yield from cursor.sees_any(atoms(syntax.call_open)[:1])):
            return True
        if not draft.closed and not draft.error:
            if syntax.kind == "json" and char == "{":
                return True
            if not syntax.call_open and (char.isalpha() or char == "_"):
                if syntax.kind != "json" and (separated or not atoms(syntax.separator)):
                    return True
        if not (yield from _close(cursor, atoms(syntax.section_close))) and (char or not separated):
            cursor.rewind(end)
        return False

    def _turn_ends(self, proof: Proof) -> Read[bool]:
        """Whether nothing but framing follows. Only a whole reply may also be cut off here."""
        cursor = self._cursor
        end = cursor.offset
        yield from cursor.accept_some(self._format.dropped + self._format.stop)
        if (yield from cursor.skip_space()):
            return False
        cursor.rewind(end)
        return cursor.ended_normally or proof is Proof.WHOLE_REPLY

    def _show(self, draft: Draft, preview: _Preview, waiting: int) -> None:
        """Start a call's preview. `waiting` calls come before it and are not yet reported."""
        preview.draft = draft
        if self._silent:
            return
        draft.preview_id = draft.id or self._local_id(draft, self.count + waiting)
        self._events.append(ToolCallStart(draft.preview_id, draft.name))
        if draft.pieces:
            self._events.append(ToolCallDelta(draft.preview_id, "".join(draft.pieces)))
        draft.events = self._events

    def _report(self, draft: Draft, preview: _Preview) -> None:
        if not preview.draft and draft.named:
            self._show(draft, preview, 0)
        if not draft.error:
            self.syntax = replace(draft.syntax, lenient=False)
        if not self._silent:
            self._events.append(self._as_event(draft, preview.draft))
        self.count += 1

    def _as_event(self, draft: Draft, shown: Draft | None) -> ToolCall:
        call_id = draft.id or (shown.preview_id if shown else self._local_id(draft, self.count))
        if draft.error:
            here = self._cursor.offset
            self._cursor.rewind(draft.body_end)
            raw = self._cursor.since(draft.body).strip()
            self._cursor.rewind(here)
            state = "cut off" if draft.cut_off else "unreadable"
            name = draft.name if draft.begun else ""
            return ToolCall(call_id, name, {"_raw": raw}, f"The call is {state}: {draft.error}.")
        if shown and shown is not draft:
            seen, whole = "".join(shown.pieces), "".join(draft.pieces)
            if whole != seen and whole.startswith(seen):
                self._events.append(ToolCallDelta(shown.preview_id, whole[len(seen) :]))
        return ToolCall(call_id, draft.name, draft.args)

    def _local_id(self, draft: Draft, index: int) -> str:
        if self._generate_id:
            return self._generate_id()
        return make_id(self._format.calls, draft.name, self._format.calls_before + index)


def make_id(syntax: CallSyntax | None, name: str, index: int) -> str:
    """An id that the template accepts. Nine letters and digits suit the strictest ones."""
    if syntax and syntax.id_form:
        return fill_slots(syntax.id_form, {"name": name, "index": str(index)})
    return f"call{index + 1:05}"


def _merit(draft: Draft) -> int:
    """Ranks a reading: begun, named, readable, and at best with every required argument."""
    if draft.error:
        return draft.begun + draft.named
    return _BEST_MERIT if has_required(draft.args, draft.parameters) else _BEST_MERIT - 1


def _openers(syntax: CallSyntax) -> tuple[str, ...]:
    return atoms(syntax.section_open)[:1] + atoms(syntax.call_open)[:1]


def _read_call(draft: Draft) -> Read[None]:
    cursor, syntax = draft.cursor, draft.syntax
    lead = syntax.lead
    found = yield from cursor.accept_some(lead[:1])
    draft.body = cursor.offset
    found += yield from cursor.accept_some(lead[1:])
    before_name = syntax.kind != "json" and syntax.call_open.strip() and is_distinct(lead[-1])
    if before_name and lead[-1] not in found:
        raise UnreadableError(f"expected {lead[-1]!r}")
    yield from READERS[syntax.kind](draft)
    draft.finish()
    end = cursor.offset
    while syntax.kind != "tagged" and (yield from cursor.accept_all("}")):
        end = cursor.offset  # A surplus brace.
    draft.closed = yield from _close(cursor, atoms(syntax.call_close))
    if not draft.closed and (yield from cursor.accept_all(',"')):
        cursor.rewind(end)
        raise UnreadableError("its arguments were closed too early")


def _close(cursor: Cursor, closers: Sequence[str]) -> Read[bool]:
    """Read the closers that follow, and one that the end of the output cut short."""
    found = yield from cursor.accept_some(closers)
    if cursor.ran_out:
        rest = cursor.text[cursor.pos :].strip()
        if rest and any(closer.startswith(rest) for closer in closers):
            cursor.pos = len(cursor.text)
    return bool(found)
