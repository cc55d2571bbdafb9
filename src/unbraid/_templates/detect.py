"""Puts together all that a template reveals. Done once for each template."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import filterfalse, takewhile

from unbraid._errors import TemplateError
from unbraid._parsing.format import CallSyntax, Format, ThinkingTags
from unbraid._parsing.markers import MARKER, atoms, is_marker
from unbraid._templates import adapters
from unbraid._templates.conventions import Conventions
from unbraid._templates.detect_calls import CallProbe, find_instructed, split_turn_end
from unbraid._templates.detect_prose import (
    Frame,
    find_channels,
    find_reasoning,
    find_stops,
    find_stripped,
    find_wrappers,
    opening_of,
)
from unbraid._templates.history import CheckedMessage
from unbraid._templates.listing import Listing
from unbraid._templates.probe import ASK, IDS, RESULT, SYSTEM, USER, Probe, call
from unbraid._templates.sandbox import compile_template
from unbraid._templates.template import Template

_ORDINARY_TAG = re.compile(r"</?[A-Za-z][\w:=.-]*/?>|\[[A-Z]?[a-z][a-z\d_ /-]*\]")


@dataclass(frozen=True)
class Detected:
    """What is known of a template before any conversation."""

    format: Format
    conventions: Conventions
    supports_tools: bool
    """The template shows the tools to the model, and the syntax of its calls is known."""
    markers: frozenset[str]
    """Every marker that the template writes around messages."""
    listing: Listing | None
    """None if the template does not show tools."""


@lru_cache(maxsize=32)
def detect(template: Template, adapter_name: str | None = None) -> Detected:
    """Probe a template."""
    compile_template(template.source)
    probe = Probe(template)
    shows_tools = probe.learn_messages()
    probe.learn_switch()
    frame = Frame.of(probe)
    if not probe.render([CheckedMessage("user", RESULT)], generate=True):
        raise probe.failure or TemplateError("The chat template renders nothing.")
    shown = probe.learn_reasoning()
    probe.learn_calls()
    shown = shown or probe.learn_reasoning()
    probe.learn_order()
    tags = find_reasoning(probe, frame, shown)
    wrappers = find_wrappers(frame, tags, shown)
    syntax = _find_calls(probe, frame, tags, wrappers)
    adapter = (
        adapters.adapter_named(adapter_name)
        if adapter_name
        else adapters.adapter_for(template.source)
    )
    if syntax.is_bare if syntax else not (adapter and adapter.calls):
        syntax = find_instructed(probe) or syntax
    format = replace(
        _assemble(frame, tags, wrappers, syntax), adapter=adapter, strays=adapters.strays(adapter)
    )
    format = replace(format, dropped=format.dropped + find_stripped(probe, format))
    if adapter and not format.reasoning and adapter.reasoning:
        opens = frame.thinking.rstrip().endswith(adapter.reasoning[0].open_tag)
        format = replace(format, reasoning=adapter.reasoning[0]) if opens else format
    supports_tools = shows_tools and bool(format.own_calls)
    listing = Listing(probe.render_tool) if shows_tools else None
    markers = _framing_markers(probe, frame)
    return Detected(format, probe.conventions, supports_tools, markers, listing)


def _framing_markers(probe: Probe, frame: Frame) -> frozenset[str]:
    """The markers around messages, without the ordinary tags in the template's own prose."""
    conversation = [
        CheckedMessage("system", SYSTEM),
        ASK,
        CheckedMessage("assistant", calls=(call(),)),
        CheckedMessage("tool", RESULT, call_id=IDS[0]),
    ]
    whole = probe.render(conversation, generate=True)
    head, _, rest = whole.partition(USER)
    before, _, after = map(atoms, head.partition(SYSTEM))
    # Instructions and the list of tools come before the user's words.
    edges = (*takewhile(is_marker, before), *before[-1:], *after[:1])
    framing = " ".join((*edges, rest, frame.thinking, frame.after, frame.onward))
    unusual = filterfalse(_ORDINARY_TAG.fullmatch, MARKER.findall(head))
    return frozenset((*MARKER.findall(framing), *unusual))


def _find_calls(
    probe: Probe, frame: Frame, tags: ThinkingTags | None, wrappers: tuple[str, ...]
) -> CallSyntax | None:
    if not probe.conventions.renders_calls:
        return None
    try:
        return CallProbe(probe, frame, tags, wrappers).find()
    except ValueError:  # A telltale word is missing, so the syntax is of no known kind.
        return None


def _assemble(
    frame: Frame, tags: ThinkingTags | None, wrappers: tuple[str, ...], syntax: CallSyntax | None
) -> Format:
    stops = find_stops(frame, wrappers)
    before_answer = frame.written(frame.before, tags)
    format = Format(tags, syntax, dropped=wrappers, leading_space=before_answer == " ")
    if syntax and (channels := find_channels(frame, tags, syntax.call_open)):
        ends = tuple(filter(is_marker, atoms(syntax.call_close)))
        syntax = replace(syntax, call_close="")
        opening = channels.start + channels.role
        format = Format(tags, syntax, channels, opening=opening)
        stops += ends
    elif syntax:
        syntax, ends = split_turn_end(syntax, stops)
        stops += ends
        opening = opening_of(frame, syntax.section_open + syntax.call_open)
        wrappers += (opening + before_answer,) if opening and before_answer else ()
        format = replace(format, calls=syntax, opening=opening, dropped=wrappers)
    closer = tags.close_tag if tags else ""
    return replace(format, stop=tuple(stop for stop in dict.fromkeys(stops) if stop != closer))
