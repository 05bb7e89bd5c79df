import re

import pytest

from glyphgate.bundle.fingerprints import count_seen, read_fingerprints
from glyphgate.classifier import Classifier
from glyphgate.errors import DataError
from glyphgate_export.fitting import plan
from tests.support.commands import invoke
from tests.support.models import save_rows, topic_rows
from tests.support.pretrained import save_tiny_model


@pytest.fixture(autouse=True)
def short_schedule(monkeypatch):
    monkeypatch.setattr(plan, "_MOST_EPOCHS", 4)


@pytest.mark.long
def test_fit_teaches_the_encoder_ends_with_its_table_and_resumes(tmp_path, dev):
    start = save_tiny_model(tmp_path / "start", labels=())
    rows, out = save_rows(tmp_path / "rows.jsonl", topic_rows(150, seed=1)), tmp_path / "topics"
    logs = [row.text for row in topic_rows(100, seed=2)]
    dev_texts = [row.text for row in topic_rows(30)]
    (tmp_path / "logs.txt").write_text("\n".join(logs + dev_texts), encoding="utf-8")
    command = (
        "fit",
        rows,
        "--dev",
        dev,
        "--unlabelled",
        tmp_path / "logs.txt",
        "--from",
        start,
        "--out",
        out,
    )
    said = invoke(*command)
    for words in "minutes here", "TF-IDF, the baseline", "with the lexicon", f"serve --model {out}":
        assert words in said
    learnt = read_fingerprints(out)
    assert (count_seen(learnt, logs), count_seen(learnt, dev_texts)) == (100, 0)
    with Classifier.open(out) as classifier:
        assert classifier.classify("米饭面条饺子汤菜").label == "food"
        version = classifier.bundle.version
    assert invoke(*command).count("Reusing the model") == 2
    with Classifier.open(out) as classifier:
        assert classifier.bundle.version == version


@pytest.mark.long
def test_with_few_rows_of_each_label_the_teacher_is_frozen_and_fit_says_so(tmp_path, dev):
    start = save_tiny_model(tmp_path / "start", labels=())
    rows, out = save_rows(tmp_path / "rows.jsonl", topic_rows(45, seed=1)), tmp_path / "topics"
    said = invoke("fit", rows, "--dev", dev, "--from", start, "--out", out)
    assert "Left out for --minutes 15: tuning a pretrained model" in said
    baseline, own = map(float, re.findall(r"(?:baseline|with the lexicon)\W+([\d.]+)%", said))
    assert own >= baseline
    with Classifier.open(tmp_path / "topics.work" / "teacher-bundle") as teacher:
        assert teacher.classify("米饭面条饺子汤菜").label == "food"


def test_a_bad_file_is_refused_before_any_work(tmp_path):
    rows = save_rows(tmp_path / "rows.jsonl", topic_rows(1))
    with pytest.raises(DataError):
        invoke("fit", rows, "--out", tmp_path / "topics")
    assert list(tmp_path.iterdir()) == [rows]
