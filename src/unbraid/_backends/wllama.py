"""The backend for a model in this browser, run by wllama."""

from collections.abc import Callable
from contextlib import aclosing
from typing import Any, Literal

from unbraid import _browser as browser
from unbraid._backends.llama import BackendError, Chunks
from unbraid._backends.protocol import ModelInfo
from unbraid._backends.unwinding import Unwinding
from unbraid._browser import BridgeError, Job
from unbraid._errors import LoadError, UsageError
from unbraid._models import tuning
from unbraid._models.gguf import Header
from unbraid._models.sources import Progress, Source

Device = Literal["auto", "webgpu", "cpu"]
Kernels = Literal["unbraid", "stock"]


class Wllama:
    """Carries llama.cpp's requests and responses to and from the worker."""

    def __init__(self, handle: Any, unwinding: Unwinding | None) -> None:
        self._handle = handle
        self._unwinding = unwinding

    async def chunks(self, body: dict[str, Any]) -> Chunks:
        """The response to a completion request."""
        for prompt in self._unwinding.steps_before(body["prompt"]) if self._unwinding else ():
            async for _ in self._chunks({"prompt": prompt, "max_tokens": 0, "stream": True}):
                pass
        written = []
        try:
            async with aclosing(self._chunks(body)) as chunks:
                async for chunk in chunks:
                    written.append((chunk.get("choices") or [{}])[0].get("text") or "")
                    yield chunk
        finally:
            if written and self._unwinding:
                self._unwinding.cached = body["prompt"] + "".join(written)

    async def close(self) -> None:
        """Free the model."""
        await Job("engine.close", None, self._handle).run()

    async def _chunks(self, body: dict[str, Any]) -> Chunks:
        try:
            async with aclosing(Job("engine.complete", body, self._handle).reports()) as chunks:
                async for chunk in chunks:
                    yield chunk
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
) -> tuple[Wllama, ModelInfo]:
    """Fetch a model's files if it fits, and start it."""
    if device not in ("auto", "webgpu", "cpu"):
        raise UsageError(f'device must be "auto", "webgpu" or "cpu"; got {device!r}.')
    if kernels not in ("unbraid", "stock"):
        raise UsageError(f'kernels must be "unbraid" or "stock"; got {kernels!r}.')
    for name, value in (("context", context), ("threads", threads)):
        if value is not None and (type(value) is not int or value < 1):
            raise UsageError(f"{name} must be a whole number above 0; got {value!r}.")
    machine = tuning.Machine(**await Job("engine.inspect", device != "cpu").run())
    if device == "webgpu" and machine.gpu_problem:
        raise LoadError(
            f'WebGPU cannot be used: {machine.gpu_problem}. Pass device="auto" or "cpu".'
        )
    on_gpu = not machine.gpu_problem
    await source.measure(lambda sizes: tuning.check_fits(source.label, sizes, machine, on_gpu))
    await source.fetch(report)
    try:
        header = await source.header()
    except LoadError:
        await source.forget()
        raise
    context = context or min(source.preset.context, header.trained_context or source.preset.context)
    starter = _Starter(source, header, context, machine.threads(threads), report)
    try:
        return await starter.start(on_gpu)
    except LoadError:
        if not on_gpu or device == "webgpu":
            raise
        tuning.check_fits(source.label, source.sizes, machine, on_gpu=False)
        return await starter.start(on_gpu=False)


class _Starter:
    """Starts wllama on files that are at hand."""

    def __init__(
        self,
        source: Source,
        header: Header,
        context: int,
        threads: int,
        report: Callable[[Progress], object],
    ) -> None:
        self._source = source
        self._header = header
        self._context = context
        self._threads = threads
        self._report = report

    async def start(self, on_gpu: bool) -> tuple[Wllama, ModelInfo]:
        source, header, size = self._source, self._header, sum(self._source.sizes)
        site = browser.site()
        options = {
            "script": browser.url_of("vendor/wllama.js"),
            "wasm": browser.url_of("vendor/wllama.wasm"),
            "compat": site and f"{site.root}unbraid/compat/",
            "settings": tuning.settings(header, size, self._context, self._threads, on_gpu),
        }
        job = Job("engine.start", options, *source.files)
        self._report(Progress("load", 0, size))
        try:
            async with aclosing(job.reports()) as updates:
                async for loaded in updates:
                    if loaded < size:  # Shared weights are read twice.
                        self._report(Progress("load", loaded, size))
        except BridgeError as error:
            if error.code == "truncated":
                await source.forget()
                raise LoadError(f"{source.label} is truncated or damaged. Get it again.") from None
            raise LoadError(f"{source.label} could not be started: {error}") from None
        unwinding = Unwinding(header.cache_values * 4) if header.rolls_back else None
        return Wllama(job.handle, unwinding), ModelInfo(
            chat_template=header.chat_template,
            context=self._context,
            device="webgpu" if on_gpu else "cpu",
            threads=job.result["threads"],
            bos_token=header.bos_token,
            eos_token=header.eos_token,
            adds_bos=job.result["addsBos"],
            control_tokens=header.control_tokens,
        )
