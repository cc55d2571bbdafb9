"""How a site gets its models: from the Hub, from an address, or by conversion."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from hosts import hub_with, static_host
from huggingface_hub import hf_hub_download

from unbraid import LoadError, UsageError, presets
from unbraid._models.hub import Reference, downloadable
from unbraid._site import models
from unbraid._site.cache import SetupError
from unbraid._site.convert import convert, files

REPOSITORY = presets.smollm2_135m.convert_from
MINILM, SMOLVLM = presets.minilm.convert_from, presets.smolvlm_256m.convert_from
published = cache(hf_hub_download)


def test_a_source_that_cannot_be_had_falls_back_on_conversion(starter, tmp_path, capsys):
    preset = tmp_path / "smollm2_135m.toml"
    with static_host(tmp_path) as host:
        source = f"{host.url}missing.gguf"
        preset.write_text(f'source = "{source}"\nconvert_from = "{REPOSITORY}"')
        model = models.obtain(str(preset))
        assert (model.source, model.files) == (source, [starter])
        assert "stands in" in capsys.readouterr().err
        preset.write_text(f'source = "{source}"')
        with pytest.raises(SetupError, match=r"missing\.gguf.*404"):
            models.obtain(str(preset))


def test_a_site_carries_a_presets_projector(tmp_path):
    for name in ("model", "mmproj"):
        (tmp_path / f"{name}.gguf").write_bytes(b"GGUF" + name.encode())
    (preset := tmp_path / "my.toml").write_text('source = "model.gguf"\nprojector = "mmproj.gguf"')
    entry = models.obtain(str(preset)).entry()
    paths = [address.partition("?v=")[0] for address in (*entry["files"], *entry["projector"])]
    assert paths == ["models/model.gguf", "models/mmproj.gguf"]


def test_a_model_that_is_edited_in_place_gets_a_new_address(tmp_path, monkeypatch):
    monkeypatch.setenv("UNBRAID_CACHE", str(tmp_path / "cache"))
    path, addresses = tmp_path / "model.gguf", []
    for second, byte in enumerate((b"a", b"b", b"a")):
        path.write_bytes(b"GGUF" + bytes(20 << 20) + byte)
        os.utime(path, (second, second))
        addresses += models.obtain(str(path)).entry()["files"]
    assert addresses[0] == addresses[2] != addresses[1]


FILES = [
    "README.md",
    "mmproj-F16.gguf",
    "m-BF16.gguf",
    "m-F16.gguf",
    "m-UD-Q4_K_M.gguf",
    "m-Q4_K_M.gguf",
    "m.q4_k.gguf",
    "Q8_0/m-Q8_0-00002-of-00002.gguf",
    "Q8_0/m-Q8_0-00001-of-00002.gguf",
]


@pytest.mark.parametrize(
    ("choice", "files", "wanted"),
    [
        ("", FILES, "m-Q4_K_M.gguf"),
        (":q4_k_m", FILES, "m-Q4_K_M.gguf"),
        (":UD-Q4_K_M", FILES, "m-UD-Q4_K_M.gguf"),
        (":Q4_K", FILES, "m.q4_k.gguf"),
        (":F16", FILES, "m-F16.gguf"),
        (":m-BF16.gguf", FILES, "m-BF16.gguf"),
        ("", FILES[-3:], FILES[-1]),
        ("", FILES[:3], "m-BF16.gguf"),
    ],
)
def test_the_file_that_a_reference_means(choice, files, wanted):
    assert Reference.parse(f"hf:me/m{choice}").pick(files) == wanted


@pytest.mark.parametrize(
    ("text", "files", "cause"),
    [
        ("hf:me/m:Q2_K", FILES, r"no Q2_K file.*m-BF16\.gguf"),
        ("hf:me/m", FILES[:2], "no GGUF model"),
        ("hf:me/m:Q8_0", ["big-Q8_0.gguf", "small-Q8_0.gguf"], "several"),
        ("hf:m", FILES, "OWNER/REPOSITORY"),
        ("hf:../m", FILES, "OWNER/REPOSITORY"),
    ],
)
def test_a_reference_that_means_no_one_file(text, files, cause):
    with pytest.raises((LoadError, UsageError), match=cause):
        Reference.parse(text).pick(files)


def test_only_the_hubs_page_about_a_file_is_rewritten(monkeypatch):
    monkeypatch.delenv("HF_ENDPOINT", raising=False)
    file = Reference.parse("hf:me/m@refs/pr/1").url_of("a b.gguf")
    assert file == "https://huggingface.co/me/m/resolve/refs%2Fpr%2F1/a%20b.gguf"
    assert downloadable(file.replace("resolve", "blob")) == file
    for other in (f"{file}?download=true", "https://example.com/me/m/blob/main/m.gguf"):
        assert downloadable(other) == other


def test_a_site_gets_a_model_from_the_hub(tmp_path):
    (small := tmp_path / "small").write_bytes(b"GGUF" + bytes(99))
    files = dict.fromkeys((f"me/m/{name}" for name in FILES), small)
    code = """import sys
from unbraid._site.models import obtain
for model in map(obtain, sys.argv[1:]):
    print(model.name, [file.stat().st_size for file in model.files])"""
    with hub_with(tmp_path / "hub", files) as hub:
        words = ["hf:me/m:Q8_0", f"{hub.url}me/m/blob/main/m-F16.gguf"]
        settings = {"HF_ENDPOINT": hub.url[:-1], "HF_HOME": str(tmp_path), "NO_PROXY": "127.0.0.1"}
        command = [sys.executable, "-c", code, *words]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.stdout == "m-Q8_0 [103, 103]\nm-F16 [103]\n", done.stderr


def test_a_site_tries_a_busy_server_again_and_resumes_a_broken_download(tmp_path, monkeypatch):
    monkeypatch.setenv("UNBRAID_CACHE", str(tmp_path / "cache"))
    (tmp_path / "m.gguf").write_bytes(data := b"GGUF" + bytes(range(95)))
    with static_host(tmp_path) as host:
        host.failures = [(503,), (200, {"Content-Length": 99}, data[:40])]
        assert models.obtain(f"{host.url}m.gguf").files[0].read_bytes() == data
    assert [wanted for _, wanted in host.requests] == [None, None, "bytes=40-"]


@pytest.mark.parametrize(
    ("repository", "name", "change", "cause"),
    [
        (MINILM, "config.json", {"hidden_act": "relu"}, "hidden_act is 'relu'"),
        (MINILM, "1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "pooling"),
        (MINILM, "tokenizer.json", {"normalizer": {"lowercase": False}}, "lowercase"),
        (SMOLVLM, "config.json", {"vision_config": {"hidden_act": "silu"}}, "hidden_act"),
        (REPOSITORY, "config.json", {"model_type": "qwen3"}, "model_type is 'qwen3'"),
        (REPOSITORY, "config.json", {"rope_scaling": {"factor": 32}}, "rope_scaling is set"),
        (REPOSITORY, "config.json", {"head_dim": 128}, "head_dim"),
        (REPOSITORY, "config.json", {"vocab_size": 50_000}, "vocab_size"),
        (REPOSITORY, "tokenizer.json", {"pre_tokenizer": {"type": "Metaspace"}}, "splits text"),
        (REPOSITORY, "tokenizer_config.json", {"chat_template": None}, "chat_template"),
    ],
)
def test_conversion_refuses_other_models_before_the_weights_are_fetched(
    monkeypatch, tmp_path, repository, name, change, cause
):
    def download(repository, file):
        assert file.endswith(".json")
        if file != name:
            return published(repository, file)
        data = json.loads(Path(published(repository, file)).read_bytes())
        (tmp_path / "changed").write_text(json.dumps(data | change))
        return tmp_path / "changed"

    monkeypatch.setattr(files, "hf_hub_download", download)
    with pytest.raises(SetupError, match=cause):
        convert(repository, tmp_path / "model.gguf")
    assert not (tmp_path / "model.gguf").exists()
