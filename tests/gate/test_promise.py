import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom

from glyphgate.bundle.task import Task
from glyphgate.gate.gate import Gate
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.lexicon.lexicon_file import Entry
from glyphgate.gate.parameters import GateParameters
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.gate.scorers import EXPERT_RUNG, MODEL_RUNG
from glyphgate.text.normalize import Normalization
from glyphgate_export.calibration.escalation import rows_to_consult, weigh_expert
from glyphgate_export.calibration.familiarity import UNFAMILIAR_SHARE, fit_bar
from glyphgate_export.calibration.fit import GateFit
from glyphgate_export.calibration.opinions import opinion_of, unfitted_gate
from glyphgate_export.calibration.promise import CONFIDENCE, Targets
from glyphgate_export.calibration.scoring import Scoring
from tests.gate.readings import SURE, TASK, read_by, readings

NO_PHRASES = Lexicon([], TASK)


def overconfident(risks):
    """Readings of a model that errs three times as often as it says."""
    return readings(["好"] * len(risks), np.column_stack([risks / 3, 1 - risks / 3]))


def draw_risks(rng, rows):
    return 0.5 * rng.random(rows) ** 4


def draw_truth(rng, risks):
    return (rng.random(len(risks)) >= risks).astype(int)


def scoring(pipelines, truth, task, lexicon):
    unfitted = unfitted_gate(pipelines[0].texts, Normalization.KEEP_FORMS)
    served = [read_by(Gate(task, unfitted, lexicon, RuleSet()), said) for said in pipelines]
    return Scoring(task, served, truth, unfitted, lexicon)


def fit_gate(pipelines, truth, task, lexicon, target, **by_label):
    fitted = GateFit(scoring(list(pipelines.values()), truth, task, lexicon))
    return fitted.parameters(Targets(target, by_label))


def served(parameters, said, task=TASK, lexicon=NO_PHRASES, expert=None):
    judge = Gate(task, parameters, lexicon, RuleSet())
    top = MODEL_RUNG if expert is None else judge.highest
    return judge.climb(read_by(judge, said, expert), judge.lowest, top)


def fit(dev, truth, target):
    return fit_gate({"int8": dev}, np.array(truth), TASK, NO_PHRASES, target)


def accepted(parameters, found):
    return served(parameters, found).accepted


@pytest.mark.long
@pytest.mark.parametrize(
    ("rows", "least_accepted"),
    [(300, 0.4), (1000, 0.65), pytest.param(3000, 0.75, marks=pytest.mark.slow)],
)
def test_the_whole_fit_keeps_its_promise_for_an_overconfident_model(rows, least_accepted):
    rng, draws, failures, shares = np.random.default_rng(2), 200, 0, []
    risks = draw_risks(rng, 1000)
    for _ in range(draws):
        drawn = rng.choice(risks, rows)
        parameters = fit(overconfident(drawn), draw_truth(rng, drawn), 0.05)
        passed = accepted(parameters, overconfident(risks))
        failures += passed.any() and risks[passed].mean() > parameters.promised_error
        shares.append(passed.mean())
    assert failures <= draws * (1 - CONFIDENCE)
    assert np.median(shares) > least_accepted  # a gate that knew each risk would accept 84%


def test_each_label_keeps_its_own_target_or_export_says_that_it_cannot():
    rng = np.random.default_rng(4)
    risks, said = draw_risks(rng, 4000), rng.integers(2, size=4000)
    second = np.where(said, 1 - risks / 3, risks / 3)
    dev = readings(["好"] * 4000, np.column_stack([1 - second, second]))
    truth = np.where(draw_truth(rng, risks), said, 1 - said)
    parameters = fit_gate({"": dev}, truth, TASK, NO_PHRASES, 0.03, negative=0.02, positive=0.08)
    passed = accepted(parameters, dev)
    assert risks[passed & (said == 0)].mean() < 0.02 < risks[passed & (said == 1)].mean() < 0.08
    assert parameters.promised_error == 0.08
    strict = fit_gate({"": dev}, truth, TASK, NO_PHRASES, 0.08, negative=0.0001)
    assert 'target of 0.01% for answers accepted as "negative"' in strict.promise


def test_the_promise_holds_for_the_worst_pipeline():
    rng = np.random.default_rng(3)
    risks = draw_risks(rng, 3000)
    good, truth = overconfident(risks), draw_truth(rng, risks)
    broken = overconfident(np.where(np.arange(3000) % 20, risks, 3))
    assert fit(good, truth, 0.03).promised_error == 0.03
    both = fit_gate({"a": good, "b": broken}, truth, TASK, NO_PHRASES, 0.03)
    assert both.promised_error is None or both.promised_error > 0.05
    assert "does not support" in both.promise


@pytest.mark.parametrize("rows", [1, 2, 5])
@pytest.mark.parametrize("truth", [0, 1])
def test_a_few_rows_of_one_label_give_a_gate_with_no_promise(rows, truth):
    parameters = fit(readings(["好"] * rows, SURE), [truth] * rows, 0.03)
    assert parameters.promised_error is None
    assert "does not support any promise" in parameters.promise
    assert GateParameters.model_validate_json(parameters.model_dump_json()) == parameters


def test_too_few_rows_for_the_target_give_the_weaker_promise_that_they_support():
    parameters = fit(readings(["好"] * 60, SURE), [1] * 60, 0.03)
    assert parameters.promised_error == 0.049  # 1 - 0.05 ** (1 / 60), rounded up
    assert "does not support the target of 3%" in parameters.promise
    assert "at most 4.9%" in parameters.promise


def test_unreadable_rows_count_as_doubtful_and_not_toward_the_promise():
    parameters = fit(readings(["好"] * 297 + ["good"] * 3, SURE), [1] * 297 + [0] * 3, 0.02)
    assert parameters.promised_error == 0.02
    assert parameters.expected.doubtful == pytest.approx(0.01)


@pytest.mark.parametrize(("windows", "words"), [(1, "No long text"), (2, "were among them: 300")])
def test_the_promise_says_whether_it_saw_long_texts(windows, words):
    assert words in fit(readings(["好"] * 300, SURE, windows=windows), [1] * 300, 0.03).promise


def test_the_gate_learns_to_follow_and_to_accept_a_lexicon_that_knows_better():
    task, words = Task(["a", "b", "c"]), "甲乙丙"
    lexicon = Lexicon([Entry(word, label, 30) for label, word in enumerate(words)], task)
    dev = readings([*words] * 100, (0.5, 0.3, 0.2))
    parameters = fit_gate({"int8": dev}, np.array([0, 1, 2] * 100), task, lexicon, 0.05)
    decisions = served(parameters, dev, task, lexicon)
    assert decisions.labels[:3].tolist() == [0, 1, 2]
    assert decisions.doubtful[:3].tolist() == [False, False, False]


def test_the_final_answer_is_never_right_less_often_than_the_lexicon():
    """The model is sure and right where the lexicon is too, and sure and wrong in a few rows."""
    lexicon = Lexicon([Entry("差", 0, 100), Entry("好", 1, 100)], TASK)
    texts, truth = ["好", "差"] * 100, np.array([1, 0] * 100)
    said = np.eye(2)[truth] * 0.8 + 0.1
    truth[:40], said[:40], said[40:84] = 1 - truth[:40], 0.5, (0.999, 0.001)
    said[:40] = np.eye(2)[truth[:40]] * 0.1 + 0.45
    dev = readings(texts, said)
    parameters = fit_gate({"": dev}, truth, TASK, lexicon, 0.05)
    assert (served(parameters, dev, TASK, lexicon).labels == truth).mean() >= 0.8


def with_expert(rng, rows, gaps=(1.0, 1.5)):
    """Two independent opinions, the expert's the sharper, and the true chance of label 1."""
    truth = rng.integers(2, size=rows)
    model, expert = (2 * gap * rng.normal((2 * truth - 1) * gap) for gap in gaps)
    both = [np.column_stack([expit(-odds), expit(odds)]) for odds in (model, expert)]
    return readings(["好"] * rows, both[0]), both[1], truth


def fit_pair(dev, opinion, truth, most=None):
    fitted, targets = GateFit(scoring([dev], truth, TASK, NO_PHRASES)), Targets(0.05)
    readable = np.ones(len(truth), bool)
    fitted.scoring.add_expert(
        rows_to_consult(fitted, targets), [opinion_of(TASK, opinion, readable)]
    )
    weigh_expert(fitted, targets, most)
    return fitted.parameters(targets)


def serve_pair(parameters, found, opinion, truth):
    """The share accepted and the error among those, without the expert and then with it."""
    figures = []
    for verdicts in (served(parameters, found), served(parameters, found, expert=opinion)):
        wrong = (verdicts.labels != truth)[verdicts.accepted]
        figures.append((verdicts.accepted.mean(), wrong.sum() / max(len(wrong), 1)))
    return figures


def test_neither_threshold_pays_for_the_other():
    rng = np.random.default_rng(5)
    dev, opinion, truth = with_expert(rng, 3000)
    pair = fit_pair(dev, opinion, truth)
    assert pair.threshold == fit(dev, truth, 0.05).threshold
    (alone, error_alone), (together, error) = serve_pair(pair, *with_expert(rng, 20_000))
    assert together > alone + 0.15 and max(error_alone, error) < pair.promised_error == 0.05


@pytest.mark.parametrize("most", [None, 0.1])
def test_the_expert_reads_every_doubt_unless_its_share_is_capped(most):
    rng = np.random.default_rng(9)
    pair = fit_pair(*with_expert(rng, 3000), most)
    found, opinion, _ = with_expert(rng, 10_000)
    doubts = served(pair, found).needs_review
    read = served(pair, found, expert=opinion).rungs == EXPERT_RUNG
    assert doubts[read].all() and doubts.mean() > 0.2
    assert read.mean() == pytest.approx(most or doubts.mean(), abs=0.015 if most else 0)
    assert pair.expected.escalated <= (most or 1) + 0.005


def test_an_expert_keeps_a_target_that_the_model_alone_misses():
    rng, gaps = np.random.default_rng(8), (0.5, 1.0)
    pair = fit_pair(*with_expert(rng, 3000, gaps))
    assert pair.promised_error == 0.05
    (alone, _), (together, error) = serve_pair(pair, *with_expert(rng, 20_000, gaps))
    assert together > alone + 0.3 and error < pair.promised_error


@pytest.mark.slow
def test_over_many_dev_draws_the_promise_holds_with_the_expert_and_without():
    rng, draws = np.random.default_rng(6), 100
    live, failures = with_expert(rng, 20_000), np.zeros(2)
    for _ in range(draws):
        pair = fit_pair(*with_expert(rng, 600))
        failures += [error > pair.promised_error for _, error in serve_pair(pair, *live)]
    assert failures.max() <= binom.ppf(0.95, draws, 1 - CONFIDENCE)


def test_short_and_long_dev_rows_are_unfamiliar_equally_often():
    rng = np.random.default_rng(7)
    lengths = rng.integers(5, 100, 20_000)
    familiarity = np.exp(rng.normal(0, 0.1 + lengths**-0.5))
    least = GateParameters(familiarity_bar=fit_bar(familiarity, lengths)).familiarity_by_length()
    unfamiliar = familiarity < least.take(lengths, mode="clip")
    for rows in (lengths < 20, lengths > 70):
        assert unfamiliar[rows].mean() == pytest.approx(UNFAMILIAR_SHARE, abs=0.015)
