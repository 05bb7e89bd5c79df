"""What training makes of a queue that a chat model has labelled."""

from dataclasses import replace

import pytest

from glyphgate.errors import DataError
from glyphgate.files import FileOptions, read_examples, read_rows
from glyphgate.files.examples import as_examples
from glyphgate_export.training.data.corpus import gather, write_examples
from glyphgate_export.training.progress import Display
from tests.labelling.queues import save_queue
from tests.support.models import topic_rows

ROWS = topic_rows(90, seed=11)
SAMPLE, REST = ROWS[:30], ROWS[30:]


def read_queue(path, checked):
    """The teacher is right about every row but the sample's, which it calls food."""
    sample = [
        (row.text, row.label * (at < checked), "Food", "dev") for at, row in enumerate(SAMPLE)
    ]
    save_queue(path, [*sample, *((row.text, "", row.label, "train") for row in REST)])
    return as_examples(read_rows([path], None, True, ["food"], teacher=True), None)


def pairs(rows):
    return [(row.text, row.label) for row in rows]


def test_a_persons_label_wins_and_only_checked_rows_of_the_sample_are_dev_rows(tmp_path):
    corrected = replace(REST[0], label="sport")
    corpus = gather([*read_queue(tmp_path / "q.csv", 12), corrected], None, [], Display())
    assert pairs(corpus.dev) == pairs(SAMPLE[:12])
    assert {(row.by_teacher, row.teacher_labels) for row in corpus.dev} == {(False, ("food",))}
    assert pairs(corpus.train) == pairs([*REST[1:], corrected])
    assert corpus.model_labelled == {"model_labelled_rows": len(REST) - 1}
    assert pairs(read_examples([tmp_path / "q.csv"])) == pairs(SAMPLE[:12])


def test_a_retyped_header_still_names_the_teachers_column(tmp_path):
    (path := tmp_path / "q.csv").write_text("Text,Label,Teacher Label,Split\nrice,,food,dev\n")
    [row] = read_rows([path], None, True, teacher=True)
    assert (row.labels, row.by_teacher, row.split) == (("food",), True, "dev")


def test_a_teachers_labels_are_dev_rows_only_where_no_persons_can_be(tmp_path, capsys):
    queue, own = read_queue(tmp_path / "q.csv", 0), topic_rows(30, seed=12)
    assert set(gather([*queue, *own], None, [], Display()).dev) < set(own)
    assert "No person" not in capsys.readouterr().err
    for rows in queue, queue[30:]:
        dev = gather(rows, None, [], Display()).dev
        assert all(row.by_teacher for row in dev)
        assert "fill in the label of about 500 dev rows" in capsys.readouterr().err


def test_a_teachers_labels_do_not_become_a_persons_by_another_way(tmp_path):
    write_examples(held := tmp_path / "held-out.jsonl", read_queue(tmp_path / "q.csv", 0))
    with pytest.raises(DataError, match="label is empty"):
        read_examples([held])
    rows = read_examples([held], FileOptions(label_column="teacher_label"))
    assert len(rows) == len(ROWS) and all(row.by_teacher for row in rows)
