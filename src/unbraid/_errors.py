"""The exceptions. Bad model output never raises: it becomes an invalid call or plain text."""

import math


class UnbraidError(Exception):
    """The base of every error that unbraid raises."""


class UsageError(UnbraidError, ValueError):
    """The caller passed something wrong: a message, a tool, an option, a preset or a save."""


class TemplateError(UnbraidError):
    """A chat template is broken, refuses the conversation, or went past a limit."""


class LoadError(UnbraidError):
    """A model could not be fetched, read or started, or a server could not be reached."""


class GenerationError(UnbraidError):
    """An awaited turn gave no usable result."""


class StorageError(UnbraidError):
    """The browser refused to store or read something."""


def check_count(name: str, value: object, least: int, most: float = math.inf) -> None:
    """Refuse an option that is not a whole number in this range."""
    if type(value) is not int or not least <= value <= most:
        end = "up" if most == math.inf else f"to {most}"
        raise UsageError(f"{name} must be a whole number from {least} {end}; got {value!r}.")
