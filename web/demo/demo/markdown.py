"""Markdown that is still being written. Finished blocks are rendered once and then left alone."""

from functools import cache
from html import escape
from typing import Any

_ENDS_AN_OPERAND = frozenset(")]}%|")
_OPEN_BLOCKS = 2
"""How many of the last blocks are rendered anew. More text can still join two, as in a list."""
_FIRST_CJK = "\u2e80"
"""From here on, scripts leave no space between words, and so none around emphasis."""


def _is_in_word(char: str) -> bool:
    return char.isalnum() and char < _FIRST_CJK


def _not_emphasis(state: Any, silent: bool) -> bool:
    """Keep as text the stars between two operands, and the underscores of `__init__`."""
    source, start = state.src, state.pos
    if silent or source[start] not in "*_":
        return False
    end = start + state.scanDelims(start, True).length
    before, after = source[start - 1 : start], source[end : end + 1]
    follows_operand = _is_in_word(before) or before in (")", "]")
    # Two stars before a bracket more often end bold text than raise to a power.
    is_operator = follows_operand and (_is_in_word(after) or (after == "(" and end == start + 1))
    if is_text := is_operator or source.startswith("__", start):
        state.pending, state.pos = state.pending + source[start:end], end
    return bool(is_text)


def _emphasis(state: Any, silent: bool) -> bool:
    """Markdown's own rule, except that the stars in `(a)*-b` or `count(*)` start no emphasis."""
    from markdown_it.rules_inline import emphasis

    start, known = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[start - 1 : start], state.src[state.pos : state.pos + 1]
    if (before in _ENDS_AN_OPERAND and not after.isalnum()) or after in (")", "]"):
        for delimiter in state.delimiters[known:]:
            delimiter.open = False
    return True


def _code(_: Any, tokens: Any, index: int, *__: Any) -> str:
    language = escape(tokens[index].info.strip().partition(" ")[0])
    return (
        f'<div class="code"><div><span>{language}</span>'
        '<button class="quiet" data-copy aria-label="Copy code">Copy</button></div>'
        f'<pre tabindex="0"><code>{escape(tokens[index].content)}</code></pre></div>'
    )


def _link(renderer: Any, tokens: Any, index: int, *rest: Any) -> str:
    tokens[index].attrs |= {"target": "_blank", "rel": "noopener noreferrer"}
    return str(renderer.renderToken(tokens, index, *rest))


@cache
def parser() -> Any:
    """HTML stays text, and an image becomes a link, so nothing in a reply is run or fetched."""
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("js-default", {"html": False, "breaks": True}).disable("image")
    markdown.inline.ruler.before("emphasis", "not_emphasis", _not_emphasis)
    markdown.inline.ruler.at("emphasis", _emphasis)
    for rule, render in (("fence", _code), ("code_block", _code), ("link_open", _link)):
        markdown.add_render_rule(rule, render)
    return markdown


class Markdown:
    """Takes Markdown as it is written, and gives its HTML."""

    def __init__(self) -> None:
        self._open = ""
        self._references: dict[str, Any] = {}

    def write(self, text: str) -> None:
        """Add text."""
        self._open += text

    def render(self) -> tuple[str, str]:
        """The HTML of the blocks that have ended since the last call, and of the open ones."""
        markdown = parser()
        env = {"references": dict(self._references)}
        self._open = self._open.replace("\r\n", "\n")
        tokens = markdown.parse(self._open, env)
        starts = [n for n, token in enumerate(tokens) if not token.level and token.map]
        # The parser counts a lone carriage return as a line's end, and the cut below would not.
        can_cut = len(starts) > _OPEN_BLOCKS and "\r" not in self._open
        split = starts[-_OPEN_BLOCKS] if can_cut else 0
        if split:
            self._open = self._open.split("\n", tokens[split].map[0])[-1]
            self._references = env["references"]
        ended, still_open = (
            str(markdown.renderer.render(part, markdown.options, env))
            for part in (tokens[:split], tokens[split:])
        )
        return ended, still_open
