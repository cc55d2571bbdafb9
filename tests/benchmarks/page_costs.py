"""What a page pays for unbraid: its start, its memory, and the Python that it runs."""

import json
import subprocess
from statistics import median

import parsing
import python_costs
from rig import START


def start_up(rig):
    times = {("pyodide", "unbraid"): [], ("stock", "jinja2"): []}
    for _ in range(9):
        for kind, found in times.items():
            with rig.page() as page:
                found.append(page.evaluate(START, list(kind)))
    ours, theirs = map(median, times.values())
    yield "Page load to Python ready (s)", ours, theirs, f"{theirs / ours:.1f}x", "2x"


def largest_tab_megabytes():
    listing = subprocess.check_output(["ps", "-eo", "rss,args"], text=True).splitlines()
    return max(int(line.split()[0]) for line in listing if "--type=renderer" in line) / 1024


def memory(rig):
    sizes = []
    with rig.python() as run:
        run("chat = unbraid.Chat(await unbraid.load('smollm2_135m', context=512))")
        for number in range(50):
            run(f"await chat.send('Name thing number {number}.', max_tokens=8); None")
            sizes.append(largest_tab_megabytes())
    earlier = f"{max(sizes[20:30]):.0f} in turns 21 to 30"
    yield "Peak memory of the tab, turns 41 to 50 (MB)", max(sizes[-10:]), None, earlier, "flat"


def costs(rig):
    texts = parsing.PROSE, parsing.CODE[:20_000]
    with rig.python() as run:
        in_page = json.loads(run(f"import python_costs\njson.dumps(python_costs.costs{texts!r})"))
    for what, cost in python_costs.costs(*texts).items():
        yield f"{what} (ms)", cost, None, f"{in_page[what]:.1f} under Pyodide", ""
