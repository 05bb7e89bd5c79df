"""`glyphgate serve` with a backend that does nothing. The queue and the gate still run."""

from dataclasses import replace
from functools import partial

import numpy as np

from glyphgate.backends.backend import Output
from glyphgate.backends.onnx_backend import COSTS
from glyphgate.bundle.loading import Bundle
from glyphgate.cli.main import main
from glyphgate.engine.engine import Engine
from glyphgate.server import app
from glyphgate.text.ragged import Ragged


class EmptyBackend:
    def __init__(self, labels: int) -> None:
        self._labels, self.exits = labels, {1: ""}
        self.costs = replace(COSTS["cuda"], pads=False)  # it stands for a GPU

    def run(self, windows: Ragged, shrink: bool = False, block: int | None = None) -> Output:
        size = len(windows)
        probabilities = np.full((size, self._labels), 0.1 / (self._labels - 1), dtype=np.float32)
        probabilities[:, 0] = 0.9
        return Output(probabilities, np.full(size, 0.5, dtype=np.float32), np.ones(size, np.int64))


class EmptyEngine(Engine):
    def open_backend(self, bundle: Bundle) -> EmptyBackend:
        return EmptyBackend(len(bundle.manifest.labels))


if __name__ == "__main__":
    app.serve = partial(app.serve, make_engine=EmptyEngine)
    main()
