"""The sampling options, under llama.cpp's names, and their ranges."""

import math
from collections.abc import Mapping
from typing import Any

from unbraid._errors import UsageError

_RANGES: dict[str, tuple[type, float, float]] = {
    "temperature": (float, 0, math.inf),
    "top_p": (float, 0, 1),
    "top_k": (int, 0, 2**31 - 1),
    "min_p": (float, 0, 1),
    "repeat_penalty": (float, 0.01, math.inf),
    "presence_penalty": (float, -math.inf, math.inf),
    "frequency_penalty": (float, -math.inf, math.inf),
    "seed": (int, 0, 2**32 - 2),
    "max_tokens": (int, 1, 2**31 - 1),
}


def checked_sampling(options: Mapping[str, Any]) -> dict[str, float]:
    """The options that are set. llama.cpp would ignore a wrong one without a word."""
    for name, value in options.items():
        if name not in _RANGES:
            raise UsageError(f"There is no option {name!r}. The options are {', '.join(_RANGES)}.")
        kind, low, high = _RANGES[name]
        is_number = isinstance(value, int | kind) and not isinstance(value, bool)
        if value is not None and not (is_number and math.isfinite(value) and low <= value <= high):
            what = "a whole number" if kind is int else "a number"
            raise UsageError(f"{name} must be {what} from {low} to {high}; got {value!r}.")
    return {name: value for name, value in options.items() if value is not None}
