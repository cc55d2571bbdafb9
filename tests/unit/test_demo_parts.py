"""The parts of the demo that need neither a page nor a model."""

import re

import pytest
from families import FAMILIES
from helpers import HELLO, cut_up

from demo import markdown
from demo.state.calculator import calculate
from demo.state.entries import Step
from demo.state.notices import for_visitor
from demo.state.strands import tools_not_offered
from demo.state.tools import add_days
from unbraid import format_chat
from unbraid._resources import WEB
from unbraid.testing import TEMPLATE

SUMS = {
    "2 ^ 10 + sqrt(4) * -3": "1018",
    "1,250 * 4": "5000",
    "$1,000,000.50 - 0.50 =": "1000000",
    "15% of 80": "12",
    "15 percent of 1,000": "150",
    "80 * 15%": "12",
    "80 + 15%": "92",
    "10% + 5% - 2%": "0.13",
    "10 % 3": "1",
    "10 % -3": "-2",
    "10 mod (1 + 2)": "1",
    "12 x 3": "36",
    "12X3": "36",
    "0x3": "0",
    "2 x exp(0)": "2",
    "12 times 3 minus 6 divided by 2": "33",
    "2 to the power of 5": "32",
    "2(3 + 4)(1 + 1)": "28",
    "log10(100)": "2",
    "√16 × 3² − 007": "29",
    "1.05 * 100": "105",
    "1e3 ÷ 8": "125",
    "1 250 * 4": "5000",
    "1\u202f250\u202f000 / 1'000": "1250",
    "What is 20% off 80?": "64",
    "the square root of 1,600": "40",
    "round(ln(e) + 0.6)": "2",
}
REFUSALS = {
    "__import__('os')": "not arithmetic",
    "'a' * 9": "not arithmetic",
    "(1).real": "not arithmetic",
    "2 +": "not arithmetic",
    "12 34": "not arithmetic",
    "round(2.5, 1)": "not arithmetic",
    "": "not arithmetic",
    "9 ** 9 ** 9": "too large",
    "9**3000 * 9**3000": "too large",
    "1e308 * 10": "too large",
    "1 / 0": "divided by zero",
    "sqrt(-1)": "not a real number",
    "(-8) ^ 0.5": "not a real number",
    "1,5 * 2": "comma",
    "0,125": "comma",
    "1.250,500": "comma",
}


@pytest.mark.parametrize("text", SUMS)
def test_the_calculator_reads_sums_as_people_write_them(text):
    assert calculate(text) == SUMS[text]


@pytest.mark.parametrize("text", REFUSALS)
def test_the_calculator_says_why_it_does_nothing_else(text):
    with pytest.raises(ValueError, match=REFUSALS[text]):
        calculate(text)


def test_dates():
    assert add_days(1, "2028-02-28") == "Tuesday 2028-02-29"
    assert add_days(0, "Today").count("-") == 2
    with pytest.raises(ValueError, match="YYYY-MM-DD"):
        add_days(1, "next week")


@pytest.mark.parametrize(
    "text",
    [
        "2*3*4",
        "2**3 + 4**2",
        "(1+2)*(3+4)*5",
        "a[0]*b[1]*c and π*r*r",
        "2 * 3 * 4",
        "2*-3*4",
        "2**(n-1) + 3**(n-2)",
        "(1+2)**(1/2) + (3+4)**(1/2)",
        "(a)*-2 + 5%*(3) + |a|*|b|*|c|",
        "COUNT(*) and SUM(*)",
        "__init__",
        "if __name__ == __main__: self.__dict__",
        "f(*args, **kwargs) and snake_case_name",
    ],
)
def test_arithmetic_and_names_are_not_emphasis(text):
    assert markdown.parser().renderInline(text) == text


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("**2*3*4** is *so*, _yes_", "<strong>2*3*4</strong> is <em>so</em>, <em>yes</em>"),
        ("(**a**), **b**(c)", "(<strong>a</strong>), <strong>b</strong>(c)"),
        ("**(a)**(b), (**`c`**)", "<strong>(a)</strong>(b), (<strong><code>c</code></strong>)"),
        ("这是**重点**内容", "这是<strong>重点</strong>内容"),
    ],
)
def test_emphasis_is_still_emphasis(text, html):
    assert markdown.parser().renderInline(text) == html


@pytest.mark.parametrize("seed", range(5))
def test_streamed_markdown_ends_as_the_whole_would(seed):
    text = "# A\n\nb *c*\n\n1. d\n\n2. e\n\n```\nf\n\ng\n```\nh\n\n| i |\n|-|\n| j |\n\n> k\n\nl"
    streamed, html = markdown.Markdown(), ""
    for chunk in cut_up(text, seed):
        streamed.write(chunk)
        ended, still_open = streamed.render()
        html += ended
    assert html
    assert html + still_open == markdown.parser().render(text)


@pytest.mark.parametrize(
    ("template", "raw", "missing"),
    [
        (FAMILIES["bare JSON"], '{"name": "get_time", "parameters": {"zone": "UTC"}}', "get_time"),
        (TEMPLATE, '<|python_tag|>{"name": "get_time", "parameters": {}}', "get_time"),
        (TEMPLATE, '<tool_call>{"name": "get_time", "arguments": {}}</tool_call>', ""),
        (TEMPLATE, "It is noon (about).", ""),
    ],
    ids=range(4),
)
def test_the_inspector_knows_a_call_to_a_tool_that_is_not_offered(template, raw, missing):
    assert tools_not_offered(Step(format_chat(template, HELLO), raw)) == missing.split()


def test_a_visitor_is_not_told_to_call_python():
    cause = "http://127.0.0.1/a.gguf?b=1 is too big: 5.0 GB."
    assert for_visitor(f"{cause} Pass a smaller context. Try again.") == f"{cause} Try again."
    assert for_visitor(f"{cause} Use connect() with llama-server.") == cause
    assert for_visitor(f"{cause} Use load_embedder for it. Load it, and pass it as one.") == cause
    start = b"It's. A \\ file"
    assert for_visitor(f"It is no model: it starts with {start!r}.") == "It is no model."


def test_the_page_fetches_every_module():
    lists = dict(re.findall(r'const (PAGE|STATE) = "(.*)"', (WEB / "demo/boot.js").read_text()))
    for name, folder in (("PAGE", "demo/demo"), ("STATE", "demo/demo/state")):
        modules = sorted(path.stem for path in (WEB / folder).glob("[a-z]*.py"))
        assert lists[name].split() == modules
