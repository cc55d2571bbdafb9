"""The three ways to multiply weights by activations: as floats, as bytes and as 16-bit integers.

Activations are packed in records of 32. A lane of weights meets four bytes of a record at a time,
copied into every lane.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from unbraid._kernels import simd
from unbraid._kernels.wat import Function, Module, Value, op, typed
from unbraid._kernels.weights import WeightType

RECORD_LENGTH = 32
_SMALLEST_PEAK = 1e-30
_SUMS = {(0, 32): 4, (0, 16): 8, (16, 16): 12}
"""Where the sums of a record's activations are after its scale, by their start and length."""

Totals = list[list[Value]]
"""A variable of four rows' sums, for each column and each strip."""
Records = Sequence[tuple[Value, int]]
"""Where each column's record is: an address and an offset."""


@dataclass(frozen=True)
class Strip:
    """A group of weights of four rows, as the operands of a dot instruction."""

    operands: Sequence[Value]
    scale: Value | None = None
    bias: Value | None = None


class Dot(ABC):
    """A way to multiply."""

    name: str
    item_bytes: int
    """The size of one activation in a record."""
    record_bytes: int

    def __init__(self, module: Module) -> None:
        self.module = module

    @abstractmethod
    def pack(self, f: Function, floats: Sequence[Value], record: Value) -> None:
        """Write a record."""

    @abstractmethod
    def accumulate(
        self, f: Function, totals: Totals, strips: Sequence[Strip], records: Records, start: int
    ) -> None:
        """Add a group's products. It begins `start` activations into each column's record."""

    def operands(self, codes: Sequence[Value]) -> list[Value]:
        """What the dot instruction takes for these codes."""
        return list(codes)

    def _pairs(
        self, f: Function, strips: Sequence[Strip], records: Records, start: int
    ) -> Iterator[tuple[int, int, Value, Value]]:
        """The column, the strip and both operands of each product. Each is loaded once."""
        for step, operands in enumerate(zip(*(strip.operands for strip in strips), strict=True)):
            weights = [f.let(operand) for operand in operands]
            for column, (address, offset) in enumerate(records):
                place = offset + start * self.item_bytes + 4 * step
                activations = f.let(simd.splat(address, place))
                for strip, operand in enumerate(weights):
                    yield column, strip, operand, activations


class FloatDot(Dot):
    """Activations stay as they are."""

    name = "floats"
    item_bytes = 4
    record_bytes = 4 * RECORD_LENGTH

    def pack(self, f: Function, floats: Sequence[Value], record: Value) -> None:
        for index, four in enumerate(floats):
            f.store(record, four, 16 * index)

    def accumulate(
        self, f: Function, totals: Totals, strips: Sequence[Strip], records: Records, start: int
    ) -> None:
        for column, strip, weights, activations in self._pairs(f, strips, records, start):
            total = totals[column][strip]
            f.set(total, self.module.multiply_add(weights, activations, total))


class _IntegerDot(Dot):
    """Activations are quantised. A record has their codes, then their scale and their sums."""

    largest_code: int
    operand_factor = 1
    """An operand is a weight's code times this."""
    run = RECORD_LENGTH
    """How many results of the dot instruction add up without overflow."""

    def pack(self, f: Function, floats: Sequence[Value], record: Value) -> None:
        floats = [f.let(four) for four in floats]
        peak = simd.fold(simd.larger, [four.apply("abs") for four in floats])
        peak = simd.across(f, simd.larger, simd.larger(peak, typed(_SMALLEST_PEAK, "f32x4")))
        inverse = f.let(typed(self.largest_code, "f32x4") / peak)
        codes = [f.let(simd.to_integer(four * inverse)) for four in floats]
        shorts = [op("i16x8.narrow_i32x4_s", *codes[at : at + 2]) for at in range(0, 8, 2)]
        for index, packed in enumerate(self._arrange(f, shorts)):
            f.store(record, packed, 16 * index)
        low, high = (
            simd.across(f, Value.__add__, simd.fold(Value.__add__, half))
            for half in (codes[:4], codes[4:])
        )
        # The four lanes are scaled alike: one for the scale itself, and then the three sums.
        sums = simd.to_float(simd.shuffle(low + high, simd.shuffle(low, high, 0, 4, 1, 5), 0, 2))
        factors = op("f32x4.replace_lane 0", sums, typed(1 / self.operand_factor, "f32"))
        f.store(record, factors * (peak * (1 / self.largest_code)), self.record_bytes - 16)

    def accumulate(
        self, f: Function, totals: Totals, strips: Sequence[Strip], records: Records, start: int
    ) -> None:
        steps = len(strips[0].operands)
        runs: dict[tuple[int, int], list[Value]] = {}
        sums: dict[tuple[int, int], Value] = {}
        for column, strip, weights, activations in self._pairs(f, strips, records, start):
            run = runs.setdefault((column, strip), [])
            product = self._dot(activations, weights)
            run.append(f.let(run[-1] + product if len(run) % self.run else product))
            if len(run) % self.run == 0 or len(run) == steps:
                widened, before = self._widen(run[-1]), sums.get((column, strip))
                sums[column, strip] = f.let(widened if before is None else before + widened)
        factors, add = self.record_bytes - 16, self.module.multiply_add
        scales = [f.let(strip.scale) for strip in strips if strip.scale is not None]
        for column, (address, offset) in enumerate(records):
            own_scale = f.let(simd.splat(address, offset + factors))
            for strip, scale in enumerate(scales):
                total = totals[column][strip]
                f.set(total, add(simd.to_float(sums[column, strip]), scale * own_scale, total))
        biases = [f.let(strip.bias) for strip in strips if strip.bias is not None]
        for column, (address, offset) in enumerate(records if biases else ()):
            place = _SUMS[start, steps * 4 // self.item_bytes]
            own_sum = f.let(simd.splat(address, offset + factors + place))
            for total, bias in zip(totals[column], biases, strict=True):
                f.set(total, add(bias, own_sum, total))

    @abstractmethod
    def _arrange(self, f: Function, shorts: Sequence[Value]) -> list[Value]:
        """A record's codes, from vectors of eight."""

    @abstractmethod
    def _dot(self, activations: Value, weights: Value) -> Value:
        """The dot instruction."""

    def _widen(self, run: Value) -> Value:
        """A run's sum in 32-bit lanes."""
        return run


class ByteDot(_IntegerDot):
    """Sixteen products an instruction, with relaxed SIMD.

    The weights' codes are its second operand. They are below 128, where all processors agree.
    """

    name = "bytes"
    item_bytes = 1
    record_bytes = RECORD_LENGTH + 16
    largest_code = 127

    def __init__(self, module: Module, bits: int) -> None:
        super().__init__(module)
        self.run = (2**15 - 1) // (2 * self.largest_code * (2**bits - 1))

    def _arrange(self, f: Function, shorts: Sequence[Value]) -> list[Value]:
        return [op("i8x16.narrow_i16x8_s", *shorts[at : at + 2]) for at in (0, 2)]

    def _dot(self, activations: Value, weights: Value) -> Value:
        return op("i16x8.relaxed_dot_i8x16_i7x16_s", activations, weights)

    def _widen(self, run: Value) -> Value:
        return op("i32x4.dot_i16x8_s", run, typed(1, "i16x8"))


class ShortDot(_IntegerDot):
    """Eight products an instruction, for signed codes and for browsers without relaxed SIMD.

    A code becomes the upper byte of a 16-bit lane: first the even codes, and then the odd ones.
    """

    name = "shorts"
    item_bytes = 2
    record_bytes = 2 * RECORD_LENGTH + 16
    operand_factor = 256
    largest_code = (2**31 - 1) // (RECORD_LENGTH * 2**15)

    def operands(self, codes: Sequence[Value]) -> list[Value]:
        shorts = [code.view("i16x8") for code in codes]
        return [operand for pair in shorts for operand in (pair << 8, pair & 0xFF00)]

    def _arrange(self, f: Function, shorts: Sequence[Value]) -> list[Value]:
        return [simd.shuffle(eight, eight, 0, 2, 1, 3, 4, 6, 5, 7) for eight in map(f.let, shorts)]

    def _dot(self, activations: Value, weights: Value) -> Value:
        return op("i32x4.dot_i16x8_s", activations, weights)


def dot_for(module: Module, type: WeightType) -> Dot:
    """The quickest way for a weight type."""
    if type.bits is None:
        return FloatDot(module)
    return ByteDot(module, type.bits) if module.relaxed and type.bits < 8 else ShortDot(module)
