"""How sure the lexicon must be for a text to leave there. It needs no labels."""

from collections.abc import Sequence

import numpy as np

from glyphgate.bundle.task import Task
from glyphgate.gate.parameters import CLOSED
from glyphgate_export.calibration.dev import NEVER, Scored

# The shares of all texts for which leaving early may change the label, or accept what the model
# would doubt. Both add errors, so both are multiples of the target.
_CHANGED_LABELS, _CHANGED_VERDICTS = 1 / 30, 1 / 3
# A bound on a few thousand rows holds where the error itself is about this share of it.
_MARGIN = 0.8
_LEAST_SHARE = 0.05
"""A rung that settles fewer texts costs more than it saves."""


def lexicon_exit(task: Task, pairs: Sequence[tuple[Scored, Scored]], target: float) -> float:
    """The lowest confidence at which the lexicon still agrees with the model's rung.

    Each pair holds those two rungs' answers to the same texts.
    """
    sure = np.concatenate([np.where(low.may_leave, low.confidence, NEVER) for low, _ in pairs])
    changed = np.concatenate([~task.right(low.labels, high.labels) for low, high in pairs])
    accepts = np.concatenate([low.score > NEVER for low, _ in pairs])
    above = np.concatenate([high.score for _, high in pairs])
    doubted = accepts & (above < _expected_threshold(above[above > NEVER], target))

    order = np.argsort(-sure, kind="stable")[: np.count_nonzero(sure > NEVER)]
    fits = changed[order].cumsum() <= _CHANGED_LABELS * target * len(sure)
    fits &= doubted[order].cumsum() <= _CHANGED_VERDICTS * target * len(sure)
    # Texts of equal confidence leave together.
    leaving = sure[order[fits]]
    leaving = leaving[leaving > sure[order[~fits]].max(initial=NEVER)]
    return float(leaving[-1]) if len(leaving) >= _LEAST_SHARE * len(sure) else CLOSED


def _expected_threshold(scores: np.ndarray, target: float) -> float:
    """Where the model's threshold will lie, if its confidence is true."""
    falling = np.sort(scores)[::-1]
    errors = np.cumsum(1 - falling) / np.arange(1, len(falling) + 1)
    return float(falling[errors <= _MARGIN * target].min(initial=CLOSED))
