"""`glyphgate serve` with a backend that does nothing. The queue and the gate still run."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from glyphgate.bundle import Bundle
from glyphgate.cli.main import main
from glyphgate.engine.backend import Output
from glyphgate.engine.engine import Engine
from glyphgate.engine.onnx_backend import OnnxBackend
from glyphgate.server import app
from glyphgate.text.vocabulary import TokenIds


@dataclass(frozen=True, eq=False)
class EmptyBackend(OnnxBackend):
    labels: int = 2

    def run(self, ids: TokenIds, lengths: TokenIds, shrink: bool) -> Output:
        size = len(ids)
        probabilities = np.full((size, self.labels), 0.1 / (self.labels - 1), dtype=np.float32)
        probabilities[:, 0] = 0.9
        attention = np.full(size, 0.5, dtype=np.float32)
        return Output(probabilities, attention, np.full(size, self.stages[0].block))


class EmptyEngine(Engine):
    def load(self, bundle: Bundle) -> OnnxBackend:
        return EmptyBackend(bundle.manifest.stages, [], labels=len(bundle.manifest.labels))


if __name__ == "__main__":
    app.serve = partial(app.serve, make_engine=EmptyEngine)
    main()
