"""A reply as HTML. Nothing that the model wrote is run or fetched."""

import json
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unbraid._events import ParseResult

# marimo styles the first three. The last two keep Jupyter's MathJax off the model's text, in which
# it would obey commands that style the page.
_CLASSES = "markdown prose dark:prose-invert mathjax_ignore tex2jax_ignore"
_ENDINGS = {
    "length": "The reply was cut off.",
    "cancelled": "The reply was stopped.",
    "error": "The reply failed.",
}


def as_html(reply: "ParseResult") -> str:
    """The folded thinking, the answer, any calls, and how the reply ended if it is not whole."""
    parts = []
    if reply.reasoning_content.strip():
        thinking = f"<blockquote>{_markdown(reply.reasoning_content)}</blockquote>"
        parts.append(f"<details><summary>Thinking</summary>{thinking}</details>")
    if reply.content.strip():
        parts.append(_markdown(reply.content) if reply.value is None else _code(repr(reply.value)))
    for call in reply.tool_calls:
        parts.append(_code(f"{call.name}({json.dumps(call.args, ensure_ascii=False)})"))
    for call in reply.invalid_calls:
        parts += [_note(f"Invalid call: {call.error}"), _code(call.args["_raw"])]
    if ending := _ENDINGS.get(reply.finish_reason or ""):
        parts.append(_note(ending))
    return f'<div class="{_CLASSES}">{"".join(parts) or _note("The reply is empty.")}</div>'


def _markdown(text: str) -> str:
    """HTML stays text, and an image becomes a link. Without markdown-it-py, all of it is text."""
    try:
        from markdown_it import MarkdownIt
    except ImportError:
        return f'<p style="white-space: pre-wrap">{escape(text)}</p>'
    markdown = MarkdownIt("js-default", {"html": False, "breaks": True}).disable("image")
    return str(markdown.render(text))


def _code(text: str) -> str:
    return f"<pre><code>{escape(text)}</code></pre>"


def _note(text: str) -> str:
    return f"<p><em>{escape(text)}</em></p>"
