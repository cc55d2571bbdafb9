"""Chooses wllama's settings for a model and a device. docs/performance.md has the measurements."""

from dataclasses import dataclass
from typing import Any, Literal

from unbraid._errors import LoadError
from unbraid._models.cache_shape import CacheShape

MEMORY = 3_800_000_000
"""What weights and cache may take of wllama's 4 GiB; the rest is working memory."""
NARROW_FILE = 2**31 - 1
"""The largest file for the 32-bit build, whose file offsets are signed 32-bit numbers."""
F16_CACHE_BUDGET = 1 << 30
CHECKPOINT_BUDGET = 256 << 20
IMAGE_BATCH = 512
"""In some models, such as Gemma 3, the tokens of an image have to be read in one batch."""
_MIN_CHECKPOINTS, _MAX_CHECKPOINTS = 2, 16
_CACHE_BYTES = {"f16": 2, "q8_0": 34 / 32}
_Q8_BLOCK = 32
_CONTEXT_STEP = 256
_GPU_BATCH = 512
_TEXTS_IN_A_BATCH = 8
_ON_CPU = {"flash_attn": True, "n_gpu_layers": 0}
_PRODUCTS_PER_SECOND = {"unbraid": 40_000_000_000, "stock": 4_000_000_000}
"""Weights times prompt tokens that one thread gets through in about a second."""

Kernels = Literal["unbraid", "stock"]


@dataclass(frozen=True)
class Machine:
    """What the browser offers."""

    cores: int
    isolated: bool
    wide: bool
    """It runs the usual, 64-bit build of wllama, and not the compat build."""
    gpu_problem: str
    """Why WebGPU cannot be used; empty if it can."""
    relaxed_simd: bool = False

    def threads(self, wanted: int | None) -> int:
        """How many threads to use. They spin as they wait, so a large machine keeps some cores."""
        if not self.isolated:
            return 1
        return wanted or min(self.cores, max(4, self.cores // 2), 8)

    def patch(self, kernels: Kernels) -> str | None:
        """The patch that this browser needs for these kernels. docs/kernels.md lists them."""
        if kernels == "stock":
            return "stock" if self.wide else None
        if not self.wide:
            return "wasm32"
        return None if self.relaxed_simd else "baseline"


def check_fits(label: str, sizes: list[int], machine: Machine, on_gpu: bool) -> None:
    """Refuse a model that the engine cannot hold."""
    if not machine.wide and max(sizes) > NARROW_FILE:
        raise LoadError(
            f"{label} is too big for this browser: a file of {max(sizes) / 1e9:.1f} GB, where the "
            "limit is 2.1 GB. Split it with llama-gguf-split, or pick a smaller model."
        )
    if not on_gpu and sum(sizes) > MEMORY:
        raise LoadError(
            f"{label} is too big for the engine: {sum(sizes) / 1e9:.1f} GB, where the limit on the "
            f"CPU is {MEMORY / 1e9:.1f} GB. Pick a smaller one, or use connect() with llama-server."
        )


def real_context(wanted: int, trained: int) -> int:
    """The context that llama.cpp gives. It rounds up, but not past what the model is made for."""
    return min(_padded(wanted), trained or _padded(wanted))


def batch_size(layer_weights: int, threads: int, kernels: Kernels) -> int:
    """How many tokens of a prompt are read at once.

    It is about a second of work, since a stop has to wait for the batch to end. Batches of more
    than 128 tokens are no quicker.
    """
    tokens = _PRODUCTS_PER_SECOND[kernels] * threads // max(layer_weights, 1)
    return min(max(tokens // 8 * 8, 8), 128)


def checkpoints(cache: CacheShape) -> int:
    """How many checkpoints llama.cpp may keep.

    Recurrent and sliding-window layers cannot be cut back to an earlier token. llama.cpp saves
    their state near the end of each prompt instead, and drops the oldest.
    """
    count = CHECKPOINT_BUDGET // max(checkpoint_bytes(cache, "f16"), 1)
    return min(max(count, _MIN_CHECKPOINTS), _MAX_CHECKPOINTS)


def cache_bytes(cache: CacheShape, type: str, context: int, batch: int) -> int:
    """The memory for a conversation, less its checkpoints."""
    window = _padded(min(context, cache.window + batch))
    values = cache.per_token * context + cache.per_window_token * window
    return int(values * _CACHE_BYTES[type]) + 4 * cache.recurrent


def checkpoint_bytes(cache: CacheShape, type: str) -> int:
    """The memory for one checkpoint."""
    return int(cache.per_window_token * cache.window * _CACHE_BYTES[type]) + 4 * cache.recurrent


def _padded(tokens: int) -> int:
    return tokens + -tokens % _CONTEXT_STEP


def gpu_settings(cache: CacheShape, context: int, threads: int) -> dict[str, Any]:
    """The options for wllama's `loadModel` on WebGPU."""
    return {
        "n_ctx": context,
        "n_threads": threads,
        "n_batch": _GPU_BATCH,
        "n_parallel": 1,
        "n_ctx_checkpoints": checkpoints(cache),
        "warmup": False,
        # Python renders the template. llama.cpp would refuse a model over one it cannot parse.
        "chat_template": "chatml",
        "jinja": False,
    }


def embedding_settings(
    cache: CacheShape, context: int, threads: int, *, on_gpu: bool
) -> dict[str, Any]:
    """The options for an embedder. It reads a text in one batch, so a batch is its window."""
    common = gpu_settings(CacheShape(), context, threads)
    embedding = {"embeddings": True, "n_batch": context, "n_ubatch": context}
    # `Embedder` strips accents itself. llama.cpp's list of overrides ends with an empty key.
    overrides = {"tokenizer.ggml.normalizer.strip_accents": "bool:false", "": "int:0"}
    common["kv_overrides"] = overrides
    if cache == CacheShape():  # Short texts can then share a batch, with no cache to compete for.
        embedding |= {"n_parallel": _TEXTS_IN_A_BATCH, "kv_unified": True}
    return common | embedding | ({} if on_gpu else _ON_CPU)


def cpu_settings(
    cache: CacheShape, context: int, threads: int, *, size: int, batch: int
) -> dict[str, Any]:
    """The options on the CPU, for weights of `size` bytes. Refuses a context that does not fit."""

    def needed(type: str) -> int:
        saved = checkpoints(cache) * checkpoint_bytes(cache, type)
        return size + cache_bytes(cache, type, context, batch) + saved

    is_large = cache_bytes(cache, "f16", context, batch) > F16_CACHE_BUDGET
    can_quantise = all(head % _Q8_BLOCK == 0 for head in cache.head_sizes)
    type = "q8_0" if can_quantise and (is_large or needed("f16") > MEMORY) else "f16"
    if needed(type) > MEMORY:
        raise LoadError(
            f"The model and a context of {context:,} tokens need {needed(type) / 1e9:.1f} GB, "
            f"where the limit is {MEMORY / 1e9:.1f} GB. Pass a smaller context."
        )
    tuned = {"cache_type_k": type, "cache_type_v": type, "n_batch": batch, "n_ubatch": batch}
    return gpu_settings(cache, context, threads) | _ON_CPU | tuned
