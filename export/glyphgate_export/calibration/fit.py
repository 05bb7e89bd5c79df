"""Fits the gate on dev readings, and words its promise."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from glyphgate.gate.lexicon import Lexicon
from glyphgate.gate.parameters import Coefficients, GateParameters
from glyphgate.gate.reading import Reading
from glyphgate.gate.reliability import Signals, reliability, signals
from glyphgate.gate.scripts import usual_scripts
from glyphgate_export.calibration.bound import CONFIDENCE, Judged, lowest_threshold


def fit_gate(
    pipelines: Mapping[str, Sequence[Reading]],
    truth: Sequence[int],
    labels: Sequence[str],
    lexicon: Lexicon,
    target_error: float,
) -> GateParameters:
    found = [
        [signals(r, lexicon.scores(lexicon.find(r.focused))) for r in readings]
        for readings in pipelines.values()
    ]
    wrong = [np.array([r.label for r in readings]) != truth for readings in pipelines.values()]
    order = np.random.default_rng(0).permutation(len(truth))
    fitted, held = order[: len(order) // 3], order[len(order) // 3 :]
    coefficients = Coefficients()
    if 10 <= wrong[0][fitted].sum() <= len(fitted) - 10:
        model = LogisticRegression().fit(np.array(found[0])[fitted], ~wrong[0][fitted])
        weights = dict(zip(Signals._fields, model.coef_[0], strict=True))
        coefficients = Coefficients(bias=model.intercept_[0], **weights)
    trust = [np.array([reliability(row, coefficients) for row in rows]) for rows in found]
    candidates = np.quantile(trust[0][fitted], np.linspace(0.6, 0, 121)) if len(fitted) else []
    judged = [Judged(t[held], w[held]) for t, w in zip(trust, wrong, strict=True)]
    threshold = lowest_threshold(list(candidates), judged, target_error, 1 - CONFIDENCE)
    promise = f"With 95% confidence, at most {target_error:.1%} of accepted answers are wrong."
    if threshold is None:
        threshold, promise = GateParameters().threshold, "The dev data supports no promise."
    return GateParameters(
        threshold=threshold,
        promise=promise,
        expected_doubtful=float((trust[0] < threshold).mean()),
        scripts=usual_scripts(next(iter(pipelines.values()))),
        coefficients=coefficients,
    )
