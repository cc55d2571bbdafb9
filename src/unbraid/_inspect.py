"""`unbraid inspect` and `unbraid parse`: a template from a file, and what it reveals."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from unbraid._errors import UsageError
from unbraid._models.gguf import MAX_HEADER_BYTES, read_header
from unbraid._parsing.parser import parse
from unbraid._templates.detect import detect
from unbraid._templates.prompt import format_chat
from unbraid._templates.report import describe
from unbraid._templates.template import Template


def read_text(path: Path) -> str:
    """A text file that a user saved."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from None


def _read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None


def read_template(path: Path) -> Template:
    """The template of a GGUF, a tokenizer_config.json or a Jinja file."""
    if path.suffix.lower() == ".gguf":
        with path.open("rb") as file:
            header = read_header(file.read(MAX_HEADER_BYTES), str(path))
        found = header.chat_template, header.bos_token, header.eos_token
    elif path.suffix.lower() == ".json":
        found = _from_config(_read_json(path), path.with_name("chat_template.jinja"))
    else:
        found = read_text(path), "", ""
    if not found[0]:
        raise UsageError(f"{path} holds no chat template.")
    return Template.of(*found)


def _from_config(config: Any, beside: Path) -> tuple[str, str, str]:
    """The template, BOS and EOS of a tokenizer_config.json. The template may be in `beside`."""
    config = config if isinstance(config, dict) else {}
    source = config.get("chat_template") or (read_text(beside) if beside.is_file() else "")
    if isinstance(source, list):
        named = {one.get("name"): one.get("template") for one in source if isinstance(one, dict)}
        source = named.get("tool_use") or named.get("default") or ""
    bos, eos = (
        token.get("content", "") if isinstance(token, dict) else token or ""
        for token in (config.get("bos_token"), config.get("eos_token"))
    )
    return source, bos, eos


def inspection(path: Path, as_json: bool) -> Iterator[str]:
    """The lines that say what was detected."""
    detected = detect(read_template(path), None)
    if as_json:
        yield detected.format.to_json()
        return
    for label, text in describe(detected).items():
        yield f"{label + ':':<16}" + text.replace("\n", "\n" + " " * 16)


def parsed(path: Path, output: str, tools: Path | None, thinking: bool, partial: bool) -> str:
    """The answer, the reasoning and the calls in a model's output, as JSON."""
    template = read_template(path)
    offered = _read_json(tools) if tools else []
    if isinstance(offered, dict):  # An MCP listing, or one tool.
        offered = offered.get("tools", [offered])
    prompt = format_chat(
        template.source,
        [{"role": "user", "content": "Hello"}],
        tools=offered if isinstance(offered, list) else [offered],
        enable_thinking=thinking,
        bos_token=template.bos_token,
        eos_token=template.eos_token,
    )
    result = asdict(parse(output, prompt.format, is_partial=partial))
    del result["value"], result["usage"], result["finish_reason"], result["logprobs"]
    for call in result["tool_calls"] + result["invalid_calls"]:
        call["arguments"] = call.pop("args")
    return json.dumps(result, ensure_ascii=False, indent=2)
