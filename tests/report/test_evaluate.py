import json
import re
from collections import Counter
from pathlib import Path

import pytest

from glyphgate.classifier import Classifier
from glyphgate.files import Example
from tests.support.models import topic_rows, untrained_checkpoint

ROWS = [
    ("房间很干净，服务很好，非常满意", "positive"),
    ("味道很棒，下次还来，非常满意", "negative"),  # a wrong label, so the worst error
    ("质量太差了，非常失望", "negative"),
    ("送得太慢，饭都凉了", "negative"),
    ("还行吧，一般般", "positive"),
    ("价格便宜，但是有点吵", "negative"),
    ("안녕하세요", "positive"),
]


def save(rows):
    lines = (json.dumps({"text": text, "label": label}) for text, label in rows)
    Path("a.jsonl").write_text("\n".join(lines))
    return "a.jsonl"


def test_figures_are_those_of_the_answers_that_classify_gives(run):
    report = json.loads(run("evaluate", save(ROWS), "--json").out)
    truth, labels = [label for _, label in ROWS], ["negative", "positive"]
    for gate in "calibrated", "attention":
        answers = run("classify", "--file", "a.jsonl", "--json", "--gate", gate).answers
        pairs = Counter(zip(truth, (answer["label"] for answer in answers), strict=True))
        accepted = [
            answer["label"] != label
            for answer, label in zip(answers, truth, strict=True)
            if not (answer["rule_id"] or answer["needs_review"])
        ]
        found = report[gate]
        assert found["confusion"] == [[pairs[true, said] for said in labels] for true in labels]
        assert found["accepted"]["count"] == len(accepted)
        assert (found["accepted_error"] or {"count": 0})["count"] == sum(accepted)
        assert found["errors"] == report["model_alone"]["errors"] - found["errors_saved"]["value"]
    assert report["worst_errors"][0]["place"] == "line 2"
    assert (report["format_version"], report["rows"]) == (1, len(ROWS))


def test_the_model_reads_each_text_once(run, monkeypatch):
    seen, read = [], Classifier.read

    def counting(self, texts, aggregation):
        seen.extend(texts)
        return read(self, texts, aggregation)

    monkeypatch.setattr(Classifier, "read", counting)
    run("evaluate", save(ROWS))
    assert seen == [text for text, _ in ROWS]


def test_a_rule_is_counted_for_what_it_mends_and_breaks(run):
    Path("r.yaml").write_bytes(
        "rules:\n- {id: r, label: negative, any: [非常满意], always: true}".encode()
    )
    found = json.loads(run("evaluate", save(ROWS[:3]), "--json", "--rules", "r.yaml").out)
    assert (found["calibrated"]["mended"], found["calibrated"]["broken"]) == (1, 1)


def test_a_broken_promise_is_said_in_the_terminal_and_on_a_page_that_fetches_nothing(run):
    result = run("evaluate", save(ROWS[:3] * 10), "--html", "a.html")
    page = Path("a.html").read_text(encoding="utf-8")
    sentence = "The promise did not hold on this file: 10 of 30 accepted answers were wrong"
    assert sentence in result.out and sentence in page
    assert page.count("<svg") == 2
    assert not re.search(r"<script|<link|src=|href=|url\(|https?:", page)


def test_repeated_rows_all_count_and_are_pointed_out(run):
    result = run("evaluate", save(ROWS * 3), "--json")
    assert json.loads(result.out)["rows"] == 21 and "21 rows hold 7 different texts" in result.err


def test_one_row_that_no_gate_accepts_is_still_a_report(run):
    result = run("evaluate", save(ROWS[-1:]), "--html", "a.html")
    assert result.code == 0
    assert "the gate accepted no answer" in result.out
    assert not re.search(r"\b(nan|None)\b", result.out + Path("a.html").read_text(encoding="utf-8"))


def test_a_label_that_the_model_lacks_is_named_with_its_row(run):
    result = run("evaluate", save([*ROWS, ("好", 1)]))
    assert result.code == 1
    assert 'a.jsonl: line 8: the label "1" is not one of' in result.err
    assert "negative, positive" in result.err


def test_the_page_never_replaces_the_data(run):
    assert "is also the input" in run("evaluate", save(ROWS), "--html", "a.jsonl").err


@pytest.mark.long
def test_with_many_labels_the_worst_come_first_and_the_best_three_are_checked(run, tmp_path):
    from glyphgate_export.checkpoint import Checkpoint
    from glyphgate_export.exporting.exporter import ExportOptions, export_bundle

    labels, random = [f"label{at:02}" for at in range(14)], untrained_checkpoint(label_count=14)
    rows = [Example(row.text, labels[at % 14]) for at, row in enumerate(topic_rows(42))]
    model = Checkpoint(random.encoder, random.vocabulary, labels)
    promise = export_bundle(model, rows, tmp_path / "m", ExportOptions("many")).gate.promise
    assert "the right label is among the best 3" in promise
    data = save([(row.text, row.label) for row in rows]), "--model", "m"
    report = json.loads(run("evaluate", *data, "--json").out)
    answers = run("classify", "--file", *data, "--json").answers
    best = [[one["label"] for one in answer["ranking"][:3]] for answer in answers]
    hits = sum(row.label in three for row, three in zip(rows, best, strict=True))
    assert report["calibrated"]["top3_accuracy"]["count"] == hits
    assert report["promise"]["ranking"]["missed"]["count"] == len(rows) - hits
    assert len(report["calibrated"]["labels"]) == 14
    shown = run("evaluate", *data, "--html", "a.html").out
    places = [
        shown.index(words) for words in ("The worst of 14", "most confused", "Among the best")
    ]
    assert places == sorted(places) and "The best 3: The promise" in shown
    assert len(re.findall(r"label\d\d", shown[: places[1]])) == 10
    page = Path("a.html").read_text(encoding="utf-8")
    assert "most confused" in page and all(label in page for label in labels)
