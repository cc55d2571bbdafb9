"""The backend for a model in this browser, run by wllama."""

from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, Literal

from unbraid._backends.launch import Launch
from unbraid._backends.llama import BackendError, Chunks
from unbraid._backends.protocol import ModelInfo
from unbraid._browser import BridgeError, Job
from unbraid._errors import LoadError, UsageError, check_count
from unbraid._models import tuning
from unbraid._models.sources import Progress, Source

Device = Literal["auto", "webgpu", "cpu"]
Kernels = tuning.Kernels


class Wllama:
    """Carries llama.cpp's requests and responses to and from the worker.

    llama.cpp takes a projector only at its start, so the first image may start it again.
    """

    def __init__(self, launch: Launch, started: Job, projector: Source | None) -> None:
        self._launch = launch
        self._projector = projector
        self._handle = started.handle
        """None after a second start that failed or was cancelled. The next request starts it."""
        self._marker: str = started.result["imageMarker"]
        self._is_closed = False

    async def chunks(self, body: dict[str, Any]) -> Chunks:
        """The response to a completion request."""
        with _as_backend_error():
            await self._keep_running(self._launch.projector)
            async with aclosing(Job("engine.complete", body, self._handle).reports()) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def embeddings(self, body: dict[str, Any]) -> Any:
        """The response to an embedding request."""
        self._check_open()
        with _as_backend_error():
            return await Job("engine.embed", body, self._handle).run()

    async def image_marker(self) -> str:
        """Get ready for images, and give the text that stands for one."""
        with _as_backend_error():
            await self._keep_running(self._projector)
        return self._marker

    async def close(self) -> None:
        """Free the model."""
        self._is_closed = True
        await self._stop()

    async def _keep_running(self, projector: Source | None) -> None:
        """Start the worker again, unless it runs and has this projector."""
        self._check_open()
        launch = self._launch
        if self._handle is not None and launch.projector is projector:
            return
        try:
            if projector and not launch.projector:
                launch = await launch.seeing(projector)
                self._check_open()
            await self._stop()  # Two copies of a model may not fit in memory.
            started = await launch.start()
            self._launch, self._handle = launch, started.handle
            self._marker = started.result["imageMarker"]
        finally:
            launch.report(Progress("ready", launch.size, launch.size))
        if self._is_closed:
            await self._stop()
        self._check_open()

    async def _stop(self) -> None:
        handle, self._handle = self._handle, None
        if handle is not None:
            await Job("engine.close", None, handle).run()

    def _check_open(self) -> None:
        if self._is_closed:
            raise BackendError("The engine was closed. Load the model again.", recoverable=False)


@contextmanager
def _as_backend_error() -> Iterator[None]:
    try:
        yield
    except BridgeError as error:
        raise BackendError(str(error), recoverable=error.code != "dead") from None
    except LoadError as error:
        raise BackendError(str(error), recoverable=True) from None


async def start(
    source: Source,
    report: Callable[[Progress], object],
    *,
    context: int | None,
    device: Device,
    threads: int | None,
    kernels: Kernels = "unbraid",
    embeds: bool = False,
    projector: Source | None = None,
    sees_at_once: bool = False,
) -> tuple[Wllama, ModelInfo]:
    """Fetch a model's files if it fits, and start it."""
    _check_options(context, device, threads, kernels)
    if source.preset.is_embedder and not embeds:
        raise _wrong_kind(source, embeds)
    machine = tuning.Machine(**await Job("engine.inspect", device != "cpu").run())
    if device == "webgpu" and machine.gpu_problem:
        raise LoadError(
            f'WebGPU cannot be used: {machine.gpu_problem}. Pass device="auto" or "cpu".'
        )
    on_gpu = not machine.gpu_problem
    headers = await source.obtain(
        lambda sizes: tuning.check_fits(source.label, sizes, machine, on_gpu), report
    )
    if headers[0].is_projector:
        raise LoadError(f"{source.label} is a projector. Load its model, and pass it as projector.")
    if headers[0].is_embedder != embeds:
        raise _wrong_kind(source, embeds)
    context = tuning.real_context(context or source.preset.context, headers[0].trained_context)
    threads = machine.threads(threads)
    launch = Launch(source, headers, machine, on_gpu, context, threads, kernels, report)
    if projector and sees_at_once:
        launch = await launch.seeing(projector)
    try:
        started = await launch.start()
    except LoadError:
        if not on_gpu or device == "webgpu":
            raise
        launch = launch.on_cpu()
        started = await launch.start()
    info = _info(launch, started.result, supports_images=bool(projector))
    return Wllama(launch, started, projector), info


def _check_options(context: Any, device: Any, threads: Any, kernels: Any) -> None:
    if device not in ("auto", "webgpu", "cpu"):
        raise UsageError(f'device must be "auto", "webgpu" or "cpu"; got {device!r}.')
    if kernels not in ("unbraid", "stock"):
        raise UsageError(f'kernels must be "unbraid" or "stock"; got {kernels!r}.')
    for name, value in (("context", context), ("threads", threads)):
        if value is not None:
            check_count(name, value, least=1)


def _wrong_kind(source: Source, embeds: bool) -> LoadError:
    if embeds:
        return LoadError(f"{source.preset.name} is not an embedding model. Try presets.minilm.")
    return LoadError(f"{source.preset.name} is an embedding model. Use load_embedder for it.")


def _info(launch: Launch, worker: dict[str, Any], *, supports_images: bool) -> ModelInfo:
    header = launch.headers[0]
    return ModelInfo(
        chat_template=header.chat_template,
        context=launch.context,
        device="webgpu" if launch.on_gpu else "cpu",
        threads=worker["threads"],
        bos_token=header.bos_token,
        eos_token=header.eos_token,
        adds_bos=worker["addsBos"],
        control_tokens=header.control_tokens,
        parameters=launch.weights,
        size=sum(launch.source.sizes),
        supports_images=supports_images,
        image_side=launch.source.preset.image_side,
    )
