"""The manual is true. tests/browser runs the examples that need a page."""

import os
import re
from pathlib import Path

import pytest
from manual import PAGES, PLACES, ROOT, blocks, check_output, examples, output_of

import generate
import reference
import unbraid


@pytest.mark.parametrize("name", examples("cpython"))
async def test_example(name, server_url):
    code = examples("cpython")[name].replace("http://127.0.0.1:8080", server_url)
    check_output(name, await output_of(code))


def test_the_preset_example():
    (text,) = blocks("toml").values()
    assert unbraid.Preset.from_toml(text).context == 8192


def test_every_example_is_run_somewhere():
    fences = sum(page.read_text(encoding="utf-8").count("```py") for page in PAGES)
    assert sum(len(examples(place)) for place in PLACES) == fences > 0


def test_the_generated_pages_are_current():
    """The table of published templates is checked only where $UNBRAID_TEMPLATES has them."""
    folder = os.environ.get("UNBRAID_TEMPLATES")
    for path, text in generate.generated_pages(folder and Path(folder)).items():
        assert path.read_text(encoding="utf-8") == text, "Run ./build.sh docs."


def test_the_reference_has_every_public_name():
    headings = re.findall(r"^### `(\w+)", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert set(headings) == {*unbraid.__all__, "openai", "storage", "testing"}


def test_no_entry_of_the_reference_is_blank():
    """Only a dataclass's field may lack a docstring, as its class's signature shows it."""
    entries = reference.entries()
    blank = [name for name, entry in entries.items() if not entry.docstring]
    for name, entry in entries.items():
        fields = {"kind", *(one.name for one in entry.parameters)} if is_dataclass(entry) else ()
        blank += [
            f"{name}.{key}"
            for key, member in entry.members.items()
            if not (member.docstring or key.startswith("_") or key in fields)
        ]
    assert blank == []


def is_dataclass(entry):
    return entry.is_class and "dataclass" in entry.labels


def test_the_site_builds_with_no_broken_link(tmp_path):
    done = generate.build_site(ROOT, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    front = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert all(f'href="docs/{page.stem}.html"' in front for page in ROOT.glob("docs/*.md"))


def test_a_broken_link_or_an_unlisted_page_fails_the_build(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/unlisted.md").write_text("# Unlisted\n")
    links = "[a](docs/gone.md) [b](docs/unlisted.md#no-heading) [c](gone.html) ![d](gone.png)"
    (tmp_path / "README.md").write_text(f"# Front\n\n{links}\n")
    done = generate.build_site(tmp_path, tmp_path / "site")
    assert done.returncode
    for cause in ("docs/gone", "no-heading", "gone.html", "gone.png", "included in any toctree"):
        assert cause in done.stderr
