"""The examples in the README and docs/, sorted by where they run."""

import ast
import inspect
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return {
        f"{page.stem}-{number}": code
        for page in PAGES
        for number, code in enumerate(pattern.findall(page.read_text(encoding="utf-8")), 1)
    }


def examples(place):
    def place_of(name, code):
        if name.startswith("notebooks-"):
            return "notebook"
        if "smollm2_1_7b" in code:
            return "large"
        return "browser" if re.search(r"\.load(_embedder)?\(|storage", code) else "cpython"

    return {name: code for name, code in blocks("python").items() if place_of(name, code) == place}


async def run_example(code):
    compiled = compile(code, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if inspect.iscoroutine(running := eval(compiled, {"__name__": "__main__"})):
        await running
