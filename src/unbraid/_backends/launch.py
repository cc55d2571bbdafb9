"""Gets a model's files if they fit this browser, and starts wllama on them."""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any, Self

from unbraid import _browser as browser
from unbraid._browser import BridgeError, Job
from unbraid._errors import LoadError
from unbraid._models import tuning
from unbraid._models.gguf import Header
from unbraid._models.sources import Progress, Source


@dataclass(frozen=True)
class Launch:
    """All that it takes to start wllama on files that are at hand."""

    source: Source
    headers: list[Header]
    machine: tuning.Machine
    on_gpu: bool
    context: int
    threads: int
    kernels: tuning.Kernels
    report: Callable[[Progress], object]
    projector: Source | None = None

    @property
    def weights(self) -> int:
        """How many weights the layers have."""
        return sum(header.layer_weights for header in self.headers)

    @property
    def size(self) -> int:
        """The bytes of the model and its projector."""
        return self.source.size + (self.projector.size if self.projector else 0)

    def on_cpu(self) -> Self:
        """This launch without WebGPU. Refuses files that do not fit in memory then."""
        tuning.check_fits(self.source.label, self.source.sizes, self.machine, on_gpu=False)
        return replace(self, on_gpu=False)

    async def seeing(self, projector: Source) -> Self:
        """This launch with a projector, which is fetched now."""

        def check(sizes: list[int]) -> None:
            label = f"{self.source.label} with its projector"
            tuning.check_fits(label, self.source.sizes + sizes, self.machine, self.on_gpu)

        header, *_ = await projector.obtain(check, self.report)
        if not header.is_projector:
            raise LoadError(f"{projector.label} is not a projector. Look for a file named mmproj.")
        return replace(self, projector=projector)

    async def start(self) -> Job:
        """The job that has started the worker: its `handle`, and a `result` that describes it."""
        site, patch = browser.site(), self.machine.patch(self.kernels)
        options = {
            "script": browser.url_of("vendor/wllama.js"),
            "wasm": browser.url_of("vendor/wllama.wasm"),
            "wide": self.machine.wide,
            "compat": site and f"{site.root}unbraid/compat/",
            "patch": patch and browser.url_of(f"vendor/{patch}.patch"),
            "settings": self._settings(),
            "sees": bool(self.projector),
        }
        files = self.source.files + (self.projector.files if self.projector else [])
        job = Job("engine.start", options, *files)
        self.report(Progress("load", 0, self.size))
        try:
            async with aclosing(job.reports()) as updates:
                async for loaded in updates:
                    if loaded < self.size:  # Shared weights are read twice.
                        self.report(Progress("load", loaded, self.size))
        except BridgeError as error:
            both = f" with the projector {self.projector.preset.name}" if self.projector else ""
            raise LoadError(f"{self.source.label} could not be started{both}: {error}") from None
        return job

    def _settings(self) -> dict[str, Any]:
        header = self.headers[0]
        common = header.cache, self.context, self.threads
        if header.is_embedder:
            return tuning.embedding_settings(*common, on_gpu=self.on_gpu)
        if self.on_gpu:
            return tuning.gpu_settings(*common)
        batch = tuning.batch_size(self.weights, self.threads, self.kernels)
        batch = tuning.IMAGE_BATCH if self.projector else batch
        return tuning.cpu_settings(*common, size=self.size, batch=batch)
