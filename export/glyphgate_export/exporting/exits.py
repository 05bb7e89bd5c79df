"""How sure an early exit has to be for a window to leave there."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice, product

import numpy as np

from glyphgate.bundle.task import Scores, Task
from glyphgate.gate.parameters import CLOSED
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


def texts_for_exits(texts: Sequence[str], room: int) -> list[str]:
    """Enough texts of one window to show agreement. Too few are made up with pieces of them.

    Agreement needs no label, and a piece says less than its whole text, so it is no easier.
    """
    windows = [text[at : at + room] for text in texts for at in range(0, len(text), room)]
    chance, pieces = random.Random(0), []
    for whole in islice(cycle(windows), max(_FEWEST_WINDOWS - len(windows), 0)):
        length = chance.randint(math.ceil(len(whole) / 2), len(whole))
        start = chance.randint(0, len(whole) - length)
        pieces.append(whole[start : start + length])
    return list(dict.fromkeys([*windows[:_MOST_WINDOWS], *pieces]))


def plan_exits(answers: Mapping[int, Answers], task: Task, lexicon: Scores) -> ExitPlan:
    """The thresholds that run the fewest blocks and still agree with full depth.

    `lexicon` has its logits for each window. Where it outweighs the blocks that were left out, a
    change in the model's own label changes no answer.
    """
    *early, last = sorted(answers)
    windows = len(answers[last].attention)
    top = {block: task.top_probability(answers[block].probabilities) for block in early}
    final = {
        block: task.choose(task.activate(task.logits(own.probabilities) + lexicon))
        for block, own in answers.items()
    }
    differs = {
        block: ~(answers[block].agree(answers[last], task) | task.right(final[block], final[last]))
        for block in early
    }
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
