"""The real server, on a device that does what the file `$FAULT_FILE` says.

A fault that starts with "expert " is the expert's alone.
"""

import os
import time
from functools import partial
from pathlib import Path

from glyphgate.cli.main import main
from glyphgate.engine.engine import Engine
from glyphgate.pipeline import pipeline
from glyphgate.server import app


class FaultyBackend:
    def __init__(self, backend, prefix):
        self.backend, self.costs, self.exits = backend, backend.costs, backend.exits
        self.prefix = prefix

    def fault(self):
        return Path(os.environ["FAULT_FILE"]).read_text().removeprefix(self.prefix)

    def run(self, *inputs):
        while self.fault() == "hang":
            time.sleep(0.01)
        self.ballast = b"1" * 450_000_000 if self.fault() == "hoard" else None
        if self.fault() == "raise":
            raise RuntimeError("CUDA failure 700: an illegal memory access was encountered")
        output = self.backend.run(*inputs)
        if self.fault() == "nan":
            output.probabilities[:] = float("nan")
        return output


class FaultyEngine(Engine):
    def open_backend(self, bundle):
        return FaultyBackend(
            super().open_backend(bundle), "expert " * (bundle.folder.name == "expert")
        )


def time_for_expert(deadline, now):
    """Short only while the expert hangs, so that no result depends on the machine's speed."""
    return 0.05 if Path(os.environ["FAULT_FILE"]).read_text() == "expert hang" else 60


if __name__ == "__main__":
    pipeline.time_for_expert = time_for_expert
    app.serve = partial(app.serve, make_engine=FaultyEngine)
    main()
