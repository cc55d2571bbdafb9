"""The matrix product: rows of weights times columns of activations.

Each thread packs the activations into its own scratch memory, in records of 32. Up to four columns,
as in decoding, are multiplied directly as the weights are unpacked. For more, a few rows are
unpacked into a panel, and every column is run against it, a tile at a time.

- A strip is four rows, one in each lane of a vector.
- A panel is the unpacked weights of `STRIPS` strips, in scratch memory.
- A tile is the results for one panel and up to `COLUMNS` columns, which stay in registers.
- A band is the rows that a thread takes as one task.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from unbraid._kernels import ggml, simd
from unbraid._kernels.dots import RECORD_LENGTH, Strip, dot_for
from unbraid._kernels.ggml import Tensor, Thread
from unbraid._kernels.wat import (
    Function,
    Module,
    Value,
    ceil_divide,
    every,
    load,
    minimum,
    op,
    select,
    typed,
)
from unbraid._kernels.weights import TYPES, Block, WeightType

NAME = "ggml_compute_forward_mul_mat"
STRIPS = 2
COLUMNS = 4
"""The size of a tile. Its sums and operands about fill 16 registers."""
ROWS = 4 * STRIPS
LONGEST_ROW = 32768
_PANEL_BYTES = ROWS * LONGEST_ROW * 4
_MAX_COLUMNS = 128
_BANDS_PER_THREAD, _DIRECT_BANDS = 16, 4
"""More bands share the work more evenly, and fewer are read from memory more quickly."""


def define(module: Module) -> None:
    """Write `ggml_compute_forward_mul_mat(params, result)`."""
    f = module.routine(NAME, 2)
    result = Tensor(f, f.parameters[1])
    weights, activations = result.source(0), result.source(1)
    length = weights.shape[0]
    plain = every(
        result.option(1).eq(0),  # Otherwise it is a hint that the weights are a Hadamard matrix.
        activations.has_float_rows(),
        result.has_float_rows(),
        weights.shape[1] >= ROWS,
        length - 1 < LONGEST_ROW,
    )
    with f.when(plain):
        for type in TYPES:
            item_bytes = type.block_bytes // (1 if type.bits else type.block_length)
            fits = weights.strides[0].eq(item_bytes) & (length % type.block_length).eq(0)
            with f.when(weights.type.eq(type.number) & fits):
                f.do(f.call(_Product(module, type).define(), *f.parameters))
                f.leave()
    f.do(f.call(f"stock {NAME}", *f.parameters))


class _Product:
    """Writes the functions for one weight type. Each method returns its function's name."""

    def __init__(self, module: Module, type: WeightType) -> None:
        self.module, self.type = module, type
        self.dot = dot_for(module, type)
        self.steps = type.group_length * self.dot.item_bytes // 4
        # In a panel, a group has its operands, then any scale, then any bias, for all strips.
        self.factors = 0 if type.bits is None else 1 if type.bits == 8 else 2
        self.group_bytes = (self.steps + self.factors) * STRIPS * 16

    def define(self) -> str:
        """Write a function of (params, result) that shares out the work among the threads."""
        f = self.module.routine(f"multiply {self.type.name}", 2)
        thread, result = Thread(f, f.parameters[0]), Tensor(f, f.parameters[1])
        weights, activations = result.source(0), result.source(1)
        length, rows, columns = map(f.let, (*weights.shape[:2], result.shape[1]))
        panel = ggml.scratch(f)
        records = f.let(panel + _PANEL_BYTES)
        column_bytes = length // RECORD_LENGTH * self.dot.record_bytes
        room = typed(ggml.SCRATCH - _PANEL_BYTES, f.word) // column_bytes
        batch = f.let(minimum(room, _MAX_COLUMNS) // COLUMNS * COLUMNS)
        batches = f.let(ceil_divide(columns, batch))
        # A task is a band of rows, for one batch of columns of one matrix.
        each = select(columns < COLUMNS + 1, typed(_DIRECT_BANDS, f.word), _BANDS_PER_THREAD)
        band = f.let(ceil_divide(rows // ROWS, thread.count * each) * ROWS)
        bands = f.let(ceil_divide(rows, band))
        packed = f.let(-1)
        with thread.tasks(bands * batches * result.shape[2] * result.shape[3]) as task:
            which = f.let(task // bands)
            first, matrix = f.let(which % batches * batch), f.let(which // batches)
            count = f.let(minimum(columns - first, batch))
            outer = f.let(matrix % result.shape[2]), f.let(matrix // result.shape[2])
            with f.when(packed.ne(which)):
                source = activations.row(first, *outer)
                f.do(f.call(self._pack(), records, source, activations.strides[1], count, length))
                f.set(packed, which)
            # The last rows are taken with some before them, whose results are written twice.
            start = f.let(task % bands * band)
            height = f.let(ceil_divide(minimum(rows - start, band), ROWS) * ROWS)
            f.set(start, minimum(start, rows - height))
            shared = (
                index // (result.shape[axis] // weights.shape[axis])
                for axis, index in enumerate(outer, 2)
            )
            source, stride = f.let(weights.row(start, *shared)), f.let(weights.strides[1])
            target = f.let(result.row(first, *outer) + start * 4)
            arguments = target, result.strides[1], source, stride, height, records, length
            for width in range(1, COLUMNS + 1):
                with f.when(count.eq(width)):
                    f.do(f.call(self._direct(width), *arguments))
            with f.when(count >= COLUMNS + 1):
                f.do(f.call(self._tiled(), *arguments, count, panel))
        return f.name

    def _tiled(self) -> str:
        """Write the function that multiplies a band by many columns, through a panel."""
        f = self.module.routine(f"tiled {self.type.name}", 9)
        target, target_stride, source, stride, rows, records, length, columns, panel = f.parameters
        row_bytes = f.let(length // self.type.block_length * self.type.block_bytes)
        with f.count(0, rows, ROWS) as first:
            with f.count(first, first + ROWS) as row:
                simd.prefetch(f, source + row * stride, row_bytes, panel)
            for strip in range(STRIPS):
                four = source + (first + 4 * strip) * stride
                f.do(f.call(self._unpack(), panel + 16 * strip, four, stride, length))
            with f.count(0, columns, COLUMNS) as column:
                place = target + column * target_stride + first * 4
                own = records + column * (length // RECORD_LENGTH * self.dot.record_bytes)
                for width in range(1, COLUMNS + 1):
                    with f.when(minimum(columns - column, COLUMNS).eq(width)):
                        f.do(f.call(self._tile(width), place, target_stride, panel, own, length))
        return f.name

    def _pack(self) -> str:
        """Write the function that packs activations. The records of a tile's columns alternate."""
        f = self.module.routine(f"pack {self.dot.name}", 5)
        record, source, stride, columns, length = f.parameters
        with (
            f.count(0, columns, COLUMNS) as first,
            f.count(0, length, RECORD_LENGTH) as start,
            f.count(first, minimum(first + COLUMNS, columns)) as column,
        ):
            at = f.let(source + column * stride + start * 4)
            self.dot.pack(f, [load("f32x4", at, 16 * index) for index in range(8)], record)
            f.set(record, record + self.dot.record_bytes)
        return f.name

    @contextmanager
    def _blocks(self, f: Function, first: Value, stride: Value, length: Value) -> Iterator[Block]:
        rows = [f.let(first + stride * lane) for lane in range(4)]
        with f.count(0, length, self.type.block_length):
            yield Block(f, rows)
            for row in rows:
                f.set(row, row + self.type.block_bytes)

    def _direct(self, width: int) -> str:
        """Write the function that multiplies a band by `width` columns, with no panel.

        Each lane takes a quarter of the rows, so that memory is read in four long runs.
        """
        f = self.module.routine(f"direct {self.type.name} {width}", 7)
        target, target_stride, source, stride, rows, records, length = f.parameters
        quarter, size = f.let(rows // 4), self.dot.record_bytes
        with f.count(0, quarter) as row:
            totals, record = [[f.let(typed(0, "f32x4"))] for _ in range(width)], f.let(records)
            with self._blocks(f, source + row * stride, quarter * stride, length) as block:
                for group in self.type.unpack(block):
                    strip = Strip(self.dot.operands(group.codes), group.scale, group.bias)
                    number, start = divmod(group.start, RECORD_LENGTH)
                    own = [(record, (number * width + column) * size) for column in range(width)]
                    self.dot.accumulate(f, totals, [strip], own, start)
                f.set(record, record + self.type.block_length // RECORD_LENGTH * width * size)
            for column, (total,) in enumerate(totals):
                for lane in range(4):
                    place = target + target_stride * column + (row + quarter * lane) * 4
                    f.do(op(f"v128.store32_lane {lane}", place, total))
        return f.name

    def _unpack(self) -> str:
        """Write the function that unpacks one strip into the panel."""
        f = self.module.routine(f"unpack {self.type.name}", 4)
        panel, source, stride, length = f.parameters
        with self._blocks(f, source, stride, length) as block:
            for group in self.type.unpack(block):
                vectors = [*self.dot.operands(group.codes), group.scale, group.bias]
                start = group.start // self.type.group_length * self.group_bytes
                for index, one in enumerate(vectors):
                    if one is not None:
                        f.store(panel, one, start + index * STRIPS * 16)
            f.set(
                panel, panel + self.type.block_length // self.type.group_length * self.group_bytes
            )
        return f.name

    def _tile(self, width: int) -> str:
        """Write the function that computes a tile of `width` columns."""
        f = self.module.routine(f"tile {self.type.name} {width}", 5)
        target, stride, panel, record, length = f.parameters
        totals = [[f.let(typed(0, "f32x4")) for _ in range(STRIPS)] for _ in range(width)]
        records = [(record, column * self.dot.record_bytes) for column in range(width)]
        with f.count(0, length, RECORD_LENGTH):
            for start in range(0, RECORD_LENGTH, self.type.group_length):
                strips = [self._stored(panel, strip) for strip in range(STRIPS)]
                self.dot.accumulate(f, totals, strips, records, start)
                f.set(panel, panel + self.group_bytes)
            f.set(record, record + width * self.dot.record_bytes)
        for column in totals:
            for strip, total in enumerate(column):
                f.store(target, total, 16 * strip)
            f.set(target, target + stride)
        return f.name

    def _stored(self, panel: Value, strip: int) -> Strip:
        vectors = [
            load("f32x4", panel, (index * STRIPS + strip) * 16)
            for index in range(self.steps + self.factors)
        ]
        return Strip(vectors[: self.steps], *vectors[self.steps :])
