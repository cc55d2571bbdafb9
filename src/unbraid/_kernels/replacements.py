"""Everything that is changed in wllama's binaries, and which binaries those are."""

import hashlib
from dataclasses import dataclass

from unbraid._kernels import activations, attention, ggml, product, rows
from unbraid._kernels.link import LinkError, Redirect, link
from unbraid._kernels.wat import Module


@dataclass(frozen=True)
class Pin:
    """A published binary. The kernels rely on its structures' layout, so no other is accepted."""

    path: str
    """Its place in node_modules."""
    sha256: str
    word: str
    """The type of its addresses: i64 or i32."""
    imported_functions: int


USUAL = Pin(
    "@wllama/wllama/esm/wasm/wllama.wasm",
    "79ac5be917b71d50571a4f584436a9f6baf6b6e57719d094ed8bd950e9a65780",
    word="i64",
    imported_functions=67,
)
COMPAT = Pin(
    "@wllama/wllama-compat/wasm/wllama.wasm",
    "35df8c1e2f7dbd74b8e8b01054fb9f1fbe86cf566945fbf4cef3965855a8b92e",
    word="i32",
    imported_functions=204,
)

_PROMPT_SAVE = "server_slot::prompt_save"
_JSON_DUMP = "nlohmann::json_abi_v3_12_0::basic_json<nlohmann::...>::dump"
_REPLACE_BAD_BYTES = 1
"""The number of `error_handler_t::replace` in nlohmann's JSON library."""
_NODE_HOOK = Redirect("ggml_graph_compute_thread", callee="ggml_is_empty", to="compute node")
_PARAMS_IN_FRAME = 8
"""How many bytes above the stack pointer the hook's caller keeps its `ggml_compute_params`."""
FLASH_ATTENTION = 74
TAKEN_OVER = {FLASH_ATTENTION: attention.define} | {op.number: op.define for op in rows.OPERATIONS}
"""The operations that the hook computes, by their numbers in `ggml_op`."""


def _define_prompt_save(module: Module) -> None:
    """Save nothing. llama.cpp would keep up to 8 GB of the caches of earlier prompts."""
    module.function(_PROMPT_SAVE, module.word, module.word, result="i32").leave(0)


def _define_json_dump(module: Module) -> None:
    """Write U+FFFD for a byte that is not UTF-8, as llama-server does.

    A token can be a part of a character. wllama would fail any request whose logprobs list one.
    """
    options = ["i32"] * (1 if module.word == "i64" else 3)  # One build has dropped two constants.
    f = module.function(_JSON_DUMP, module.word, module.word, *options, "i32")
    *kept, on_bad_byte = f.parameters
    f.set(on_bad_byte, _REPLACE_BAD_BYTES)
    f.do(f.call(f"stock {_JSON_DUMP}", *kept, on_bad_byte))


def _define_node_hook(module: Module) -> None:
    """Take over an operation that has been inlined, and so has no function to replace.

    Before each node of a graph, ggml asks whether it is empty, and skips it if so. The hook
    computes the node, and answers yes. The thread's parameters are in the frame of its caller.
    """
    f = module.function(_NODE_HOOK.to, module.word, result="i32")
    node = ggml.Tensor(f, f.parameters[0])
    with f.when(f.call(_NODE_HOOK.callee, node.address, result="i32")):
        f.leave(1)
    params = ggml.stack_pointer(f) + _PARAMS_IN_FRAME
    for number, define in TAKEN_OVER.items():
        with f.when(node.operation.eq(number)):
            f.leave(f.call(define(module), params, node.address, result="i32"))
    f.leave(0)


REPLACED = {
    product.NAME: product.define,
    activations.SOFTMAX: activations.define_softmax,
    activations.SWIGLU: activations.define_swiglu,
    _PROMPT_SAVE: _define_prompt_save,
    _JSON_DUMP: _define_json_dump,
}


def with_kernels(binary: bytes, word: str, imported_functions: int, *, relaxed: bool) -> bytes:
    """Link the kernels into a binary that has the functions which they replace and call."""
    module = Module(word, relaxed=relaxed)
    for define in (*REPLACED.values(), _define_node_hook):
        define(module)
    functions = module.functions.values()
    return link(binary, imported_functions, functions, list(REPLACED), [_NODE_HOOK])


def modify(pin: Pin, binary: bytes, *, relaxed: bool) -> bytes:
    """A pinned binary with the kernels in it."""
    if (found := hashlib.sha256(binary).hexdigest()) != pin.sha256:
        raise LinkError(
            f"{pin.path} is not the binary that the kernels were written for: its SHA-256 is "
            f"{found}. docs/kernels.md says how to move the pin."
        )
    return with_kernels(binary, pin.word, pin.imported_functions, relaxed=relaxed)
