"""Measures unbraid beside its peers, and prints a Markdown table. Run it on an idle machine."""

import argparse
import sys
from functools import partial
from pathlib import Path

sys.path.insert(1, str(Path(__file__).parents[1]))

import documents
import page_costs
import parsing
import seeing
import speed
from families import FAMILIES
from rig import started
from weights import smollm2

IN_PAGE = ("first_token", "forced_call", "overhead", "valid_calls", "detection", "rendering")
MODELS = {"360m": ("360M", "Q8_0"), "1.7b": ("1.7B", "Q4_K_M")}
ON_A_MODEL = {
    "answers": "answers.rows",
    "extract": "tasks_in_page.extract",
    "choose": "tasks_in_page.choose",
}


def in_page(name, rig):
    return rig.rows_in_page(f"in_page.{name}(inputs)")


def on_a_model(function, model, rig):
    return rig.rows_in_page(f"{function}({rig.serve(smollm2(*model))!r}, {' '.join(model)!r})")


def openai(rig):
    setup = "import pyodide_js\nawait pyodide_js.loadPackage('openai')"
    return rig.rows_in_page("openai_client.rows()", setup)


GROUPS = {
    "parser": lambda rig: parsing.rows(),
    "costs": page_costs.costs,
    "start_up": page_costs.start_up,
    "memory": page_costs.memory,
    **{name: partial(in_page, name) for name in IN_PAGE},
    **{name: partial(speed.rows, case) for name, case in speed.CASES.items()},
    "nearness": speed.nearness_rows,
    **{
        f"{job}_{size}": partial(on_a_model, function, model)
        for job, function in ON_A_MODEL.items()
        for size, model in MODELS.items()
    },
    "embedding": documents.embedding,
    "search": documents.search,
    "images": seeing.rows,
    "openai": openai,
}
"""Each takes a `Rig`, and gives rows of (what, ours, the peer's, result, goal)."""


def templates(folder):
    """Qwen's templates where a folder has them, and otherwise this project's look-alikes."""
    if folder is None:
        pair = {"JSON": FAMILIES["open reasoning"], "tagged": FAMILIES["tagged parameters"]}
        return {"templates": pair, "all_templates": FAMILIES}
    found = {path.stem: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.jinja"))}
    pair = {"JSON": found["Qwen-Qwen3-0.6B"], "tagged": found["Qwen3-Coder"]}
    return {"templates": pair, "all_templates": found}


def cell(value):
    if isinstance(value, float):
        return f"{value:.3g}" if value < 1000 else f"{value:,.0f}"
    return "" if value is None else str(value)


def main():
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    cli.add_argument(
        "--templates", type=Path, help="a folder with Qwen-Qwen3-0.6B.jinja and Qwen3-Coder.jinja"
    )
    options = cli.parse_args()
    if unknown := [group for group in options.groups if group not in GROUPS]:
        cli.error(f"there is no group {unknown[0]}; choose from {', '.join(GROUPS)}")
    inputs = {"prose": parsing.PROSE, "code": parsing.CODE[:40_000], **templates(options.templates)}
    with started(inputs) as rig:
        print("| What | unbraid | Peer | Result | Goal |\n|---|---|---|---|---|")
        for group in options.groups or GROUPS:
            for row in GROUPS[group](rig):
                print("|", " | ".join(map(cell, row)), "|", flush=True)


if __name__ == "__main__":
    main()
