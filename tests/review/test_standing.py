"""The sequential test in simulation, and the threshold that a broken promise leads to."""

import numpy as np
import pytest
from scipy.stats import binom

from glyphgate.gate.parameters import CLOSED
from glyphgate.review.sequential import _chance_of_at_most, find_breach
from glyphgate.review.standing import Audits, live_error, tighten


def audits(scores, wrong, checked=True, labels="a"):
    columns = np.broadcast_arrays(np.array(labels, object), scores, checked | wrong, wrong)
    return Audits(*columns)


def traffic(count, seed=0):
    """A quarter of the answers under 0.95 are wrong, and hardly any over it."""
    rng = np.random.default_rng(seed)
    scores = rng.uniform(0.9, 1, count)
    return scores, rng.random(count) < np.where(scores < 0.95, 0.25, 0.002)


@pytest.mark.parametrize("promised", [0.01, 0.03, 0.1])
def test_at_exactly_the_promise_under_5_percent_of_runs_of_5000_audits_raise_an_alarm(promised):
    runs = np.random.default_rng(0).random((200, 5000)) < promised
    assert sum(bool(find_breach(wrong, promised)) for wrong in runs) <= 10


def test_at_four_times_the_promise_the_median_alarm_comes_within_150_audits():
    runs = np.random.default_rng(0).random((200, 1000)) < 0.12
    assert np.median([find_breach(wrong, 0.03).stop for wrong in runs]) <= 150


def test_a_long_good_past_does_not_hide_a_change():
    wrong = np.random.default_rng(0).random(20_400) < np.repeat([0.01, 0.2], [20_000, 400])
    breach = find_breach(wrong, 0.03)
    assert 19_950 < breach.start < breach.stop < 20_200


def test_the_gate_rises_to_a_threshold_that_keeps_the_promise_on_new_answers():
    sample = audits(*traffic(2000))
    threshold, cause = tighten([sample], {None: 0.03}, 0)
    scores, wrong = traffic(100_000, seed=1)
    assert threshold < 0.97 and wrong[scores >= threshold].mean() < 0.03
    assert "where it allows 3%" in cause
    assert tighten([sample], {None: 0.03}, threshold) is None


@pytest.mark.parametrize("sample", [audits(*traffic(150)), audits(*traffic(2000), checked=False)])
def test_it_closes_where_verdicts_are_few_or_only_of_mistakes(sample):
    assert tighten([sample], {None: 0.03}, 0).threshold == CLOSED


def test_a_label_is_held_to_its_own_promise():
    wrong = np.arange(4000) % 40 == 0
    sample = audits(0.99, wrong, labels=["a", "b"] * 2000)
    assert tighten([sample], {None: 0.05, "b": 0.01}, 0) is None
    assert 'label "a"' in tighten([sample], {None: 0.05, "a": 0.01}, 0).cause


def test_the_estimate_is_from_the_sample_that_people_checked():
    queued, others = audits(*traffic(500)), audits(0.99, np.arange(9000) == 7, checked=False)
    found = live_error([queued, others])
    assert (found.checked, found.error.of, found.error.count) == (500, 500, queued.wrong.sum())


@pytest.mark.parametrize(("errors", "count"), [(0, 0), (0, 200), (7, 500), (1400, 50_000)])
def test_the_binomial_tail_is_scipys(errors, count):
    assert _chance_of_at_most(errors, count, 0.03) == pytest.approx(binom.cdf(errors, count, 0.03))
