"""`load`: the engine for a model in this browser."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from unbraid._backends import wllama
from unbraid._backends.llama import LlamaBackend
from unbraid._browser import IN_BROWSER
from unbraid._engine.engine import Engine
from unbraid._errors import LoadError
from unbraid._models.preset import Preset
from unbraid._models.sources import Progress, Source


async def load(
    model: Preset | str | Any,
    *,
    chat_template: str | None = None,
    context: int | None = None,
    device: wllama.Device = "auto",
    threads: int | None = None,
    kernels: wllama.Kernels = "unbraid",
    token: str | None = None,
    on_progress: Callable[[Progress], object] | None = None,
) -> Engine:
    """Start a model. Downloads are cached, and resume.

    `model` is a preset, the name of a preset or a bundled model, a GGUF's URL,
    `hf:OWNER/REPOSITORY:Q4_K_M` or a picked file. `token` opens a gated model, and is not stored.
    A `chat_template` replaces the model's own, and so decides the format and tool support.
    `kernels="stock"` runs wllama's binary as it is published, for comparison.
    """
    if not IN_BROWSER:
        raise LoadError(
            "unbraid.load needs a browser. Run this in a page or with `unbraid run`; on CPython, "
            "use unbraid.connect with llama-server, or unbraid.testing.ReplayEngine."
        )
    report = on_progress or (lambda _: None)
    source = Source(model, token)
    worker, info = await wllama.start(
        source, report, context=context, device=device, threads=threads, kernels=kernels
    )
    backend = LlamaBackend(worker, info)
    try:
        known = source.is_preset
        preset = source.preset if known else replace(source.preset, size=sum(source.sizes))
        engine = Engine(backend, info, preset, chat_template=chat_template, trust_preset=known)
        report(Progress("ready", sum(source.sizes), sum(source.sizes)))
    except BaseException:
        await backend.close()
        raise
    return engine
