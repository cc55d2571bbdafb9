"""Measures unbraid beside its peers, and prints a Markdown table. Run it on an idle machine."""

import argparse
import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
sys.path.insert(1, str(HERE.parent))

import documents  # noqa: E402
import firefox  # noqa: E402
import parsing  # noqa: E402
import python_costs  # noqa: E402
import seeing  # noqa: E402
import speed  # noqa: E402
from families import FAMILIES  # noqa: E402
from playwright.sync_api import sync_playwright  # noqa: E402
from weights import smollm2  # noqa: E402

from unbraid._kernels.replacements import USUAL  # noqa: E402
from unbraid._resources import WEB  # noqa: E402
from unbraid._site import cache, chromium, contents, packages, server  # noqa: E402

IN_PAGE = (
    "first_token",
    "forced_call",
    "overhead",
    "valid_calls",
    "detection",
    "rendering",
)
TASKS = {
    f"{task}_{size.lower()}": (task, size, kind)
    for task in ("extract", "choose")
    for size, kind in (("360M", "Q8_0"), ("1.7B", "Q4_K_M"))
}
GROUPS = ("parser", "costs", "start_up", "memory", *IN_PAGE, *speed.CASES, "nearness", "answers")
GROUPS += (*TASKS, *documents.GROUPS, "images", "openai")
START = """async ([folder, name]) => {
  const { loadPyodide } = await import(`./${folder}/pyodide.mjs`);
  window.pyodide = await loadPyodide({ packages: [name] });
  pyodide.runPython(`import ${name}`);
  return performance.now() / 1000;
}"""
ADD_FILES = """async (files) => {
  pyodide.FS.mkdirTree("demo/state");
  for (const name in files) pyodide.FS.writeFile(name, files[name]);
  await pyodide.loadPackage("markdown-it-py", { messageCallback() {} });
}"""


def stock_pyodide(site):
    """Pyodide and Jinja2 as they are published."""
    files = [*(cache.node_modules(WEB) / "pyodide").iterdir(), *packages.fetch()]
    lock = json.loads(site["pyodide/pyodide-lock.json"])
    lock["packages"] = packages.lock_entries(packages.fetch())
    stock = {f"stock/{path.name}": path for path in files}
    return stock | {"stock/pyodide-lock.json": json.dumps(lock).encode()}


class Bench:
    def __init__(self, browser, site, url, inputs):
        self.browser, self.site, self.url, self.inputs = browser, site, url, inputs

    def rows(self, group):
        if group in speed.CASES:
            return speed.rows(speed.CASES[group], self)
        if group in documents.GROUPS:
            return documents.GROUPS[group](self)
        if group in TASKS:
            return self.tasks(*TASKS[group])
        return self.in_page(group) if group in IN_PAGE else getattr(self, group)()

    def serve(self, path):
        """Add a file to the site, and give its address."""
        name = f"{path.parent.name}/{path.name}"
        self.site[name] = path
        return self.url + name

    @contextmanager
    def using(self, name):
        """Runs Python in "Chromium", in "Firefox", or in Chromium on the "compat build"."""
        if name == "Firefox":
            yield self.in_firefox
            return
        page, run = self.python()
        with page:
            if name == "compat build":
                page.evaluate("delete WebAssembly.Suspending")
            yield run

    def in_firefox(self, code):
        self.site["firefox.html"] = firefox.page_for(f"""
          await ({START})(["pyodide", "unbraid"]);
          await ({ADD_FILES})({json.dumps(self.files())});
          return pyodide.runPythonAsync({json.dumps(code)});""")
        return firefox.outcome_of(f"{self.url}firefox.html")

    def page(self):
        page = self.browser.new_page()
        page.on("console", lambda line: line.type == "log" and print(line.text, file=sys.stderr))
        page.goto(f"{self.url}blank.html")
        return page

    def files(self):
        sources = [*HERE.glob("*.py"), *HERE.parent.glob("*.py")]
        files = {path.name: path.read_text() for path in sources}
        demo = WEB.glob("demo/demo/**/*.py")
        files |= {path.relative_to(WEB / "demo").as_posix(): path.read_text() for path in demo}
        return files | {"inputs.json": json.dumps(self.inputs)}

    def python(self):
        page = self.page()
        page.evaluate(START, ["pyodide", "unbraid"])
        page.evaluate(ADD_FILES, self.files())
        prelude = "import json\ninputs = json.load(open('inputs.json'))\n"
        return page, lambda code: page.evaluate("(c) => pyodide.runPythonAsync(c)", prelude + code)

    def in_page(self, name):
        page, run = self.python()
        yield from json.loads(
            run(f"import in_page\njson.dumps([row async for row in in_page.{name}(inputs)])")
        )
        page.close()

    def answers(self):
        url = self.serve(smollm2("1.7B", "Q4_K_M"))
        page, run = self.python()
        rows = f'answers.rows(await unbraid.load("{url}"), "1.7B Q4_K_M")'
        yield from json.loads(
            run(f"import answers, unbraid\njson.dumps([r async for r in {rows}])")
        )
        page.close()

    def tasks(self, task, size, kind):
        rows = f'tasks_in_page.{task}("{self.serve(smollm2(size, kind))}", "{size} {kind}")'
        with self.using("Chromium") as run:
            return json.loads(run(f"import tasks_in_page\njson.dumps([r async for r in {rows}])"))

    def images(self):
        return seeing.rows(self)

    def openai(self):
        load = "import pyodide_js\nawait pyodide_js.loadPackage('openai')\nimport openai_client"
        with self.using("Chromium") as run:
            rows = run(f"{load}\njson.dumps([row async for row in openai_client.rows()])")
        return json.loads(rows)

    def nearness(self):
        return speed.nearness_rows(self)

    def parser(self):
        return parsing.rows()

    def costs(self):
        page, run = self.python()
        code = (
            "import python_costs as p\njson.dumps(p.costs(inputs['prose'], inputs['code'][:20000]))"
        )
        in_pyodide = json.loads(run(code))
        page.close()
        for what, cost in python_costs.costs(parsing.PROSE, parsing.CODE[:20_000]).items():
            yield f"{what} (ms)", cost, None, f"{in_pyodide[what]:.1f} under Pyodide", ""

    def start_up(self):
        times = {("pyodide", "unbraid"): [], ("stock", "jinja2"): []}
        for _ in range(9):
            for kind, found in times.items():
                with self.page() as page:
                    found.append(page.evaluate(START, list(kind)))
        ours, theirs = map(median, times.values())
        yield "Page load to Python ready (s)", ours, theirs, f"{theirs / ours:.1f}x", "2x"

    def memory(self):
        page, run = self.python()
        run("from unbraid import *\nchat = Chat(await load(presets.smollm2_135m, context=512))")
        sizes = []
        for number in range(50):
            run(f"await chat.send('Name thing number {number}.', max_tokens=8); None")
            listing = subprocess.check_output(["ps", "-eo", "rss,args"], text=True).splitlines()
            sizes.append(
                max(int(line.split()[0]) for line in listing if "--type=renderer" in line) / 1024
            )
        page.close()
        early, late = max(sizes[20:30]), max(sizes[-10:])
        yield (
            "Peak memory of the tab, turns 41 to 50 (MB)",
            late,
            None,
            f"{early:.0f} in turns 21 to 30",
            "flat",
        )


def templates(folder):
    """Qwen's templates where a folder has them, and otherwise this project's look-alikes."""
    if folder is None:
        pair = {"JSON": FAMILIES["open reasoning"], "tagged": FAMILIES["tagged parameters"]}
        return {"templates": pair, "all_templates": FAMILIES}
    found = {path.stem: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.jinja"))}
    pair = {"JSON": found["Qwen-Qwen3-0.6B"], "tagged": found["Qwen3-Coder"]}
    return {"templates": pair, "all_templates": found}


def cell(value):
    return (
        ""
        if value is None
        else f"{value:.3g}"
        if isinstance(value, float) and value < 1000
        else str(value)
    )


def main():
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("groups", nargs="*", default=GROUPS, help=", ".join(GROUPS))
    cli.add_argument(
        "--templates", type=Path, help="a folder with Qwen-Qwen3-0.6B.jinja and Qwen3-Coder.jinja"
    )
    options = cli.parse_args()
    inputs = {"prose": parsing.PROSE, "code": parsing.CODE[:40_000], **templates(options.templates)}
    site = contents.pages(None) | contents.platform(packages=["openai"])
    site |= stock_pyodide(site) | {"peer.js": HERE / "peer.js", "blank.html": b"<!doctype html>"}
    site["stock/wllama.wasm"] = cache.node_modules(WEB) / USUAL.path
    print("| What | unbraid | Peer | Result | Goal |\n|---|---|---|---|---|")
    with (
        server.serving(lambda: site) as url,
        sync_playwright() as playwright,
        tempfile.TemporaryDirectory() as profile,
    ):
        launch = chromium.launch_options(playwright)
        with playwright.chromium.launch_persistent_context(profile, **launch) as browser:
            bench = Bench(browser, site, url, inputs)
            for group in options.groups:
                for row in bench.rows(group):
                    print("|", " | ".join(map(cell, row)), "|", flush=True)


if __name__ == "__main__":
    main()
