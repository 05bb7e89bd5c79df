"""Replays a bundle's stored inputs, so that a wrong kernel or a broken file stops a rollout."""

from itertools import product

import numpy as np

from glyphgate.backends.backend import Backend
from glyphgate.bundle.loading import Bundle
from glyphgate.errors import DeviceError
from glyphgate.text.ragged import Ragged

# Processors round differently, and int8 and fp16 magnify that. A wrong kernel is far beyond it.
TOLERANCE = 0.03


def self_test(backend: Backend, bundle: Bundle, device: str) -> float:
    """Returns the largest difference. Each window runs alone and, on a GPU or a packed graph, among
    all: a wrong mask or offset shows only beside windows of other lengths."""
    probes, is_packed, worst = bundle.manifest.probes, not backend.costs.pads, 0.0
    batches = [[probe] for probe in probes] + [probes] * (is_packed or device == "cuda")
    for (block, graph), batch in product(backend.exits.items(), batches):
        place = f"{bundle.folder / graph}: the self-test failed on {device}"
        try:
            windows = bundle.tokenizer.specials.frame(Ragged.of([np.array(p.ids) for p in batch]))
            found = backend.run(windows, block=block)
            differences = found.probabilities - [probe.expected[graph] for probe in batch]
            if is_packed:
                differences = np.append(differences, found.attention - [p.attention for p in batch])
        except Exception as error:
            raise DeviceError(f"{place}: {' '.join(str(error).split())[:400]}") from error
        if not (difference := float(np.abs(differences).max())) <= TOLERANCE:
            where = "a mixed batch" if batch[1:] else "a single window"
            raise DeviceError(
                f"{place}: a score is off by {difference:.3f} in {where}; run `glyphgate doctor`"
            )
        worst = max(worst, difference)
    return worst
