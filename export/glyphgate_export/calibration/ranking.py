"""The promise for the best k labels, which covers every text, accepted or not."""

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import ranks_of
from glyphgate.gate.parameters import RankingPromise
from glyphgate_export.calibration.bound import error_bound
from glyphgate_export.calibration.fit import GateFit
from glyphgate_export.calibration.promise import CONFIDENCE, Targets, rounded_up

_USUAL_ERROR = 0.1


def promise_ranking(fit: GateFit, targets: Targets) -> tuple[RankingPromise | None, str]:
    """The promise and its words. There is none where k labels are all, or a text has several."""
    if fit.task.multi_label or (k := targets.top_k) >= len(fit.task.labels):
        return None, ""
    errors = _errors(fit, targets)
    promise = RankingPromise(k=k, error=rounded_up(float(errors[k - 1])))
    words = (
        f"With {CONFIDENCE:.0%} confidence, the right label is among the best {k} of the ranking "
        f"for at least {1 - promise.error:.1%} of all texts."
    )
    if promise.error > _USUAL_ERROR and len(enough := np.flatnonzero(errors <= _USUAL_ERROR)):
        words += f" --top-k {enough[0] + 1} would promise {1 - _USUAL_ERROR:.0%}."
    return promise, words


def _errors(fit: GateFit, targets: Targets) -> NDArray[np.float64]:
    """For each k from 1, a bound on the share of misses that holds in every way of serving."""
    truth, ks = fit.truth, np.arange(1, len(fit.task.labels))
    pledges = fit.pledges(targets)
    outcomes = [*fit.outcomes(pledges), *fit.outcomes(pledges, with_expert=False)]
    ranks = [np.sort(ranks_of(truth, one.answers.final)) for one in outcomes]
    return error_bound(len(truth) - np.min([own.searchsorted(ks) for own in ranks], 0), len(truth))
