"""Makes docs/models.md from the presets, the adapters and what is detected in templates."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from unbraid import presets
from unbraid._inspect import read_template
from unbraid._templates.adapters import adapter_named, adapter_names
from unbraid._templates.detect import detect
from unbraid._templates.report import describe, family_of

INTRODUCTION = """\
# Models and syntaxes

`./build.sh docs` writes this page. A model need not be listed here to work: unbraid reads its
syntax from its chat template. [Loading a model](presets.md) says which presets have been run."""
PRESETS = """\
Where tools are "prompted", unbraid [explains them](tools-in-the-prompt.md) to the model itself. The
other models are trained on tools, but the templates in their files have not been read. If such a
template describes tools, that description is used, and otherwise they are prompted too."""
ADAPTERS = """\
An adapter is the syntax of a family of models. The [parse rule](parse-rule.md) says when it
applies."""
PUBLISHED = """\
This is what unbraid detects in each template. `./build.sh docs FOLDER` writes the table anew from a
folder of `.jinja` files."""


def table(columns: str, rows: Iterable[Iterable[str]]) -> Iterator[str]:
    """The lines of a Markdown table."""
    yield from (f"| {columns} |", "|---" * len(columns.split("|")) + "|")
    yield from ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)


def preset_row(name: str) -> list[str]:
    """What a preset says."""
    preset = getattr(presets, name)
    start = [f"`{name}`", f"{preset.size / 1e6:,.0f} MB", preset.license]
    if preset.is_embedder:
        return [*start, "embeddings", "", ""]
    tags = "no"
    if preset.thinking_tags:
        tags = "yes" if preset.enable_thinking else "yes; off by default"
    tools = "its template's, if any" if preset.supports_tools else "prompted"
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


def page(folder: Path | None) -> str:
    """The whole page. Without a folder of templates, their table stays as it is."""
    lines = [
        INTRODUCTION,
        *("", "## Presets", "", PRESETS, ""),
        *table(
            "Preset | Size | Licence | For | Thinking tags | Tools",
            map(preset_row, presets.names()),
        ),
        *("", "## Adapters", "", ADAPTERS, ""),
        *table("Adapter | Reasoning | Calls", map(adapter_row, adapter_names())),
        *("", "## Published templates", "", PUBLISHED, ""),
    ]
    if folder:
        rows = map(template_row, sorted(folder.glob("*.jinja")))
        lines += table("Template | Reasoning | Calls | Tools", rows)
    else:
        stored = Path(__file__).with_name("models.md").read_text(encoding="utf-8")
        lines += stored[stored.index("| Template |") :].splitlines()
    return "\n".join(lines) + "\n"
