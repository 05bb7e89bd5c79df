"""The threshold and its promise, on made-up scores whose true error is known."""

import numpy as np
import pytest
from scipy.stats import binom

from glyphgate_export.calibration.advice import advise, expected_share, target_for_half
from glyphgate_export.calibration.bound import (
    CONFIDENCE,
    Bounded,
    Judged,
    error_bound,
    lowest_threshold,
    rows_needed,
)
from loadtest.promises import simulate

TARGET = 0.03
SCORES = 1 - 0.5 * np.linspace(0, 1, 2000) ** 4
RISKS = {
    "calibrated": 1 - SCORES,
    "overconfident": 1.9 * (1 - SCORES),
    "noisy labels": 1.02 - SCORES,
    "every threshold just misses the target": np.full(2000, 0.0301),
    "every threshold just misses twice the target": np.full(2000, 0.0601),
    "the surest miss the target, and all miss twice that": np.where(SCORES > 0.9, 0.0301, 0.125),
    "the surest are the worst": np.where(SCORES > 0.999, 0.08, 0.01),
}


def drawn(rng, rows, risks=RISKS["calibrated"]):
    chosen = rng.integers(len(SCORES), size=rows)
    return Judged(SCORES[chosen], rng.random(rows) < risks[chosen])


def all_right(rows, score=0.999):
    return Judged(np.full(rows, score), np.zeros(rows, bool))


def share_at(judged):
    def share(target):
        bounded = lowest_threshold([judged], target)
        keeps_target = bounded and bounded.error == target
        return (judged.scores >= bounded.threshold).mean() if keeps_target else 0

    return share


def test_the_bound_is_the_exact_binomial_one():
    assert error_bound(0, 99) < 0.03 < error_bound(0, 98)
    assert binom.cdf(7, 400, error_bound(7, 400)) == pytest.approx(0.05)
    assert error_bound(0, 0) == error_bound(3, 3) == 1


@pytest.mark.parametrize("rows", [200, 1000])
@pytest.mark.parametrize("risks", RISKS.values(), ids=RISKS)
def test_over_many_dev_draws_the_promise_fails_no_more_than_it_says(risks, rows):
    rng, draws, broken = np.random.default_rng(1), 200, 0
    for _ in range(draws):
        if bounded := lowest_threshold([drawn(rng, rows, risks)], TARGET):
            assert bounded.error <= 2 * TARGET
            broken += risks[bounded.threshold <= SCORES].mean() > bounded.error
    assert broken <= binom.ppf(0.99, draws, 1 - CONFIDENCE)


def test_five_hundred_rows_accept_most_of_what_the_best_threshold_would():
    pool = drawn(np.random.default_rng(2), 20_000)
    outcome = simulate(pool, len(pool.scores), TARGET, rows=500, draws=200)
    assert outcome.at_target > 0.5  # the best threshold accepts 74%
    assert outcome.broken <= 0.05 and outcome.closed == 0


def test_a_target_out_of_reach_gives_twice_the_target_and_all_that_it_allows():
    noisy = drawn(np.random.default_rng(3), 20_000, 1.035 - SCORES)
    pool = Judged(noisy.scores - 0.035, noisy.wrong)
    outcome = simulate(pool, len(pool.scores), TARGET, rows=3000, draws=50)
    assert outcome.weaker > 0.8 and outcome.accepted > 0.5  # the best threshold accepts 71%
    assert lowest_threshold([pool], TARGET).error == 0.06
    assert lowest_threshold([pool], TARGET, weaker=False) is None


def test_past_twice_the_target_the_gate_is_closed_and_the_advice_opens_it():
    judged = drawn(np.random.default_rng(4), 1000, 1.1 - SCORES)
    assert lowest_threshold([judged], TARGET) is None
    share = share_at(judged)
    looser = target_for_half(share)
    assert share(round(looser - 0.01, 2)) < 0.5 <= share(looser)
    assert f"raise --target-error to {looser:g}." in advise(judged, 1000, TARGET, 0.0, share)


def test_no_target_is_advised_where_vetoes_take_most_rows():
    judged = all_right(400)
    assert "most are unreadable or off topic" in advise(judged, 1000, 1e-4, 0.0, share_at(judged))


@pytest.mark.parametrize("score", [1.0, 0.999, 0.99, 0.9, 0.5])
@pytest.mark.parametrize("more", [0, 1, 5, 30, 300])
def test_enough_right_answers_keep_the_target_whatever_their_scores(score, more):
    judged = all_right(rows_needed(TARGET) + more, score)
    assert lowest_threshold([judged], TARGET) == Bounded(0.0, TARGET)


@pytest.mark.parametrize(("rows", "error"), [(0, None), (48, None), (49, 0.06), (60, 0.049)])
def test_too_few_rows_promise_what_they_support(rows, error):
    assert lowest_threshold([all_right(rows)], TARGET) == (error and Bounded(0.0, error))


def test_errors_among_the_surest_rows_do_not_close_a_gate_that_could_accept_all():
    rows = np.arange(360)
    judged = Judged(np.linspace(0.95, 0.72, 360), (rows % 3 == 0) & (rows < 180))
    assert lowest_threshold([judged], 0.3) == Bounded(0.0, 0.3)


def test_tied_scores_are_tested_together():
    judged = Judged(np.repeat([0.999, 0.99], 500), np.arange(1000) >= 900)
    assert lowest_threshold([judged], TARGET) == Bounded(0.999, TARGET)


def test_rows_that_are_accepted_already_count_under_every_threshold():
    rows = np.arange(400)
    scores = np.where(rows < 300, 2.0, 0.99)
    assert lowest_threshold([Judged(scores, rows < 3)], TARGET) == Bounded(0.0, TARGET)
    assert lowest_threshold([Judged(scores, rows < 9)], TARGET, weaker=False) is None


def test_the_estimate_for_more_rows_is_near_what_they_accept():
    rng = np.random.default_rng(5)
    estimates = [expected_share(drawn(rng, 1000), 1000, TARGET, 3000) for _ in range(20)]
    shares = [share_at(drawn(rng, 3000))(TARGET) for _ in range(20)]
    assert np.mean(estimates) == pytest.approx(np.mean(shares), abs=0.04)
