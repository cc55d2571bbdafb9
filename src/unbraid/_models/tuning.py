"""Chooses wllama's settings for a model and a device. docs/performance.md has the measurements."""

from dataclasses import dataclass
from typing import Any

from unbraid._errors import LoadError
from unbraid._models.gguf import Header

MEMORY = 3_800_000_000
"""What weights and cache may take of wllama's 4 GiB; the rest is working memory."""
NARROW_FILE = 2**31 - 1
"""The largest file for the 32-bit build, whose file offsets are signed 32-bit numbers."""
F32_CACHE_BUDGET = 512 << 20
_Q8_BLOCK = 32
_WORK_PER_SECOND = 3_500_000_000
"""Bytes of weights times prompt tokens that one thread gets through in about a second."""


@dataclass(frozen=True)
class Machine:
    """What the browser offers."""

    cores: int
    isolated: bool
    wide: bool
    """It has JSPI and Memory64, and so runs the 64-bit build."""
    gpu_problem: str
    """Why WebGPU cannot be used; empty if it can."""

    def threads(self, wanted: int | None) -> int:
        """Threads wait for each other by spinning, so on large machines half the cores are left."""
        if not self.isolated:
            return 1
        return wanted or min(self.cores, max(4, self.cores // 2), 8)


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


def settings(header: Header, size: int, context: int, threads: int, on_gpu: bool) -> dict[str, Any]:
    """The options for wllama's `loadModel`."""
    common = {"n_ctx": context, "n_threads": threads, "n_parallel": 1, "warmup": False}
    # Python renders the template. llama.cpp would refuse to load a model over one it cannot parse.
    common |= {"chat_template": "chatml", "jinja": False}  # type: ignore[dict-item]
    if on_gpu:
        return common | {"n_batch": 512}
    # WebAssembly has no half-precision arithmetic, so the default f16 cache is the slowest.
    values = header.cache_values * context
    if values * 4 <= min(F32_CACHE_BUDGET, MEMORY - size):
        cache, flash = "f32", False
    else:
        cache, flash = "q8_0" if header.head_size % _Q8_BLOCK == 0 else "f16", True
    if size + values > MEMORY:
        raise LoadError(
            f"The model and a context of {context:,} tokens need {(size + values) / 1e9:.1f} GB, "
            f"where the limit is {MEMORY / 1e9:.1f} GB. Pass a smaller context."
        )
    # A stop waits for the batch in progress, so a batch is about a second of work. Much
    # smaller ones read the prompt more slowly.
    batch = min(max(_WORK_PER_SECOND * threads // size // 8 * 8, 8), 512)
    tuned = {"cache_type_k": cache, "cache_type_v": cache, "flash_attn": flash, "n_gpu_layers": 0}
    return common | tuned | {"n_batch": batch, "n_ubatch": batch}
