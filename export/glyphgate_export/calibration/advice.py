"""What would make a gate useful whose target accepts almost nothing."""

import math

import numpy as np

from glyphgate_export.calibration.bound import error_bound
from glyphgate_export.calibration.fit import GateFit
from glyphgate_export.calibration.promise import Targets, percent

_LITTLE = 0.25
_MOST_ROWS = 1_000_000


def advise(fit: GateFit, targets: Targets) -> str:
    """Which target, or how many more dev rows, would accept half. Empty if enough is accepted."""
    pledges = fit.pledges(targets)
    if fit.accepted(pledges) >= _LITTLE:
        return ""
    verdicts, rows = fit.ways(pledges)[0].verdicts, len(fit.eligible)
    error = float(verdicts.wrong[np.argsort(-verdicts.confidence)[: math.ceil(rows / 2)]].mean())
    strictest = min([targets.overall, *targets.by_label.values()])
    ways = []
    if target := _target_for_half(fit, error):
        ways.append(f"raise --target-error to {target:g}")
    if (needed := rows_for_half(error, strictest)) and needed > rows:
        ways.append(f"add about {float(f'{needed - rows:.2g}'):,.0f} dev rows")
    advice = f"To accept half of the texts, {' or '.join(ways or ['train a better model'])}."
    if needed:
        return advice
    return (
        f"{advice} More dev rows would not do that at {percent(strictest)}, since {error:.1%} of "
        "the surer half of the answers are wrong."
    )


def rows_for_half(error: float, target: float) -> int | None:
    """The dev rows with which a half that has this error would support the target, if any do."""
    rows = np.geomspace(10, _MOST_ROWS, 500).round()
    enough = rows[error_bound(error * rows / 2, rows / 2) <= target]
    return int(enough[0]) if len(enough) else None


def _target_for_half(fit: GateFit, error: float) -> float | None:
    for points in range(math.floor(100 * error) + 1, 51):
        pledges = fit.pledges(Targets(points / 100))
        if pledges[""].keeps_target and fit.accepted(pledges) >= 0.5:
            return points / 100
    return None
