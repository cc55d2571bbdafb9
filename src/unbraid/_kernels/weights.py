"""How each weight type is unpacked. This is all that a type adds to the matrix product.

Four rows are unpacked at once, one in each 32-bit lane, so a dot product needs no sum across lanes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from unbraid._kernels import simd
from unbraid._kernels.wat import Function, Value, load, op, vector


class Block:
    """One block of each of four rows."""

    def __init__(self, f: Function, rows: Sequence[Value]) -> None:
        self.f = f
        self._rows = rows

    def words(self, offset: int, size: int = 16) -> list[Value]:
        """`size` bytes as 32-bit words, in order."""
        return [
            word
            for start in range(offset, offset + size, 16)
            for word in simd.transpose(self.f, [load("i32x4", row, start) for row in self._rows])
        ]

    def word(self, offset: int) -> Value:
        """A single 32-bit word."""
        word = load("i32x4", self._rows[0], offset, "load32_zero")
        for lane in (1, 2, 3):
            word = op(f"v128.load32_lane offset={offset} {lane}", self._rows[lane], word)
        return self.f.let(word.view("i32x4"))

    def half(self, words: Value) -> Value:
        """The f16 scale in the upper half of each word."""
        return self.f.let(simd.from_small_half(self.f, words))


@dataclass(frozen=True)
class Group:
    """Neighbouring weights, each of which is `scale * code + bias`."""

    start: int
    """The place of the first in its block."""
    codes: Sequence[Value]
    """Each lane has four codes as bytes, or one weight as a float."""
    scale: Value | None = None
    bias: Value | None = None


@dataclass(frozen=True)
class WeightType:
    """One of ggml's types."""

    name: str
    number: int
    block_length: int
    block_bytes: int
    unpack: Callable[[Block], Iterator[Group]]
    bits: int | None
    """Codes of fewer than 8 bits are unsigned, and have a bias. None stands for floats."""
    group_length: int = 32


def _bits(word: Value, start: int, count: int, to: int = 0) -> Value:
    """From each byte, `count` bits from bit `start` on, moved to bit `to`."""
    moved = word >> (start - to) if start >= to else word << (to - start)
    return moved & (((1 << count) - 1) << to) * 0x01010101


def _byte(word: Value, index: int, shift: str = "shr_u") -> Value:
    """One byte of each word, as a float."""
    return simd.to_float((word << (24 - 8 * index)).shift(shift, 24))


def _centred(block: Block, start: int, codes: Sequence[Value], scale: Value, zero: int) -> Group:
    scale = block.f.let(scale)
    return Group(start, codes, scale, scale * -zero)


def _nibbles(words: Sequence[Value]) -> list[Value]:
    return [_bits(word, start, 4) for start in (0, 4) for word in words]


def _f32(block: Block) -> Iterator[Group]:
    for start in range(0, 32, 8):
        yield Group(start, [word.view("f32x4") for word in block.words(4 * start, 32)])


def _f16(block: Block) -> Iterator[Group]:
    for start in range(0, 32, 8):
        words = block.words(2 * start)
        yield Group(start, [simd.from_half(word << up) for word in words for up in (16, 0)])


def _q8_0(block: Block) -> Iterator[Group]:
    scale = block.half(block.word(0) << 16)
    yield Group(0, block.words(2, 32), scale)


def _q4_0(block: Block) -> Iterator[Group]:
    scale = block.half(block.word(0) << 16)
    yield _centred(block, 0, _nibbles(block.words(2)), scale, 8)


def _q5_0(block: Block) -> Iterator[Group]:
    scale, fifth_bits = block.half(block.word(0) << 16), block.word(2)
    codes = []
    for index, low in enumerate(_nibbles(block.words(6))):
        # Four codes have their fifth bits in one nibble. Each byte picks its own from a copy.
        source = [lane * 4 + index // 2 for lane in range(4) for _ in range(4)]
        copies = op("i8x16.swizzle", fifth_bits, vector("i8x16", *source))
        own = vector("i8x16", *[1 << (index % 2 * 4 + byte) for byte in range(4)] * 4)
        codes.append(low | (copies & own).eq(own) & 16)
    yield _centred(block, 0, codes, scale, 16)


def _q4_k_or_q5_k(block: Block, has_fifth_bits: bool) -> Iterator[Group]:
    halves, *packed = block.words(0)
    scale, bias = block.half(halves << 16), block.f.let(block.half(halves).apply("neg"))
    # Eight scales and eight minimums of six bits each, four to a word.
    scales, minimums = (
        [
            block.f.let(_bits(packed[which], 0, 6)),
            block.f.let(_bits(packed[2], 4 * which, 4) | _bits(packed[which], 6, 2, to=4)),
        ]
        for which in (0, 1)
    )
    fifth_bits = block.words(16, 32) if has_fifth_bits else []
    for pair in range(4):
        words = block.words(16 + 4 * len(fifth_bits) + 32 * pair, 32)
        for group in (2 * pair, 2 * pair + 1):
            codes = [_bits(word, group % 2 * 4, 4) for word in words]
            for index, word in enumerate(fifth_bits):
                codes[index] |= _bits(word, group, 1, to=4)
            own_scale, own_minimum = (
                _byte(one[group // 4], group % 4) for one in (scales, minimums)
            )
            yield Group(32 * group, codes, scale * own_scale, bias * own_minimum)


def _q6_k(block: Block) -> Iterator[Group]:
    scale, scales = block.half(block.word(206)), block.words(192)
    for half, side in ((0, 0), (0, 1), (1, 0), (1, 1)):
        highs = block.words(128 + 32 * half + 16 * side)
        for column in (0, 1):
            lows = block.words(64 * half + 32 * column + 16 * side)
            for quarter in (column, column + 2):
                group = 8 * half + 2 * quarter + side
                codes = [
                    _bits(low, quarter // 2 * 4, 4) | _bits(high, 2 * quarter, 2, to=4)
                    for low, high in zip(lows, highs, strict=True)
                ]
                own_scale = _byte(scales[group // 4], group % 4, "shr_s")
                yield _centred(block, 16 * group, codes, scale * own_scale, 32)


def _q3_k(block: Block) -> Iterator[Group]:
    scale = block.half(block.word(106))
    packed = [block.word(offset) for offset in (96, 100, 104)]
    # Sixteen scales of six bits each, four to a word.
    scales = [
        block.f.let(_bits(packed[n % 2], n // 2 * 4, 4) | _bits(packed[2], 2 * n, 2, to=4))
        for n in range(4)
    ]
    for side in (0, 1):
        highs = block.words(16 * side)
        for half in (0, 1):
            lows = block.words(32 + 32 * half + 16 * side)
            for quarter in range(4):
                group = 8 * half + 2 * quarter + side
                codes = [
                    _bits(low, 2 * quarter, 2) | _bits(high, 4 * half + quarter, 1, to=2)
                    for low, high in zip(lows, highs, strict=True)
                ]
                own_scale = _byte(scales[group // 4], group % 4) - 32
                yield _centred(block, 16 * group, codes, scale * own_scale, 4)


TYPES = (
    WeightType("F32", 0, 32, 128, _f32, bits=None, group_length=8),
    WeightType("F16", 1, 32, 64, _f16, bits=None, group_length=8),
    WeightType("Q4_0", 2, 32, 18, _q4_0, bits=4),
    WeightType("Q5_0", 6, 32, 22, _q5_0, bits=5),
    WeightType("Q8_0", 8, 32, 34, _q8_0, bits=8),
    WeightType("Q3_K", 11, 256, 110, _q3_k, bits=3, group_length=16),
    WeightType("Q4_K", 12, 256, 144, lambda block: _q4_k_or_q5_k(block, False), bits=4),
    WeightType("Q5_K", 13, 256, 176, lambda block: _q4_k_or_q5_k(block, True), bits=5),
    WeightType("Q6_K", 14, 256, 210, _q6_k, bits=6, group_length=16),
)
