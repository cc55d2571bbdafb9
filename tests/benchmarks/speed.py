"""The engine on the CPU, beside stock wllama and native llama.cpp."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import parsing
import weight_types
from weights import smollm2

from unbraid._site.cache import cached, run

NATIVE = "node-llama-cpp@3.22.3"
TASK = "\n\nWrite a long story about a fox."
CHARACTERS = {40: 0, 520: 2440, 3000: 14_000}
"""How much prose makes a prompt of about so many tokens."""


@dataclass(frozen=True)
class Case:
    size: str
    weight_type: str
    goals: tuple[int, int] = (1, 1)
    """For the first token, and for decoding."""
    tokens: int = 520
    threads: int = 2
    browser: str = "Chromium"
    native: bool = False


CASES = {
    "1.7b_q4_k_m": Case("1.7B", "Q4_K_M", (8, 3), native=True),
    "1.7b_q8_0": Case("1.7B", "Q8_0", (8, 3), native=True),
    "1.7b_q4_0": Case("1.7B", "Q4_0", (8, 3), native=True),
    "360m": Case("360M", "Q8_0", (6, 3), native=True),
    "starter": Case("135M", "Q8_0", (5, 3), native=True),
    "compat": Case("360M", "Q8_0", (4, 2), browser="compat build"),
    "short": Case("135M", "Q8_0", tokens=40),
    "long": Case("135M", "Q8_0", tokens=3000),
    "one_thread": Case("135M", "Q8_0", threads=1),
    "firefox": Case("135M", "Q8_0", browser="Firefox"),
}


def native(path, prompt, threads):
    def install(folder):
        run("npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", NATIVE)

    folder = cached("native", NATIVE, "Fetching node-llama-cpp", install)
    script = shutil.copy(Path(__file__).with_name("native.mjs"), folder)
    job = {"path": str(path), "prompt": prompt, "threads": threads}
    return json.loads(run("node", script, env={"JOB": json.dumps(job)}).splitlines()[-1])


def rows(case, rig):
    path = smollm2(case.size, case.weight_type)
    text = " ".join(parsing.PROSE[5000:].split())[: CHARACTERS[case.tokens]] + TASK
    with rig.python(case.browser) as python:
        arguments = f"{rig.serve(path)!r}, {text!r}, {case.threads}"
        found = json.loads(
            python(f"import speed_in_page\nawait speed_in_page.measure({arguments})")
        )
    fastest = native(path, found["prompt"], case.threads) if case.native else None
    threads = "1 thread" if case.threads == 1 else f"{case.threads} threads"
    label = f"{case.size} {case.weight_type}, {found['tokens']:,} tokens, {threads}, {case.browser}"
    titles = {"first_token": "cold first token (s)", "decoding": "decoding (ms a token)"}
    for (name, title), goal in zip(titles.items(), case.goals, strict=True):
        ours, stock = found["ours"][name], found["stock"][name]
        share = f"; {fastest[name] / ours:.0%} of native's speed" if fastest else ""
        yield f"{label}: {title}", ours, stock, f"{stock / ours:.1f}x{share}", f"{goal}x"


def nearness_rows(rig):
    expected = weight_types.reference()
    with rig.python() as python:
        for name in weight_types.NAMES:
            url = rig.serve(weight_types.model(name))
            ours, stock = (
                weight_types.distance(python, url, expected, kernels)
                for kernels in ("unbraid", "stock")
            )
            yield f"Distance from the F32 model, {name}", ours, stock, "", "no further"
