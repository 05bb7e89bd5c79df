"""Mentions, links, topics, reposts and emoticons do not make a wrong answer look sure."""

from pathlib import Path

import pytest

from glyphgate.classifier import Classifier
from glyphgate.engine.runner import Outcome
from glyphgate.errors import InvalidInput, Unavailable
from glyphgate.files import read_examples
from glyphgate.prediction import ReviewReason
from glyphgate.settings import Settings

PRAISE = "非常好吃非常满意强烈推荐"
MARKS = [f"@{PRAISE} ", f"#{PRAISE}#", f"//@小王:{PRAISE}，{PRAISE}", f" http://t.cn/{PRAISE} "]
STORED = Path(__file__).parents[1] / "formats"


def test_the_known_cases_go_to_review_for_their_marks_alone(classifier):
    texts = [row.text for row in read_examples([Path(__file__).with_name("social.csv")])]
    reasons = {answer.review_reason for answer in classifier.classify_many(texts)}
    assert reasons == {ReviewReason.UNFAMILIAR}
    praise = "房间很干净，服务很好，非常满意"
    plain, brand, face = classifier.classify_many([praise, f"{praise}[顺丰]", f"{praise}[泪]"])
    assert (plain.needs_review, brand.needs_review, face.needs_review) == (False, False, True)


@pytest.mark.parametrize("mark", MARKS)
def test_a_mark_cannot_outvote_the_words_but_may_agree_with_them(classifier, mark):
    words = ["饭是凉的", "到了", "", "房间很干净，服务很好，非常满意"]
    *swayed, agreed = classifier.classify_many([text + mark for text in words])
    assert all(one.label == "negative" or one.needs_review for one in swayed)
    assert (agreed.label, agreed.needs_review) == ("positive", False)


def test_what_hides_in_a_mark_is_not_overlooked(classifier):
    words, repost = "很好吃，非常满意//@小王:", "太难吃了，又贵又脏，服务极差，再也不来了，差评"
    opposed, agreed = classifier.classify_many([words + repost, words + PRAISE])
    assert opposed.review_reason is ReviewReason.UNFAMILIAR
    assert (agreed.label, agreed.needs_review) == ("positive", False)


@pytest.mark.parametrize("bundle", ["v1/bundle", "v2/pair", "v2/several", "pretrained/v2/bundle"])
def test_stored_bundles_read_the_text_as_sent_and_hold_back_what_only_marks_say(bundle):
    texts = ["米饭面条饺子", "@足球篮排跑步游泳 ", "#足球篮排跑步#米饭", "米饭面条[泪]"]
    with Classifier.open(STORED / bundle, Settings(device="cpu", expert=False)) as model:
        answers = model.classify_many(texts)
    with Classifier.open(STORED / bundle, Settings(device="cpu", gate="off")) as model:
        assert [one.scores for one in answers] == [one.scores for one in model.classify_many(texts)]
    assert answers[1].needs_review and answers[3].needs_review


def test_a_fallback_rule_settles_a_text_only_by_its_own_words(tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text("rules: [{id: praise, label: positive, any: [点赞]}]", encoding="utf-8")
    with Classifier.open(settings=Settings(device="cpu", rules=rules)) as model:
        in_mark, in_words = model.classify_many(["@点赞的小店 abc", "@小店 点赞 abcdefghijk"])
    assert (in_mark.rule_id, in_mark.needs_review) == ("praise", True)
    assert (in_words.rule_id, in_words.needs_review) == ("praise", False)


@pytest.mark.parametrize("aggregation", ["mean", "any:negative"])
def test_a_batch_with_marks_gives_each_text_its_own_answer_and_offsets(classifier, aggregation):
    long = "@小王 " + "房间很干净，服务很好。" * 50 + "#出差#隔音太差了。"
    texts = ["太难吃了" + MARKS[2], "很好吃", " ", long, "@小王", "还行吧" + MARKS[0]]
    answers = classifier.classify_many(texts, aggregation)
    assert isinstance(answers.pop(2), InvalidInput) and texts.pop(2)
    for text, answer in zip(texts, answers, strict=True):
        alone = classifier.classify(text, aggregation)
        assert (alone.label, alone.needs_review) == (answer.label, answer.needs_review)
        assert alone.confidence == pytest.approx(answer.confidence)
        assert all(text[one.start : one.end].startswith(one.text) for one in answer.evidence)
    assert answers[2].windows[-1].end == len(long)


def test_only_a_text_with_marks_is_read_twice_and_a_failure_of_either_reading_is_its_own(
    classifier,
):
    views = classifier.views(["好吃", "@小王 好吃", "难吃"], None)
    assert views.owners.tolist() == [0, 1, 1, 2] and views.texts.originals[2] == "好吃"
    error, batch = Unavailable("stopped"), classifier.reader.preprocess(views.texts, {})
    opinion = classifier.reader.postprocess(batch, Outcome(None, {2: error}))
    assert views.with_model(opinion, classifier.bundle.lexicon).errors == {1: error}
