"""`fit` with a pretrained model."""

import csv
import shutil

import numpy as np
import pytest

import glyphgate_export
from glyphgate.bundle.fingerprints import count_seen, read_fingerprints
from glyphgate.bundle.loading import read_manifest
from glyphgate.classifier import Classifier
from glyphgate.errors import DataError
from glyphgate.prediction import ReviewReason
from glyphgate_export.fitting import budget, steps, student, teacher
from tests.labelling.queues import save_queue
from tests.support.commands import invoke
from tests.support.models import mixed_rows, save_rows, tagged_rows, topic_rows
from tests.support.pretrained import save_tiny_model

ROWS = topic_rows(400, seed=1) + mixed_rows(60, seed=1)


@pytest.fixture(autouse=True)
def short_schedule(monkeypatch):
    monkeypatch.setattr(student, "_MOST_EPOCHS", 4)


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("start"), labels=())


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, start):
    pairs, out = [(row.text, row.label) for row in ROWS], tmp_path_factory.mktemp("fit") / "topics"
    return glyphgate_export.fit(pairs, out, pretrained=start, target_error=0.05)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.long
def test_every_row_teaches_and_checks_and_the_figures_hold_on_new_rows(fitted):
    assert fitted.cross_validated and fitted.rows > 350 and "cross-validated" in fitted.promise
    assert count_seen(read_fingerprints(fitted.bundle), (row.text for row in ROWS)) == len(ROWS)
    assert read_manifest(fitted.bundle).pretrained and "expert" not in fitted.settled
    assert f"accepts {fitted.accepted:.0%}" in fitted.recommendation
    new = topic_rows(400, seed=5) + mixed_rows(60, seed=5)
    with Classifier.open(fitted.bundle) as classifier:
        answers = classifier.classify_many([row.text for row in new])
    right = [
        a.label == row.label for a, row in zip(answers, new, strict=True) if not a.needs_review
    ]
    assert np.mean(right) > 1 - fitted.promised_error
    assert abs(len(right) / len(new) - fitted.accepted) < 0.08 < fitted.accepted - 0.5


@pytest.mark.long
def test_english_among_the_chinese_is_read_and_english_alone_is_not(fitted):
    with Classifier.open(fitted.bundle) as classifier:
        mixed, english = classifier.classify_many(["米饭 Please check my ORDER 饺子", "my order"])
    assert mixed.review_reason is not ReviewReason.UNREADABLE is english.review_reason


@pytest.mark.long
def test_a_week_pools_its_sample_with_the_teams_own_file_and_may_add_a_label(fitted, tmp_path):
    with (own := tmp_path / "tickets.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("问题", "类别"), *((row.text, row.label) for row in ROWS)])
    week = [(row.text, row.label, "", "dev") for row in topic_rows(90, seed=6)]
    week += [
        (f"{word}{row.text[:3]}{word}", "other", "", "train")
        for row, word in zip(mixed_rows(40, 7), ["hello", "abc"] * 20, strict=True)
    ]
    flags = "--text-column", "问题", "--label-column", "类别", "--replaces", fitted.bundle
    said = invoke(
        "fit", own, save_queue(tmp_path / "week.csv", week), *flags, "--out", tmp_path / "new"
    )
    checked = int(said.partition("rows are learnt, and ")[2].split()[0])
    assert fitted.rows + 50 < checked <= len(ROWS) + 90
    assert "It gained labels: other" in said and "Reusing the results" in said
    assert read_manifest(tmp_path / "new").gate.target_error == 0.05


@pytest.mark.long
def test_a_bundle_that_fails_its_comparison_leaves_the_one_in_out(fitted, tmp_path):
    served = shutil.copytree(fitted.bundle, tmp_path / "served")
    before, rows = contents(served), [r for r in topic_rows(900, seed=8) if r.label != "food"]
    failed = glyphgate_export.fit(rows, served, replaces=fitted.bundle)
    assert not failed.passes and failed.comparison.labels_lost == ["food"]
    assert contents(served) == before
    assert read_manifest(failed.bundle).labels == ["sport", "weather"]


@pytest.mark.slow
def test_unlabelled_texts_teach_the_cheap_rungs_and_a_second_run_resumes(tmp_path, start):
    rows, out = save_rows(tmp_path / "rows.jsonl", ROWS[-300:]), tmp_path / "topics"
    logs = [row.text for row in topic_rows(400, seed=2)]
    (tmp_path / "logs.txt").write_text("\n".join(logs), encoding="utf-8")
    command = "fit", rows, "--unlabelled", tmp_path / "logs.txt", "--from", start, "--out", out
    said = invoke(*command)
    for words in "TF-IDF, the baseline", f"serve --model {out}", "The bundle accepts":
        assert words in said
    assert "--freeze" not in said and "--from" not in said
    assert count_seen(read_fingerprints(out), logs) == len(logs)
    with Classifier.open(out) as classifier:
        assert classifier.classify("米饭面条饺子汤菜").label == "food"
        version = classifier.bundle.version
    assert "Reusing the model" in invoke(*command)
    with Classifier.open(out) as classifier:
        assert classifier.bundle.version == version


@pytest.mark.slow
def test_a_later_fit_keeps_the_rungs_that_unlabelled_texts_taught(tmp_path, start, monkeypatch):
    monkeypatch.setattr(steps, "_LEAST_SETTLED", 0)
    monkeypatch.setattr("glyphgate_export.calibration.escalation.LEAST_ACCEPTED", -1)
    logs, flags = [row.text for row in topic_rows(500, seed=2)], {"pretrained": start}
    old = glyphgate_export.fit(ROWS, tmp_path / "old", unlabelled=logs, **flags).bundle
    new = glyphgate_export.fit(ROWS + topic_rows(60, seed=9), tmp_path / "new", replaces=old)
    assert new.passes and new.cross_validated and read_manifest(new.bundle).expert
    for name in "lexicon.tsv", "weights.fp16.safetensors":
        assert (new.bundle / name).read_bytes() == (old / name).read_bytes()


@pytest.mark.slow
def test_dev_rows_alone_carry_the_promise_and_stay_unlearnt(tmp_path, start):
    dev = tagged_rows(200, seed=3)
    done = glyphgate_export.fit(
        tagged_rows(300), tmp_path / "tags", dev=dev, pretrained=start, target_error=0.1
    )
    assert not done.cross_validated and done.accuracy > 0.9 and done.accepted > 0.5
    learnt = {row.text for row in tagged_rows(300)}
    new = [row.text for row in dev if row.text not in learnt]
    assert not count_seen(read_fingerprints(done.bundle), new)


@pytest.mark.slow
@pytest.mark.parametrize("tuned_accuracy", [0, 1])
def test_with_a_gpu_the_better_of_frozen_and_tuned_is_kept(
    tmp_path, start, monkeypatch, tuned_accuracy
):
    speed = budget.Speed(machine="", cpu=1e11, device=1e13, has_gpu=True)
    monkeypatch.setattr(budget.Speed, "kept_in", lambda path: speed)
    monkeypatch.setattr(teacher, "read_record", lambda _: {"dev_accuracy": {"2": tuned_accuracy}})
    done = glyphgate_export.fit(
        ROWS, tmp_path / "out", pretrained=start, accept_without_promise=True
    )
    assert done.cross_validated != bool(tuned_accuracy)
    assert read_manifest(done.bundle).training.get("frozen", False) != bool(tuned_accuracy)
    assert done.cross_validated or len(read_fingerprints(done.bundle)) < 0.75 * len(ROWS)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (topic_rows(1), "only one label"),
        ([], "there are no rows"),
        ([("好", "a"), ("坏", None)], r"rows\[1\]: the label is empty"),
        ([("好", "a"), (float("nan"), "b")], r"rows\[1\]: the text is a float"),
        ([{"问题": "好", "label": "a"}], r"rows\[0\]: give a pair"),
    ],
)
def test_bad_rows_are_refused_before_any_work(tmp_path, rows, cause):
    with pytest.raises(DataError, match=cause):
        glyphgate_export.fit(rows, tmp_path / "topics")
    assert not list(tmp_path.iterdir())
