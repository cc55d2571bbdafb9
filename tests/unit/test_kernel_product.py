"""The matrix product, against the gguf package's dequantisation and NumPy."""

import gguf
import numpy as np
import pytest
from kernel_host import BUILDS, PARAMS, Host

from unbraid._kernels import product
from unbraid._kernels.weights import TYPES

NAMES = [type.name for type in TYPES]
# Where a block has its f16 scales.
SCALES = {"Q3_K": [108], "Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208]}
EXTREME_SCALES = [0, 6e-8, -6e-8, 6.1e-5, 6.2e-5, -1, 65504, -65504]


def random_weights(random, name, shape, scales=None, fill=None):
    """Weights as ggml stores them. Random bytes reach codes that a quantiser seldom writes."""
    if name in ("F16", "F32"):
        values = random.normal(size=shape) if scales is None else random.choice(scales, shape)
        return values.astype(name.replace("F", "float"))
    length, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]]
    blocks = random.integers(0, 256, (*shape[:-1], shape[-1] // length, size), np.uint8)
    blocks[...] = blocks if fill is None else fill
    for at in SCALES.get(name, [0]):
        each = (*blocks.shape[:-1], 1)
        values = random.normal(size=each) / 100 if scales is None else random.choice(scales, each)
        blocks[..., at : at + 2] = values.astype(np.float16).view(np.uint8)
    return blocks.reshape(*shape[:-1], -1)


def multiply(host, name, weights, activations, *, gaps=(0, 0, 0), options=(), **threads):
    type = gguf.GGMLQuantizationType[name]
    block = gguf.GGML_QUANT_SIZES[type] if weights.dtype == np.uint8 else (1, None)
    sources = [
        host.tensor(host.array(weights, gaps), type, block=block),
        host.tensor(host.array(activations, gaps), int(activations.dtype == np.float16)),
    ]
    shape = (*activations.shape[:-1], weights.shape[-2])
    output = host.array(np.full(shape, np.nan, np.float32), gaps)
    result = host.tensor(output, sources=sources, options=options)
    host.call(product.NAME, PARAMS, result, output=output, **threads)
    return output


def assert_right(output, name, weights, activations):
    """The only error may be the rounding of floats."""
    exact = gguf.dequantize(weights, gguf.GGMLQuantizationType[name]).astype(np.float64)
    for axis in range(exact.ndim - 2):
        exact = exact.repeat(activations.shape[axis] // exact.shape[axis], axis)
    exact = exact.swapaxes(-1, -2)
    peaks = abs(activations).reshape(-1, 32).max(1).repeat(32).reshape(activations.shape)
    peaks = peaks.astype(np.float64)
    allowed = 1e-5 * peaks @ abs(exact)
    assert (abs(output - activations @ exact) <= allowed).all()


def lossless(random, shape, build, name):
    """Activations that quantise exactly, so that one wrong weight shows."""
    largest = 127 if BUILDS[build][1] and name != "Q8_0" else 2047
    codes = random.integers(-largest, largest + 1, (np.prod(shape) // 32, 32))
    codes[np.arange(len(codes)), random.integers(0, 32, len(codes))] = largest
    return (codes * random.normal(size=(len(codes), 1))).reshape(shape).astype(np.float32)


def block_length(name):
    return 256 if name.endswith("K") else 32


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("name", NAMES)
class TestEachType:
    def test_odd_sizes_strides_and_threads(self, build, name):
        host, random = Host(build), np.random.default_rng(NAMES.index(name))
        for threads, columns in enumerate((1, 2, 3, 4, 5, 7, 131, 14), 1):
            rows, length = random.integers(12, 150), block_length(name) * random.integers(1, 4)
            matrices = random.integers(1, 3, 2) if columns < 100 else np.ones(2, int)
            weights = random_weights(random, name, (*matrices, rows, length))
            outer = matrices * random.integers(1, 3, 2)
            activations = lossless(random, (*outer, columns, length), build, name)
            sharing = {"threads": threads, "quickest": random.integers(threads)}
            gaps = random.integers(0, 9, 3) * 4
            output = multiply(host, name, weights, activations, gaps=gaps, **sharing)
            assert_right(output, name, weights, activations)
        assert not host.stock_calls

    @pytest.mark.parametrize("columns", [1, 5])
    def test_extreme_scales_and_codes(self, build, name, columns):
        host, random = Host(build), np.random.default_rng(columns)
        shape = (24, block_length(name))
        for size in (1e-20, 1, 1e15):
            weights = random_weights(random, name, shape, EXTREME_SCALES)
            activations = lossless(random, (columns, shape[1]), build, name) * np.float32(size)
            assert_right(multiply(host, name, weights, activations), name, weights, activations)
        # The largest sums that the integer lanes can be asked to hold, and zeros.
        for fill, value in ((0xFF, 3), (0xFF, -3), (0x80, 3), (0x80, -3), (0x7F, 3), (0xFF, 0)):
            weights = random_weights(random, name, shape, fill=fill)
            activations = np.full((columns, shape[1]), value, np.float32)
            assert_right(multiply(host, name, weights, activations), name, weights, activations)

    def test_activations_lose_no_more_than_with_ggmls_q8_0(self, build, name):
        random = np.random.default_rng(0)
        weights = random_weights(random, name, (24, 512))
        activations = random.standard_t(3, (6, 512)).astype(np.float32)
        output = multiply(Host(build), name, weights, activations)
        q8_0 = gguf.GGMLQuantizationType.Q8_0
        rounded = gguf.dequantize(gguf.quantize(activations, q8_0), q8_0)
        exact = gguf.dequantize(weights, gguf.GGMLQuantizationType[name]).T
        stock_error = np.linalg.norm((rounded - activations) @ exact)
        assert np.linalg.norm(output - activations @ exact) < 1.05 * stock_error


@pytest.mark.parametrize("name", ["F32", "Q8_0", "Q6_K"])
def test_the_longest_rows_and_a_large_batch_stay_within_scratch_memory(name):
    random = np.random.default_rng(0)
    weights = random_weights(random, name, (13, product.LONGEST_ROW))
    activations = lossless(random, (45, product.LONGEST_ROW), "usual", name)
    assert_right(multiply(Host("usual"), name, weights, activations), name, weights, activations)


@pytest.mark.parametrize("build", ["usual", "compat"])
@pytest.mark.parametrize(
    ("name", "rows", "length", "activation_type", "options"),
    [
        ("Q4_1", 16, 64, np.float32, ()),
        ("Q8_0", 3, 64, np.float32, ()),
        ("F32", 16, 40, np.float32, ()),
        ("Q8_0", 16, product.LONGEST_ROW + 32, np.float32, ()),
        ("F16", 16, 64, np.float16, ()),
        ("F32", 64, 64, np.float32, (0, 1)),
    ],
    ids=["type", "few rows", "odd length", "long rows", "f16 activations", "Hadamard hint"],
)
def test_anything_else_goes_to_the_stock_function(
    build, name, rows, length, activation_type, options
):
    host, random = Host(build), np.random.default_rng(0)
    weights = random_weights(random, name, (rows, length))
    output = multiply(host, name, weights, np.ones((2, length), activation_type), options=options)
    assert np.isnan(output).all()
    assert [call[:2] for call in host.stock_calls] == [(product.NAME, PARAMS)]
