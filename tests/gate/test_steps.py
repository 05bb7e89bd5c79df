from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glyphgate.bundle.task import MultiLabelTask, highest
from glyphgate.gate.evidence import MAX_PHRASES, MAX_RULE_SPANS
from glyphgate.gate.gate import Gate
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.lexicon.lexicon_file import Entry
from glyphgate.gate.parameters import (
    CLOSED,
    Blend,
    Coefficients,
    GateParameters,
)
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.gate.scorers import EXPERT_RUNG, MODEL_RUNG
from glyphgate.gate.scripts import usual_scripts
from glyphgate.pipeline.fields import predictions
from glyphgate.prediction import GateStep, Source
from glyphgate.text.normalize import Normalization, TextBatch
from tests.gate.readings import FOREIGN, SURE, UNSURE, answers, gate, reading, readings, rule

COLD = ("凉了", 0, 100)
MODEL_FIRST = {"coefficients": Coefficients()}  # as in the bundles of formats 1 and 2


@pytest.mark.parametrize(
    ("text", "probabilities", "step", "label", "doubtful"),
    [
        ("有虫子，要退货，菜凉了", SURE, GateStep.ALWAYS_RULE, "negative", False),
        ("有虫子", UNSURE, GateStep.ALWAYS_RULE, "negative", True),
        ("要退货，菜凉了", SURE, GateStep.ACCEPTED, "positive", False),
        ("要退货，菜凉了", UNSURE, GateStep.RULE, "negative", True),
        ("菜凉了", UNSURE, GateStep.LEXICON, "negative", True),
        ("还行", UNSURE, GateStep.UNDECIDED, "positive", True),
    ],
)
@pytest.mark.parametrize("kind", [{}, MODEL_FIRST])
def test_the_five_steps_decide_in_order(text, probabilities, step, label, doubtful, kind):
    rules = rule("refund", any="退货", priority=9), rule("pest", any="虫子", always=True)
    decision = gate(*rules, phrases=[COLD], **kind).decide(reading(text, probabilities))
    assert (decision.step, decision.label, decision.doubtful) == (step, label, doubtful)
    assert bool(decision.evidence) == (step not in (GateStep.ACCEPTED, GateStep.UNDECIDED))


def test_an_unfitted_gate_trusts_the_top_probability():
    assert gate().decide(reading("好", SURE)).reliability == pytest.approx(0.98)


@pytest.mark.parametrize("probabilities", [(0.0, 1.0), (0.5, 0.5)])
def test_reliability_stays_a_probability_at_the_extremes(probabilities):
    judge = gate(phrases=[("好", 0, 10**6)], coefficients=Coefficients(agreement=50))
    assert 0 <= judge.decide(reading("好", probabilities)).reliability <= 1


def test_a_lexicon_that_objects_lowers_reliability():
    judge = gate(phrases=[COLD], coefficients=Coefficients(agreement=4))
    assert judge.decide(reading("菜凉了", SURE)).doubtful
    assert not judge.decide(reading("菜很香", SURE)).doubtful


def test_the_gate_accepts_a_final_answer_that_overturns_the_model():
    found = gate(phrases=[("凉了", 0, 300)]).decide(reading("菜凉了"))
    assert (found.label, found.model_label, found.needs_review) == ("negative", "positive", False)
    assert (found.source, found.evidence[0].text) == (Source.LEXICON, "凉了")
    assert found.scores == {"negative": 0.45, "positive": 0.55}
    sure = 0.45 * np.exp(3) / (0.45 * np.exp(3) + 0.55)
    assert (found.confidence, found.reliability) == pytest.approx((sure, 1 - sure))
    assert [(one.label, one.probability) for one in found.ranking] == [
        ("negative", found.confidence),
        ("positive", found.reliability),
    ]


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("kind", [{}, MODEL_FIRST])
@pytest.mark.parametrize("mode", ["calibrated", "attention", "off"])
def test_the_label_is_the_first_of_the_ranking(multi_label, kind, mode):
    rng, words = np.random.default_rng(0), "甲乙丙丁"
    task = MultiLabelTask.of(list("abcd"), multi_label)
    lexicon = Lexicon([Entry(word, at, 700) for at, word in enumerate(words)], task)
    texts = ["".join(rng.choice([*words, "无"], 2)) for _ in range(200)]
    found = readings(texts, task.activate(rng.normal(0, 2, (200, 4))), attention=0.2)
    judge = Gate(task, GateParameters(**kind), lexicon, RuleSet(), mode)
    expert = task.activate(rng.normal(0, 2, (200, 4)))
    rungs = [answers(judge, found, rung, expert=expert) for rung in (MODEL_RUNG, EXPERT_RUNG)]
    for one in predictions(rungs[0]) + predictions(rungs[1]):
        assert sorted(rank.label for rank in one.ranking) == task.labels
        assert [rank.label for rank in one.ranking[: len(one.labels)]] == one.labels


@pytest.mark.parametrize("most", [0, 1, 3, 30, 500])
def test_the_highest_scores_come_first_and_ties_keep_their_order(most):
    scores = np.random.default_rng(0).integers(20, size=(9, 100)).astype(float)
    expected = [sorted(range(100), key=lambda at: -row[at])[: most or None] for row in scores]
    assert highest(scores, most).tolist() == expected


def test_a_weak_phrase_does_not_overturn_the_model():
    decision = gate(phrases=[COLD], blend=Blend(lexicon=0.05)).decide(reading("菜凉了"))
    assert (decision.step, decision.label) == (GateStep.LEXICON, "positive")


def test_the_attention_gate_routes_on_attention_alone():
    judge = gate(mode="attention")
    assert judge.threshold == 0.3
    assert judge.decide(reading("好", SURE, attention=0.29)).doubtful
    assert not judge.decide(reading("好", UNSURE, attention=0.3)).doubtful


def test_with_the_gate_off_only_always_rules_overrule_the_model():
    judge = gate(rule("a", any="退货"), rule("b", any="虫子", always=True), mode="off")
    assert judge.decide(reading("退货")).step is GateStep.ACCEPTED
    assert judge.decide(reading("привет")).step is GateStep.ACCEPTED
    assert judge.decide(reading("虫子")).step is GateStep.ALWAYS_RULE


def test_the_lexicon_weighs_the_focus_and_rules_see_the_whole_text():
    text = "菜凉了。退货。汤也凉了"
    assert gate(phrases=[COLD]).decide(reading(text, passage=(4, 7))).step is GateStep.UNDECIDED
    [_, found] = gate(phrases=[COLD]).decide(reading(text, passage=(7, 11))).evidence
    assert (found.start, found.end) == (9, 11)
    assert gate(rule(any="退货")).decide(reading(text, passage=(7, 11))).step is GateStep.RULE


@pytest.mark.parametrize("mode", ["calibrated", "attention"])
@pytest.mark.parametrize("text", FOREIGN)
def test_another_language_never_passes_even_with_every_character_known(text, mode):
    decision = gate(mode=mode, threshold=0).decide(reading(text, SURE, attention=1))
    assert decision.doubtful
    assert decision.reliability == 0


@pytest.mark.parametrize("text", ["好", "iPhone 15 很好用", "好吃😀", "五星!!!!!!!!!! 100"])
def test_chinese_with_names_digits_and_emoji_passes(text):
    assert not gate().decide(reading(text, SURE, unknown="😀")).doubtful


def test_mostly_unknown_chinese_characters_do_not_pass():
    assert gate().decide(reading("龘靐齉好", SURE, unknown="龘靐齉")).doubtful


@pytest.mark.parametrize("text", FOREIGN)
def test_a_model_whose_dev_data_is_in_that_language_may_read_it(text):
    scripts = usual_scripts(TextBatch([text] * 10 + ["很好"] * 90, Normalization.KEEP_FORMS))
    assert not gate(scripts=scripts).decide(reading(text, SURE)).doubtful


def test_a_stray_foreign_dev_row_does_not_make_its_language_readable():
    assert usual_scripts(TextBatch(["good"] + ["很好"] * 99, Normalization.KEEP_FORMS)) == ("han",)


def test_evidence_is_capped_in_number_and_length():
    characters = [chr(0x4E00 + index) for index in range(200)]
    text = "".join(characters)
    judge = gate(
        rule(any=characters),
        phrases=[(c, 0, 1 + ord(c) % 256) for c in characters],
        threshold=CLOSED,
    )
    assert len(judge.decide(reading(text)).evidence) == MAX_RULE_SPANS
    phrases = [found.text for found in judge.matches(reading(text)) if not found.rule_id]
    assert phrases == characters[::-1][:MAX_PHRASES]
    [found] = gate(rule(regex=".+")).decide(reading(text)).evidence
    assert (found.start, found.end, found.text) == (0, 200, text[:100])


def test_matches_show_rules_that_did_not_decide():
    judge = gate(rule("a", any="退货"), rule("b", any="退"), phrases=[COLD])
    found = judge.matches(reading("凉了，退货", SURE))
    assert [(one.rule_id, one.text) for one in found] == [("a", "退货"), ("b", "退"), ("", "凉了")]


def test_threads_that_share_a_gate_get_what_one_gets_alone():
    judge = gate(rule("a", any="退货", homophones=True), rule("b", regex="差+"), phrases=[COLD])
    each = [reading("好" * n + end) for n in range(50) for end in ("退火", "差差", "凉了")]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(judge.decide, each)) == list(map(judge.decide, each))


@given(
    st.lists(
        st.tuples(st.text("菜凉了退货虫子a\u200b", min_size=1), st.sampled_from([SURE, UNSURE])),
        min_size=1,
    )
)
def test_a_text_is_judged_alike_alone_and_in_a_batch(rows):
    rules = rule("refund", any="退货"), rule("pest", any="虫子", always=True)
    judge = gate(*rules, phrases=[COLD, ("了", 1, 30), ("了菜凉", 1, 500)]).whole
    together = predictions(answers(judge, readings(*zip(*rows, strict=True))))
    assert together == [predictions(answers(judge, reading(*row)))[0] for row in rows]
