"""Refuses a model whose outputs do not mean what its labels say, as far as dev rows can show."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import binom

from glyphgate.bundle.task import Choices, Task
from glyphgate.errors import ExportError
from glyphgate.text.display import excerpt, visible

_FALSE_REFUSALS = 0.001
_FAR_BETTER = 1.5
# With fewer rows outside the commonest answer, a good model can look like chance.
_FEWEST_ROWS = 50
_SHUFFLES, _LUCKY_SHUFFLES = 1000, 10
_LEAST_KAPPA = 0.1


def check_order(task: Task, chosen: Choices, truth: Choices, model: str = "the model") -> None:
    """Raises if the answers `chosen` fit far better with some of the labels' names exchanged."""
    hits = task.members(chosen).T.astype(float) @ task.members(truth)  # by output and true label
    # The small bonus keeps a label in its place where the rows say nothing about it.
    _, best = linear_sum_assignment(hits + 0.001 * np.eye(len(hits)), maximize=True)
    order = np.arange(len(hits))
    for cycle in _cycles(best.tolist()):
        now, then = hits[cycle, cycle].sum(), hits[cycle, best[cycle]].sum()
        # A sign test, corrected for all the cycles of this length that could have been picked.
        candidates = math.perm(len(hits), len(cycle)) // len(cycle)
        log_chance = binom.logsf(then - 1, then + now, 0.5) + math.log(candidates)
        # A model that merely favours one label fits some rows worse under the other name.
        is_mutual = (hits[cycle, best[cycle]] >= hits[best[cycle], best[cycle]]).all()
        if is_mutual and then >= _FAR_BETTER * now and log_chance < math.log(_FALSE_REFUSALS):
            order[cycle] = best[cycle]
    if not len(moved := np.flatnonzero(order != np.arange(len(hits)))):
        return
    names = [task.labels[at] for at in order.tolist()]
    renamed = task.members(chosen)[:, np.argsort(order)]
    before = task.right(chosen, truth).mean()
    after = (renamed == task.members(truth)).all(axis=1).mean()
    examples = [f'"{excerpt(task.labels[at])}" means "{excerpt(names[at])}"' for at in moved[:4]]
    raise ExportError(
        f"{model} has its labels in the wrong order, or the dev rows do: its "
        f"{', '.join(examples)}. It is right for {before:.1%} of the dev rows, and would be for "
        f"{after:.1%}. If the dev rows are right, export the original model with "
        f"--labels {visible(','.join(names))}"
    )


def check_better_than_chance(
    task: Task, chosen: Choices, truth: Choices, model: str = "the model"
) -> None:
    """Raises if the answers `chosen` would fit other rows about as well as their own."""
    said, holds = task.members(chosen), task.members(truth)
    if len(truth) - np.unique(truth, axis=0, return_counts=True)[1].max() < _FEWEST_ROWS:
        return
    (rows, labels), random = said.nonzero(), np.random.default_rng(0)
    hits = holds[rows, labels].sum()
    shuffled = np.array(
        [holds[random.permutation(len(truth))[rows], labels].sum() for _ in range(_SHUFFLES)]
    )
    kappa = (hits - shuffled.mean()) / ((said.sum() + holds.sum()) / 2 - shuffled.mean())
    if kappa < _LEAST_KAPPA or (shuffled >= hits).sum() > _LUCKY_SHUFFLES:
        raise ExportError(
            f"{model} is no better than chance: it is right for "
            f"{task.right(chosen, truth).mean():.1%} of {len(truth):,} dev rows. Check that it was "
            "trained for these labels, that its tokenizer is its own, and that the dev rows' "
            "labels are right"
        )


def _cycles(order: list[int]) -> Iterator[list[int]]:
    """The cycles of a permutation, without the positions that stay."""
    left = {at for at, target in enumerate(order) if at != target}
    while left:
        cycle = [min(left)]
        while order[cycle[-1]] != cycle[0]:
            cycle.append(order[cycle[-1]])
        left -= set(cycle)
        yield cycle
