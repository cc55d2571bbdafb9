"""Checks the options that a caller passes for a reply."""

from collections.abc import Iterable, Sequence
from typing import Any

from unbraid._decoding.demands import Demands
from unbraid._decoding.gbnf import Grammar
from unbraid._errors import UsageError, check_count
from unbraid._models.preset import Preset
from unbraid._models.sampling import checked_sampling
from unbraid._tools.answer import Answer
from unbraid._tools.toolset import ToolChoice, allowed_tools, tools_by_name

_MAX_LOGPROBS = 100


def checked_demands(
    preset: Preset,
    /,
    *,
    tools: Iterable[Any] | None = None,
    tool_choice: ToolChoice = "auto",
    parallel_calls: bool | None = None,
    schema: Any = None,
    enable_thinking: bool | None = None,
    thinking_budget: int | None = None,
    logprobs: int | None = None,
    report_reading: bool = False,
    stop: str | Sequence[str] | None = None,
    grammar: str | None = None,
    **sampling: float | None,
) -> Demands:
    """Check the options, and fill in the preset's defaults for those that are not given."""
    stops = _checked_stops(stop)
    if not isinstance(grammar, str | None):
        raise UsageError(f"grammar must be GBNF text; got {type(grammar).__name__}.")
    check_encoding("".join((*stops, grammar or "")))
    if thinking_budget is not None:
        check_count("thinking_budget", thinking_budget, least=0)
    if logprobs is not None:
        check_count("logprobs", logprobs, least=0, most=_MAX_LOGPROBS)
    must_call = tool_choice not in ("auto", "none")
    if grammar and (schema is not None or must_call):
        raise UsageError("A grammar cannot be combined with a schema or a forced call.")
    thinking = thinks(preset, enable_thinking)
    return Demands(
        sampling=preset.sampling_for(thinking) | checked_sampling(sampling),
        stop=stops,
        grammar=Grammar(grammar) if grammar else None,
        tools=allowed_tools(tools_by_name(tools), tool_choice),
        must_call=must_call,
        one_call=must_call if parallel_calls is None else not parallel_calls,
        answer=None if schema is None else Answer.of(schema),
        thinking=thinking,
        thinking_budget=thinking_budget,
        logprobs=logprobs,
        report_reading=bool(report_reading),
    )


def _checked_stops(stop: Any) -> list[str]:
    if stop is None:
        return []
    stops = list(stop) if isinstance(stop, Iterable) and not isinstance(stop, str) else [stop]
    if not all(isinstance(one, str) and one for one in stops):
        raise UsageError(f"stop must hold strings that are not empty; got {stop!r}.")
    return stops


def thinks(preset: Preset, enable_thinking: bool | None) -> bool:
    """Whether the model is to think. The preset decides if the caller has not."""
    return preset.enable_thinking if enable_thinking is None else bool(enable_thinking)


def check_encoding(text: str) -> None:
    """Refuse a text that cannot be sent as UTF-8."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise UsageError("The request holds half of a surrogate pair; remove it.") from error
