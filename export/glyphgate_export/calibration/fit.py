"""Fits the gate on dev readings, by the same code that the server judges with."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from glyphgate.gate.lexicon import Lexicon
from glyphgate.gate.parameters import Blend, Coefficients, GateParameters
from glyphgate.gate.reading import Reading
from glyphgate.gate.reliability import log_probabilities, reliability, signals
from glyphgate.gate.scripts import Readability, usual_scripts
from glyphgate_export.calibration.bound import Judged, candidate_thresholds, lowest_threshold
from glyphgate_export.calibration.promise import rounded_up, word_promise
from glyphgate_export.calibration.regression import fit_blend, fit_coefficients

# Six coefficients need few rows, and each row left over tightens the bound.
_FITTED_SHARE = 1 / 3
# A weaker bound than this says nothing that a user could act on.
_WEAKEST_PROMISE = 0.3

Rows = NDArray[np.intp]


class _Pipeline:
    """The dev rows as one served pipeline read them."""

    def __init__(
        self,
        readings: Sequence[Reading],
        truth: Sequence[int],
        lexicon: Lexicon,
        readability: Readability,
    ) -> None:
        self._readings, self._truth = readings, np.array(truth)
        self._scores = [lexicon.scores(lexicon.find(reading.focused)) for reading in readings]
        self._signals = list(map(signals, readings, self._scores))
        self._wrong = np.array([reading.label for reading in readings]) != self._truth
        self._readable = np.array([readability.readable(reading) for reading in readings])

    def fit_coefficients(self, rows: Rows) -> Coefficients:
        rows = rows[self._readable[rows]]
        return fit_coefficients([self._signals[row] for row in rows], ~self._wrong[rows])

    def fit_blend(self) -> Blend:
        model = np.array([log_probabilities(reading) for reading in self._readings])
        return fit_blend(model, np.array(self._scores), self._truth)

    def judge(self, rows: Rows, coefficients: Coefficients) -> Judged:
        rows = rows[self._readable[rows]]
        trust = [reliability(self._signals[row], coefficients) for row in rows]
        return Judged(np.array(trust), self._wrong[rows])


def fit_gate(
    pipelines: Mapping[str, Sequence[Reading]],
    truth: Sequence[int],
    labels: Sequence[str],
    lexicon: Lexicon,
    target_error: float,
) -> GateParameters:
    """`pipelines` holds the same rows as read by each served pipeline, the default one first.

    The promise holds for every one of them.
    """
    if not len(truth):
        return GateParameters()
    readings = next(iter(pipelines.values()))
    scripts = usual_scripts(readings)
    readability = Readability(scripts)
    served = [_Pipeline(found, truth, lexicon, readability) for found in pipelines.values()]
    default = served[0]

    rows = np.random.default_rng(0).permutation(len(truth))
    fitted, held = np.split(rows, [int(len(rows) * _FITTED_SHARE)])
    coefficients = default.fit_coefficients(fitted)
    candidates = candidate_thresholds(default.judge(fitted, coefficients).reliability, len(held))
    judged = [pipeline.judge(held, coefficients) for pipeline in served]
    bounded = lowest_threshold(candidates, judged, target_error)

    threshold, promised = GateParameters().threshold, None
    if bounded and bounded.error <= max(target_error, _WEAKEST_PROMISE):
        threshold = bounded.threshold
        promised = target_error if bounded.error <= target_error else rounded_up(bounded.error)
    accepted = (default.judge(rows, coefficients).reliability >= threshold).sum() / len(rows)
    long_rows = sum(len(reading.windows) > 1 for reading in readings)
    return GateParameters(
        threshold=threshold,
        promise=word_promise(promised, target_error, len(rows), len(held), accepted, long_rows),
        promised_error=promised,
        expected_doubtful=1 - accepted,
        scripts=scripts,
        coefficients=coefficients,
        # The blend only labels doubtful texts, which the promise is not about: it may see all rows.
        blend=default.fit_blend(),
    )
