"""Where a label is in doubt and an ancestor is sure, the gate says so, under its own promise."""

import numpy as np
import pytest

from glyphgate.bundle.task import Task
from glyphgate.gate.branches import Tree
from glyphgate.gate.gate import Gate
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.parameters import Blend, BranchPromise, GateParameters, Rung
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.pipeline.fields import predictions
from glyphgate.report.levels import LevelledAnswers
from glyphgate_export.calibration.bare import fit_on_opinions, judge_opinions
from glyphgate_export.calibration.branches import JudgedBranches, promise_branches
from glyphgate_export.calibration.opinions import Opinions
from glyphgate_export.calibration.promise import CONFIDENCE, Targets
from tests.gate.readings import answers, readings, rule

LABELS = ["a/x/1", "a/x/2", "a/y", "a", "ab/z", "ab/w", "c"]
TASK = Task(LABELS)
WITHIN_X = [0.5, 0.45, 0.01, 0.01, 0.01, 0.01, 0.01]


def gate(*rules, task=TASK, mode="calibrated"):
    branch = BranchPromise(separator="/", threshold=0.9, promised_error=0.03)
    parameters = GateParameters(
        rungs={"model": Rung(threshold=0.8, blend=Blend(lexicon=0))}, branch=branch
    )
    return Gate(task, parameters, Lexicon([], task), RuleSet(rules), mode)


def branch_of(judge, probabilities, text="好", **said):
    return predictions(answers(judge, readings([text], probabilities, **said)))[0].branch


@pytest.mark.parametrize(
    ("probabilities", "branch"),
    [
        ([0.94, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01], "a/x/1"),
        (WITHIN_X, "a/x"),
        ([0.5, 0.2, 0.2, 0.07, 0.01, 0.01, 0.01], "a"),
        ([0.2, 0.2, 0.07, 0.5, 0.01, 0.01, 0.01], "a"),  # a label that stops above the leaves
        ([0.5, 0.01, 0.01, 0.01, 0.45, 0.01, 0.01], ""),  # "ab" does not lie in "a"
        ([0.1, 0.1, 0.1, 0.1, 0.05, 0.05, 0.5], ""),
    ],
)
def test_the_branch_is_the_longest_start_that_is_sure(probabilities, branch):
    assert branch_of(gate(), probabilities) == branch


def test_vetoes_rules_and_a_tightened_gate_hold_for_branches():
    assert branch_of(gate(), WITHIN_X, "Очень хороший отель") == ""
    assert branch_of(gate(mode="attention"), WITHIN_X, attention=0.1) == ""
    assert branch_of(gate(rule(label="a/y", regex="好", review=True)), WITHIN_X) == ""
    assert branch_of(gate(rule(label="c", regex="好")), WITHIN_X) == "c"
    for raised in "raised_threshold", "raised_branch_threshold":
        for threshold, branch in (0.93, "a/x"), (0.96, ""):
            setattr(judge := gate(), raised, threshold)
            assert branch_of(judge, WITHIN_X) == branch


def test_of_several_labels_any_one_may_lie_in_the_branch():
    judge = gate(task=Task.of(LABELS, multi_label=True))
    assert branch_of(judge, [0.75, 0.7, 0.01, 0.01, 0.4, 0.01, 0.01]) == "a/x"
    assert branch_of(judge, [0.6, 0.3, 0.01, 0.01, 0.4, 0.01, 0.01]) == ""
    assert branch_of(judge, [0.45] * 7) == ""


def test_a_batch_gives_each_text_the_branch_that_it_gets_alone():
    final = np.random.default_rng(0).dirichlet([0.3] * len(LABELS), 200)
    tree, tops = Tree(TASK, "/"), final.argmax(axis=1)
    alone = [tree.scores(final[[row]], tops[[row]])[0] for row in range(len(final))]
    assert np.array_equal(tree.scores(final, tops), alone)


def test_a_deeper_branch_counts_as_wrong_from_its_own_score():
    scores, wrong_from = np.array([0.99, 0.9, 0.8]), np.array([0.85, -np.inf, 0.8])
    judged = JudgedBranches(scores, np.array([False, False, True]), wrong_from=wrong_from)
    assert judged.errors().tolist() == [0, 0, 1, 2]


def test_each_level_counts_the_answers_and_the_branches_that_reach_it():
    truth, said = np.array([0, 1, 2, 6, 4]), np.array([0, 0, 0, 6, 0])
    needs_review, branches = np.array([0, 1, 1, 0, 1], bool), {1: "a", 2: "a/x"}
    found = LevelledAnswers(TASK, "/", truth, said, needs_review, branches)
    counts = [(one.labels, one.settled.count, one.error.count) for one in found.scores()]
    assert counts == [(3, 4, 0), (6, 3, 1), (7, 2, 0)]
    assert found.wrong_branches.tolist() == [False, True]
    assert LevelledAnswers(TASK, "", truth, said, needs_review, {}).scores() == []


@pytest.mark.long
def test_the_promise_for_branches_holds_for_an_overconfident_model_of_three_levels():
    rng, draws, failures, shares = np.random.default_rng(1), 20, 0, []

    def drawn(rows):
        true = rng.dirichlet([1.0, 1.0, 0.05, 0.05, 0.02, 0.02, 0.02], rows)
        truth = (true.cumsum(axis=1) > rng.random((rows, 1))).argmax(axis=1)
        return ["好"] * rows, truth, Opinions(model=TASK.activate(1.5 * TASK.logits(true)))

    texts, truth, opinions = drawn(3000)
    for _ in range(draws):
        fit, targets = fit_on_opinions(TASK, *drawn(600)), Targets(0.04)
        branch, _ = promise_branches(fit, targets, "/")
        fitted = fit.thresholds(fit.pledges(targets)).model_copy(update={"branch": branch})
        found = judge_opinions(fit, fitted, texts, opinions)
        given = LevelledAnswers(TASK, "/", truth, found.labels, found.needs_review, found.branches)
        failures += bool(branch) and given.wrong_branches.mean() > branch.promised_error
        shares.append(len(found.branches) / found.needs_review.sum())
    assert failures <= draws * (1 - CONFIDENCE) and np.median(shares) > 0.5
