"""Replays a bundle's stored inputs, so that a wrong kernel or a broken file stops a rollout."""

import numpy as np

from glyphgate.backends.backend import Backend
from glyphgate.bundle.loading import Bundle
from glyphgate.errors import DeviceError
from glyphgate.text.ragged import Ragged

# Processors round differently, and int8 and fp16 magnify that. A wrong kernel is far beyond it.
TOLERANCE = 0.03


def self_test(backend: Backend, bundle: Bundle, device: str) -> float:
    """The largest difference in a probability."""
    worst = 0.0
    for block, graph in backend.exits.items():
        for probe in bundle.manifest.probes:
            place = f"{bundle.folder / graph}: the self-test failed on {device}"
            try:
                windows = bundle.tokenizer.specials.frame(Ragged.of([np.array(probe.ids)]))
                found = backend.run(windows, block=block).probabilities[0]
                difference = float(np.abs(found - probe.expected[graph]).max())
            except Exception as error:
                raise DeviceError(f"{place}: {' '.join(str(error).split())[:400]}") from error
            if not difference <= TOLERANCE:
                raise DeviceError(
                    f"{place}: a probability is off by {difference:.3f}; run `glyphgate doctor`"
                )
            worst = max(worst, difference)
    return worst
