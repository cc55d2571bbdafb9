"""Reads the body of a request, so that each parameter is either honoured or refused."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from unbraid._errors import TemplateError, UsageError
from unbraid.openai._errors import ApiError, Json, invalid, unsupported

MAX_CHOICES = 128
MAX_TOP_LOGPROBS = 20
_KINDS = {bool: "true or false", int: "a whole number", str: "a string"}
_KINDS |= {list: "a list", dict: "an object"}
_SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "max_tokens")
_OWN_SAMPLING = ("top_k", "min_p", "repeat_penalty", "grammar")
_SEEDS = 2**32 - 1
"""How many seeds llama.cpp has. OpenAI's are of 64 bits, and may be negative."""


class Parameters:
    """The fields of a JSON object. Each is taken once, and any that is left over is refused.

    A field that is null counts as absent.
    """

    def __init__(self, fields: Any, path: str = "") -> None:
        if not isinstance(fields, dict):
            raise invalid(path or "The request", "an object", fields)
        self._left = {name: value for name, value in fields.items() if value is not None}
        self._prefix = path and f"{path}."

    def take(self, name: str, *kinds: type, default: Any = None) -> Any:
        """A field of one of these kinds. With none given, the engine is left to check it."""
        if name not in self._left:
            return default
        value = self._left.pop(name)
        if kinds and type(value) not in kinds:
            raise invalid(self._prefix + name, " or ".join(_KINDS[kind] for kind in kinds), value)
        return value

    def require(self, name: str, *kinds: type) -> Any:
        """A field that has to be there."""
        if name not in self._left:
            param = self._prefix + name
            raise ApiError(f"{param} is missing.", "missing_required_parameter", param)
        return self.take(name, *kinds)

    def count(self, name: str, least: int, most: int) -> int | None:
        """A whole number in a range."""
        value: int | None = self.take(name, int)
        if value is not None and not least <= value <= most:
            raise invalid(self._prefix + name, f"from {least} to {most}", value)
        return value

    def one_of(self, name: str, *words: str) -> str | None:
        """One of some words."""
        value: str | None = self.take(name, str)
        if value is not None and value not in words:
            raise invalid(self._prefix + name, f"one of {', '.join(words)}", value)
        return value

    def texts(self, name: str) -> list[str]:
        """A string, or a list of them. OpenAI takes its own tokens' numbers there too."""
        value = self.require(name, str, list)
        texts: list[str] = [value] if isinstance(value, str) else value
        if not (texts and all(isinstance(text, str) for text in texts)):
            raise invalid(name, "a string or a list of strings, and not tokens", value)
        return texts

    def inside(self, name: str) -> "Parameters":
        """The fields of an inner object, if there is one."""
        return Parameters(self.take(name, default={}), self._prefix + name)

    def given(self, *names: str) -> Json:
        """Take whichever of these fields are there."""
        return {name: self.take(name) for name in names if name in self._left}

    def refuse_unless(self, harmless: Mapping[str, tuple[Any, ...]]) -> None:
        """Refuse features that unbraid lacks, but for the values that ask nothing of them."""
        for name, value in self.given(*harmless).items():
            if value not in harmless[name]:
                choices = "".join(f", or pass {json.dumps(one)}" for one in harmless[name][:1])
                raise unsupported(self._prefix + name, f"Leave it out{choices}.")

    def finish(self) -> None:
        """Refuse what has not been taken."""
        for name in self._left:
            param = self._prefix + name
            raise ApiError(f"There is no parameter {param}.", "unknown_parameter", param)


def sampling_options(parameters: Parameters) -> list[Json]:
    """The engine's options for each of the `n` choices of a chat or a completion."""
    options = parameters.given(*_SAMPLING, *_OWN_SAMPLING)
    options["stop"] = parameters.take("stop", str, list)
    seed = parameters.take("seed", int)
    return [
        options if seed is None else options | {"seed": (seed + index) % _SEEDS}
        for index in range(parameters.count("n", 1, MAX_CHOICES) or 1)
    ]


@contextmanager
def blaming(param: str, *others: str) -> Iterator[None]:
    """Turn the engine's refusal into an `ApiError` that names a parameter.

    That is `param`, unless the message starts with one of `others` or with a sampling option.
    """
    try:
        yield
    except (UsageError, TemplateError) as error:
        named = re.split(r"\W", str(error), maxsplit=1)[0]
        is_known = named in (*others, *_SAMPLING, *_OWN_SAMPLING, "stop")
        raise ApiError(str(error), "invalid_value", named if is_known else param) from None
