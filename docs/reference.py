"""Makes the API reference from the signatures and docstrings, with griffe and griffe2md."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import griffe
import griffe2md
import jinja2
import mdformat

INTRODUCTION = """\
# API reference

`./build.sh docs` writes this page from the signatures and docstrings. Everything is in `unbraid`,
unless a module is named. What is not listed here may change.
"""
SECTIONS = {
    ("_engine", "_models", "presets"): "Engines\n\nSee [loading a model](presets.md).",
    ("_chat", "_tools", "_images"): "Conversations\n\nSee [chat and tools](chat.md).",
    ("_tasks",): "Extraction and labels\n\nSee [extraction and labels](extraction.md).",
    ("_documents",): "Documents\n\nSee [documents](documents.md).",
    ("_events",): "Events and results\n\nSee [streams](streams.md#events).",
    ("_transformers", "_parsing", "_templates"): "Parsing\n\nSee [streams](streams.md).",
    ("storage",): "Storage\n\nSee [offline and deployment](offline.md#conversations).",
    ("openai",): "The OpenAI client\n\nSee [the OpenAI client](openai.md).",
    ("testing",): "Testing\n\nSee [testing without a model](chat.md#testing).",
    ("_errors",): "Errors\n\nParsing never raises on what a model wrote.",
}
"""Each section's start, by the parts of the package that define its entries."""
INTERNAL = {
    "Adapter": ["from_data"],
    "CallSyntax": ["lead", "closers", "is_bare", "from_data"],
    "Embedder": ["__init__", "over"],
    "Engine": ["__init__", "info", "queue", "check_sees", "demands"],
    "Format": ["own_reasoning", "own_calls"],
    "Parser": ["with_options"],
    "Preset": ["origin"],
    "Response": ["__init__", "of", "is_left"],
    "Tool": ["of"],
}
"""Members that are only for unbraid's other layers."""
OPTIONS = {
    "heading_level": 3,
    "line_length": 88,
    "members_order": "source",
    "group_by_category": True,
    "show_signature_annotations": True,
    "show_root_full_path": False,
    "show_root_members_full_path": False,
    "show_object_full_path": False,
    "inherited_members": False,
    "show_if_no_docstring": False,
    "summary": False,
}
TEMPLATES = {
    # A class's attributes are a list, where griffe2md would give each a section.
    "attribute.md.jinja": """\
{% if root %}### `{{ attribute.name }}`

{% else %}- `{{ attribute.name }}`: {% endif %}{{ attribute.docstring.value | indent(2) }}

""",
    # griffe2md would not say which functions are async, nor whose method this is.
    "function.md.jinja": """
{{ "#" * heading_level }} `{{ class.name ~ "." if not root }}{{ function.name }}`

```python
{{ ("async " * ("async" in function.labels) ~ function.name)
    | format_signature(function, config.line_length) }}
```

{{ function.docstring.value }}

""",
    # griffe2md would link a base class by its private path.
    "expression.md.jinja": "{{ expression }}",
}

Entry = griffe.Object | griffe.Alias


@cache
def entries() -> dict[str, Entry]:
    """Everything that is public, by the name that follows `unbraid.`."""
    package = griffe.load("unbraid", search_paths=[Path(__file__).parents[1] / "src"])
    for name, members in INTERNAL.items():
        for member in members:
            package[name].final_target.members.pop(member, None)
    # Only this member of the private base class is for users.
    package["Response"].final_target.set_member("aclose", package["_streams.Stream.aclose"])
    names = [name for name in package.exports if name != "presets"] + ["presets.names"]
    for module in ("storage", "openai", "testing"):
        names += [f"{module}.{name}" for name in package[module].exports]
    return {name: package[name] for name in names}


def sections() -> Iterator[str]:
    """The Markdown of each section's start and of each entry."""
    environment = griffe2md.prepare_env()
    environment.loader = jinja2.ChoiceLoader([jinja2.DictLoader(TEMPLATES), environment.loader])
    listed = sorted(entries().items(), key=lambda pair: (not pair[1].is_function, pair[0]))
    for parts, start in SECTIONS.items():
        yield f"## {start}"
        for name, entry in listed:
            if entry.canonical_path.split(".")[1] in parts:
                template = environment.get_template(f"{entry.kind.value}.md.jinja")
                text = template.render(griffe2md.prepare_context(entry, OPTIONS))
                yield text.replace(f"### `{entry.name}`", f"### `{name}`", 1)


def page() -> str:
    """The whole page."""
    return mdformat.text("\n\n".join([INTRODUCTION, *sections()]))
