"""What goes to a backend, and what comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from unbraid._decoding.constraints import Constraint
from unbraid._events import Logprob, Usage
from unbraid._templates.prompt import Prompt

NO_PENALTIES = {"repeat_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}


@dataclass(frozen=True)
class Request:
    """A text to continue, and the limits on what follows it."""

    prompt: Prompt
    """One object for all the requests of an attempt."""
    written: str = ""
    """The reply so far, which follows the prompt."""
    sampling: Mapping[str, float] = field(default_factory=dict)
    stop: Sequence[str] = ()
    preserved_tokens: Sequence[str] = ()
    constraint: Constraint | None = None
    logprobs: int | None = None
    """If set, each chunk has its token's logprob, with this many of the likeliest tokens."""
    report_reading: bool = False
    slot: int | None = None
    """Which of the backend's slots is to run it. By default the backend chooses."""

    @property
    def text(self) -> str:
        """All that the model reads."""
        return self.prompt.text + self.written


@dataclass(frozen=True, slots=True)
class Chunk:
    """A token of a response. Only the last chunk's usage has a `finish_reason`."""

    text: str
    usage: Usage
    """The cost of the request so far, so that it is known however early the request is left."""
    logprob: Logprob | None = None
