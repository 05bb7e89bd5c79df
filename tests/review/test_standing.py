"""The sequential test in simulation, and the threshold that a broken promise leads to."""

import numpy as np
import pytest
from scipy.stats import binom

from glyphgate.gate.parameters import CLOSED
from glyphgate.review.receipt import Draw
from glyphgate.review.samples import Audits, Samples
from glyphgate.review.sequential import _chance_of_at_most, find_breach
from glyphgate.review.standing import SLIPS, breach_among, live_errors, tighten

DRAW = Draw(0, 1e9, 2**60 - 1)


def audits(scores, wrong, checked=True, labels="a", texts=None, rules="", draws=""):
    """In a queue they stand in this order too."""
    order = np.arange(len(wrong))
    labels, rules, version, draws = (np.array(one, object) for one in (labels, rules, "v1", draws))
    texts, lots = order if texts is None else texts, order * (DRAW.last_lot // len(order))
    columns = labels, scores, checked | wrong, wrong, texts, order, rules, version, lots, draws
    return Audits(*np.broadcast_arrays(*columns, False))


def simulated(rate, count, repeated, rng):
    """A run in which this share of the calls are one text, which the model gets right."""
    is_repeat = rng.random(count) < repeated
    wrong = ~is_repeat & (rng.random(count) < rate / (1 - repeated))
    return audits(0.99, wrong, texts=np.where(is_repeat, -1, np.arange(count)))


def alarm(sample, promised=0.03):
    """The number of audits that it took, or infinity."""
    found = breach_among(sample, np.arange(len(sample.wrong)), promised)
    return found[0][found[1].stop - 1] + 1 if found else np.inf


def returned(wrong, checked, by_caller=False):
    """The samples once a queue of all these audits has come back."""
    draws = np.where(checked & ~np.asarray(by_caller), str(DRAW), "").astype(object)
    queued = audits(0.99, wrong & checked, checked, draws=draws)
    as_drawn = queued.take(np.random.default_rng(0).permutation(len(wrong)))
    return Samples.of(as_drawn, queued.take(slice(0)))


def traffic(count, seed=0):
    """A quarter of the answers under 0.95 are wrong, and hardly any over it."""
    rng = np.random.default_rng(seed)
    scores = rng.uniform(0.9, 1, count)
    return scores, rng.random(count) < np.where(scores < 0.95, 0.25, 0.002)


@pytest.mark.parametrize(("promised", "repeated"), [(0.01, 0), (0.03, 0), (0.1, 0), (0.03, 0.1)])
def test_at_exactly_the_promise_under_5_percent_of_runs_of_5000_audits_raise_an_alarm(
    promised, repeated
):
    rng = np.random.default_rng(0)
    runs = (simulated(promised, 5000, repeated, rng) for _ in range(200))
    assert sum(alarm(run, promised) < np.inf for run in runs) <= 10


@pytest.mark.parametrize("repeated", [0, 0.1])
def test_at_four_times_the_promise_the_median_alarm_comes_within_150_audits(repeated):
    rng = np.random.default_rng(0)
    assert np.median([alarm(simulated(0.12, 1000, repeated, rng)) for _ in range(200)]) <= 150


def test_a_slip_on_a_tenth_of_the_calls_neither_raises_an_alarm_nor_hides_one():
    rng = np.random.default_rng(0)

    def with_slip(rate, count):
        run = simulated(rate * 0.9, count, 0.1, rng)
        return alarm(run._replace(wrong=run.wrong | (run.texts == -1)))

    assert sum(with_slip(0.03, 5000) < np.inf for _ in range(100)) <= 5
    assert np.median([with_slip(0.12, 1000) for _ in range(100)]) <= 150


@pytest.mark.parametrize("texts", [1, SLIPS, SLIPS + 1, 10])
def test_a_breach_needs_several_different_texts_however_frequent(texts):
    drawn = np.random.default_rng(0).integers(0, 20, 2000)
    assert (alarm(audits(0.99, drawn < texts, texts=drawn)) < np.inf) == (texts > SLIPS)


@pytest.mark.parametrize("rows", [slice(88), slice(None, None, 28), slice(-88, None)])
@pytest.mark.parametrize("rate", [0.02, 0.42])
def test_a_queue_that_is_partly_filled_in_gives_the_error_of_its_checked_rows(rows, rate):
    wrong, checked = np.random.default_rng(0).random(2464) < rate, np.zeros(2464, bool)
    checked[rows] = True
    found = live_errors(samples := returned(wrong, checked))[""]
    assert (found.error.of, found.error.count) == (88, wrong[rows].sum())
    assert bool(tighten(samples, {None: 0.03}, 0)) == (rate > 0.03)


def test_first_rows_that_are_all_wrong_raise_the_alarm():
    samples = returned(np.ones(2500, bool), np.arange(2500) < 20)
    assert tighten(samples, {None: 0.03}, 0) and len(samples.reviewed.wrong) == 20


@pytest.mark.parametrize("how", ["alone", "with a few right rows", "half way", "by the caller"])
def test_reporting_only_mistakes_raises_no_false_alarm(how):
    rng, alarms, errors = np.random.default_rng(0), 0, []
    for _ in range(100):
        wrong, order = rng.random(2500) < 0.026, np.arange(2500)
        checked = {
            "alone": wrong,
            "with a few right rows": wrong | (order % 400 == 0),
            "half way": wrong & (order < 1250),
            "by the caller": wrong | (order % 5 == 0),
        }[how]
        samples = returned(wrong, checked, by_caller=wrong & (how == "by the caller"))
        alarms += bool(tighten(samples, {None: 0.03}, 0))
        errors.append(live_errors(samples)[""].error.value)
    assert alarms <= 2 and np.mean(errors) == pytest.approx(0.026, abs=0.003)


def test_a_rules_errors_are_its_own_and_outside_the_promise():
    by_rule = np.arange(1000) % 10 == 0
    others = audits(0.99, by_rule, rules=np.where(by_rule, "refund", ""))
    samples = Samples.of(others.take(slice(0)), others)
    errors = {rule: found.error.value for rule, found in live_errors(samples).items()}
    assert errors == {"": 0, "refund": 1} and not tighten(samples, {None: 0.03}, 0)


def test_a_long_good_past_does_not_hide_a_change():
    wrong = np.random.default_rng(0).random(20_400) < np.repeat([0.01, 0.2], [20_000, 400])
    breach = find_breach(wrong, 0.03)
    assert 19_950 < breach.start < breach.stop < 20_200


def test_the_gate_rises_to_a_threshold_that_keeps_the_promise_on_new_answers():
    sample = audits(*traffic(2000))
    threshold, cause, _ = tighten([sample], {None: 0.03}, 0)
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
    found = live_errors(Samples.of(queued, others))[""]
    assert (found.checked, found.error.of, found.error.count) == (500, 500, queued.wrong.sum())


@pytest.mark.parametrize(("errors", "count"), [(0, 0), (0, 200), (7, 500), (1400, 50_000)])
def test_the_binomial_tail_is_scipys(errors, count):
    assert _chance_of_at_most(errors, count, 0.03) == pytest.approx(binom.cdf(errors, count, 0.03))
