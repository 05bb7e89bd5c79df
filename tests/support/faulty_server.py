"""The real server, on a device that does what the file `$FAULT_FILE` says."""

import os
import time
from functools import partial
from pathlib import Path

from glyphgate.cli.main import main
from glyphgate.engine.engine import Engine
from glyphgate.engine.onnx_backend import OnnxBackend
from glyphgate.server import app


def fault():
    return Path(os.environ["FAULT_FILE"]).read_text()


class FaultyBackend(OnnxBackend):
    def run(self, ids, lengths, shrink):
        while fault() == "hang":
            time.sleep(0.01)
        if fault() == "raise":
            raise RuntimeError("CUDA failure 700: an illegal memory access was encountered")
        output = super().run(ids, lengths, shrink)
        if fault() == "nan":
            output.probabilities[:] = float("nan")
        return output


class FaultyEngine(Engine):
    def load(self, bundle):
        backend = super().load(bundle)
        return FaultyBackend(backend.stages, backend.sessions)


if __name__ == "__main__":
    app.serve = partial(app.serve, make_engine=FaultyEngine)
    main()
