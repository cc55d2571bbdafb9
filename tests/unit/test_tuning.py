"""The GGUF header, and the settings that follow from a model's shape."""

from dataclasses import replace

import pytest

from unbraid import LoadError, presets
from unbraid._models import tuning
from unbraid._models.gguf import read_header


def test_the_cache_is_chosen_from_the_models_shape(starter):
    header = read_header(starter.read_bytes(), "starter")
    assert (header.eos_token, header.cache_values) == ("<|im_end|>", 30 * 3 * 128)
    assert "<|im_start|>" in header.control_tokens
    assert tuning.settings(header, 10**8, 4096, 2, on_gpu=False)["cache_type_k"] == "f32"
    wide = replace(header, cache_values=28 * 8 * 256)
    assert tuning.settings(wide, 10**9, 4096, 2, on_gpu=False)["cache_type_k"] == "q8_0"
    assert "cache_type_k" not in tuning.settings(wide, 10**9, 4096, 2, on_gpu=True)
    with pytest.raises(LoadError, match="smaller context"):
        tuning.settings(wide, 10**9, 100_000, 2, on_gpu=False)


def test_a_file_over_2_gb_needs_the_64_bit_build():
    machine, sizes = tuning.Machine(2, True, True, ""), [presets.gemma4_e2b.size]
    tuning.check_fits("Gemma", sizes, machine, on_gpu=False)
    with pytest.raises(LoadError, match="too big for this browser"):
        tuning.check_fits("Gemma", sizes, replace(machine, wide=False), on_gpu=False)
