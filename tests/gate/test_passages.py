"""The two thresholds of `any:LABEL`, fitted on a reader whose reliabilities the test sets."""

import numpy as np
import pytest

from glyphgate_export.calibration.passages import fit_bar

HARMLESS = [f"{'好' * 40}{number}" for number in range(100)]
HARMFUL = [f"太差了{number}" for number in range(100)]


def fitted(weakest):
    rng = np.random.default_rng(0)

    def one(text):
        if "差" not in text:
            return rng.uniform(0.5, 0.9)
        return rng.uniform(weakest, 1)

    return fit_bar(HARMLESS, HARMFUL, 1000, lambda texts: np.array(list(map(one, texts))))


def test_few_harmless_texts_reach_the_label_and_a_longer_text_needs_more():
    bar = fitted(weakest=0.95)
    assert 0.885 < bar.accept < 0.9 and bar.review == bar.accept
    assert bar.accept_at(100) == bar.accept_at(300) < bar.accept_at(1500) < 1


def test_nearly_every_planted_row_reaches_review():
    assert 0.6 < fitted(weakest=0.6).review < 0.61


def test_too_few_rows_fit_nothing():
    assert fit_bar(HARMLESS, HARMFUL[:39], 100, None) is None


@pytest.mark.parametrize(
    ("complaint", "after", "shown"),
    [
        ("质量不好，不想再买", "", "不好"),
        ("质量不好，不想再买", "房间很干净，前台也热情。", "不好"),
        ("难吃", "", "难吃"),
        ("不值这个价", "", "值这个价"),
    ],
)
def test_a_complaint_that_no_full_stop_sets_apart_goes_to_review(
    classifier, complaint, after, shown
):
    praise = (
        "酒店位置很好，交通方便。早餐丰富，非常满意。" * 7
        + "服务非常周到，环境很棒，价格实惠，下次还会再来，强烈推荐给大家"
    )
    assert not classifier.classify(praise + after, "any:negative").needs_review
    answer = classifier.classify(text := praise + complaint + after, "any:negative")
    assert (answer.label, answer.needs_review) == ("negative", True)
    assert shown in text[answer.evidence[0].start : answer.evidence[0].end]
