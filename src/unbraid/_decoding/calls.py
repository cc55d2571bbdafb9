"""The constraint on tool calls, in a model's own syntax."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from unbraid._decoding.constraints import (
    ANY_CHARACTER,
    Character,
    Constraint,
    Derived,
    FreeRun,
    characters,
    choice,
    sequence,
)
from unbraid._decoding.values import BARE_KEY, SPACE, Json, members, raw_string
from unbraid._parsing.calls import make_id
from unbraid._parsing.format import CallSyntax, Format
from unbraid._parsing.schemas import Schema
from unbraid._parsing.values import NOT_IN_BARE_KEY
from unbraid._parsing.writer import Writer
from unbraid._tools.tool import Tool

_PLACEHOLDER = "zqNameQz"
"""Stands in for a name or a key, to find the text that a syntax writes on each side of it."""


@dataclass(frozen=True, eq=False)
class Call(Derived):
    """One call to any of the tools, from its opener to its closer."""

    syntax: CallSyntax
    tools: tuple[tuple[str, Json], ...]
    """The name of each tool, and the constraint that its parameters make."""
    index: int
    """How many calls the conversation has before this one. Its id is made from that."""

    @classmethod
    def of(cls, format: Format, tools: Iterable[Tool]) -> "Call":
        """The first call of a reply in this format."""
        syntax = format.own_calls[0]
        options = {"quote": syntax.quote, "python_words": True}
        parameters = tuple((tool.name, Json.of(tool.parameters, **options)) for tool in tools)
        return cls(syntax, parameters, format.calls_before)

    def expand(self) -> Constraint:
        """Any tool's name and arguments, and then the end of the call."""
        options = (
            sequence(self._head(name), _arguments(self.syntax, parameters))
            for name, parameters in self.tools
        )
        return sequence(choice(*options), Writer(self.syntax).tail(self._id))

    def up_to_name(self, name: str) -> str:
        """The text of a call to this tool, from its start to the end of the name."""
        return self._head(_PLACEHOLDER).partition(_PLACEHOLDER)[0] + name

    @property
    def _id(self) -> str:
        return make_id(None, "", self.index)

    def _head(self, name: str) -> str:
        return Writer(self.syntax).head(name, self._id, self.index)


@dataclass(frozen=True, eq=False)
class Calls(Derived):
    """One call or more, and the end of their section."""

    first: Call

    def expand(self) -> Constraint:
        """A call, and then the end or more calls."""
        syntax = self.first.syntax
        more = Calls(replace(self.first, index=self.first.index + 1))
        # White space after a call must not commit the model to writing another.
        end = syntax.section_close if syntax.section_close.strip() else SPACE
        return sequence(self.first, choice(end, sequence(syntax.separator, more)))


@lru_cache(maxsize=256)
def _arguments(syntax: CallSyntax, parameters: Json) -> Constraint:
    key, comma = _key_character(syntax), sequence(Writer(syntax).comma)
    argument = partial(_argument, syntax, parameters)
    shapes = (shape for kind, shape in parameters.shapes() if kind == "object")
    return choice(*(members(shape, argument, comma, key) for shape in shapes))


def _key_character(syntax: CallSyntax) -> Character:
    """A character of an argument's name, where the schema allows names that it does not list."""
    if syntax.kind == "python":
        return characters(f"{NOT_IN_BARE_KEY} ()\\", negated=True)
    if syntax.kind == "tagged":
        return characters(f"\n<{syntax.key_close.lstrip()[:1]}", negated=True)
    return BARE_KEY if syntax.quote else ANY_CHARACTER


def _argument(
    syntax: CallSyntax, parameters: Json, key: str | Constraint, schema: Any
) -> Constraint:
    """One argument. The key is a string if the schema lists it, and otherwise a constraint."""
    writer, value = Writer(syntax), parameters.part(schema)
    if isinstance(key, str):
        start = sequence(writer.key(key))
    else:
        before, _, after = writer.key(_PLACEHOLDER).partition(_PLACEHOLDER)
        start = sequence(before, key, after)
    if syntax.kind == "tagged":
        options = (
            sequence(writer.before_value(kind), _tagged_value(syntax, key, value, kind, shape))
            for kind, shape in value.shapes()
        )
        return sequence(start, choice(*options))
    if syntax.quotes_all:
        return sequence(start, choice(value, sequence(syntax.quote, value, syntax.quote)))
    return sequence(start, value)


def _tagged_value(
    syntax: CallSyntax, key: str | Constraint, value: Json, kind: str, shape: Schema
) -> Constraint:
    """A value between tags, with its closing tag. A string ends where the parser would end it."""
    writer = Writer(syntax)
    closer = writer.after_value(key if isinstance(key, str) else "")
    followers = (writer.comma + syntax.key_open, syntax.call_close or syntax.section_close)
    closers = (closer, f"</{key}>") if isinstance(key, str) else (closer,)
    run = FreeRun(closers, tuple(filter(str.strip, followers)))
    keys_are_tags = "{key}" in syntax.value_close
    if keys_are_tags and not isinstance(key, str):
        return run
    if kind != "string" or syntax.json_values:
        as_json = sequence(value.value(kind, shape), closer)
        may_be_tags = keys_are_tags and kind in ("array", "object")
        return choice(as_json, closer, sequence(syntax.key_open, run)) if may_be_tags else as_json
    text = raw_string(shape, run)
    if text is not run or not syntax.value_wrap:
        return text
    wrapped = replace(run, closers=(syntax.value_wrap[1] + closer,))
    return choice(run, sequence(syntax.value_wrap[0], wrapped))
