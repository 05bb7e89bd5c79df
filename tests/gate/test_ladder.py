"""Which rung answers a text, with opinions that each test sets."""

import numpy as np
import pytest

from glyphgate.gate.decisions import LEXICON, REASONS, RULE
from glyphgate.gate.parameters import CLOSED, Blend, Escalation, Rung
from glyphgate.gate.scorers import EXPERT_RUNG, LEXICON_RUNG, MODEL_RUNG
from glyphgate.pipeline.answers import Answers, ModelIdentity
from glyphgate.pipeline.fields import predictions
from glyphgate.prediction import ReviewReason, Source
from tests.gate.readings import SURE, UNSURE, gate, read_by, reading, rule

RUNGS = {"lexicon": Rung(threshold=0.9), "expert": Rung(blend=Blend(expert=1), threshold=0.7)}
PHRASES = [("很好", 1, 300), ("还行", 1, 20), ("退货", 1, 1)]


def ladder(*rules, raised=0.0, **parameters):
    judge = gate(*rules, phrases=PHRASES, rungs=RUNGS, **parameters).whole
    judge.raised_threshold = raised
    return judge


def climbed(judge, text, model=UNSURE, expert=SURE, **said):
    """The rung at which the text leaves, and its answer there."""
    readings = read_by(judge, reading(text, model, **said), [expert])
    for rung in range(LEXICON_RUNG, EXPERT_RUNG + 1):
        decisions = judge.decide(readings, rung, EXPERT_RUNG)
        if len(decisions.leaving):
            return rung, predictions(Answers(ModelIdentity("m", "1", "", judge.task), decisions))[0]
        readings = decisions.climbers()
    raise AssertionError("the text climbed past the top")


@pytest.mark.parametrize(
    ("text", "model", "expert", "rung", "reason"),
    [
        ("很好", UNSURE, UNSURE, LEXICON_RUNG, ReviewReason.NONE),
        ("还行", SURE, UNSURE, MODEL_RUNG, ReviewReason.NONE),
        ("还行", UNSURE, SURE, EXPERT_RUNG, ReviewReason.NONE),
        ("还行", UNSURE, UNSURE, EXPERT_RUNG, ReviewReason.DOUBTFUL),
        ("红烧排骨很好", SURE, UNSURE, MODEL_RUNG, ReviewReason.NONE),
        ("very very good 很好", SURE, SURE, MODEL_RUNG, ReviewReason.UNREADABLE),
    ],
)
def test_a_text_leaves_at_the_first_rung_that_can_read_it_and_is_sure(
    text, model, expert, rung, reason
):
    left, answer = climbed(ladder(), text, model, expert)
    assert (left, answer.review_reason, answer.escalated) == (rung, reason, rung == EXPERT_RUNG)


def test_an_answer_that_leaves_at_the_lexicon_is_the_lexicons_own():
    _, answer = climbed(ladder(), "很好", model=(0.9, 0.1))
    sure = 1 / (1 + np.exp(-3))
    assert (answer.source, answer.model_label) == (Source.LEXICON, "positive")
    assert (answer.scores["positive"], answer.reliability) == pytest.approx((sure, sure))
    assert [one.text for one in answer.evidence] == ["很好"]


def test_the_expert_reads_what_the_model_cannot_and_the_model_has_no_say():
    rung, answer = climbed(ladder(), "红烧排骨", (0.999, 0.001), unknown="红烧排骨")
    assert (rung, answer.label, answer.needs_review) == (EXPERT_RUNG, "positive", False)


def test_no_higher_rung_is_asked_about_a_text_that_none_could_accept():
    judge = ladder(least_familiarity=2 / 3)
    for text, rung in ("很好很好很好", LEXICON_RUNG), ("还行还行还行", MODEL_RUNG):
        left, answer = climbed(judge, text)
        assert (left, answer.review_reason) == (rung, ReviewReason.UNFAMILIAR)


def test_a_fallback_rule_waits_for_the_expert_and_an_always_rule_for_nobody():
    judge = ladder(rule(any="退货"), rule("pest", any="虫子", always=True))
    assert climbed(judge, "退货")[1].label == "positive"
    rung, answer = climbed(judge, "退货", expert=UNSURE)
    assert (rung, answer.rule_id, answer.escalated) == (EXPERT_RUNG, "rule", True)
    assert climbed(judge, "虫子")[0] == LEXICON_RUNG


def test_the_expert_of_an_earlier_format_comes_after_the_rules():
    judge = ladder(rule(any="退货"), escalation=Escalation(plain_only=True))
    assert climbed(judge, "退货")[0] == MODEL_RUNG
    assert climbed(judge, "红烧排骨", unknown="红烧排骨")[0] == MODEL_RUNG


@pytest.mark.parametrize(
    ("raised", "model", "rung", "reason"),
    [
        (0.99, SURE, MODEL_RUNG, ReviewReason.NONE),
        (0.9999, SURE, EXPERT_RUNG, ReviewReason.TIGHTENED),
        (0.99, (0.95, 0.05), EXPERT_RUNG, ReviewReason.TIGHTENED),
        (CLOSED, SURE, LEXICON_RUNG, ReviewReason.TIGHTENED),
    ],
)
def test_a_text_that_audits_hold_back_climbs_and_no_fallback_rule_takes_it(
    raised, model, rung, reason
):
    judge = ladder(rule(any="退"), raised=raised)
    left, answer = climbed(judge, "很好退", model, expert=(0.5, 0.5))
    assert (left, answer.review_reason, answer.rule_id) == (rung, reason, "")


def test_the_whole_ladder_at_once_gives_what_climbing_gives():
    judge = ladder(rule(any="退货"))
    for text, step in ("很好", LEXICON), ("退货", RULE):
        found = judge.climb(read_by(judge, reading(text), [UNSURE]), LEXICON_RUNG, EXPERT_RUNG)
        rung, answer = climbed(judge, text, expert=UNSURE)
        assert (found.rungs[0], found.steps[0], answer.review_reason) == (rung, step, REASONS[0])
