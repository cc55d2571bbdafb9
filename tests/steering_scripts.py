"""Scripted replies for the tests of steering, and a way to see their requests."""

import pytest
from families import FAMILIES
from helpers import HELLO, format_for, tool

from unbraid import ToolCall
from unbraid._parsing.writer import Writer
from unbraid.testing import ScriptedEngine

WRITE = [tool("write", "text", text="string")]


TAGGED = FAMILIES["tagged parameters"]


CHOICES = pytest.mark.parametrize("choice", ["auto", "required"])


def respond(*outputs, template=None, context=32768, **options):
    given = {"chat_template": template} if template else {}
    return ScriptedEngine(outputs, context=context, **given).respond(HELLO, **options)


def watch(engine):
    """The requests that reach an engine's backend."""
    backend, requests = engine.queue.backend, []
    complete = backend.complete
    backend.complete = lambda request: requests.append(request) or complete(request)
    return requests


def call_in(family, name, args):
    """A whole reply that is one call, in a family's own syntax."""
    format = format_for(family)
    start = format.reasoning.close_tag if format.thinking_forced_open else ""
    return start + Writer(format.calls).calls([ToolCall("call00001", name, args)])


def tagged(text):
    return f"<tool_call>\n<function=write>\n<parameter=text>\n{text}\n</parameter>\n</function>\n"


def write(text: str): ...
