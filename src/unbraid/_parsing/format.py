"""The description of a model's output, as plain data."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

from unbraid._errors import UsageError
from unbraid._parsing.markers import atoms


@dataclass(frozen=True)
class ThinkingTags:
    """The markers around reasoning."""

    open_tag: str = "<think>"
    close_tag: str = "</think>"
    implicit_open: bool = False
    """Whether the stream starts inside the block, with no opening marker."""
    strip_tokens: tuple[str, ...] = ()
    """Strings that are removed from the answer."""

    def __post_init__(self) -> None:
        if isinstance(self.strip_tokens, str):
            raise UsageError("strip_tokens must be a list of strings, not one string.")
        object.__setattr__(self, "strip_tokens", tuple(self.strip_tokens))
        named = [("open_tag", self.open_tag), ("close_tag", self.close_tag)]
        for name, tag in named + [("strip_tokens", token) for token in self.strip_tokens]:
            if not isinstance(tag, str) or not tag:
                raise UsageError(f"{name} must be text and not empty; got {tag!r}.")


@dataclass(frozen=True)
class CallSyntax:
    """How calls are written. Every text is exactly what the template writes, white space too.

    A turn's calls are `section_open CALL (separator CALL)... section_close`, and one CALL is
    `call_open BODY call_close`. `kind` says what the body is:

    - json: an object that holds the name and the arguments
    - named: `head`, then the arguments as an object
    - python: `head`, then keyword arguments in parentheses
    - tagged: `head`, then `key_open KEY key_close VALUE value_close` for each argument
    """

    kind: Literal["json", "named", "python", "tagged"] = "json"
    section_open: str = ""
    call_open: str = ""
    call_close: str = ""
    separator: str = ""
    section_close: str = ""
    head: str = "{name}"
    """Text with the slots `{name}`, `{id}` and `{index}`."""
    id_form: str = ""
    """How an id is made of `{name}` and `{index}`, where ids are not free text."""
    name_key: str = "name"
    """The key that holds the name. It is empty where the name is itself the only key."""
    arguments_key: str = "arguments"
    id_key: str = ""
    id_last: bool = False
    quote: str = ""
    """A marker that stands on both sides of raw strings. Keys are then bare."""
    quotes_all: bool = False
    """Every argument is written as a string, so only its schema can give its type."""
    key_open: str = ""
    key_close: str = ""
    typed_key_close: dict[str, str] = field(default_factory=dict, hash=False)
    """What stands in place of `key_close` for each JSON type that is marked as not a string."""
    value_close: str = ""
    """May hold the slot `{key}`."""
    key_separator: str = ""
    value_wrap: tuple[str, ...] = ()
    """An optional pair of markers around a raw value."""
    json_values: bool = False
    """Tagged strings are written as JSON, and not raw."""
    lenient: bool = False
    """A raw value also ends where the next argument opens, or at half of the call's end."""

    @property
    def lead(self) -> tuple[str, ...]:
        """The atoms before the first call's body."""
        return atoms(self.section_open) + atoms(self.call_open)

    @property
    def closers(self) -> tuple[str, ...]:
        """The atoms after the last call's body."""
        return atoms(self.call_close) + atoms(self.section_close)

    @property
    def is_bare(self) -> bool:
        """Whether nothing but the JSON itself announces a call."""
        return self.kind == "json" and self.lead in ((), ("[",))

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        """Build from JSON or TOML data."""
        return cls(**{**data, "value_wrap": tuple(data.get("value_wrap", ()))})


TAGGED_JSON = CallSyntax(call_open="<tool_call>\n", call_close="\n</tool_call>", separator="\n")


@dataclass(frozen=True)
class Channels:
    """A turn made of messages, each with a header that names a channel and perhaps a recipient."""

    start: str
    role: str
    channel: str
    message: str
    reasoning: str
    """The name of the channel that holds reasoning."""
    answer: str
    recipient: str
    """What stands before a tool's name, such as `to=functions.`."""


@dataclass(frozen=True)
class Adapter:
    """The syntax that a family of models writes, for when a template does not show it."""

    name: str
    reasoning: tuple[ThinkingTags, ...] = ()
    calls: tuple[CallSyntax, ...] = ()
    dropped: tuple[str, ...] = ()

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        """Build from JSON or TOML data."""
        return cls(
            data["name"],
            tuple(ThinkingTags(**tags) for tags in data.get("reasoning", ())),
            tuple(map(CallSyntax.from_data, data.get("calls", ()))),
            tuple(data.get("dropped", ())),
        )


@dataclass(frozen=True)
class Format:
    """Everything that the parser needs to read one turn."""

    reasoning: ThinkingTags | None = None
    """The markers around reasoning, if the model has any."""
    calls: CallSyntax | None = None
    """How the template writes calls, if it does."""
    channels: Channels | None = None
    """Set for a model that writes its turn as messages with headers, as gpt-oss does."""
    dropped: tuple[str, ...] = ()
    """Markers around the answer, such as `<answer>`, which are not part of its text."""
    stop: tuple[str, ...] = ()
    """Markers that end the turn. They are dropped too."""
    adapter: Adapter | None = None
    """The family's syntax, which is tried when the template's does not fit."""
    strays: Adapter | None = None
    """Other families' unmistakable markers, for a model that strays from its template."""
    tools: dict[str, Any] = field(default_factory=dict, hash=False)
    """The parameter schema of each offered tool, by name."""
    thinking_forced_open: bool = False
    """Whether the prompt ends inside a reasoning block."""
    opening: str = ""
    """The start of a marker or header that the prompt has already written."""
    leading_space: bool = False
    """The template writes a space before the answer."""
    calls_before: int = 0
    """The calls so far in the conversation. Local ids count on from here."""
    escaped: str = ""
    """The characters after which the prompt holds an added U+2060. The parser takes it out."""
    answer_so_far: str | None = None
    """Set if the prompt ends inside an answer, which the output continues."""

    @property
    def own_reasoning(self) -> tuple[ThinkingTags, ...]:
        """The template's reasoning markers, then the adapter's."""
        own = (self.reasoning,) if self.reasoning else ()
        return own + (self.adapter.reasoning if self.adapter else ())

    @property
    def own_calls(self) -> tuple[CallSyntax, ...]:
        """The template's call syntax, then the adapter's."""
        return ((self.calls,) if self.calls else ()) + (self.adapter.calls if self.adapter else ())

    def to_json(self) -> str:
        """The format as JSON text."""
        return json.dumps(asdict(self), ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` wrote."""
        builders: dict[str, Any] = {
            "reasoning": lambda data: ThinkingTags(**data),
            "channels": lambda data: Channels(**data),
            "calls": CallSyntax.from_data,
            "adapter": Adapter.from_data,
            "strays": Adapter.from_data,
            "dropped": tuple,
            "stop": tuple,
        }
        try:
            data = json.loads(text)
            built = {key: builders[key](data[key]) for key in builders if data.get(key) is not None}
            return cls(**{**data, **built})
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise UsageError(f"This is not a Format written by to_json: {error}") from error
