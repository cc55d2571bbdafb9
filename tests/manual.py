"""The examples in the README and docs/, sorted by where they run."""

import ast
import contextlib
import inspect
import io
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/api.md"})]
"""The API reference is left out, since its blocks are signatures."""
PLACES = ("cpython", "browser", "large", "images", "notebooks", "tutorial")
"""Where examples run. The last three are pages, each with a test of its own."""


def _matches(language):
    body = r"((?:(?!```).*\n)*)```\n"
    pattern = re.compile(rf"^```{language}\n{body}(?:\n```text\n{body})?", re.MULTILINE)
    return {
        f"{page.stem}-{number}": match
        for page in PAGES
        for number, match in enumerate(pattern.finditer(page.read_text(encoding="utf-8")), 1)
    }


def blocks(language):
    return {name: match[1] for name, match in _matches(language).items()}


def examples(place):
    def place_of(name, code):
        if (page := name.rpartition("-")[0]) in PLACES:
            return page
        if "smollm2_1_7b" in code:
            return "large"
        return "browser" if re.search(r"\.load(_embedder)?\(|storage", code) else "cpython"

    return {name: code for name, code in blocks("python").items() if place_of(name, code) == place}


def check_output(name, output):
    """A `text` block straight after an example is what it prints.

    Where the output may vary, a sentence stands between the two.
    """
    shown = _matches("python")[name][2]
    assert shown is None or output == shown, f"{name} printed:\n{output}"


async def output_of(code):
    """Run an example, on CPython or in a page, and give what it prints."""
    compiled = compile(code, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        if inspect.iscoroutine(running := eval(compiled, {"__name__": "__main__"})):
            await running
    return output.getvalue()
