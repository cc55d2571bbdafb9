"""Operations that make each row of a result from the same row of their operands.

An encoder of text or images spends about a fifth of its time in ggml's versions of these.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from unbraid._kernels import ggml, simd
from unbraid._kernels.ggml import Tensor, Thread
from unbraid._kernels.wat import Function, Module, Value, every, load, op, typed

STEP = 16
"""A row's length must be a multiple of this."""
_OFFSETS = range(0, 4 * STEP, 16)
_GELU = 8
"""Its number in `ggml_unary_op`."""


@dataclass(frozen=True)
class _Row:
    """One row's work, as the function that does it sees it."""

    module: Module
    f: Function
    result: Tensor
    target: Value
    sources: list[Value]

    @contextmanager
    def steps(self) -> Iterator[Value]:
        """Run the block with the place of each `STEP` floats, in bytes."""
        with self.f.count(0, self.result.shape[0] * 4, 4 * STEP) as at:
            yield at

    def write(self, formula: Callable[..., Value]) -> None:
        """Fill the row. The formula gets four floats of each source."""
        with self.steps() as at:
            for offset in _OFFSETS:
                floats = [self.f.let(load("f32x4", row + at, offset)) for row in self.sources]
                self.f.store(self.target + at, formula(*floats), offset)

    def mean(self, formula: Callable[[Value], Value]) -> Value:
        """The mean of a formula over the first source, in every lane."""
        f = self.f
        totals = [f.let(typed(0, "f32x4")) for _ in _OFFSETS]
        with self.steps() as at:
            for total, offset in zip(totals, _OFFSETS, strict=True):
                f.set(total, total + formula(f.let(load("f32x4", self.sources[0] + at, offset))))
        length = simd.to_float(op("i32x4.splat", ggml.to_int(f, self.result.shape[0])))
        return f.let(simd.across(f, Value.__add__, simd.fold(Value.__add__, totals)) / length)


def _normalise(row: _Row) -> None:
    mean = row.mean(lambda x: x)
    variance = row.mean(lambda x: (x - mean) * (x - mean))
    epsilon = op("f32x4.splat", row.result.option(0, "f32"))
    scale = row.f.let(typed(1, "f32x4") / (variance + epsilon).apply("sqrt"))
    row.write(lambda x: (x - mean) * scale)


def _gelu(row: _Row) -> None:
    """The form with tanh, as in ggml. (1 + tanh(y)) / 2 is the sigmoid of 2y."""
    module, factor = row.module, 2 * math.sqrt(2 / math.pi)

    def gelu(x: Value) -> Value:
        gate = x * module.multiply_add(x * x, 0.044715 * factor, factor)
        return simd.times_sigmoid(module, row.f, x, gate)

    row.write(gelu)


def _copy_as_halves(row: _Row) -> None:
    with row.steps() as at:
        for offset in _OFFSETS[::2]:
            fours = (load("f32x4", row.sources[0] + at, offset + part) for part in (0, 16))
            halves = op("i16x8.narrow_i32x4_u", *(simd.to_half(row.f, four) for four in fours))
            row.f.store(row.target + (at >> 1), halves, offset // 2)


@dataclass(frozen=True)
class Operation:
    """One of ggml's operations on rows of f32. A second operand's rows may repeat."""

    name: str
    number: int
    """Its number in `ggml_op`."""
    write_row: Callable[[_Row], None]
    operands: int = 1
    applies: Callable[[Tensor], Value] = Tensor.has_float_rows
    """What must hold of the result."""

    def define(self, module: Module) -> str:
        """Write a function of (params, result) that says whether it has computed the result."""
        f = module.function(self.name, module.word, module.word, result="i32")
        thread, result = Thread(f, f.parameters[0]), Tensor(f, f.parameters[1])
        first, *others = sources = [result.source(index) for index in range(self.operands)]
        plain = every(
            self.applies(result),
            (result.shape[0] % STEP).eq(0),
            *(source.has_float_rows() & source.shape[0].eq(result.shape[0]) for source in sources),
            *(first.shape[axis].eq(result.shape[axis]) for axis in (1, 2, 3)),
        )
        with f.when(plain):
            sizes = [f.let(size) for size in result.shape[1:]]
            with thread.share(sizes[0] * sizes[1] * sizes[2]) as number:
                matrix = f.let(number // sizes[0])
                at = [f.let(n) for n in (number % sizes[0], matrix % sizes[1], matrix // sizes[1])]
                repeated = (one.row(*map(Value.__mod__, at, one.shape[1:])) for one in others)
                rows = result.row(*at), first.row(*at), *repeated
                f.do(f.call(self._define_row(module), result.address, *rows))
            f.leave(1)
        f.leave(0)
        return f.name

    def _define_row(self, module: Module) -> str:
        """An engine optimises a function between its calls, so each row is a call."""
        f = module.routine(f"{self.name} row", 2 + self.operands)
        result, target, *sources = f.parameters
        self.write_row(_Row(module, f, Tensor(f, result), target, sources))
        return f.name


def _is_gelu(result: Tensor) -> Value:
    return result.has_float_rows() & result.option(0).eq(_GELU)


def _has_half_rows(result: Tensor) -> Value:
    return result.type.eq(ggml.F16) & result.strides[0].eq(2)


OPERATIONS = (
    Operation("addition", 2, lambda row: row.write(Value.__add__), operands=2),
    Operation("multiplication", 7, lambda row: row.write(Value.__mul__), operands=2),
    Operation("layer normalisation", 24, _normalise),
    Operation("copy to f16", 34, _copy_as_halves, applies=_has_half_rows),
    Operation("GELU", 92, _gelu, applies=_is_gelu),
)
