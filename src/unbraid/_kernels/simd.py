"""Vector operations that WebAssembly lacks."""

import math
from collections.abc import Callable, Sequence

from unbraid._kernels.wat import Function, Module, Value, load, op, typed

_ROUNDER = 1.5 * 2**23
"""Adding this to a small float rounds it to an integer, and leaves that in the low bits."""
_ROUNDER_BITS = 0x4B400000
_CACHE_LINE = 64
_LOWEST_EXPONENT = -87.0
_LN2_HIGH = 355 / 512
"""Few of its bits are set, so its product with a small integer is exact."""


def shuffle(first: Value, second: Value, *lanes: int) -> Value:
    """Pick lanes by number. Those of the second vector follow those of the first."""
    size = 16 // len(lanes)
    indices = " ".join(str(lane * size + byte) for lane in lanes for byte in range(size))
    return op(f"i8x16.shuffle {indices}", first, second).view(first.type)


def transpose(f: Function, rows: Sequence[Value]) -> list[Value]:
    """Transpose four vectors of four lanes."""
    a, b, c, d = map(f.let, rows)
    columns = []
    for lanes in ((0, 4, 1, 5), (2, 6, 3, 7)):
        upper, lower = f.let(shuffle(a, b, *lanes)), f.let(shuffle(c, d, *lanes))
        columns += [f.let(shuffle(upper, lower, *halves)) for halves in ((0, 2), (1, 3))]
    return columns


def fold(combine: Callable[[Value, Value], Value], values: Sequence[Value]) -> Value:
    """Combine values as a balanced tree, whose branches the processor can overlap."""
    if len(values) == 1:
        return values[0]
    middle = len(values) // 2
    return combine(fold(combine, values[:middle]), fold(combine, values[middle:]))


def across(f: Function, combine: Callable[[Value, Value], Value], value: Value) -> Value:
    """Combine the four lanes of a vector. Every lane has the result."""
    value = f.let(value)
    for lanes in ((2, 3, 0, 1), (1, 0, 3, 2)):
        value = f.let(combine(value, shuffle(value, value, *lanes)))
    return value


def larger(first: Value, second: Value) -> Value:
    """The maximum, by the quick instruction that ignores a NaN in the second operand."""
    return first.apply("pmax", second)


def splat(address: Value, offset: int = 0) -> Value:
    """The four bytes at an address, in every lane."""
    return load("f32x4", address, offset, "load32_splat")


def prefetch(f: Function, start: Value, size: Value, spare: Value) -> None:
    """Bring memory into the processor's cache. Four bytes at `spare` are overwritten.

    WebAssembly has no instruction for it. This short loop keeps many reads in flight, where a
    kernel would wait for each in turn. What it reads is stored, so that no compiler drops it.
    """
    start, seen = f.let(start), f.let(typed(0, "i32"))
    with f.count(start, start + size, _CACHE_LINE) as line:
        f.set(seen, seen | load("i32", line, 0, "load8_u"))
    f.store(spare, seen)


def to_float(integers: Value) -> Value:
    """Convert signed integers."""
    return op("f32x4.convert_i32x4_s", integers)


def to_integer(floats: Value) -> Value:
    """Round floats of less than 2**22. WebAssembly's own conversion is slow on x86."""
    return (floats + _ROUNDER).view("i32x4") - _ROUNDER_BITS


def from_half(words: Value) -> Value:
    """Convert the finite f16 in the upper half of each lane."""
    return _rebias(words.view("i32x4").shift("shr_s", 3))


def _rebias(aligned: Value) -> Value:
    """A sign-extended f16, with its fraction where an f32 has it, as that f32."""
    return (aligned & 0x8FFFE000).view("f32x4") * 2.0**112


def from_small_half(f: Function, words: Value) -> Value:
    """As `from_half`, without passing through subnormal floats, which Intel's cores take slowly.

    The scales of quantised weights are often subnormal as f16.
    """
    words = f.let(words.view("i32x4"))
    as_normal = f.let((((words >> 3) & 0x0FFFE000) + (112 << 23)).view("f32x4"))
    return as_normal.apply("pmin", as_normal + as_normal - 2.0**-14) | words & 0x80000000


def load_halves(address: Value, offset: int = 0) -> Value:
    """Four f16 from memory."""
    return _rebias(load("i32x4", address, offset, "load16x4_s") << 13)


def to_half(f: Function, floats: Value) -> Value:
    """The nearest f16, in the lower half of each lane. What is too large becomes infinite."""
    floats = f.let(floats)
    size = f.let(floats.apply("abs").apply("pmin", 2.0**16))
    # Adding this rounds to the last place of an f16 of that size, and counts such places.
    power = f.let(larger(size, typed(2.0**-14, "f32x4")).view("i32x4") & 0x7F800000)
    rounder = f.let((power + (13 << 23)).view("f32x4"))
    places = (size + rounder).view("i32x4") - rounder.view("i32x4")
    half = (power >> 13) - (113 << 10) + places
    kept = op("v128.bitselect", half, typed(0x7E00, "i32x4"), floats.eq(floats)).view("i32x4")
    return kept | (floats.view("i32x4") >> 16) & 0x8000


def exp(module: Module, f: Function, x: Value) -> Value:
    """e**x for x up to 0, to a few units in the last place. It is exactly 0 below -87."""
    x = f.let(x)
    bounded = f.let(larger(x, typed(_LOWEST_EXPONENT, "f32x4")))
    rounded = f.let(module.multiply_add(bounded, 1 / math.log(2), _ROUNDER))
    twos = f.let(rounded - _ROUNDER)
    rest = module.multiply_add(twos, -_LN2_HIGH, bounded)
    rest = f.let(module.multiply_add(twos, _LN2_HIGH - math.log(2), rest))
    series = typed(1 / math.factorial(6), "f32x4")
    for degree in reversed(range(6)):
        series = module.multiply_add(series, rest, 1 / math.factorial(degree))
    power = ((rounded.view("i32x4") << 23) + (127 << 23)).view("f32x4")
    return (series * power).apply("andnot", x < _LOWEST_EXPONENT)


def times_sigmoid(module: Module, f: Function, value: Value, gate: Value) -> Value:
    """value / (1 + e**-gate), which cannot overflow on the way."""
    gate = f.let(gate)
    small = f.let(exp(module, f, gate.apply("abs").apply("neg")))
    return value * op("v128.bitselect", small, typed(1, "f32x4"), gate < 0) / (small + 1)
