"""One device with its queue and governor, shared by all models that run on it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from glyphgate.bundle import Bundle
from glyphgate.engine import cgroup, cuda
from glyphgate.engine.governor import Governor
from glyphgate.engine.memory import MemoryGauge, return_freed_memory
from glyphgate.engine.onnx_backend import OnnxBackend
from glyphgate.engine.planner import Costs, Planner
from glyphgate.engine.scheduler import Observer, Scheduler
from glyphgate.engine.selftest import self_test
from glyphgate.errors import DeviceError, OutOfMemory
from glyphgate.settings import Settings
from glyphgate.text.vocabulary import UNKNOWN, pad_batch

COSTS = {
    "cpu": Costs(efficient_tokens=1024, overhead_tokens=12),
    "cuda": Costs(efficient_tokens=65_536, overhead_tokens=2048),
}
MAX_BATCH_SIZE = {"cpu": 48, "cuda": 512}
CUDA_WORKERS = 2  # one pads a batch and hands out answers while the other's batch runs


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


class Engine:
    def __init__(
        self, device: Device, settings: Settings, observer: Observer | None = None
    ) -> None:
        self.device, self.settings = device, settings
        if device.kind == "cuda":
            self.memory, workers = MemoryGauge.of_gpu(settings.device_id), CUDA_WORKERS
        else:
            self.memory = MemoryGauge.of_process(settings.memory_limit)
            workers = max(1, (settings.threads or cgroup.cpu_count()) // settings.threads_per_batch)
        self.scheduler = Scheduler(
            Planner(settings.queue_tokens, COSTS[device.kind]),
            Governor(settings, settings.max_batch_size or MAX_BATCH_SIZE[device.kind]),
            self.memory,
            workers,
            observer or Observer(),
        )

    def load(self, bundle: Bundle) -> OnnxBackend:
        backend = OnnxBackend.open(bundle, self.device.kind, self.settings)
        self_test(backend, bundle, self.device.kind)
        if self.device.kind == "cuda":
            self.warm_up(backend, bundle.manifest.windows.length)
        return_freed_memory()
        return backend

    def warm_up(self, backend: OnnxBackend, length: int) -> None:
        """Runs the largest batch that fits, so that no caller waits for kernels to load."""
        highest = self.scheduler.governor.highest
        tokens = min(highest * self.settings.tokens_per_slot, COSTS["cuda"].efficient_tokens)
        size = max(1, min(highest, tokens // length))
        while size:
            try:
                batch = pad_batch([np.full(length - 1, UNKNOWN, dtype=np.int32)] * size)
                # Shrunk, or the governor would take the warm-up's peak for pressure.
                backend.run(*batch, shrink=True)
            except OutOfMemory:
                size //= 2
            else:
                return

    def close(self) -> None:
        self.scheduler.close()
