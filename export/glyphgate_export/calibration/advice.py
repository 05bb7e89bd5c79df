"""What a looser target or more dev rows would accept."""

import math
from collections.abc import Callable

import numpy as np

from glyphgate_export.calibration.bound import Judged, error_bound
from glyphgate_export.calibration.promise import percent

ShareAt = Callable[[float], float]
"""The share of the dev rows that are accepted under a target, or 0 if they do not support it."""

_LITTLE = 0.25
_MOST_ROWS = 1_000_000


def advise(judged: Judged, rows: int, target: float, accepted: float, share_at: ShareAt) -> str:
    """Which target, or how many more dev rows, would accept half. Empty if enough is accepted.

    `rows` counts every dev row, also those that a veto keeps out of `judged`.
    """
    if accepted >= _LITTLE:
        return ""
    if len(judged.scores) < rows / 2:
        return "No target would accept half of the texts, since most are unreadable or off topic."
    half = math.ceil(rows / 2)
    error, ways = float(judged.errors()[half]) / half, []
    if looser := target_for_half(share_at, error):
        ways.append(f"raise --target-error to {looser:g}")
    if (needed := _rows_for_half(error, target)) and needed > rows:
        ways.append(f"add about {float(f'{needed - rows:.2g}'):,.0f} dev rows")
    advice = f"To accept half of the texts, {' or '.join(ways or ['train a better model'])}."
    if needed:
        return advice
    return (
        f"{advice} More dev rows would not do that at {percent(target)}, since {error:.1%} of "
        "the surer half of the answers are wrong."
    )


def target_for_half(share_at: ShareAt, above: float = 0.0) -> float | None:
    """The lowest target in whole percents, up to 50%, that accepts half of these dev rows."""
    targets = (points / 100 for points in range(math.floor(100 * above) + 1, 51))
    return next((target for target in targets if share_at(target) >= 0.5), None)


def expected_share(judged: Judged, rows: int, target: float, planned_rows: int) -> float:
    """An estimate of the share that `planned_rows` dev rows like these would accept at `target`.

    It assumes the same model, so rows that also teach the model should do better.
    """
    surest = np.arange(len(judged.scores) + 1)
    # A few hundred rows may by luck have no error among the surest, so the model's odds count too.
    errors = np.maximum(judged.errors(), (judged.errors() + judged.expected_errors()) / 2)
    growth = planned_rows / rows
    passing = surest[error_bound(errors * growth, surest * growth) <= target]
    return float(passing.max(initial=0)) / rows


def _rows_for_half(error: float, target: float) -> int | None:
    """The dev rows with which a half that has this error would support the target, if any do."""
    rows = np.geomspace(10, _MOST_ROWS, 500).round()
    enough = rows[error_bound(error * rows / 2, rows / 2) <= target]
    return int(enough[0]) if len(enough) else None
