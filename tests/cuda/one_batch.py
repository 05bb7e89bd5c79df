"""Runs a bundle's largest batch on CUDA, with the graph that a server would take, and prints where
each node ran. A second argument, `padded`, picks that graph.

The arena takes just what is asked of it, so the card's peak is the weights and that batch's need.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from glyphgate.backends import arena
from glyphgate.backends.onnx_backend import OnnxBackend
from glyphgate.backends.packed_backend import PackedBackend
from glyphgate.bundle.loading import Bundle
from glyphgate.settings import Settings
from glyphgate.text.ragged import Ragged

LARGEST_BATCH_TOKENS = 65_536


def placements(bundle, scratch, is_packed):
    sessions = []

    class Profiled(onnxruntime.InferenceSession):
        def __init__(self, graph, options, **more):
            options.enable_profiling = True
            options.profile_file_prefix = f"{scratch}/{len(sessions)}"
            super().__init__(graph, options, **more)
            sessions.append(self)

    onnxruntime.InferenceSession, arena._POWERS_OF_TWO = Profiled, arena._SAME_AS_REQUESTED
    backend = (PackedBackend if is_packed else OnnxBackend.open)(bundle, "cuda", Settings())
    length = bundle.manifest.windows.length
    backend.run(Ragged.of([np.ones(length, np.int32)] * min(512, LARGEST_BATCH_TOKENS // length)))
    events = [
        event for one in sessions for event in json.loads(Path(one.end_profiling()).read_text())
    ]
    nodes = [event["args"] for event in events if "provider" in event.get("args", {})]
    return [
        {
            "kind": node["op_name"],
            "on_gpu": node["provider"] == arena.CUDA,
            "bytes": int(node["output_size"]),
        }
        for node in nodes
    ]


if __name__ == "__main__":
    bundle = Bundle.open(sys.argv[1])
    is_packed = bundle.manifest.packed and "padded" not in sys.argv[2:]
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(placements(bundle, scratch, is_packed)))
