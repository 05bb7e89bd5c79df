"""Fits how unlike the training rows a text may be before it goes to review."""

import numpy as np

from glyphgate.bundle.task import Scores
from glyphgate.gate.parameters import FAMILIARITY_OFFSET, FamiliarityBar
from glyphgate.text.ragged import Indexes

UNFAMILIAR_SHARE = 0.05
"""Of the dev rows. It is set without a look at the labels, so it costs the promise nothing."""
_FEWEST_ROWS, _USUAL_LENGTHS = 50, 0.9
_ROUNDING = 1e-6


def fit_veto(familiarity: Scores, lengths: Indexes, share: float) -> dict[str, object]:
    """The gate's fields that send this share of the dev rows to review."""
    if not share:
        return {}
    # A text with no known phrase is unfamiliar at any length, unless such dev rows are common.
    least = _ROUNDING if (familiarity == 0).mean() <= share else 0.0
    return {"least_familiarity": least, "familiarity_bar": fit_bar(familiarity, lengths, share)}


def fit_bar(
    familiarity: Scores, lengths: Indexes, share: float = UNFAMILIAR_SHARE
) -> FamiliarityBar | None:
    """A line under which the same share of short and of long dev rows lies."""
    familiarity, lengths = familiarity[lengths > 1], lengths[lengths > 1]
    if len(lengths) < _FEWEST_ROWS:
        return None
    longest = int(np.quantile(lengths, _USUAL_LENGTHS))
    shortness, logs = np.minimum(lengths, longest) ** -0.5, np.log(familiarity + FAMILIARITY_OFFSET)
    centred = shortness - shortness.mean()

    def line(values: Scores) -> tuple[float, Scores]:
        slope = float(centred @ values / (centred @ centred + _ROUNDING))
        return slope, values.mean() + slope * centred

    # Few rows lie near the bar, so its slope is taken from those of the mean and of the spread.
    mean_slope, means = line(logs)
    spread_slope, spreads = line(np.abs(logs - means))
    deviations = np.quantile((logs - means) / np.maximum(spreads, _ROUNDING), share)
    slope = float(np.clip(mean_slope + deviations * spread_slope, -100, 0))
    level = np.quantile(logs - slope * shortness, share, method="lower") - _ROUNDING
    return FamiliarityBar(level=float(level), slope=slope, longest=longest)
