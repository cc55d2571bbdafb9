"""Works out from a `Format` which markers to look for, and what each one means."""

import enum
from dataclasses import dataclass, field
from functools import lru_cache

from unbraid._parsing.calls import Proof
from unbraid._parsing.cursor import Markers, any_of
from unbraid._parsing.format import CallSyntax, Format, ThinkingTags
from unbraid._parsing.markers import atoms, is_distinct, is_marker

_WRAPPERS = ("tools", "tool", "tool_calls", "toolcall", "function_calls", "function_call")
_BARE_OPENERS = f"<|python_tag|> ```json ``` {' '.join(f'<{name}>' for name in _WRAPPERS)} ["
_BARE_CLOSERS = f"] {' '.join(f'</{name}>' for name in _WRAPPERS)} ```"


class Role(enum.Enum):
    """What a marker does."""

    CODE = enum.auto()
    """It may open or close Markdown code."""
    OPEN = enum.auto()
    """It opens reasoning."""
    CLOSE = enum.auto()
    """It closes reasoning."""
    CALL = enum.auto()
    """It may open a call."""
    CALL_CLOSE = enum.auto()
    """It closes a call. A stray one is dropped if the turn has had a call."""
    HEADER = enum.auto()
    """It starts the header of a message, in a turn that is made of channels."""
    DROP = enum.auto()
    """It is left out of the text."""


@dataclass
class Opener:
    """The syntaxes that may follow a marker, best first."""

    proof: Proof
    syntaxes: list[CallSyntax] = field(default_factory=list)


class Plan:
    """The markers of one format."""

    def __init__(self, format: Format) -> None:
        self.openers: dict[str, Opener] = {}
        self.blocks: dict[str, ThinkingTags] = {}
        """The reasoning blocks, by opening marker."""
        self.whole_reply: list[CallSyntax] = []
        """The syntaxes that count only when they are all of the reply."""
        self.roles = dict.fromkeys(("`", "~~~"), Role.CODE)
        self._format = format
        self._add_calls()
        self._add_prose()
        self.answer_markers = any_of(*self.roles)

    def reasoning_markers(self, tags: ThinkingTags) -> Markers:
        """The markers that mean something inside a block."""
        roles = (Role.CODE, Role.HEADER)
        wanted = [marker for marker, role in self.roles.items() if role in roles]
        wanted += [marker for marker, one in self.openers.items() if one.proof is Proof.NONE]
        return any_of(tags.close_tag, *wanted, *self._format.stop)

    def _add_calls(self) -> None:
        format = self._format
        if format.channels:
            return
        strays = format.strays.calls if format.strays and format.tools else ()
        for syntax in format.own_calls:
            self._add_syntax(syntax, own=True)
        for syntax in strays:
            self._add_syntax(syntax, own=False)
        if format.tools:
            last = format.calls.closers[-1:] if format.calls else ()
            first = format.adapter.dropped if format.adapter else ()
            # A wrapper that is the model's own opener of JSON calls needs no further proof.
            own = {
                one.lead[0] for one in format.own_calls if one.kind == "json" and not one.is_bare
            }
            wrappers = (one for one in _BARE_OPENERS.split() if one not in own)
            self.whole_reply.append(
                CallSyntax(
                    section_open=" ".join((*first, *wrappers)),
                    section_close=" ".join((_BARE_CLOSERS, *last)),
                )
            )

    def _add_syntax(self, syntax: CallSyntax, own: bool) -> None:
        lead = syntax.lead
        if syntax.is_bare:
            self.whole_reply += [syntax] if self._format.tools else []
            return
        if is_distinct(lead[0]):
            self._add_opener(lead[0], Proof.NONE, syntax)
        elif self._format.tools:
            for space in {"", " " * syntax.section_open.startswith(" ")}:
                self._add_opener(space + lead[0], Proof.OFFERED_NAME, syntax)
        if not own:
            return
        # The outer tag may be missing.
        inner = atoms(syntax.call_open)
        if inner and is_marker(inner[0]):
            self._add_opener(inner[0], Proof.NONE, syntax)
        if self._format.tools and inner and syntax.call_close.strip():
            last = '{"' if syntax.kind == "json" else next(filter(is_distinct, inner[::-1]), "")
            if last and not is_marker(last):
                self._add_opener(last, Proof.WHOLE_CALL, syntax)
        self.roles |= dict.fromkeys(filter(is_marker, syntax.closers), Role.CALL_CLOSE)

    def _add_opener(self, marker: str, proof: Proof, syntax: CallSyntax) -> None:
        opener = self.openers.setdefault(marker, Opener(proof))
        if syntax not in opener.syntaxes:
            opener.syntaxes.append(syntax)

    def _add_prose(self) -> None:
        format = self._format
        dropped = format.dropped + format.stop + (format.adapter.dropped if format.adapter else ())
        for tags in format.own_reasoning:
            # Of an opener such as `<|channel>thought`, the tag alone is dropped.
            parts = atoms(tags.open_tag)
            dropped += tags.strip_tokens + (parts[:1] if parts[1:] and is_marker(parts[0]) else ())
        self.roles |= dict.fromkeys(dropped, Role.DROP)
        if format.channels:
            self.roles |= dict.fromkeys(
                (format.channels.start, format.channels.channel), Role.HEADER
            )
        for tags in format.own_reasoning:
            self.roles[tags.close_tag] = Role.CLOSE
        for tags in format.own_reasoning:
            # An opener that is an ordinary phrase counts only at the start of the turn.
            if len(atoms(tags.open_tag)) == 1 or any(map(is_marker, atoms(tags.open_tag))):
                self.roles[tags.open_tag] = Role.OPEN
        for tags in format.own_reasoning + (format.strays.reasoning if format.strays else ()):
            self.blocks.setdefault(tags.open_tag, tags)
        self.roles |= dict.fromkeys(self.openers, Role.CALL)


plan_for = lru_cache(maxsize=32)(Plan)
