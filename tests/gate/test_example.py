"""The gate over the real example model, and its two commands as a user runs them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from glyphgate.classifier import Classifier
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.prediction import ReviewReason, Source
from glyphgate.settings import Settings
from glyphgate.text.normalize import LATEST
from tests.gate.readings import FOREIGN, TASK, scores

EXAMPLE_RULES = Path(__file__).parents[2] / "examples" / "rules.yaml"
PRAISE = (
    "房间干净又宽敞，前台的服务非常热情，早餐很丰富，位置也方便，我们住得很满意，下次还会再来。"
)
COMPLAINT = (
    "可是最后一晚实在太差了：半夜马桶漏水，满屋都是臭味，床上还有蟑螂。打了三次电话没人管，"
    "经理态度恶劣，拒绝退款。非常失望，再也不会来了，大家千万别住。"
)


@pytest.fixture(scope="module")
def classifier():
    with Classifier.open(settings=Settings(threads=1, rules=EXAMPLE_RULES)) as opened:
        yield opened


def run(*arguments):
    command = [sys.executable, "-m", "glyphgate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def test_plain_praise_and_complaint_are_accepted(classifier):
    found = classifier.classify_many([PRAISE, COMPLAINT])
    assert [(one.label, one.source, one.needs_review) for one in found] == [
        ("positive", Source.LEXICON, False),
        ("negative", Source.LEXICON, False),
    ]


def test_other_languages_and_emoji_need_review(classifier):
    assert [one.needs_review for one in classifier.classify_many(FOREIGN)] == [True] * len(FOREIGN)


def test_talk_of_other_subjects_is_unfamiliar(classifier):
    """Not all such talk is: docs/gate.md has the shares that pass."""
    talk = [
        "我弟弟今年考上了大学，我们全家人都为他高兴。",
        "昨晚的比赛踢得真差，教练应该下课。",
    ]
    reasons = [one.review_reason for one in classifier.classify_many(talk)]
    assert reasons == [ReviewReason.UNFAMILIAR] * len(talk)


def test_any_negative_finds_a_complaint_at_the_end_of_a_long_friendly_text(classifier):
    text = PRAISE * 40 + COMPLAINT
    assert classifier.classify(text, "mean").model_label == "positive"
    assert classifier.classify(PRAISE * 40, "any:negative").label == "positive"
    found = classifier.explain(text, "any:negative")
    answer = found.prediction
    assert answer.label == answer.model_label == "negative"
    assert [window.label for window in answer.windows] == ["positive"] * 4 + ["negative"]
    [passage] = answer.evidence
    assert found.window == 4 and passage.text in COMPLAINT and not answer.needs_review
    assert (found.offsets[0], found.offsets[-1] + 1) == (passage.start, passage.end)


def test_rules_check_counts_on_a_labelled_file_and_keeps_ids_as_text(tmp_path):
    rules, data = tmp_path / "rules.yaml", tmp_path / "rows.csv"
    rules.write_text(
        'rules:\n- {id: "[/b]\\e<script>", label: negative, any: 早餐, always: true}', "utf-8"
    )
    data.write_text(f"评论,标签\n{PRAISE},positive\n{COMPLAINT},negative\n", "utf-8")
    report = json.loads(run("rules", "check", rules, "--data", data, "--json").stdout)
    counts = {"fires": 1, "right": 0, "decides": 1, "mends": 0, "breaks": 1}
    assert report["rules"] == [{"id": "[/b]\x1b<script>", "label": "negative", **counts}]
    table = run("rules", "check", rules, "--data", data).stdout
    assert r"[/b]\x1b<script>" in table
    assert "0 with no rules, 1 with these" in table


def test_rules_check_shows_what_fires_on_texts_without_labels(tmp_path):
    rules, data = tmp_path / "rules.yaml", tmp_path / "texts.txt"
    rules.write_text("rules:\n- {id: ad, label: negative, any: [兼职, 刷单, 代购]}", "utf-8")
    data.write_text("找兼职，兼职好\n兼职刷单\n很好\n", "utf-8")
    report = json.loads(run("rules", "check", rules, "--data", data, "--json").stdout)
    assert (report["rows"], report["rules"]) == (3, [{"id": "ad", "label": "negative", "fires": 2}])
    assert [(one["phrase"], one["fires"], one["examples"]) for one in report["phrases"]] == [
        ("兼职", 2, ["找【兼职】，兼职好", "【兼职】刷单"]),
        ("刷单", 1, ["兼职【刷单】"]),
    ]


def test_rules_check_fails_on_a_bad_file_with_one_line(tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text("rules:\n- {id: refund, label: negativ, any: 退货}", "utf-8")
    result = run("rules", "check", rules)
    cause = 'rule "refund": label "negativ" is not one of negative, positive'
    assert (result.returncode, result.stderr) == (1, f"error: {rules}: {cause}\n")


def test_the_lexicon_command_writes_a_file_that_a_bundle_can_load(tmp_path):
    data, out = tmp_path / "rows.csv", tmp_path / "lexicon.tsv"
    rows = "很好吃,positive\n真好吃,positive\n太难吃,negative\n难吃啊,negative\n"
    data.write_text("text,label\n" + rows, "utf-8")
    assert run("lexicon", data, "--out", out).returncode == 0
    lexicon = Lexicon.load(out, TASK, LATEST)
    negative, positive = scores(lexicon, "有点难吃")
    assert negative > positive
