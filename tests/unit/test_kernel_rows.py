"""The operations on rows, against NumPy."""

import numpy as np
import pytest
from kernel_host import BUILDS, Host

# From ggml_op, ggml_unary_op and ggml_type.
ADD, MUL, NORM, CPY, UNARY = 2, 7, 24, 34, 92
GELU, SILU = 8, 10
TYPES = {"float32": 0, "float16": 1}
SHAPE = (2, 3, 4, 48)


def compute(host, operation, *operands, options=(), output=None, threads=3):
    """Whether the kernel took the node, and the output. Rows have gaps between them."""
    arrays = [host.array(one, (4, 8, 12)) for one in operands]
    output = arrays[0] if output is None else host.array(output, (8, 0, 4))
    sources = [host.tensor(one, TYPES[one.dtype.name]) for one in arrays]
    node = host.tensor(
        output, TYPES[output.dtype.name], operation=operation, options=options, sources=sources
    )
    return host.call("node", node, output=output, threads=threads), output


def floats(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@pytest.fixture(params=BUILDS)
def host(request):
    return Host(request.param)


@pytest.mark.parametrize(("operation", "formula"), [(ADD, np.add), (MUL, np.multiply)])
def test_arithmetic_in_place_with_rows_that_repeat(host, operation, formula):
    for threads, rows in ((1, (1, 1, 1)), (2, (2, 3, 4)), (5, (1, 3, 2)), (30, (2, 1, 4))):
        first, second = floats(SHAPE), floats((*rows, SHAPE[3]), seed=1)
        done, output = compute(host, operation, first, second, threads=threads)
        repeated = np.tile(second, np.array(SHAPE) // second.shape)
        assert done and np.array_equal(output, formula(first, repeated))


@pytest.mark.parametrize("epsilon", [1e-12, 0.5])
def test_layer_normalisation(host, epsilon):
    values = floats(SHAPE) * floats((*SHAPE[:3], 1), seed=1) ** 2 + np.float32(0.01)
    values[0, 0, 0], values[0, 0, 1] = 0, floats(48) + 100
    done, output = compute(host, NORM, values, options=(epsilon,))
    centred = values - values.mean(-1, np.float64, keepdims=True)
    expected = centred / np.sqrt((centred**2).mean(-1, keepdims=True) + epsilon)
    assert done
    np.testing.assert_allclose(output, expected, atol=1e-4, equal_nan=False)


def test_gelu(host):
    values = floats(SHAPE) * 4
    values[0, 0, 0, :7] = [0, 1e-30, -1e-30, 1e4, -1e4, 1e30, -1e30]
    done, output = compute(host, UNARY, values, options=(GELU,))
    x = values.astype(np.float64)
    expected = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    assert done
    np.testing.assert_allclose(output, expected, rtol=1e-6, atol=1e-7, equal_nan=False)


def test_a_copy_to_f16_rounds_every_tie_as_numpy_does(host):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(2**16))) / 2
    near = [np.nextafter(ties, np.float32(side)) for side in (0, np.inf)]
    unusual = np.float32([1e-40, 1e-9, 1e5, 1e38, np.inf, np.nan, 2**16, 2**17])
    values = np.concatenate([halves, ties, *near, unusual])
    values = np.append(values, -values).reshape(1, 1, -1, 16)
    done, output = compute(host, CPY, values, output=np.zeros(values.shape, np.float16))
    with np.errstate(over="ignore"):
        assert done and output.tobytes() == values.astype(np.float16).tobytes()


@pytest.mark.parametrize(
    ("operation", "operands", "settings"),
    [
        (ADD, [floats((2, 24)), floats((2, 24))], {}),
        (MUL, [floats((2, 32)), floats((2, 16))], {}),
        (ADD, [floats((2, 32)), floats((2, 32)).astype(np.float16)], {}),
        (UNARY, [floats((2, 32))], {"options": (SILU,)}),
        (CPY, [floats((2, 32))], {"output": floats((2, 32), seed=1)}),
        (CPY, [floats((6, 32))], {"output": np.zeros((2, 3, 32), np.float16)}),
    ],
    ids=["odd length", "short operand", "f16 operand", "other function", "f32 copy", "new shape"],
)
def test_anything_else_is_left_to_ggml(operation, operands, settings):
    done, output = compute(Host("usual"), operation, *operands, **settings)
    assert not done and np.array_equal(output, settings.get("output", operands[0]))
