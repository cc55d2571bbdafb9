"""Compares a query's vector with that of every passage.

NumPy would cost a page a download of 5.5 MB and a pause to import it, and a loop in Python is too
slow. So one dimension of a block of vectors is kept as one long integer, with 32 bits for each
vector. Multiplying and adding those integers works out all of the block's dot products at once.
"""

import math
import sys
from array import array
from collections.abc import Iterator, Sequence
from operator import mul

_ONE = 2**15 - 1
"""A vector is kept as 16-bit integers and has this length, so a dot product fits in 32 bits."""
_BLOCK = 256
_SIGNS = int.from_bytes(array("I", [1 << 31] * _BLOCK), sys.byteorder)
"""Flipping these bits and then subtracting them turns lanes with signs into one signed sum."""


def packed(vector: Sequence[float]) -> bytes:
    """A vector's direction, as it is kept."""
    scale = _ONE / (math.hypot(*vector) or 1)
    return array("h", [round(value * scale) for value in vector]).tobytes()


def unpacked(vector: bytes) -> Sequence[int]:
    """The integers of a packed vector."""
    return array("h", vector)


def is_valid(vector: bytes) -> bool:
    """Whether a packed vector's length is at most 1, with a margin for rounding."""
    return math.hypot(*unpacked(vector)) < 1.01 * _ONE


def cosine(first: bytes, second: bytes) -> float:
    """How alike two packed vectors are."""
    return float(sum(map(mul, unpacked(first), unpacked(second))) / _ONE**2)


class _Block:
    def __init__(self) -> None:
        self.rows: dict[int, bytes] = {}
        self.columns: list[int] = []
        """One long integer for each dimension. They are made again after the rows have changed."""

    def make_columns(self) -> None:
        cells = array("i", unpacked(b"".join(self.rows.values())))
        width = len(cells) // len(self.rows)
        lanes = (int.from_bytes(cells[at::width], sys.byteorder) for at in range(width))
        self.columns = [(column ^ _SIGNS) - _SIGNS for column in lanes]

    def dots(self, query: Sequence[int]) -> Iterator[tuple[int, int]]:
        if not self.columns:
            self.make_columns()
        lanes = sum(map(mul, self.columns, query), _SIGNS) ^ _SIGNS
        return zip(self.rows, array("i", lanes.to_bytes(4 * _BLOCK, sys.byteorder)), strict=False)


class Vectors:
    """The packed vectors of numbered passages."""

    def __init__(self) -> None:
        self._blocks: list[_Block] = []

    def add(self, vectors: dict[int, bytes]) -> None:
        """Take in vectors."""
        for number, vector in vectors.items():
            block = next((one for one in self._blocks if len(one.rows) < _BLOCK), None)
            if block is None:
                self._blocks.append(block := _Block())
            block.rows[number], block.columns = vector, []
            if len(block.rows) == _BLOCK:
                block.make_columns()

    def remove(self, numbers: Sequence[int]) -> None:
        """Forget vectors."""
        for block in self._blocks:
            held = block.rows.keys() & numbers
            for number in held:
                del block.rows[number]
            if held and block.rows:
                block.make_columns()
        self._blocks = [block for block in self._blocks if block.rows]

    def cosines(self, query: bytes) -> dict[int, float]:
        """How alike the query and each passage are."""
        weights, scale = list(unpacked(query)), _ONE**-2
        return {n: dot * scale for block in self._blocks for n, dot in block.dots(weights)}
