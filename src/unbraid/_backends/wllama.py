"""The backend for a model in this browser, run by wllama."""

from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from unbraid import _browser as browser
from unbraid._backends.llama import BackendError, Chunks
from unbraid._backends.protocol import ModelInfo
from unbraid._browser import BridgeError, Job
from unbraid._errors import LoadError, UsageError
from unbraid._models import tuning
from unbraid._models.gguf import Header, read_header
from unbraid._models.sources import Progress, Source

Device = Literal["auto", "webgpu", "cpu"]
Kernels = tuning.Kernels
_PART_HEADER_BYTES = 4 << 20


class Wllama:
    """Carries llama.cpp's requests and responses to and from the worker."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle

    async def chunks(self, body: dict[str, Any]) -> Chunks:
        """The response to a completion request."""
        with _as_backend_error():
            async with aclosing(Job("engine.complete", body, self._handle).reports()) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def embeddings(self, body: dict[str, Any]) -> Any:
        """The response to an embedding request."""
        with _as_backend_error():
            return await Job("engine.embed", body, self._handle).run()

    async def close(self) -> None:
        """Free the model."""
        await Job("engine.close", None, self._handle).run()


@contextmanager
def _as_backend_error() -> Iterator[None]:
    try:
        yield
    except BridgeError as error:
        raise BackendError(str(error), recoverable=error.code != "dead") from None


async def start(
    source: Source,
    report: Callable[[Progress], object],
    *,
    context: int | None,
    device: Device,
    threads: int | None,
    kernels: Kernels = "unbraid",
    embeds: bool = False,
) -> tuple[Wllama, ModelInfo]:
    """Fetch a model's files if it fits, and start it."""
    if device not in ("auto", "webgpu", "cpu"):
        raise UsageError(f'device must be "auto", "webgpu" or "cpu"; got {device!r}.')
    if kernels not in ("unbraid", "stock"):
        raise UsageError(f'kernels must be "unbraid" or "stock"; got {kernels!r}.')
    for name, value in (("context", context), ("threads", threads)):
        if value is not None and (type(value) is not int or value < 1):
            raise UsageError(f"{name} must be a whole number above 0; got {value!r}.")
    if source.is_preset and source.preset.is_embedder and not embeds:
        raise _wrong_kind(source, embeds)
    machine = tuning.Machine(**await Job("engine.inspect", device != "cpu").run())
    if device == "webgpu" and machine.gpu_problem:
        raise LoadError(
            f'WebGPU cannot be used: {machine.gpu_problem}. Pass device="auto" or "cpu".'
        )
    on_gpu = not machine.gpu_problem
    await source.measure(lambda sizes: tuning.check_fits(source.label, sizes, machine, on_gpu))
    await source.fetch(report)
    try:
        headers = await _whole_headers(source)
    except LoadError:
        await source.forget()
        raise
    if headers[0].is_embedder != embeds:
        raise _wrong_kind(source, embeds)
    context = tuning.real_context(context or source.preset.context, headers[0].trained_context)
    starter = _Starter(source, headers, machine, context, machine.threads(threads), kernels, report)
    try:
        return await starter.start(on_gpu)
    except LoadError:
        if not on_gpu or device == "webgpu":
            raise
        tuning.check_fits(source.label, source.sizes, machine, on_gpu=False)
        return await starter.start(on_gpu=False)


def _wrong_kind(source: Source, embeds: bool) -> LoadError:
    if embeds:
        return LoadError(f"{source.preset.name} is not an embedding model. Try presets.minilm.")
    return LoadError(f"{source.preset.name} is an embedding model. Use load_embedder for it.")


async def _whole_headers(source: Source) -> list[Header]:
    """The header of each file. Refuses a file that is shorter than its header says."""
    headers = [await source.header()]
    for file in source.files[1:]:
        start = await browser.first_bytes(file, _PART_HEADER_BYTES)
        headers.append(read_header(start, source.label))
    for header, size in zip(headers, source.sizes, strict=True):
        if size < header.size:
            raise LoadError(
                f"{source.label} is truncated: a file has {size:,} of its {header.size:,} bytes. "
                "Get it again."
            )
    return headers


@dataclass(frozen=True)
class _Starter:
    """Starts wllama on files that are at hand."""

    source: Source
    headers: list[Header]
    machine: tuning.Machine
    context: int
    threads: int
    kernels: Kernels
    report: Callable[[Progress], object]

    @property
    def _weights(self) -> int:
        return sum(header.layer_weights for header in self.headers)

    def _settings(self, on_gpu: bool) -> dict[str, Any]:
        if self.headers[0].is_embedder:
            return tuning.embedding_settings(self.context, self.threads, on_gpu=on_gpu)
        common = self.headers[0].cache, self.context, self.threads
        if on_gpu:
            return tuning.gpu_settings(*common)
        batch = tuning.batch_size(self._weights, self.threads, self.kernels)
        return tuning.cpu_settings(*common, size=self.source.size, batch=batch)

    async def start(self, on_gpu: bool) -> tuple[Wllama, ModelInfo]:
        source, header, size = self.source, self.headers[0], self.source.size
        site, patch = browser.site(), self.machine.patch(self.kernels)
        options = {
            "script": browser.url_of("vendor/wllama.js"),
            "wasm": browser.url_of("vendor/wllama.wasm"),
            "wide": self.machine.wide,
            "compat": site and f"{site.root}unbraid/compat/",
            "patch": patch and browser.url_of(f"vendor/{patch}.patch"),
            "settings": self._settings(on_gpu),
        }
        job = Job("engine.start", options, *source.files)
        self.report(Progress("load", 0, size))
        try:
            async with aclosing(job.reports()) as updates:
                async for loaded in updates:
                    if loaded < size:  # Shared weights are read twice.
                        self.report(Progress("load", loaded, size))
        except BridgeError as error:
            raise LoadError(f"{source.label} could not be started: {error}") from None
        return Wllama(job.handle), ModelInfo(
            chat_template=header.chat_template,
            context=self.context,
            device="webgpu" if on_gpu else "cpu",
            threads=job.result["threads"],
            bos_token=header.bos_token,
            eos_token=header.eos_token,
            adds_bos=job.result["addsBos"],
            control_tokens=header.control_tokens,
            parameters=self._weights,
        )
