"""`inspect`, `parse` and the care that `bundle` takes with folders."""

import io
import json

import pytest
from families import FAMILIES
from helpers import TOOLS

from unbraid import UsageError
from unbraid._cli import main
from unbraid._site import bundle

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


def test_a_bundle_replaces_only_its_own_files(tmp_path):
    bundle.write(tmp_path, {"index.html": b"<!doctype html><p>", "old.py": b""})
    (tmp_path / "CNAME").write_text("mine")
    bundle.write(tmp_path, {"index.html": b"<p>"})
    assert not (tmp_path / "old.py").exists()
    with pytest.raises(UsageError, match="CNAME was not written"):
        bundle.write(tmp_path, {"CNAME": b""})
    assert (tmp_path / "CNAME").read_text() == "mine"


def test_a_foreign_folder_is_refused(tmp_path, capsys):
    (tmp_path / "index.html").write_text("mine")
    assert main(["bundle", str(tmp_path)]) == 1
    assert "not empty" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["index.html"]
