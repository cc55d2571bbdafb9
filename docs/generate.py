"""Writes docs/models.md from what the code detects: `./build.sh docs FOLDER_OF_TEMPLATES`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from unbraid import presets
from unbraid._inspect import read_template
from unbraid._templates.adapters import adapter_named, adapter_names
from unbraid._templates.detect import detect
from unbraid._templates.report import describe, family_of

PAGE = Path(__file__).with_name("models.md")


def table(heading: str, columns: str, rows: Iterable[Iterable[str]]) -> Iterator[str]:
    """A Markdown section that holds a table."""
    yield from ("", f"## {heading}", "", f"| {columns} |", "|---" * len(columns.split("|")) + "|")
    yield from ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)


def preset_row(name: str) -> list[str]:
    """What a preset says."""
    preset = getattr(presets, name)
    start = [f"`{name}`", f"{preset.size / 1e6:,.0f} MB", preset.license]
    if preset.is_embedder:
        return [*start, "embeddings", "", ""]
    tags = (
        "no"
        if not preset.thinking_tags
        else "yes"
        if preset.enable_thinking
        else "yes; off by default"
    )
    # Only a file that can be converted from its publisher's weights has had its template read.
    native = "native" if preset.convert_from else "native if its template has them"
    tools = native if preset.supports_tools else "prompted"
    images = f", and images with {preset.projector_size / 1e6:,.0f} MB more"
    return [*start, "chat" + images * preset.supports_images, tags, tools]


def adapter_row(name: str) -> list[str]:
    """What an adapter reads."""
    adapter = adapter_named(name)
    reasoning = ", ".join(f"`{tags.open_tag}`" for tags in adapter.reasoning)
    return [f"`{name}`", reasoning, "; ".join(dict.fromkeys(map(family_of, adapter.calls)))]


def template_row(path: Path) -> list[str]:
    """What a template reveals."""
    found = describe(detect(read_template(path), None))
    reasoning = "" if found["Reasoning"] == "none" else f"`{found['Reasoning']}`"
    return [path.stem, reasoning, found["Calls"], found["Tools"]]


def page(folder: Path) -> str:
    """The whole page."""
    lines = [
        "# Models and syntaxes",
        "",
        "Written by `./build.sh docs FOLDER`. A model need not be listed to work.",
        *table(
            "Presets",
            "Preset | Size | Licence | For | Thinking tags | Tools",
            map(preset_row, presets.names()),
        ),
        *table("Adapters", "Adapter | Reasoning | Calls", map(adapter_row, adapter_names())),
        *table(
            "Published templates",
            "Template | Reasoning | Calls | Tools",
            map(template_row, sorted(folder.glob("*.jinja"))),
        ),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(Path(sys.argv[1])), encoding="utf-8")
