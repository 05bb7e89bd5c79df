"""Kernel ridge regression on a frozen encoder's features.

It is solved in closed form, and one matrix inverse then gives the scores of any rows as if they
had been left out. `graphs/kernel_head.py` writes the same arithmetic as graph nodes.
"""

from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from sklearn.linear_model import LogisticRegression

from glyphgate.bundle.task import Choices, Scores, Task
from glyphgate.text.ragged import Indexes

MOST_ROWS = 8_000
"""The inverse takes half a gigabyte for so many, and the graph holds a vector for each."""
NEW_LABELS_ACCEPTED = 0.1
"""The share of a new label's texts that may pass for a known label."""
LEAST_BENT_SCORE = 1e-4

_SOFTNESSES = (0.04, 0.1, 0.25)
_GAIN, _CONSTANT = 2.0, 0.1  # the kernel is `_GAIN * exp(cosine - 1) + _CONSTANT`
_PENALTIES, _PENALTY_ROWS = (0.05, 0.3, 1.0), 2_000
# A smaller penalty tells new labels apart better, so it wins wherever the loss is about the same.
_SAME_LOSS = 1.015
_LEAST_SPREAD, _LEAST_TYPICAL_SCORE = 1e-3, 0.3
_NEW_LABEL_ODDS = 0.1
# With fewer labels, leaving one out says little. With labels that lie closer together than this,
# keeping new ones out would cost much of the traffic.
_FEWEST_LABELS, _LEAST_KEPT = 5, 0.7

Floats = NDArray[np.float64]
Features = NDArray[np.float32]


@dataclass(frozen=True)
class Link:
    """Makes logits of scores."""

    slope: float = 1.0
    shift: float = 0.0
    softness: float = 0.0
    """Scores are rough probabilities, so with one label to a text the line takes their logarithms.
    They are first bent over about this range, to keep them above 0."""

    def __call__(self, scores: Floats) -> Floats:
        if self.softness:
            scores = np.log(np.logaddexp(0, scores / self.softness) + LEAST_BENT_SCORE)
        return self.slope * scores + self.shift


@dataclass(frozen=True)
class Novelty:
    """The chance that a text has none of the labels, from how well it fits the best of them."""

    scales: Floats
    """A label whose own rows score low, such as a catch-all, counts for more."""
    slope: float
    shift: float

    def __call__(self, scores: Floats) -> Floats:
        fit = (scores * self.scales).max(axis=1, keepdims=True)
        return np.asarray(expit(self.slope * fit + self.shift))


@dataclass(frozen=True)
class KernelHead:
    task: Task
    mean: Features
    spread: Features
    rows: NDArray[np.float16]
    """The training rows' features, standardized and of length 1."""
    coefficients: Floats
    """For each row and label, the weight of `exp(cosine)`."""
    intercepts: Floats
    link: Link
    novelty: Novelty | None = None

    def scores(self, features: Features) -> Floats:
        cosines = _unit(features, self.mean, self.spread) @ self.rows.T.astype(np.float32)
        return np.asarray(np.exp(cosines) @ self.coefficients + self.intercepts)

    def probabilities(self, scores: Floats) -> Scores:
        known = self.task.activate(self.link(scores))
        if not self.novelty:
            return known
        new = self.novelty(scores)
        return (1 - new) * known + new / len(self.task.labels)


@dataclass(frozen=True)
class Solved:
    head: KernelHead
    left_out: Scores
    """Each row's probabilities, by a head that saw no row of its group."""
    label_left_out: Scores | None = None
    """The same by a head that saw no row of its label, if the head can tell such rows apart."""


def solve_head(
    features: Features, truth: Choices, groups: Indexes, task: Task, new_labels: bool = True
) -> Solved:
    """Rows with the same number in `groups` are left out together.

    `new_labels` says that texts may come which have none of the labels.
    """
    mean, spread = features.mean(axis=0), np.maximum(features.std(axis=0), _LEAST_SPREAD)
    rows = _unit(features, mean, spread).astype(np.float16)
    single, wanted = rows.astype(np.float32), task.members(truth).astype(float)
    kernel = _GAIN * np.exp(single @ single.T - 1, dtype=float) + _CONSTANT
    ridge = _Ridge(kernel, wanted, _best_penalty(kernel, wanted, groups, task))
    scores = ridge.left_out(groups)
    coefficients, intercepts = ridge.weights * _GAIN / np.e, _CONSTANT * ridge.weights.sum(axis=0)
    link, _ = _calibrate(scores, wanted, task)
    head = KernelHead(task, mean, spread, rows, coefficients, intercepts, link)
    if new_labels and not task.multi_label and len(np.unique(truth)) >= _FEWEST_LABELS:
        strangers = ridge.left_out(truth)
        wary = replace(head, novelty=_fit_novelty(scores, strangers, wanted))
        known, new = wary.probabilities(scores), wary.probabilities(strangers)
        bar = np.quantile(new.max(axis=1), 1 - NEW_LABELS_ACCEPTED)
        if (known.max(axis=1) > bar).mean() >= _LEAST_KEPT:
            return Solved(wary, known, new)
    return Solved(head, head.probabilities(scores))


class _Ridge:
    def __init__(self, kernel: Floats, wanted: Floats, penalty: float) -> None:
        """It changes `kernel`, of which a copy would be large."""
        kernel[np.diag_indices_from(kernel)] += penalty
        self._inverse, self._wanted = np.linalg.inv(kernel), wanted
        self.weights: Floats = self._inverse @ wanted

    def left_out(self, groups: Indexes) -> Floats:
        """Exactly what solving again without each group would give its rows."""
        scores: Floats = self._wanted - self.weights / self._inverse.diagonal()[:, None]
        for group in np.flatnonzero(np.bincount(groups) > 1):
            own = np.flatnonzero(groups == group)
            residuals = np.linalg.solve(self._inverse[np.ix_(own, own)], self.weights[own])
            scores[own] = self._wanted[own] - residuals
        return scores


def _unit(features: Features, mean: Features, spread: Features) -> Features:
    standard = (features - mean) / spread
    return np.asarray(standard / np.maximum(np.linalg.norm(standard, axis=1, keepdims=True), 1e-6))


def _best_penalty(kernel: Floats, wanted: Floats, groups: Indexes, task: Task) -> float:
    some = np.random.default_rng(0).permutation(len(wanted))[:_PENALTY_ROWS]
    losses = []
    for penalty in _PENALTIES:
        scores = _Ridge(kernel[np.ix_(some, some)], wanted[some], penalty).left_out(groups[some])
        losses.append(_calibrate(scores, wanted[some], task)[1])
    return _PENALTIES[int(np.argmax(np.array(losses) <= _SAME_LOSS * min(losses)))]


def _calibrate(scores: Floats, wanted: Floats, task: Task) -> tuple[Link, float]:
    """The likeliest link, and its loss."""
    softnesses = (0.0,) if task.multi_label else _SOFTNESSES
    return min((_fit_link(scores, wanted, task, one) for one in softnesses), key=itemgetter(1))


def _fit_link(scores: Floats, wanted: Floats, task: Task, softness: float) -> tuple[Link, float]:
    """A slight pull keeps the line finite where no row is wrong."""
    scores = Link(softness=softness)(scores)

    def loss(line: Floats) -> tuple[float, Floats]:
        logits = line[0] * scores + line[1]
        spread = np.logaddexp(0, logits) if task.multi_label else logsumexp(logits, axis=1)
        excess = task.activate(logits) - wanted
        value = spread.sum() - (logits * wanted).sum() + 0.01 * line @ line
        return value, np.array([(excess * scores).sum(), excess.sum()]) + 0.02 * line

    bounds = [(0.1, None), (None, None)]
    found = minimize(loss, np.array([3.0, 0.0]), jac=True, method="L-BFGS-B", bounds=bounds)
    return Link(float(found.x[0]), float(found.x[1]), softness), float(found.fun)


def _fit_novelty(known: Floats, strangers: Floats, wanted: Floats) -> Novelty:
    typical = (known * wanted).sum(axis=0) / np.maximum(wanted.sum(axis=0), 1)
    scales = np.maximum(typical, _LEAST_TYPICAL_SCORE) ** -0.5
    fits = (np.concatenate([known, strangers]) * scales).max(axis=1, keepdims=True)
    line = LogisticRegression(C=100).fit(fits, np.arange(len(fits)) >= len(known))
    shift = line.intercept_[0] + np.log(_NEW_LABEL_ODDS)
    return Novelty(scales, float(line.coef_[0, 0]), float(shift))
