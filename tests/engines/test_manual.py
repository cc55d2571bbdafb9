"""The manual is true. tests/browser runs the examples that need a page."""

import os
import re
import runpy
from pathlib import Path

import pytest
from manual import PAGES, ROOT, blocks, examples, run_example

import unbraid


@pytest.mark.parametrize("name", examples("cpython"))
async def test_example(name, server_url):
    await run_example(examples("cpython")[name].replace("http://127.0.0.1:8080", server_url))


def test_the_preset_example():
    (text,) = blocks("toml").values()
    assert unbraid.Preset.from_toml(text).context == 8192


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    code = " ".join(re.findall(r"`([^`]+)`", reference))
    assert sorted(set(unbraid.__all__) - set(re.findall(r"(?<![\w.])\w+", code))) == []


def test_the_generated_page_is_current(tmp_path):
    """Its table of published templates is checked only where $UNBRAID_TEMPLATES has them."""
    generator = runpy.run_path(ROOT / "docs/generate.py")
    page = generator["page"](Path(os.environ.get("UNBRAID_TEMPLATES", tmp_path)))
    stored = generator["PAGE"].read_text(encoding="utf-8")
    assert stored.startswith(page.partition("## Published")[0])
    names = {line.split("|")[1]: line for line in page.splitlines() if line.startswith("| ")}
    for line in stored.splitlines():
        assert not line.startswith("| ") or names.get(line.split("|")[1], line) == line
