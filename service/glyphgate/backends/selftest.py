"""Replays a bundle's stored inputs, so that a wrong kernel or a broken file stops a rollout."""

from typing import NamedTuple

import numpy as np

from glyphgate.backends.backend import Backend
from glyphgate.bundle.loading import Bundle
from glyphgate.bundle.manifest import Manifest
from glyphgate.errors import DeviceError
from glyphgate.text.ragged import Ragged

# Processors round differently, and int8 and fp16 magnify that. A wrong kernel is far beyond it.
TOLERANCE = 0.03
# A real text can leave a model on the edge, where rounding moves a probability p much further: by
# p(1 - p) times what it moves the logit.
_TEXT_LOGIT_SHIFT = 0.5


class _Case(NamedTuple):
    ids: list[int]
    probabilities: list[float]
    attention: float | None
    logit_shift: float


def self_test(backend: Backend, bundle: Bundle, device: str) -> float:
    """Returns the largest difference. Each window runs alone and, on a GPU or a packed graph, among
    all: a wrong mask or offset shows only beside windows of other lengths."""
    is_packed, worst = not backend.costs.pads, 0.0
    for block, graph in backend.exits.items():
        place = f"{bundle.folder / graph}: the self-test failed on {device}"
        try:
            cases = _cases(bundle.manifest, graph, is_packed)
            batches = [[case] for case in cases] + [cases] * (is_packed or device == "cuda")
            found = [_compare(backend, bundle, block, batch) for batch in batches]
        except Exception as error:
            raise DeviceError(f"{place}: {' '.join(str(error).split())[:400]}") from error
        for batch, (difference, passes) in zip(batches, found, strict=True):
            if not passes:
                where = "a mixed batch" if batch[1:] else "a single window"
                raise DeviceError(
                    f"{place}: a score is off by {difference:.3f} in {where}; "
                    "run `glyphgate doctor`"
                )
            worst = max(worst, difference)
    return worst


def _cases(manifest: Manifest, graph: str, is_packed: bool) -> list[_Case]:
    cases = [
        _Case(probe.ids, probe.expected[graph], probe.attention if is_packed else None, 0.0)
        for probe in manifest.probes
    ]
    return cases + [
        _Case(probe.ids, probe.int8.get(graph, probe.probabilities), None, _TEXT_LOGIT_SHIFT)
        for probe in (manifest.text_probes.texts if manifest.text_probes else ())
    ]


def _compare(
    backend: Backend, bundle: Bundle, block: int, batch: list[_Case]
) -> tuple[float, bool]:
    """The largest difference, and whether all are allowed."""
    spans = Ragged.of([np.array(case.ids, np.int32) for case in batch])
    found = backend.run(bundle.tokenizer.specials.frame(spans), block=block)
    expected = np.array([case.probabilities for case in batch])
    differences = np.abs(found.probabilities - expected)
    shifts = np.array([[case.logit_shift] for case in batch])
    passes = (differences <= TOLERANCE + shifts * expected * (1 - expected)).all()
    attention = [
        abs(own - case.attention)
        for own, case in zip(found.attention.tolist(), batch, strict=True)
        if case.attention is not None
    ]
    passes &= all(difference <= TOLERANCE for difference in attention)
    return float(np.append(differences, attention).max()), bool(passes)
