"""How a reply displays. tests/browser/test_notebooks.py has it in real notebooks."""

import re
import sys
from datetime import date

import pytest

from unbraid import ParseResult, ToolCall

HOSTILE = '</details><img src=x onerror="f()"> ![a](http://127.0.0.1/a.png) [b](javascript:f())'
HARMLESS = {"div", "details", "summary", "blockquote", "p", "a", "em", "pre", "code"}


def tags(reply):
    return set(re.findall(r"<(\w+)", reply._repr_html_()))


def test_the_answer_is_markdown_and_the_thinking_is_folded():
    html = ParseResult("**Yes**: `a<b>`", "Let me *see*.")._repr_html_()
    assert re.search(r"(?s)<details><summary>Thinking.*Let me <em>see</em>.*</details><p>", html)
    assert "<strong>Yes</strong>: <code>a&lt;b&gt;</code>" in html
    assert "details" not in tags(ParseResult("Yes."))


@pytest.mark.parametrize("has_markdown", [True, False])
def test_whatever_the_model_wrote_stays_text(has_markdown, monkeypatch):
    if not has_markdown:
        monkeypatch.setitem(sys.modules, "markdown_it", None)
    calls = [ToolCall("1", HOSTILE, {HOSTILE: HOSTILE})]
    invalid = [ToolCall("2", HOSTILE, {"_raw": HOSTILE}, HOSTILE)]
    for value in (None, HOSTILE):
        reply = ParseResult(HOSTILE, HOSTILE, calls, invalid, value)
        assert tags(reply) <= HARMLESS
        assert reply._repr_html_().count("&lt;/details&gt;&lt;img") == 7
        assert 'href="javascript' not in reply._repr_html_()


def test_a_value_and_an_early_end_are_shown():
    assert "date(2027, 1, 31)" in ParseResult('"2027-01-31"', value=date(2027, 1, 31))._repr_html_()
    assert "cut off" in ParseResult("Half", finish_reason="length")._repr_html_()
