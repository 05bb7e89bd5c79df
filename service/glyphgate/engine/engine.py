"""One device with its queue and governor, shared by all models that run on it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from glyphgate.backends import cuda
from glyphgate.backends.backend import Backend, empty_arena
from glyphgate.backends.heap import return_freed_memory, return_memory_after
from glyphgate.backends.onnx_backend import OnnxBackend
from glyphgate.backends.opening import open_backend
from glyphgate.backends.selftest import self_test
from glyphgate.bundle.loading import Bundle
from glyphgate.engine.governor import Governor
from glyphgate.engine.memory import MemoryGauge
from glyphgate.engine.model_runner import ModelRunner, Observer
from glyphgate.engine.runner import Drop, Outcome, Request, batches_at_once
from glyphgate.errors import DeviceError, OutOfMemory
from glyphgate.settings import Settings
from glyphgate.text.ragged import Ragged

MAX_BATCH_SIZE = {"cpu": 48, "cuda": 512}


@dataclass(frozen=True)
class Device:
    kind: str
    note: str
    """The GPU's name, or why there is none."""

    @classmethod
    def choose(cls, settings: Settings, model: Path) -> "Device":
        """CUDA counts as working only once the bundle's self-test has passed on it."""
        if settings.device == "cpu":
            return cls("cpu", "as asked")
        try:
            gpu = cuda.find_gpu(settings.device_id)
            bundle = Bundle.open(model)
            self_test(OnnxBackend.open(bundle, "cuda", settings), bundle, "cuda")
        except DeviceError as error:
            if settings.device == "cuda":
                raise DeviceError(f"--device cuda: {error}; or use --device cpu") from error
            return cls("cpu", f"CUDA is not usable: {error}")
        return cls("cuda", gpu.name)


@dataclass(frozen=True, eq=False)
class LocalRunner:
    """A model on this process's engine."""

    model_runner: ModelRunner
    backend: Backend
    device: str

    @property
    def early_exit(self) -> bool:
        return len(self.backend.exits) > 1

    def submit(self, request: Request, finish: Callable[[Outcome], object]) -> Drop:
        return self.model_runner.submit(self.backend, request, finish)


class Engine:
    def __init__(
        self, device: Device, settings: Settings, observer: Observer | None = None
    ) -> None:
        settings = settings.on(device.kind)
        self.device, self._settings, high = device, settings, settings.memory_high
        if device.kind == "cuda":
            self.memory = MemoryGauge.of_gpu(settings.device_id, high)
        else:
            self.memory = MemoryGauge.of_process(settings.memory_limit, high)
        self.model_runner = ModelRunner(
            settings.queue_tokens,
            Governor(settings, settings.max_batch_size or MAX_BATCH_SIZE[device.kind]),
            self.memory,
            batches_at_once(device.kind, settings),
            observer or Observer(),
        )

    def load(self, bundle: Bundle) -> LocalRunner:
        return self.attach(self.open_backend(bundle))

    def attach(self, backend: Backend) -> LocalRunner:
        return LocalRunner(self.model_runner, backend, self.device.kind)

    def open_backend(self, bundle: Bundle) -> Backend:
        backend = open_backend(bundle, self.device.kind, self._settings, self._warm_up)
        return_freed_memory()
        return_memory_after(backend)
        return backend

    def _warm_up(self, backend: Backend, bundle: Bundle) -> None:
        """On a GPU, runs the largest batch that fits, so that no caller waits for kernels to load.

        An arena that grows in one step is smaller than one that follows the batches up. So it is
        kept, where memory is free enough for the ceiling to get that far.
        """
        if self.device.kind == "cpu":
            empty_arena(backend)  # weights may have taken it past its limit, which then lapses
            return
        highest, length = self.model_runner.governor.highest, bundle.manifest.windows.length
        tokens = min(highest * self._settings.tokens_per_slot, backend.costs.efficient_tokens)
        size, specials = max(1, min(highest, tokens // length)), bundle.tokenizer.specials
        span = np.full(specials.room(length), specials.unknown, dtype=np.int32)
        while size:
            try:
                backend.run(specials.frame(Ragged.of([span] * size)))
                break
            except OutOfMemory:
                size //= 2
                empty_arena(backend)
        if (self.memory.now() or 1.0) >= self._settings.memory_low:
            empty_arena(backend)

    def close(self, timeout: float = 5.0) -> None:
        self.model_runner.close(timeout)
