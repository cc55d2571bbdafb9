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


def test_every_example_is_run_somewhere():
    fences = sum(page.read_text(encoding="utf-8").count("```py") for page in PAGES)
    places = ("cpython", "browser", "large", "notebook")
    assert sum(len(examples(place)) for place in places) == fences > 0


def test_links_lead_to_a_page_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings}

    for page in PAGES:
        links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
        for path, anchor in links:
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    code = " ".join(re.findall(r"`([^`]+)`", reference))
    assert sorted(set(unbraid.__all__) - set(re.findall(r"(?<![\w.])\w+", code))) == []


def test_the_generated_page_is_current(tmp_path):
    """Its table of published templates is checked only where $UNBRAID_TEMPLATES has them."""
    generator = runpy.run_path(ROOT / "docs/generate.py")
    page = generator["page"](Path(os.environ.get("UNBRAID_TEMPLATES", tmp_path)))
    stored = generator["PAGE"].read_text(encoding="utf-8")
    if "UNBRAID_TEMPLATES" not in os.environ:
        page, stored = (text.partition("## Published")[0] for text in (page, stored))
    assert stored == page
