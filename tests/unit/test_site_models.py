"""How a site gets its models: the fallback to conversion, and what conversion refuses."""

import json
from pathlib import Path

import pytest
from hosts import static_host
from huggingface_hub import hf_hub_download

from unbraid import presets
from unbraid._site import models
from unbraid._site import starter as converter
from unbraid._site.cache import SetupError

REPOSITORY = presets.smollm2_135m.convert_from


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


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("config.json", {"model_type": "qwen3"}, "model_type is 'qwen3'"),
        ("config.json", {"rope_scaling": {"factor": 32}}, "rope_scaling is set"),
        ("config.json", {"head_dim": 128}, "head_dim"),
        ("config.json", {"vocab_size": 50_000}, "vocab_size"),
        ("tokenizer.json", {"pre_tokenizer": {"type": "Metaspace"}}, "splits text"),
        ("tokenizer_config.json", {"chat_template": None}, "chat_template"),
    ],
)
def test_conversion_refuses_other_models_before_the_weights_are_fetched(
    monkeypatch, tmp_path, name, change, cause
):
    def download(repository, file):
        assert file.endswith(".json")
        data = json.loads(Path(hf_hub_download(repository, file)).read_bytes())
        (tmp_path / file).write_text(json.dumps(data | change if file == name else data))
        return tmp_path / file

    monkeypatch.setattr(converter, "hf_hub_download", download)
    with pytest.raises(SetupError, match=cause):
        converter.convert(REPOSITORY, tmp_path / "model.gguf")
    assert not (tmp_path / "model.gguf").exists()
