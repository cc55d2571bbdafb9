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
    """The caller's options, checked and filled in with the preset's defaults."""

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
    blank_prompt: Prompt | None = None
    """The prompt with a blank message in place of the last, if the question is asked of both."""
    has_declined: bool = False
    """The model was asked the question, and would not call a tool."""
    calls_start: str = ""
    """The model was asked the question, and its calls are likeliest to start with this text."""
    answer: Answer | None = None
    """The schema of the answer, if it has to fit one."""
    thinking: bool = True
    thinking_budget: int | None = None
    logprobs: int | None = None
    """If set, the model writes every token itself, and those of the answer are reported."""
    report_reading: bool = False

    @property
    def is_forced(self) -> bool:
        """Whether the reply has to be a call or a structured answer, and so cannot be prose."""
        return self.must_call or self.answer is not None

    def request(self, prompt: Prompt) -> Request:
        """The request for a reply that is not steered."""
        stop = [*prompt.stop, *self.stop]
        limits = self.sampling, stop, prompt.preserved_tokens, self.grammar
        return Request(prompt, "", *limits, self.logprobs, self.report_reading)
