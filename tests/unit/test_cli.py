"""The commands `inspect` and `parse`."""

import io
import json

import pytest
from families import FAMILIES
from helpers import TOOLS

from unbraid._cli import main

SOURCE = FAMILIES["tagged parameters"]
OUTPUT = "<think>Thé?</think><tool_call><function=brew><parameter=leaf>007</parameter></function>"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("chat.jinja", SOURCE),
        ("tokenizer_config.json", json.dumps({"chat_template": SOURCE}, indent=1)),
        (
            "tokenizer_config.json",
            json.dumps({"chat_template": [{"name": "default", "template": SOURCE}]}),
        ),
    ],
    ids=["jinja", "config", "named"],
)
def test_parse_and_inspect(tmp_path, monkeypatch, capsys, name, text, encoding, line_end):
    template, tools = tmp_path / name, tmp_path / "tools.json"
    template.write_text(text, encoding, newline=line_end)
    tools.write_text(json.dumps(TOOLS, indent=1), encoding, newline=line_end)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(OUTPUT.encode(encoding))))
    assert main(["parse", "--template", str(template), "--tools", str(tools)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["reasoning_content"] == "Thé?"
    assert result["tool_calls"][0]["arguments"] == {"leaf": "007"}
    assert main(["inspect", str(template)]) == 0
    assert "<parameter=city>" in capsys.readouterr().out


def test_inspect_reads_a_gguf_and_explains_other_files(starter, tmp_path, capsys):
    assert main(["inspect", str(starter)]) == 0
    assert "<|im_end|>" in capsys.readouterr().out
    for data, cause in ((b"<html>", "not a GGUF"), (starter.read_bytes()[:9999], "truncated")):
        (tmp_path / "x.gguf").write_bytes(data)
        assert main(["inspect", str(tmp_path / "x.gguf")]) == 1
        assert cause in capsys.readouterr().err
