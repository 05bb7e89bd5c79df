"""How sure an early exit has to be for a window to leave there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from glyphgate.bundle.task import Task
from glyphgate.gate.parameters import CLOSED
from glyphgate.text.tokenizer import TokenIds
from glyphgate_export.exporting.reference import Answers

AGREEMENT = 0.998
CANDIDATES = 100
_FEWEST_WINDOWS, _MOST_WINDOWS = 2000, 10_000


@dataclass(frozen=True)
class ExitPlan:
    thresholds: dict[int, float]
    """By block."""
    shares: dict[int, float]
    """Of the windows that leave after each block."""
    agreement: float


def windows_for_exits(windows: Sequence[TokenIds]) -> list[TokenIds]:
    """Enough windows to show agreement. Too few are made up with long pieces of themselves.

    Agreement needs no label, and a piece says less than its whole text, so it is no easier.
    """
    chance, pieces = np.random.default_rng(0), []
    for at in range(_FEWEST_WINDOWS - len(windows)):
        whole = windows[at % len(windows)]
        length = chance.integers(len(whole) // 2, len(whole) + 1) or len(whole)
        start = chance.integers(len(whole) - length + 1)
        pieces.append(whole[start : start + length])
    distinct = {window.tobytes(): window for window in [*windows[:_MOST_WINDOWS], *pieces]}
    return list(distinct.values())


def plan_exits(answers: Mapping[int, Answers], task: Task) -> ExitPlan:
    """The thresholds that run the fewest blocks and still agree with full depth."""
    *early, last = sorted(answers)
    windows = len(answers[last].attention)
    top = {block: task.top_probability(answers[block].probabilities) for block in early}
    differs = {block: ~answers[block].agree(answers[last], task) for block in early}
    # One more disagreement than was seen is counted, so that a few rows open no exit.
    allowed = (1 - AGREEMENT) * (windows + 1) - 1
    steps = np.linspace(0, 1, CANDIDATES, endpoint=False)
    candidates = [[CLOSED, *np.quantile(top[block], steps).round(4).tolist()] for block in early]
    best: tuple[float, ExitPlan] | None = None
    for thresholds in product(*candidates):
        staying, changed, shares = np.ones(windows, dtype=bool), 0, {}
        for block, threshold in zip(early, thresholds, strict=True):
            leaving = staying & (top[block] >= threshold)
            changed += int(np.count_nonzero(leaving & differs[block]))
            shares[block] = int(np.count_nonzero(leaving)) / windows
            staying &= ~leaving
        shares[last] = int(np.count_nonzero(staying)) / windows
        cost = sum(block * share for block, share in shares.items())
        if best is None or (changed <= allowed and cost < best[0]):  # the first opens no exit
            by_block = dict(zip([*early, last], [*thresholds, 0.0], strict=True))
            best = cost, ExitPlan(by_block, shares, 1 - changed / windows)
    assert best is not None
    return best[1]
