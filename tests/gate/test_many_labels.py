"""What export says and promises where a low error is out of reach."""

import re

import numpy as np
import pytest

from glyphgate.bundle.task import Task, highest, ranks_of
from glyphgate.errors import SettingsError
from glyphgate_export.calibration.bare import fit_on_opinions
from glyphgate_export.calibration.opinions import Opinions
from glyphgate_export.calibration.promise import Targets
from glyphgate_export.calibration.ranking import promise_ranking
from glyphgate_export.exporting.card import target_table

TASK = Task([f"l{at}" for at in range(20)])


def draw(rows, sharpness, seed=0):
    """A model whose probabilities are the true ones, and labels drawn from them."""
    random = np.random.default_rng(seed)
    logits = sharpness * random.normal(size=(rows, 20))
    return TASK.activate(logits), (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def fitted(rows, sharpness, seed=0):
    probabilities, truth = draw(rows, sharpness, seed)
    return fit_on_opinions(TASK, ["好"] * rows, truth, Opinions(model=probabilities))


def test_the_target_that_export_names_is_the_lowest_that_accepts_half():
    fit = fitted(1000, 4)
    advice = fit.advice(Targets())
    assert "More dev rows would not do that at 3%" in advice
    target = float(re.search(r"--target-error to (0\.\d+)", advice)[1])
    shares = [fit.accepted(fit.pledges(Targets(one))) for one in (target - 0.01, target)]
    assert shares[0] < 0.5 <= shares[1] and not fit.advice(Targets(target))
    assert re.search(r"\| 30% +\| \d+%", target_table(fit, Targets()))


def test_the_dev_rows_that_export_asks_for_accept_half():
    def model(rows):
        sure = np.tile(np.eye(20)[0] * 0.98 + 0.001, (rows, 1))
        return fit_on_opinions(TASK, ["好"] * rows, np.zeros(rows, int), Opinions(model=sure))

    targets = Targets(0.05)
    fit = model(8)
    more = int(re.search(r"add about (\d+) dev rows", fit.advice(targets))[1])
    fit = model(8 + more)
    assert more < 150 and fit.pledges(targets)[""].keeps_target


def test_the_promise_for_the_best_labels_holds_on_new_texts():
    probabilities, truth = draw(50_000, 3, seed=99)
    missed = (ranks_of(truth, probabilities) >= 3).mean()
    promises = [promise_ranking(fitted(300, 3, seed), Targets())[0] for seed in range(10)]
    assert sum(one.error < missed for one in promises) <= 1
    assert max(one.error for one in promises) < missed + 0.1


def test_export_names_the_k_that_promises_nine_in_ten():
    fit = fitted(1000, 2)
    k = int(re.search(r"--top-k (\d+) would promise 90%", promise_ranking(fit, Targets())[1])[1])
    errors = [promise_ranking(fit, Targets(top_k=one))[0].error for one in (k - 1, k)]
    assert errors[1] <= 0.1 < errors[0]
    with pytest.raises(SettingsError, match="fewer than the model's 20 labels"):
        Targets(top_k=20).check(TASK.labels)


def test_a_rank_is_the_place_in_the_ranking_even_among_ties():
    random = np.random.default_rng(0)
    scores, labels = random.integers(3, size=(200, 6)) / 3, random.integers(6, size=200)
    assert (highest(scores)[np.arange(200), ranks_of(labels, scores)] == labels).all()
