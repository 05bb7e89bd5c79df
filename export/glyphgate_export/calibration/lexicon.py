"""Learns the lexicon: a logistic regression on character n-grams scaled by naive Bayes, pruned."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import Bounds, minimize
from scipy.special import expit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from glyphgate.bundle.task import Task
from glyphgate.files import Example
from glyphgate.files.output import replacing
from glyphgate.gate.lexicon.lexicon import POINTS, prior_log_odds
from glyphgate.gate.lexicon.lexicon_file import Entry, format_entries
from glyphgate.text.normalize import Normalization

LONGEST_PHRASE = 3
MAX_ENTRIES = 50_000
_INVERSE_PENALTY, _INVERSE_PENALTY_APART = 4.0, 4.0

Floats = NDArray[np.float64]


def write_lexicon(
    examples: Sequence[Example], task: Task, path: Path, normalization: Normalization
) -> int:
    """Writes the file whole or not at all, and returns its number of phrases."""
    entries = learn_entries(examples, task, normalization)
    # The byte order mark is what tells Excel that the file is UTF-8.
    with replacing(path, "utf-8-sig") as stream:
        stream.write(format_entries(entries, task.labels, normalization))
    return len({entry.phrase for entry in entries})


def learn_entries(
    examples: Sequence[Example], task: Task, normalization: Normalization
) -> list[Entry]:
    """The weightiest first."""
    rows = sorted({(normalization.apply(example.text), example.labels) for example in examples})
    if len({labels for _, labels in rows}) < 2:
        return []
    truth = task.members(
        task.truth([labels for _, labels in rows], lambda row: "the lexicon's rows")
    )
    counter = CountVectorizer(analyzer=_phrases, binary=True, min_df=2)
    try:
        present = counter.fit_transform(text for text, _ in rows)
    except ValueError:  # no phrase stands in two rows
        return []
    weights = _fit(present, truth, task)
    worth = weights.max(axis=1) * np.sqrt(np.asarray(present.sum(axis=0)).ravel())
    kept = np.argsort(-worth, kind="stable")[:MAX_ENTRIES]
    points = np.rint(_fit(present[:, kept], truth, task) * POINTS).astype(int)
    phrases = counter.get_feature_names_out()[kept]
    entries = [
        Entry(phrases[row], int(label), int(points[row, label]))
        for row, label in zip(*np.nonzero(points), strict=True)
    ]
    return sorted(entries, key=lambda entry: (-entry.weight, entry))[:MAX_ENTRIES]


def _phrases(text: str) -> list[str]:
    lengths = range(1, LONGEST_PHRASE + 1)
    return [text[start : start + n] for n in lengths for start in range(len(text) - n + 1)]


def _fit(present: sparse.csr_matrix, truth: NDArray[np.bool_], task: Task) -> Floats:
    """Phrases by labels; none is negative."""
    counts = np.maximum(np.asarray(present.sum(axis=1)).ravel(), 1)
    features = sparse.diags(counts**-0.5) @ present
    weights = np.zeros((present.shape[1], len(task.labels)), np.float32)
    is_pair = len(task.labels) == 2 and not task.multi_label
    for label in np.flatnonzero(truth.any(axis=0))[int(is_pair) :]:
        own = truth[:, label]
        ratios = _log_shares(present[own]) - _log_shares(present[~own])
        if task.multi_label:
            used = ((ratios > 0) & (present[own].getnnz(axis=0) > 0)).nonzero()[0]
            scaled = features[:, used] @ sparse.diags(ratios[used])
            weights[used, label] = _raising(scaled, own, prior_log_odds(task)) * ratios[used]
            continue
        model = LogisticRegression(
            C=_INVERSE_PENALTY, solver="liblinear", dual=True, fit_intercept=False, random_state=0
        )
        weights[:, label] = model.fit(features @ sparse.diags(ratios), own).coef_[0] * ratios
    if not task.multi_label:  # only the differences between labels count
        weights -= weights.min(axis=1, keepdims=True)
    return weights.astype(np.float64)


def _raising(features: sparse.csr_matrix, holds: NDArray[np.bool_], prior: float) -> Floats:
    """A logistic regression whose weights can only raise the odds, which scikit-learn lacks."""

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = prior + features @ weights
        value = np.logaddexp(0, odds).sum() - odds[holds].sum()
        pull = weights / _INVERSE_PENALTY_APART
        return value + pull @ weights / 2, features.T @ (expit(odds) - holds) + pull

    start = np.zeros(features.shape[1])
    if not len(start):
        return start
    bounds, options = Bounds(0, np.inf), {"maxiter": 60}
    return np.asarray(minimize(loss, start, jac=True, bounds=bounds, options=options).x)


def _log_shares(present: sparse.csr_matrix) -> Floats:
    counts = 1.0 + np.asarray(present.sum(axis=0)).ravel()
    return np.asarray(np.log(counts / counts.sum()))
