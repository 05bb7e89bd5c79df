"""What the gate's promise accepts, and how often it is broken, over many draws of dev rows.

    glyphgate classify --file data/reviews/dev.jsonl.gz --out reviews.jsonl
    python -m loadtest.promises reviews.jsonl
    python -m loadtest.promises data/titles/dev.jsonl.gz --train data/titles/train.jsonl.gz

Rows are drawn with replacement from the file, so the whole file gives each threshold's true error.
The file holds a bundle's answers, or with `--train` labelled rows, which a TF-IDF model answers.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from glyphgate.files import read_examples
from glyphgate_export.calibration.bound import Judged, lowest_threshold


class Outcome(NamedTuple):
    """Means over the draws."""

    accepted: float
    at_target: float
    """The same, counting nothing as accepted under a weaker promise."""
    weaker: float
    closed: float
    broken: float


def simulate(pool: Judged, pool_rows: int, target: float, rows: int, draws: int) -> Outcome:
    """`pool_rows` also counts the rows that a veto keeps out of `pool`."""
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(draws):
        drawn = rng.integers(pool_rows, size=rows)
        drawn = drawn[drawn < len(pool.scores)]
        if bounded := lowest_threshold([Judged(pool.scores[drawn], pool.wrong[drawn])], target):
            accepted = pool.scores >= bounded.threshold
            share, is_weaker = accepted.sum() / pool_rows, bounded.error > target
            is_broken = pool.wrong[accepted].mean() > bounded.error
            outcomes.append(Outcome(share, 0 if is_weaker else share, is_weaker, False, is_broken))
        else:
            outcomes.append(Outcome(0, 0, False, True, False))
    return Outcome(*np.mean(outcomes, axis=0))


def _bundle_answers(path: Path) -> tuple[Judged, int]:
    rows = list(map(json.loads, path.read_bytes().splitlines()))
    kept = [row for row in rows if row["review_reason"] in (None, "doubtful")]
    wrong = [row["label"] != row["predicted_label"] for row in kept]
    return Judged(np.array([row["confidence"] for row in kept]), np.array(wrong)), len(rows)


def _tfidf_answers(path: Path, train: Path) -> tuple[Judged, int]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    taught, dev = read_examples([train]), read_examples([path])
    grams = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), min_df=2, sublinear_tf=True)
    model = make_pipeline(grams, LinearSVC(C=0.5, random_state=0))
    model.fit([row.text for row in taught], [row.label for row in taught])
    logits = model.decision_function([row.text for row in dev])
    if logits.ndim == 1:
        logits = np.column_stack([-logits, logits])
    truth = np.searchsorted(model.classes_, [row.label for row in dev])
    sharpness = minimize_scalar(
        lambda scale: -log_softmax(scale * logits, axis=1)[np.arange(len(dev)), truth].mean(),
        bounds=(0.1, 50),
    ).x
    confidence = softmax(sharpness * logits, axis=1).max(axis=1)
    return Judged(confidence, logits.argmax(axis=1) != truth), len(dev)


def main(dev: Path, train: Path | None = None, target: float = 0.03, draws: int = 1000) -> None:
    pool, pool_rows = _tfidf_answers(dev, train) if train else _bundle_answers(dev)
    print("rows", *Outcome._fields, sep="\t")
    for rows in (200, 500, 1500, 5000):
        outcome = simulate(pool, pool_rows, target, rows, draws)
        print(rows, *(f"{share:.1%}" for share in outcome), sep="\t")


if __name__ == "__main__":
    typer.run(main)
