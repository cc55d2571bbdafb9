"""Run a language model in the browser, and get its thinking, answer and tool calls apart."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unbraid import presets
from unbraid._chat.chat import Chat
from unbraid._chat.turn import Turn
from unbraid._engine.connect import connect, connect_embedder
from unbraid._engine.embedder import Embedder, TextTooLongError
from unbraid._engine.engine import Engine
from unbraid._engine.load import load, load_embedder
from unbraid._engine.response import Response
from unbraid._errors import (
    GenerationError,
    LoadError,
    StorageError,
    TemplateError,
    UnbraidError,
    UsageError,
)
from unbraid._events import (
    ContextTrimmed,
    Error,
    Event,
    Logprob,
    ParseResult,
    Reading,
    Retry,
    Thinking,
    Token,
    ToolCall,
    ToolCallDelta,
    ToolCallStart,
    ToolResult,
    Usage,
)
from unbraid._models.preset import Preset
from unbraid._models.sources import Progress
from unbraid._parsing.format import Adapter, CallSyntax, Format, ThinkingTags
from unbraid._parsing.parser import Parser, parse
from unbraid._parsing.schemas import calls_satisfy_schema
from unbraid._templates.prompt import Prompt, format_chat
from unbraid._tools.tool import Tool
from unbraid._transformers import parse_tool_calls, split_thinking

if TYPE_CHECKING:
    from unbraid._documents.index import Index
    from unbraid._documents.table import Passage
    from unbraid._images.reading import fetch_image, read_image
    from unbraid._tasks.choose import choose
    from unbraid._tasks.extract import extract, extract_stream

__version__ = "0.1.0"

__all__ = [
    "Adapter",
    "CallSyntax",
    "Chat",
    "ContextTrimmed",
    "Embedder",
    "Engine",
    "Error",
    "Event",
    "Format",
    "GenerationError",
    "Index",
    "LoadError",
    "Logprob",
    "ParseResult",
    "Parser",
    "Passage",
    "Preset",
    "Progress",
    "Prompt",
    "Reading",
    "Response",
    "Retry",
    "StorageError",
    "TemplateError",
    "TextTooLongError",
    "Thinking",
    "ThinkingTags",
    "Token",
    "Tool",
    "ToolCall",
    "ToolCallDelta",
    "ToolCallStart",
    "ToolResult",
    "Turn",
    "UnbraidError",
    "Usage",
    "UsageError",
    "calls_satisfy_schema",
    "choose",
    "connect",
    "connect_embedder",
    "extract",
    "extract_stream",
    "fetch_image",
    "format_chat",
    "load",
    "load_embedder",
    "parse",
    "parse_tool_calls",
    "presets",
    "read_image",
    "split_thinking",
]

_MODULES = ("openai", "storage", "testing")
_HOMES = {
    "Index": "_documents.index",
    "Passage": "_documents.table",
    "choose": "_tasks.choose",
    "extract": "_tasks.extract",
    "extract_stream": "_tasks.extract",
    "read_image": "_images.reading",
    "fetch_image": "_images.reading",
}


def __getattr__(name: str) -> Any:
    """Import the rest on first use, so that a page starts only what it needs."""
    if name in _MODULES:
        return import_module(f"unbraid.{name}")
    if name in _HOMES:
        return getattr(import_module(f"unbraid.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'unbraid' has no attribute {name!r}")
