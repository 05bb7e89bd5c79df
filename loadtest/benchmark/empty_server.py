"""`glyphgate serve` with a backend that does nothing. The queue and the gate still run."""

from dataclasses import replace
from functools import partial

import numpy as np

from glyphgate.backends.backend import Backend, Output
from glyphgate.backends.onnx_backend import COSTS
from glyphgate.bundle.loading import Bundle
from glyphgate.cli.main import main
from glyphgate.engine.engine import MAX_BATCH_SIZE, Device, Engine, LocalRunner
from glyphgate.engine.model_runner import Observer
from glyphgate.server import app
from glyphgate.settings import Settings
from glyphgate.text.ragged import Ragged


class EmptyBackend:
    def __init__(self, labels: int) -> None:
        self.costs, self.exits = replace(COSTS["cuda"], pads=False), {1: ""}
        size = MAX_BATCH_SIZE["cuda"]
        probabilities = np.full((size, labels), 0.1 / (labels - 1), dtype=np.float32)
        probabilities[:, 0] = 0.9
        self._output = Output(
            probabilities, np.full(size, 0.5, np.float32), np.ones(size, np.int64)
        )

    def run(self, windows: Ragged, shrink: bool = False, block: int | None = None) -> Output:
        return self._output.take(slice(len(windows)))


class EmptyEngine(Engine):
    """It stands for a GPU: it gets every text, in batches of a GPU's size."""

    def __init__(self, device: Device, settings: Settings, observer: Observer) -> None:
        ceiling = {"max_batch_size": MAX_BATCH_SIZE["cuda"]}
        super().__init__(device, settings.on("cuda").model_copy(update=ceiling), observer)

    def attach(self, backend: Backend) -> LocalRunner:
        return LocalRunner(self.model_runner, backend, "cuda")

    def open_backend(self, bundle: Bundle) -> EmptyBackend:
        return EmptyBackend(len(bundle.manifest.labels))


if __name__ == "__main__":
    app.serve = partial(app.serve, make_engine=EmptyEngine)
    main()
