"""What training and `compare` make of a filled-in queue, and how `compare` judges a gate."""

import csv
import json
import shutil
from dataclasses import replace

import pytest

from glyphgate.errors import DataError
from glyphgate.files import read_examples
from glyphgate_export.training.data.corpus import gather
from glyphgate_export.training.progress import Display
from tests.support.commands import invoke
from tests.support.models import save_rows, topic_rows

ROWS = topic_rows(120, seed=9)
MISLABELLED = [replace(row, label="food") for row in topic_rows(120, seed=10)]


def save_queue(path, dev, train):
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["text", "label", "split", "receipts"])
        for split, rows in ("dev", dev), ("train", train):
            writer.writerows([row.text, row.label, split, "a"] for row in rows)
    return path


def texts(rows):
    return {row.text for row in rows}


def test_only_the_marked_rows_of_a_queue_are_dev_rows_and_the_rest_are_trained_on(tmp_path):
    own, dev, rest = ROWS[:60], ROWS[60:90], ROWS[90:]
    queue = read_examples([save_queue(tmp_path / "queue.csv", dev, rest)])
    for rows, given in (own + dev[:5] + queue, None), (own, queue):
        corpus = gather(rows, given, [], Display())
        assert (texts(corpus.dev), texts(corpus.train)) == (texts(dev), texts(own + rest))
    unmarked = read_examples([save_queue(tmp_path / "queue.csv", [], rest)])
    assert texts(gather(own + unmarked, None, [], Display()).dev) < texts(own)
    for rows, given in (unmarked, None), (own, unmarked):
        with pytest.raises(DataError, match="cannot carry a promise"):
            gather(rows, given, [], Display())


def test_dev_rows_that_reviewers_skipped_are_pointed_out(tmp_path, capsys):
    blank = [replace(row, label="") for row in ROWS[:20]]
    read_examples([save_queue(tmp_path / "queue.csv", ROWS[20:], blank)])
    assert "uniform" not in capsys.readouterr().err
    read_examples([save_queue(tmp_path / "queue.csv", blank + ROWS[20:], [])])
    assert "20 of its 120 dev rows have no label" in capsys.readouterr().err


def compared(data, old, new, code, *flags):
    said = invoke("compare", data, "--model", old, "--model", new, *flags, code=code)
    return " ".join(said.split())


def test_compare_fails_a_gate_that_breaks_its_promise_on_a_uniform_sample(learnt_bundle, tmp_path):
    rows = save_rows(tmp_path / "rows.jsonl", ROWS + MISLABELLED)
    assert "breaks its promise" in compared(rows, learnt_bundle, learnt_bundle, 4)
    queue = save_queue(tmp_path / "queue.csv", ROWS, MISLABELLED)
    assert "promise" not in compared(queue, learnt_bundle, learnt_bundle, 0)


def test_compare_fails_a_gate_that_accepts_far_fewer(learnt_bundle, tmp_path):
    manifest = shutil.copytree(learnt_bundle, closed := tmp_path / "closed") / "manifest.json"
    stored = json.loads(manifest.read_bytes())
    manifest.write_text(
        json.dumps(stored | {"gate": stored["gate"] | {"rungs": {"model": {"threshold": 2}}}})
    )
    rows = save_rows(tmp_path / "rows.jsonl", ROWS)
    assert "far fewer answers, 0.0% against" in compared(rows, learnt_bundle, closed, 4)
    compared(rows, learnt_bundle, closed, 0, "--min-accepted", 0)
    said = compared(save_queue(tmp_path / "queue.csv", [], ROWS), learnt_bundle, closed, 4)
    assert "far fewer answers, 0.0% against" in said and "no labelled dev rows" in said


def test_evaluate_says_that_most_of_a_queue_is_no_fair_sample(learnt_bundle, tmp_path):
    queue = save_queue(tmp_path / "queue.csv", ROWS[:20], ROWS[20:30])
    said = invoke("evaluate", queue, "--model", learnt_bundle)
    assert "10 of its 30 rows are not dev rows" in " ".join(said.split())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("blank.csv", "text,label\n米饭,\n足球,\n", "label is empty"),
        ("two.csv", "text,label,标签\n米饭,food,food\n", "could each be the label"),
        ("nested.jsonl", '{"text": "米饭", "label": {"name": "food"}}', "an object with the keys"),
        ("tasks.json", '[{"data": {"text": "米饭"}, "annotations": []}]', "label is empty"),
    ],
)
def test_compare_fails_on_a_label_column_that_gives_no_label(
    learnt_bundle, tmp_path, name, content, cause
):
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(DataError, match=cause):
        compared(tmp_path / name, learnt_bundle, learnt_bundle, 0)
