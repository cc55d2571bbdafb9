"""Softmax and SwiGLU, for which ggml calls `expf` on one number at a time."""

from unbraid._kernels import ggml, simd
from unbraid._kernels.wat import Function, Module, Value, load, op, typed

SOFTMAX = "ggml_vec_soft_max_f32"
SWIGLU = "ggml_vec_swiglu_f32"


def _whole_vectors(f: Function, count: Value) -> Value:
    """The bytes that fill whole vectors. The last few numbers go to the stock function."""
    return f.let(ggml.to_word(f, count & -4) * 4)


def define_softmax(module: Module) -> None:
    """Write the function that stores exp(source - highest) in target, and returns its sum."""
    f = module.function(SOFTMAX, "i32", module.word, module.word, "f32", result="f64")
    count, target, source, highest = f.parameters
    size, total = _whole_vectors(f, count), f.let(typed(0, "f64x2"))
    shift = f.let(op("f32x4.splat", highest))
    with f.count(0, size, 16) as at:
        weights = f.let(simd.exp(module, f, load("f32x4", source + at) - shift))
        f.store(target + at, weights)
        pairs = weights + simd.shuffle(weights, weights, 1, 0)
        f.set(total, total + op("f64x2.promote_low_f32x4", pairs))
    rest = f.call(
        f"stock {SOFTMAX}", count & 3, target + size, source + size, highest, result="f64"
    )
    f.leave(rest + op("f64x2.extract_lane 0", total) + op("f64x2.extract_lane 1", total))


def define_swiglu(module: Module) -> None:
    """Write the function that stores gate * sigmoid(gate) * up in target."""
    f = module.function(SWIGLU, "i32", module.word, module.word, module.word)
    count, target, gates, ups = f.parameters
    size = _whole_vectors(f, count)
    with f.count(0, size, 16) as at:
        gate = f.let(load("f32x4", gates + at))
        f.store(target + at, simd.times_sigmoid(module, f, gate, gate) * load("f32x4", ups + at))
    f.do(f.call(f"stock {SWIGLU}", count & 3, target + size, gates + size, ups + size))
