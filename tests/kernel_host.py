"""Runs the kernels under wasmtime, linked into a small stand-in for wllama."""

import struct
from functools import cache

import numpy as np
import wasmtime

from unbraid._kernels import ggml
from unbraid._kernels.replacements import with_kernels

# The address type, whether relaxed SIMD is used, and whether it is read as the specification's
# deterministic profile reads it, and not as this processor does.
BUILDS = {
    "usual": ("i64", True, False),
    "usual, portable reading": ("i64", True, True),
    "baseline": ("i64", False, False),
    "compat": ("i32", False, False),
}
# From ggml.h, for 64-bit and 32-bit addresses: ne, nb, op, src and data, and a thread's pool.
OFFSETS = {"i64": (16, 48, 80, 152, 248, 24), "i32": (8, 40, 56, 128, 176, 16)}
POOL, STACK_TOP = 1024, 5 << 20
PARAMS, HEAP = STACK_TOP + 8, STACK_TOP + 4096
PAGES = 256
JSON_DUMP = "nlohmann::json_abi_v3_12_0::basic_json<nlohmann::...>::dump"


def stand_in(word, replaced=None):
    """A module with the functions that the kernels replace or call. Each calls an import."""
    signatures = {
        "ggml_barrier": ([word], ""),
        "ggml_is_empty": ([word], "i32"),
        "ggml_compute_forward_mul_mat": ([word, word], ""),
        "ggml_vec_soft_max_f32": (["i32", word, word, "f32"], "f64"),
        "ggml_vec_swiglu_f32": (["i32", word, word, word], ""),
        "server_slot::prompt_save": ([word, word], "i32"),
        JSON_DUMP: ([word, word] + ["i32"] * (2 if word == "i64" else 4), ""),
    } | (replaced or {})
    imports, functions = [], []
    for index, (name, (parameters, result)) in enumerate(signatures.items()):
        type = f"(param {' '.join(parameters)}) (result {result})"
        arguments = " ".join(f"(local.get {n})" for n in range(len(parameters)))
        imports.append(f'(import "stock" "{name}" (func {type}))')
        functions.append(f'(func ${name} (export "{name}") {type} (call {index} {arguments}))')
    text = f"""(module {" ".join(imports + functions)}
      (memory (export "memory") {word} {PAGES}) (global (mut {word}) ({word}.const {STACK_TOP}))
      (func $ggml_graph_compute_thread (export "node") (param {word}) (result i32)
        (call $ggml_is_empty (local.get 0))))"""
    return bytes(wasmtime.wat2wasm(text)), len(imports)


@cache
def _compiled(build):
    word, relaxed, portable = BUILDS[build]
    config = wasmtime.Config()
    config.wasm_relaxed_simd = relaxed
    config.wasm_relaxed_simd_deterministic = portable
    binary, imports = stand_in(word)
    engine = wasmtime.Engine(config)
    return engine, wasmtime.Module(engine, with_kernels(binary, word, imports, relaxed=relaxed))


class Host:
    """One instance. Its memory starts as bytes that are NaN as floats."""

    def __init__(self, build):
        engine, module = _compiled(build)
        self.word = BUILDS[build][0]
        self.store = wasmtime.Store(engine)
        self.stock_calls = []
        imports = [
            wasmtime.Func(self.store, one.type, self._stock(one.name, one.type))
            for one in module.imports
        ]
        self.exports = wasmtime.Instance(self.store, module, imports).exports(self.store)
        self.memory = np.frombuffer(self.exports["memory"].get_buffer_ptr(self.store), np.uint8)
        self.memory[:] = 0xFF
        self._free = HEAP
        self._next_task = None

    def _stock(self, name, type):
        def record(*arguments):
            if name == "ggml_barrier":
                self._at_barrier()
            elif name != "ggml_is_empty":
                self.stock_calls.append((name, *arguments))
            return {"i32": 0, "f64": 0.0}[str(type.results[0])] if type.results else None

        return record

    def _at_barrier(self):
        index, count = struct.unpack_from("<ii", self.memory, PARAMS)
        assert index or struct.unpack_from("<i", self.memory, POOL + 256) == (count,)
        struct.pack_into("<i", self.memory, POOL + 256, self._next_task)

    def array(self, values, gaps=(0, 0, 0)):
        """A copy in memory, with so many bytes after each row, each matrix and so on."""
        strides = [values.itemsize]
        for size, gap in zip(values.shape[:0:-1], gaps, strict=False):
            strides.insert(0, strides[0] * size + gap)
        copy = np.ndarray(values.shape, values.dtype, self.memory, self._free, strides)
        self._free += (strides[0] * len(values) // 64 + 2) * 64
        copy[...] = values
        return copy

    def address(self, array):
        return array.ctypes.data - self.memory.ctypes.data

    def tensor(self, array, type=0, *, block=(1, None), operation=0, options=(), sources=()):
        """A ggml_tensor for an array. `block` has the values and the bytes in a block of bytes."""
        ne, nb, op, src, data, _ = OFFSETS[self.word]
        pointer = "Q" if self.word == "i64" else "I"
        array = array[(None,) * (4 - array.ndim)]
        shape, strides = list(array.shape[::-1]), list(array.strides[::-1])
        if block[1]:
            shape[0], strides[0] = shape[0] // block[1] * block[0], block[1]
        fields = self.array(np.zeros(400, np.uint8))
        struct.pack_into("<i", fields, 0, type)
        struct.pack_into("<4q", fields, ne, *shape)
        struct.pack_into(f"<4{pointer}", fields, nb, *strides)
        codes = "".join("f" if isinstance(option, float) else "i" for option in options)
        struct.pack_into(f"<i{codes}", fields, op, operation, *options)
        struct.pack_into(f"<{len(sources)}{pointer}", fields, src, *sources)
        struct.pack_into(f"<{pointer}", fields, data, self.address(array))
        return self.address(fields)

    def call(self, name, *arguments, output, threads=1, quickest=0):
        """Run each thread in turn, and check that only the output and scratch memory change.

        The quickest thread takes all the tasks that are left once each has had one.
        """
        before = self.memory[HEAP : self._free + 4096].copy()
        for index in range(threads):
            struct.pack_into("<ii", self.memory, PARAMS, index, threads)
            struct.pack_into("<Q", self.memory, PARAMS + OFFSETS[self.word][-1], POOL)
            self._next_task = threads if index == quickest else 1 << 30
            result = self.exports[name](self.store, *arguments)
            self.memory[STACK_TOP - ggml.SCRATCH - 64 : STACK_TOP] = 0xFF
        place = self.address(output) - HEAP
        np.ndarray(output.shape, output.dtype, before, place, output.strides)[...] = output
        assert np.array_equal(before, self.memory[HEAP : self._free + 4096])
        assert self.memory[POOL + 260 : STACK_TOP].min() == 0xFF
        return result
