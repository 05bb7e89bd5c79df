"""Runs a bundle's largest batch on a bare CUDA session, and prints where each kind of node ran.

Its arena takes just what is asked of it, so the card's peak is the weights and that batch's need.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from glyphgate.backends.cuda_runtime import CUDA, load_cuda_libraries
from glyphgate.bundle.loading import read_manifest

LARGEST_BATCH_TOKENS = 65_536


def placements(folder, scratch):
    load_cuda_libraries()
    manifest, options = read_manifest(folder), onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_mem_pattern = 1, False
    options.enable_profiling, options.profile_file_prefix = True, f"{scratch}/profile"
    provider = CUDA, {"arena_extend_strategy": "kSameAsRequested"}
    session = onnxruntime.InferenceSession(folder / manifest.graphs["fp16"], options, [provider])
    length = manifest.windows.length
    ids = np.ones((min(512, LARGEST_BATCH_TOKENS // length), length), np.int32)
    session.run(["probabilities"], {"ids": ids, "lengths": ids.sum(axis=1, dtype=np.int32)})
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if "provider" in event.get("args", {})]
    return [
        {
            "kind": node["op_name"],
            "on_gpu": node["provider"] == CUDA,
            "bytes": int(node["output_size"]),
        }
        for node in nodes
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(placements(Path(sys.argv[1]), scratch)))
