"""`load` and `load_embedder`: a model in this browser."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from unbraid._backends import wllama
from unbraid._backends.llama import LlamaBackend
from unbraid._browser import IN_BROWSER
from unbraid._engine.connect import closed_on_failure, connect_embedder
from unbraid._engine.embedder import Embedder
from unbraid._engine.engine import Engine
from unbraid._engine.progress import reporting
from unbraid._errors import LoadError, UsageError
from unbraid._models.preset import Preset
from unbraid._models.sources import Progress, Source


async def load(
    model: Preset | str | Any,
    *,
    chat_template: str | None = None,
    images: bool = False,
    projector: str | Any = None,
    context: int | None = None,
    device: wllama.Device = "auto",
    threads: int | None = None,
    kernels: wllama.Kernels = "unbraid",
    token: str | None = None,
    on_progress: Callable[[Progress], object] | None = None,
) -> Engine:
    """Start a model. Downloads are cached, and resume.

    - `model` is a preset, the name of a preset or a bundled model, a GGUF file's URL,
      `hf:OWNER/REPOSITORY:Q4_K_M` or a picked file.
    - `chat_template` replaces the model's own, and so decides the format and tool support.
    - `images` fetches a preset's projector, which lets it see, now and not with the first image.
    - `projector` is an address or a picked file, for a model that has no preset.
    - `context` is how many tokens a prompt and its reply may have together.
    - `device` is "cpu", "webgpu", or "auto" for WebGPU wherever it works.
    - `threads` is how many threads run the model. By default that follows the number of cores.
    - `kernels="stock"` runs wllama's binary as it is published, for comparison.
    - `token` opens a gated model, and is not stored.
    - `on_progress` is called with a `Progress` as the model is downloaded and started.
    """
    _check_browser("load", "unbraid.connect with llama-server, or unbraid.testing.ReplayEngine")
    source = Source(model, token)
    seeing = source.projector(projector)
    if images and not seeing:
        raise UsageError(f"{source.preset.name} has no projector, and so cannot see. Pass one.")
    with reporting(on_progress) as report:
        worker, info = await wllama.start(
            source,
            report,
            context=context,
            device=device,
            threads=threads,
            kernels=kernels,
            projector=seeing,
            sees_at_once=bool(images or projector),
        )
        async with closed_on_failure(worker):
            known = source.is_preset
            preset = source.preset if known else replace(source.preset, size=source.size)
            backend = LlamaBackend(worker, info)
            engine = Engine(backend, info, preset, chat_template=chat_template, trust_preset=known)
            report(Progress("ready", source.size, source.size))
            return engine


async def load_embedder(
    model: Preset | str | Any,
    *,
    context: int | None = None,
    device: wllama.Device = "auto",
    threads: int | None = None,
    kernels: wllama.Kernels = "unbraid",
    token: str | None = None,
    on_progress: Callable[[Progress], object] | None = None,
) -> Embedder:
    """Start an embedding model, beside any other. The arguments are those of `load`.

    The address of a server, which names no file, is handed to `connect_embedder`.
    """
    if isinstance(model, str) and _is_server(model):
        return await connect_embedder(model, api_key=token)
    _check_browser("load_embedder", "unbraid.connect_embedder with llama-server")
    source = Source(model, token)
    with reporting(on_progress) as report:
        worker, info = await wllama.start(
            source,
            report,
            context=context,
            device=device,
            threads=threads,
            kernels=kernels,
            embeds=True,
        )
        async with closed_on_failure(worker):
            embedder = await Embedder.over(worker, info, source.preset.name)
            report(Progress("ready", source.size, source.size))
            return embedder


def _check_browser(name: str, alternative: str) -> None:
    if not IN_BROWSER:
        raise LoadError(
            f"unbraid.{name} needs a browser. Run this in a page or with `unbraid run`; on "
            f"CPython, use {alternative}."
        )


def _is_server(address: str) -> bool:
    parts = urlsplit(address)
    is_bare = parts.path.rstrip("/") in ("", "/v1") and not parts.query
    return parts.scheme in ("http", "https") and is_bare
