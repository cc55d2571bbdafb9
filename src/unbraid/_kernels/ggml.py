"""What the kernels know of ggml's structures. It holds for the pinned binaries only."""

from collections.abc import Iterator
from contextlib import contextmanager

from unbraid._kernels.wat import Function, Operand, Value, load, op, typed

F32, F16, Q8_0 = 0, 1, 8
SCRATCH = 3 << 20
"""The bytes that a kernel may use of its thread's stack, which has 5 MiB."""
_NEXT_CHUNK = 256
"""Where a `ggml_threadpool` has its counter of the work that has been handed out."""


def word_size(f: Function) -> int:
    """The bytes in a pointer."""
    return 8 if f.word == "i64" else 4


def load_count(f: Function, address: Value, offset: int = 0) -> Value:
    """A C `int` that is not negative, as a word."""
    return to_word(f, load("i32", address, offset))


def to_word(f: Function, value: Value) -> Value:
    """An i32 as a word."""
    return op("i64.extend_i32_u", value) if f.word == "i64" else value


def to_int(f: Function, word: Value) -> Value:
    """A word as an i32."""
    return op("i32.wrap_i64", word) if f.word == "i64" else word


class Tensor:
    """A `ggml_tensor`. Dimension 0 is the innermost, and strides are in bytes."""

    def __init__(self, f: Function, address: Value) -> None:
        self._f = f
        self.address = address
        size = word_size(f)
        # The fields are type, buffer, ne[4], nb[4], op, op_params[16], flags, src[10], view_src,
        # view_offs and data. Each ne has 8 bytes, whatever the size of a pointer.
        self._operation = 6 * size + 32
        self._sources = self._operation + 72
        self.type = load("i32", address)
        self.shape = [load(f.word, address, 2 * size + 8 * axis) for axis in range(4)]
        self.strides = [load(f.word, address, 2 * size + 32 + size * axis) for axis in range(4)]
        self.operation = load("i32", address, self._operation)
        self.data = load(f.word, address, self._sources + 12 * size)

    def option(self, index: int, type: str = "i32") -> Value:
        """One of the operation's `op_params`."""
        return load(type, self.address, self._operation + 4 + 4 * index)

    def source(self, index: int) -> "Tensor":
        """An operand. Its address is 0 if it is absent."""
        offset = self._sources + index * word_size(self._f)
        return Tensor(self._f, self._f.let(load(self._f.word, self.address, offset)))

    def row(self, *indices: Value) -> Value:
        """The address of the row at these indices of dimensions 1, 2 and 3."""
        address = self.data
        for index, stride in zip(indices, self.strides[1:], strict=False):
            address += index * stride
        return address

    def has_float_rows(self) -> Value:
        """Whether each row is an array of f32."""
        return self.type.eq(F32) & self.strides[0].eq(4)


class Thread:
    """A `ggml_compute_params`: one of the threads that all run the same kernel."""

    def __init__(self, f: Function, address: Value) -> None:
        self._f = f
        self.index = load_count(f, address)
        self.count = load_count(f, address, 4)
        self._pool = load(f.word, address, 8 + 2 * word_size(f))

    @contextmanager
    def share(self, count: Operand) -> Iterator[Value]:
        """Run the block for this thread's equal share of some small tasks."""
        count = self._f.let(count)
        bounds = (count * index // self.count for index in (self.index, self.index + 1))
        with self._f.count(*bounds) as task:
            yield task

    @contextmanager
    def tasks(self, count: Operand) -> Iterator[Value]:
        """Run the block for this thread's share of the tasks. A faster thread takes more."""
        f, count = self._f, self._f.let(count)
        with f.when(self.index.eq(0)):
            f.do(op(f"i32.atomic.store offset={_NEXT_CHUNK}", self._pool, to_int(f, self.count)))
        f.do(f.call("ggml_barrier", self._pool))
        task = f.let(self.index)
        with f.repeat(task < count):
            yield task
            taken = op(f"i32.atomic.rmw.add offset={_NEXT_CHUNK}", self._pool, typed(1, "i32"))
            f.set(task, to_word(f, taken))


def stack_pointer(f: Function) -> Value:
    """The top of this thread's stack, which grows downward."""
    return op("global.get 0").view(f.word)


def scratch(f: Function) -> Value:
    """The start of `SCRATCH` free bytes. They last until a C function that has a frame is run."""
    return f.let((stack_pointer(f) - SCRATCH) & -64)
