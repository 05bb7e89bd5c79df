import numpy as np
import pytest
from scipy.stats import binom

from glyphgate.gate.gate import Gate
from glyphgate.gate.lexicon import Lexicon
from glyphgate.gate.lexicon_file import Entry
from glyphgate.gate.parameters import GateParameters
from glyphgate.gate.rules import RuleSet
from glyphgate_export.calibration.bound import (
    CONFIDENCE,
    Judged,
    candidate_thresholds,
    error_bound,
    lowest_threshold,
)
from glyphgate_export.calibration.fit import fit_gate
from tests.gate.readings import LABELS, SURE, reading

NO_PHRASES = Lexicon([], 2)


def overconfident(rng, rows):
    """Readings of a model that errs three times as often as it says, and each one's true risk."""
    risks = 0.5 * rng.random(rows) ** 4
    return [reading("好", (risk / 3, 1 - risk / 3)) for risk in risks], risks


def draw_truth(rng, risks):
    return (rng.random(len(risks)) >= risks).astype(int).tolist()


def accepted(parameters, readings):
    gate = Gate(LABELS, parameters, NO_PHRASES, RuleSet())
    return np.array([not gate.decide(one).doubtful for one in readings])


def test_the_bound_is_the_exact_binomial_one():
    assert error_bound(0, 99) < 0.03 < error_bound(0, 98)
    assert binom.cdf(7, 400, error_bound(7, 400)) == pytest.approx(0.05)
    assert error_bound(0, 0) == error_bound(3, 3) == 1


@pytest.mark.parametrize("floor", [0.0, 0.02, 0.0301])
def test_over_many_dev_draws_the_promise_fails_no_more_than_it_says(floor):
    """An answer of reliability r errs with chance floor + slope * (1 - r), and r is uniform.

    The last case is the hardest: every threshold misses the target, by a hair.
    """
    rng, draws, slope = np.random.default_rng(1), 500, 0.0 if floor > 0.03 else 0.1
    failures = 0
    for _ in range(draws):
        fitted, held = rng.random(60), rng.random(2000)
        judged = Judged(held, rng.random(2000) < floor + slope * (1 - held))
        bounded = lowest_threshold(candidate_thresholds(fitted, 2000), [judged], 0.03)
        failures += floor + slope * (1 - bounded.threshold) / 2 > bounded.error
    assert failures <= binom.ppf(0.95, draws, 1 - CONFIDENCE)


def test_the_whole_fit_keeps_its_promise_for_an_overconfident_model():
    rng, draws, failures, shares = np.random.default_rng(2), 60, 0, []
    readings, risks = overconfident(rng, 1000)
    for _ in range(draws):
        rows = rng.integers(len(readings), size=900)
        dev = {"int8": [readings[row] for row in rows]}
        parameters = fit_gate(dev, draw_truth(rng, risks[rows]), LABELS, NO_PHRASES, 0.05)
        passed = accepted(parameters, readings)
        failures += risks[passed].mean() > parameters.promised_error
        shares.append(passed.mean())
    assert failures <= binom.ppf(0.95, draws, 1 - CONFIDENCE)
    assert np.median(shares) > 0.65  # a gate that knew each risk would accept 84%


def test_the_promise_holds_for_the_worst_pipeline():
    rng = np.random.default_rng(3)
    good, risks = overconfident(rng, 3000)
    truth = draw_truth(rng, risks)
    broken = [reading("好", (1, 0)) if row % 20 == 0 else one for row, one in enumerate(good)]
    assert fit_gate({"a": good}, truth, LABELS, NO_PHRASES, 0.03).promised_error == 0.03
    both = fit_gate({"a": good, "b": broken}, truth, LABELS, NO_PHRASES, 0.03)
    assert both.promised_error is None or both.promised_error > 0.05
    assert "does not support" in both.promise


@pytest.mark.parametrize("rows", [1, 2, 5])
@pytest.mark.parametrize("truth", [0, 1])
def test_a_few_rows_of_one_label_give_a_gate_with_no_promise(rows, truth):
    dev = {"int8": [reading("好", SURE)] * rows}
    parameters = fit_gate(dev, [truth] * rows, LABELS, NO_PHRASES, 0.03)
    assert parameters.promised_error is None
    assert "does not support any promise" in parameters.promise
    assert GateParameters.model_validate_json(parameters.model_dump_json()) == parameters


def test_too_few_rows_for_the_target_give_the_weaker_promise_that_they_support():
    parameters = fit_gate({"int8": [reading("好", SURE)] * 60}, [1] * 60, LABELS, NO_PHRASES, 0.03)
    assert parameters.promised_error == 0.073  # 1 - 0.05 ** (1 / 40), rounded up
    assert "does not support the target of 3%" in parameters.promise
    assert "at most 7.3%" in parameters.promise


def test_unreadable_rows_count_as_doubtful_and_not_toward_the_promise():
    dev = [reading("好", SURE)] * 297 + [reading("good", SURE)] * 3
    parameters = fit_gate({"int8": dev}, [1] * 297 + [0] * 3, LABELS, NO_PHRASES, 0.02)
    assert parameters.promised_error == 0.02
    assert parameters.expected_doubtful == pytest.approx(0.01)


@pytest.mark.parametrize(("windows", "words"), [(1, "No long text"), (2, "were among them: 300")])
def test_the_promise_says_whether_it_saw_long_texts(windows, words):
    dev = {"int8": [reading("好", SURE, windows=windows)] * 300}
    assert words in fit_gate(dev, [1] * 300, LABELS, NO_PHRASES, 0.03).promise


def test_the_fallback_learns_to_follow_a_lexicon_that_knows_better():
    labels, words = ["a", "b", "c"], "甲乙丙"
    lexicon = Lexicon([Entry(word, label, 30) for label, word in enumerate(words)], 3)
    dev = [reading(word, (0.5, 0.3, 0.2)) for word in words] * 100
    parameters = fit_gate({"int8": dev}, [0, 1, 2] * 100, labels, lexicon, 0.05)
    gate = Gate(labels, parameters, lexicon, RuleSet())
    assert [gate.decide(one).label for one in dev[:3]] == labels
    assert [gate.decide(one).doubtful for one in dev[:3]] == [False, True, True]
