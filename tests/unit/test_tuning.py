"""The GGUF header, and the settings that follow from a model's shape."""

from dataclasses import replace

import gguf
import pytest

from unbraid import LoadError, presets
from unbraid._models import tuning
from unbraid._models.cache_shape import CacheShape, cache_shape
from unbraid._models.gguf import BITS_PER_WEIGHT, read_header

GB = 10**9
WIDE = CacheShape(per_token=24 * 32 * 128, head_sizes=frozenset([64]))


def shape(architecture, **fields):
    named = {f"{architecture}.{name.replace('__', '.')}": value for name, value in fields.items()}
    return cache_shape({"general.architecture": architecture, **named})


def cache_type(cache, context, size):
    return tuning.cpu_settings(cache, context, 2, size=size, batch=32)["cache_type_k"]


def test_the_starters_header(starter):
    header = read_header(starter.read_bytes(), "starter")
    assert header.eos_token == "<|im_end|>" and "<|im_start|>" in header.control_tokens
    assert header.cache == CacheShape(per_token=30 * 3 * 128, head_sizes=frozenset([64]))
    assert header.size == starter.stat().st_size
    assert header.layer_weights == 30 * 576 * (2 * 576 + 2 * 192 + 3 * 1536 + 2)


def test_the_sizes_of_the_tensor_types():
    for number, bits in BITS_PER_WEIGHT.items():
        weights, size = gguf.GGML_QUANT_SIZES[number]
        assert bits == 8 * size / weights


def test_shared_and_sliding_layers_are_counted_as_gemma_4_has_them():
    gemma = shape(
        "gemma4",
        block_count=35,
        attention__head_count=8,
        attention__head_count_kv=1,
        attention__key_length=512,
        attention__key_length_swa=256,
        attention__value_length_swa=256,
        attention__shared_kv_layers=20,
        attention__sliding_window=512,
        attention__sliding_window_pattern=(True, True, True, True, False) * 7,
    )
    assert gemma == CacheShape(3 * 1024, 12 * 512, 512, 0, frozenset([256, 512]))
    assert tuning.cache_bytes(gemma, "f16", 8192, 32) == 2 * (3 * 1024 * 8192 + 12 * 512 * 768)


def test_a_window_without_a_known_pattern_counts_in_full():
    fields = {"block_count": 6, "embedding_length": 64, "attention__head_count": 1}
    assert shape("phi3", attention__sliding_window=16, **fields).per_token == 6 * 128
    assert shape("gemma3", attention__sliding_window=16, **fields).per_token == 128


def test_recurrent_layers_and_their_checkpoints_count_towards_the_limit():
    qwen = shape(
        "qwen35",
        block_count=24,
        full_attention_interval=4,
        attention__head_count=8,
        attention__head_count_kv=2,
        attention__key_length=256,
        ssm__conv_kernel=4,
        ssm__inner_size=2048,
        ssm__state_size=128,
        ssm__group_count=16,
    )
    assert (qwen.per_token, qwen.recurrent) == (6 * 1024, 18 * (2048 * 128 + 3 * 6144))
    assert tuning.checkpoints(qwen) == 13
    assert cache_type(qwen, 256, tuning.MEMORY - 300_000_000) == "f16"
    with pytest.raises(LoadError, match="smaller context"):
        cache_type(qwen, 256, tuning.MEMORY - 200_000_000)


def test_the_cache_is_f16_unless_memory_is_short():
    assert cache_type(WIDE, 4096, GB) == "f16"
    assert cache_type(WIDE, 8192, GB) == cache_type(WIDE, 4096, 33 * GB // 10) == "q8_0"
    assert cache_type(replace(WIDE, head_sizes=frozenset([80])), 8192, GB) == "f16"
    assert "cache_type_k" not in tuning.gpu_settings(WIDE, 4096, 2)
    with pytest.raises(LoadError, match="smaller context"):
        cache_type(WIDE, 100_000, GB)


@pytest.mark.parametrize(
    ("wide", "relaxed_simd", "ours", "stock"),
    [
        (True, True, None, "stock"),
        (True, False, "baseline", "stock"),
        (False, True, "wasm32", None),
        (False, False, "wasm32", None),
    ],
)
def test_each_browser_gets_a_binary_that_it_can_run(wide, relaxed_simd, ours, stock):
    machine = tuning.Machine(2, True, wide, "", relaxed_simd)
    assert (machine.patch("unbraid"), machine.patch("stock")) == (ours, stock)


def test_a_file_over_2_gb_needs_the_64_bit_build():
    machine, sizes = tuning.Machine(2, True, True, ""), [presets.gemma4_e2b.size]
    tuning.check_fits("Gemma", sizes, machine, on_gpu=False)
    with pytest.raises(LoadError, match="too big for this browser"):
        tuning.check_fits("Gemma", sizes, replace(machine, wide=False), on_gpu=False)
