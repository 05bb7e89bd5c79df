"""Replays a bundle's stored inputs, so that a wrong kernel or a broken file stops a rollout."""

import numpy as np

from glyphgate.bundle import Bundle
from glyphgate.engine.onnx_backend import OnnxBackend
from glyphgate.errors import DeviceError
from glyphgate.text.vocabulary import pad_batch

# Processors round differently, and int8 and fp16 magnify that. A wrong kernel is far beyond it.
TOLERANCE = 0.03


def self_test(backend: OnnxBackend, bundle: Bundle, device: str) -> float:
    """The largest difference in a probability."""
    worst = 0.0
    for stage in backend.stages:
        for probe in bundle.manifest.probes:
            place = f"{bundle.folder / stage.graph}: the self-test failed on {device}"
            try:
                inputs = pad_batch([np.array(probe.ids, dtype=np.int32)])
                found = backend.up_to(stage.block).run(*inputs, shrink=False).probabilities[0]
                difference = float(np.abs(found - probe.expected[stage.graph]).max())
            except Exception as error:
                raise DeviceError(f"{place}: {' '.join(str(error).split())[:400]}") from error
            if not difference <= TOLERANCE:
                raise DeviceError(
                    f"{place}: a probability is off by {difference:.3f}; run `glyphgate doctor`"
                )
            worst = max(worst, difference)
    return worst
