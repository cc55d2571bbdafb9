"""Flash attention, over a KV cache of f16 or Q8_0.

A thread takes some queries, and goes through the keys a chunk at a time. A chunk's keys and values
are converted to floats once for all the queries that share them. Each query keeps its highest
score so far and the sum of its weights, and rescales its output when the highest score rises.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from unbraid._kernels import ggml, simd
from unbraid._kernels.dots import FloatDot, Strip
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

CHUNK = 32
LARGEST_HEAD = 512
HEAD_STEP = 16
"""A head's size must be a multiple of this."""
_MAX_QUERIES = 64
_TILES = {1: 4, 2: 4, 3: 2, 4: 2}
"""How many vectors a tile has for each query, by its number of queries."""
_LOWEST_HALF = -65504.0
_LOWEST_SCORE = -1e30

# The offsets in a query's state, in bytes. `_MASK` holds the address of its row of the mask.
_QUERY = 0
_OUTPUT = _QUERY + 4 * LARGEST_HEAD
_SCORES = _OUTPUT + 4 * LARGEST_HEAD
_HIGHEST = _SCORES + 4 * CHUNK
_SUM = _HIGHEST + 16
_MASK = _SUM + 16
_STATE_BYTES = _HIGHEST + 64

# The offsets in a chunk, in bytes.
_CELLS = 0
"""The row of the cache for each key."""
_GAPS = _CELLS + 4 * CHUNK
"""All bits are set for a key that does not exist."""
_NO_MASK = _GAPS + 4 * CHUNK
"""Zeros, which a query without a mask reads in place of one."""
_PANEL = _NO_MASK + 2 * CHUNK
"""The chunk's keys as floats, and later its values."""


@dataclass(frozen=True)
class _CacheType:
    number: int
    block_length: int
    block_bytes: int
    floats: Callable[[Function, Value], list[Value]]
    """Reads the block at an address, as vectors of floats."""


def _f16(f: Function, block: Value) -> list[Value]:
    return [simd.load_halves(block, 8 * index) for index in range(HEAD_STEP // 4)]


def _q8_0(f: Function, block: Value) -> list[Value]:
    scale = f.let(simd.from_small_half(f, load("i32x4", block, 0, "load16_splat")))
    eights = [f.let(load("i16x8", block, 2 + 8 * index, "load8x8_s")) for index in range(4)]
    return [
        simd.to_float(op(f"i32x4.extend_{side}_i16x8_s", eight)) * scale
        for eight in eights
        for side in ("low", "high")
    ]


_CACHE_TYPES = (
    _CacheType(ggml.F16, HEAD_STEP, 2 * HEAD_STEP, _f16),
    _CacheType(ggml.Q8_0, 32, 34, _q8_0),
)


def define(module: Module) -> str:
    """Write a function of (params, result) that says whether it has computed the result."""
    f = module.function("attend", module.word, module.word, result="i32")
    result = Tensor(f, f.parameters[1])
    queries, keys, values, mask, sinks = map(result.source, range(5))
    plain = every(
        sinks.address.eq(0),
        result.option(1, "f32").eq(0),  # ALiBi
        result.option(2, "f32").eq(0),  # A cap on the scores
        queries.has_float_rows(),
        queries.shape[3].eq(1),
        keys.shape[2].eq(values.shape[2]),
        *(cache.type.eq(ggml.F16) | cache.type.eq(ggml.Q8_0) for cache in (keys, values)),
        *((cache.shape[0] % HEAD_STEP).eq(0) for cache in (keys, values)),
        *(cache.shape[0] < LARGEST_HEAD + 1 for cache in (keys, values)),
        # Without a mask these read the first bytes of memory, which is harmless.
        mask.address.eq(0) | mask.type.eq(ggml.F16) & mask.shape[2].eq(1),
    )
    with f.when(plain):
        f.do(f.call(_share_out(module), *f.parameters))
        f.leave(1)
    f.leave(0)
    return f.name


def _share_out(module: Module) -> str:
    """Write the function that shares out the queries among the threads.

    Queries are numbered by KV head, then by token, then by their place in the head's group.
    """
    f = module.routine("attention", 2)
    thread, result = Thread(f, f.parameters[0]), Tensor(f, f.parameters[1])
    queries, keys, values, mask = map(result.source, range(4))
    group = f.let(queries.shape[2] // keys.shape[2])
    per_head, total = f.let(group * queries.shape[1]), f.let(queries.shape[1] * queries.shape[2])
    per_task = f.let(minimum(ceil_divide(total, thread.count), _MAX_QUERIES))
    states = ggml.scratch(f)
    chunk = f.let(states + _MAX_QUERIES * _STATE_BYTES)
    cells = result.source(5)
    key_count = f.let(select(cells.address.eq(0), keys.shape[1], cells.shape[0]))
    with thread.tasks(ceil_divide(total, per_task)) as task:
        first = f.let(task * per_task)
        stop = f.let(minimum(first + per_task, total))

        def locate(query: Value) -> tuple[Value, Value, Value]:
            head = query // per_head * group + query % group
            state = states + (query - first) * _STATE_BYTES
            return f.let(state), f.let(query % per_head // group), f.let(head)

        with f.count(first, stop) as query:
            state, token, head = locate(query)
            scale = f.let(op("f32x4.splat", result.option(0, "f32")))
            _scale(f, state + _QUERY, queries.row(token, head), queries.shape[0], scale)
            with f.count(0, values.shape[0] * 4, 16) as at:
                f.store(state + at, typed(0, "f32x4"), _OUTPUT)
            f.store(state, typed(_LOWEST_SCORE, "f32x4"), _HIGHEST)
            f.store(state, typed(0, "f32x4"), _SUM)
            f.store(state, select(mask.address.ne(0), mask.row(token), 0), _MASK)
        heads = f.let(first // per_head), f.let(ceil_divide(stop, per_head))
        with f.count(0, key_count, CHUNK) as key:
            _find_cells(f, chunk, cells, key, key_count)
            for cache in (keys, values):
                _prefetch(f, chunk, cache, *heads)
            with f.count(*heads) as head:
                begin = f.let(select(head * per_head < first, first, head * per_head))
                count = minimum((head + 1) * per_head, stop) - begin
                own = states + (begin - first) * _STATE_BYTES
                f.do(f.call(_chunk(module), result.address, own, count, chunk, key, head))
        with f.count(first, stop) as query:
            state, token, head = locate(query)
            weight = simd.across(f, Value.__add__, load("f32x4", state, _SUM))
            inverse = f.let((typed(1, "f32x4") / weight) & weight.ne(0))
            _scale(f, result.row(head, token), state + _OUTPUT, values.shape[0], inverse)
    return f.name


def _find_cells(f: Function, chunk: Value, cells: Tensor, first: Value, key_count: Value) -> None:
    """Find the cell, which is the row of the cache, for each key of a chunk.

    llama.cpp may list the cells, with -1 for a key that has none. Otherwise they are in order.
    """
    for offset in range(0, 2 * CHUNK, 16):
        f.store(chunk, typed(0, "f32x4"), _NO_MASK + offset)
    with f.count(0, CHUNK) as index:
        key, cell = f.let(first + index), f.let(typed(-1, "i32"))
        with f.when(key < key_count):
            f.set(cell, ggml.to_int(f, key))
            with f.when(cells.address.ne(0)):
                f.set(cell, load("i32", cells.data + key * 4))
        gap = f.let(cell.shift("shr_s", 31))
        f.store(chunk + index * 4, select(gap, typed(0, "i32"), cell), _CELLS)
        f.store(chunk + index * 4, gap, _GAPS)


def _prefetch(f: Function, chunk: Value, cache: Tensor, first: Value, stop: Value) -> None:
    """Prefetch a chunk's cells for a range of heads, which lie side by side in each cell."""
    source, stride = f.let(cache.data + first * cache.strides[2]), f.let(cache.strides[1])
    size = f.let(minimum((stop - first) * cache.strides[2], stride))
    with f.count(chunk, chunk + 4 * CHUNK, 4) as place:
        simd.prefetch(f, source + ggml.load_count(f, place, _CELLS) * stride, size, chunk + _PANEL)


def _scale(f: Function, target: Value, source: Value, length: Value, factor: Value) -> None:
    target, source = f.let(target), f.let(source)
    with f.count(0, length * 4, 4 * HEAD_STEP) as at:
        for offset in range(0, 4 * HEAD_STEP, 16):
            f.store(target + at, load("f32x4", source + at, offset) * factor, offset)


def _chunk(module: Module) -> str:
    """Take in one chunk of one KV head, for `count` queries."""
    f = module.routine("attend to chunk", 6)
    result, states, count, chunk, key, head = f.parameters
    keys, values = (Tensor(f, result).source(index) for index in (1, 2))
    end = f.let(states + count * _STATE_BYTES)

    def convert(cache: Tensor, transposed: bool) -> None:
        for type in _CACHE_TYPES:
            with f.when(cache.type.eq(type.number)):
                name = _convert(module, type, transposed)
                source = cache.data + head * cache.strides[2]
                f.do(f.call(name, chunk, source, cache.strides[1], cache.shape[0]))

    def multiply(target: int, source: int, outputs: Value | int, inputs: Value | int) -> None:
        widest = max(_TILES)
        with f.count(0, count, widest) as query:
            state = f.let(states + query * _STATE_BYTES)
            for width in _TILES:
                with f.when(minimum(count - query, widest).eq(width)):
                    places = state + target, state + source, chunk + _PANEL
                    f.do(f.call(_tile(module, width), *places, outputs, inputs))

    visible = f.let(typed(0, "i32"))
    with f.count(states, end, _STATE_BYTES) as state:
        f.set(visible, visible | _start_from_mask(f, state, chunk, key))
    with f.when(visible):
        convert(keys, transposed=True)
        multiply(_SCORES, _QUERY, CHUNK, keys.shape[0])
        with f.count(states, end, _STATE_BYTES) as state:
            _softmax(module, f, state, values.shape[0])
        convert(values, transposed=False)
        multiply(_OUTPUT, _SCORES, values.shape[0], CHUNK)
    return f.name


def _start_from_mask(f: Function, state: Value, chunk: Value, key: Value) -> Value:
    """Set a query's scores to its mask, and say whether it may see any key of the chunk."""
    mask, visible = f.let(load(f.word, state, _MASK)), f.let(typed(0, "i32x4"))
    halves = f.let(select(mask.eq(0), chunk + _NO_MASK, mask + key * 2))
    for index in range(CHUNK // 4):
        bias = f.let(simd.load_halves(halves, 8 * index))
        # Minus infinity is converted to a finite number, below that of any other f16.
        hidden = f.let((bias < _LOWEST_HALF) | load("i32x4", chunk, _GAPS + 16 * index))
        score = op("v128.bitselect", typed(-math.inf, "f32x4"), bias, hidden).view("f32x4")
        f.store(state, score, _SCORES + 16 * index)
        f.set(visible, visible | op("v128.not", hidden))
    return op("v128.any_true", visible).view("i32")


def _softmax(module: Module, f: Function, state: Value, head_size: Value) -> None:
    """Turn a query's scores into weights."""
    places = range(_SCORES, _SCORES + 4 * CHUNK, 16)
    scores = [f.let(load("f32x4", state, place)) for place in places]
    before = f.let(load("f32x4", state, _HIGHEST))
    highest = simd.across(f, simd.larger, simd.fold(simd.larger, [before, *scores]))
    total = f.let(load("f32x4", state, _SUM))
    with f.when(op("v128.any_true", before < highest)):
        factor = f.let(simd.exp(module, f, before - highest))
        _scale(f, state + _OUTPUT, state + _OUTPUT, head_size, factor)
        f.set(total, total * factor)
        f.store(state, highest, _HIGHEST)
    for place, score in zip(places, scores, strict=True):
        weights = f.let(simd.exp(module, f, score - highest))
        f.store(state, weights, place)
        f.set(total, total + weights)
    f.store(state, total, _SUM)


def _convert(module: Module, type: _CacheType, transposed: bool) -> str:
    """Write a chunk to the panel as floats: a row for each key, or else for each dimension."""
    f = module.routine(f"convert {'keys' if transposed else 'values'} {type.number}", 4)
    chunk, source, stride, size = f.parameters
    panel = f.let(chunk + _PANEL)
    with f.count(0, CHUNK, 4) as key:
        cells = (ggml.load_count(f, chunk + key * 4, _CELLS + 4 * lane) for lane in range(4))
        rows = [f.let(source + cell * stride) for cell in cells]
        with f.count(0, size, type.block_length) as start:
            blocks = [type.floats(f, row) for row in rows]
            if transposed:
                place = f.let(panel + (start * CHUNK + key) * 4)
                for index, four in enumerate(zip(*blocks, strict=True)):
                    for lane, column in enumerate(simd.transpose(f, four)):
                        f.store(place, column, (4 * index + lane) * CHUNK * 4)
            else:
                for lane, block in enumerate(blocks):
                    place = f.let(panel + ((key + lane) * size + start) * 4)
                    for index, floats in enumerate(block):
                        f.store(place, floats, 16 * index)
            for row in rows:
                f.set(row, row + type.block_bytes)
    return f.name


def _tile(module: Module, width: int) -> str:
    """For `width` queries, add source times panel to target. The panel is inputs by outputs."""
    f = module.routine(f"attention tile {width}", 5)
    target, source, panel, outputs, inputs = f.parameters
    vectors, steps, stride = range(_TILES[width]), 4, f.let(outputs * 4)
    with f.count(0, stride, 16 * len(vectors)) as output:
        own, row = f.let(target + output), f.let(panel + output)
        places = [[query * _STATE_BYTES + 16 * n for n in vectors] for query in range(width)]
        totals = [[f.let(load("f32x4", own, place)) for place in query] for query in places]
        with f.count(source, source + inputs * 4, 4 * steps) as at:
            sources = [(at, query * _STATE_BYTES) for query in range(width)]
            for step in range(steps):
                strips = [Strip([load("f32x4", row, 16 * n)]) for n in vectors]
                FloatDot(module).accumulate(f, totals, strips, sources, step)
                f.set(row, row + stride)
        for query, query_totals in zip(places, totals, strict=True):
            for place, total in zip(query, query_totals, strict=True):
                f.store(own, total, place)
    return f.name
