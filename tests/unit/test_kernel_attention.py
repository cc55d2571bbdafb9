"""Flash attention, softmax and SwiGLU, against NumPy."""

import gguf
import numpy as np
import pytest
from kernel_host import BUILDS, Host

from unbraid._kernels import activations
from unbraid._kernels.replacements import FLASH_ATTENTION

F16, I32 = gguf.GGMLQuantizationType.F16, gguf.GGMLQuantizationType.I32


def cache_tensor(host, values, name):
    """Cells by heads by size, seen as llama.cpp shows it to the kernel. Also what it now holds."""
    type = gguf.GGMLQuantizationType[name]
    stored = gguf.quantize(values.astype(np.float32), type)
    block = gguf.GGML_QUANT_SIZES[type] if stored.dtype == np.uint8 else (1, None)
    tensor = host.tensor(host.array(stored).swapaxes(0, 1), type, block=block)
    return tensor, gguf.dequantize(stored, type).astype(np.float64)


def attend(host, queries, keys, values, mask, cells, types, options=(0.125,), sinks=0, **threads):
    """The kernel's answer, its output, and NumPy's."""
    key_tensor, keys = cache_tensor(host, keys, types[0])
    value_tensor, values = cache_tensor(host, values, types[1])
    sources = [
        host.tensor(host.array(queries.astype(np.float32), (8, 4)).swapaxes(0, 1)),
        key_tensor,
        value_tensor,
        0 if mask is None else host.tensor(host.array(mask), F16),
        sinks,
        0 if cells is None else host.tensor(host.array(cells.astype(np.int32)), I32),
    ]
    output = host.array(np.full((*queries.shape[:2], values.shape[2]), np.nan, np.float32))
    node = host.tensor(output, operation=FLASH_ATTENTION, options=options, sources=sources)
    done = host.call("node", node, output=output, **threads)

    cells = np.arange(len(keys)) if cells is None else cells
    group = queries.shape[1] // keys.shape[1]
    keys, values = (cache[cells].repeat(group, 1) for cache in (keys, values))
    scores = np.einsum("thd,khd->htk", queries, keys) * options[0] + (0 if mask is None else mask)
    scores[..., cells < 0] = -np.inf
    weights = np.exp(scores - np.maximum(scores.max(-1, keepdims=True), -1e30))
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-30)
    return done, output, np.einsum("htk,khd->thd", weights, values)


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("types", [("F16", "F16"), ("Q8_0", "Q8_0"), ("Q8_0", "F16")])
def test_attention(build, types):
    host, random = Host(build), np.random.default_rng(len("".join(types)))
    sizes = (
        [(64, 64), (32, 96), (128, 128), (512, 512)] if "Q8_0" in types else [(16, 80), (64, 64)]
    )
    for threads, tokens in enumerate((1, 1, 2, 3, 70, 5, 1, 9), 1):
        key_size, value_size = sizes[threads % len(sizes)]
        kv_heads, group, count = random.integers(1, (4, 5, 200))
        queries = random.normal(size=(tokens, kv_heads * group, key_size))
        queries *= random.choice([1e-3, 1, 20])
        keys = random.normal(size=(count + 9, kv_heads, key_size))
        values = random.normal(size=(count + 9, kv_heads, value_size))
        cells = None if threads % 3 == 0 else random.permutation(count + 9)[:count] - 1
        length = len(keys if cells is None else cells)
        # A sliding window with biases. Some queries see no key at all.
        ends = random.integers(0, length + 1, (tokens, 1))
        visible = (np.arange(length) < ends) & (np.arange(length) >= ends - 90)
        mask = np.where(visible, random.normal(size=visible.shape), -np.inf).astype(np.float16)
        mask = None if threads % 4 == 0 else mask
        sharing = {"threads": threads, "quickest": random.integers(threads)}
        done, output, expected = attend(host, queries, keys, values, mask, cells, types, **sharing)
        assert done
        np.testing.assert_allclose(output, expected, atol=2e-4, equal_nan=False)


@pytest.mark.parametrize(
    "unusual",
    [
        {"options": (1.0, 8.0)},
        {"options": (1.0, 0.0, 50.0)},
        {"sinks": 64},
        {"types": ("Q4_0", "F16")},
        {"size": 72},
        {"size": 576},
    ],
    ids=["ALiBi", "capped scores", "sinks", "cache type", "odd head", "large head"],
)
def test_other_attention_is_left_to_ggml(unusual):
    settings = {"types": ("F16", "F16"), "size": 64} | unusual
    ones = np.ones((4, 2, settings.pop("size")))
    done, output, _ = attend(Host("usual"), ones, ones, ones, None, None, **settings)
    assert not done and np.isnan(output).all()


def test_other_nodes_are_left_to_ggml():
    host = Host("usual")
    output = host.array(np.zeros(4, np.float32))
    assert not host.call("node", host.tensor(output, operation=6), output=output)


def spread(count):
    numbers = np.random.default_rng(count).normal(size=count) * 10
    numbers[:6] = [0, 86, -86, 1e4, -1e4, 1e-30]
    return numbers.astype(np.float32)


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("count", [8, 11, 1001])
class TestActivations:
    def test_softmax(self, build, count):
        host, whole = Host(build), count // 4 * 4
        source = host.array(np.float32(3) - abs(spread(count)))
        source[6] = -np.inf
        output = host.array(np.zeros(count, np.float32))
        places = [host.address(one) for one in (output, source)]
        total = host.call(activations.SOFTMAX, count, *places, 3.0, output=output[:whole])
        expected = np.exp((source[:whole] - 3).astype(np.float64))
        np.testing.assert_allclose(output[:whole], expected, rtol=1e-6, atol=1e-37)
        assert output[6] == 0 and total == pytest.approx(expected.sum(), rel=1e-6)
        rest = [place + 4 * whole for place in places]
        assert host.stock_calls == [(activations.SOFTMAX, count % 4, *rest, 3.0)]

    def test_swiglu(self, build, count):
        host, whole = Host(build), count // 4 * 4
        output, gate, up = map(host.array, (spread(count) * 0, spread(count), spread(count)[::-1]))
        places = [host.address(one) for one in (output, gate, up)]
        host.call(activations.SWIGLU, count, *places, output=output[:whole])
        expected = gate * np.exp(-np.logaddexp(0, -gate.astype(np.float64))) * up
        np.testing.assert_allclose(output[:whole], expected[:whole], rtol=1e-6, atol=1e-37)
        rest = [place + 4 * whole for place in places]
        assert host.stock_calls == [(activations.SWIGLU, count % 4, *rest)]
