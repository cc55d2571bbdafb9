"""What a caller asks of a reply."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from unbraid._decoding.gbnf import Grammar
from unbraid._decoding.requests import Request
from unbraid._templates.guides import Question
from unbraid._templates.prompt import Prompt
from unbraid._tools.answer import Answer
from unbraid._tools.tool import Tool


@dataclass(frozen=True)
class Demands:
    """The caller's checked options, over the preset's."""

    sampling: Mapping[str, float] = field(default_factory=dict)
    stop: Sequence[str] = ()
    grammar: Grammar | None = None
    tools: Mapping[str, Tool] = field(default_factory=dict)
    """The tools that may be called."""
    must_call: bool = False
    """The reply is calls, and no text."""
    one_call: bool = False
    """The reply ends with its first call."""
    question: Question | None = None
    """Set if the model is to be asked whether to call a tool, and not left to decide."""
    has_declined: bool = False
    """It was asked, and said no."""
    calls_start: str = ""
    """It was asked, and this is how its calls are likeliest to start."""
    answer: Answer | None = None
    thinking: bool = True
    thinking_budget: int | None = None
    logprobs: int | None = None
    """If set, the model writes every token itself, and those of the answer are reported."""
    report_reading: bool = False

    def request(self, prompt: Prompt) -> Request:
        """The request that leaves the model alone."""
        stop = [*prompt.stop, *self.stop]
        limits = self.sampling, stop, prompt.preserved_tokens, self.grammar
        return Request(prompt, "", *limits, self.logprobs, self.report_reading)
