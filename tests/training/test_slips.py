import random
import subprocess
import sys
from collections import Counter

import pytest

from glyphgate.errors import DataError
from glyphgate.files import Example, read_examples
from glyphgate_export.training.data.slips import CHARACTERS, GROUPS, build_task, counting_accuracy


def make_sentences(count):
    """As skewed as real text, and each known by its number."""
    chance = random.Random(0)
    spots = chance.choices("的在地得再", [60, 15, 10, 10, 5], k=count)
    return [f"第{number}句话里有{spot}这个字。" for number, spot in enumerate(spots)]


SENTENCES = make_sentences(8000)
TASK = build_task(SENTENCES, rounds=3, excerpts=0, seed=0)


def number_of(row):
    return int(row.text[1 : row.text.index("句")])


def test_a_clean_row_is_its_sentence_and_a_typo_has_one_homophone_swapped():
    for row in (row for rows in TASK.splits.values() for row in rows):
        pairs = zip(row.text, SENTENCES[number_of(row)], strict=True)
        changes = [{now, before} for now, before in pairs if now != before]
        assert len(changes) == (row.label == "typo")
        assert all(any(change <= set(group) for group in GROUPS) for change in changes)


def test_no_sentence_is_in_two_splits_even_across_seeds_and_respellings():
    respelt = [sentence.replace("。", "！") for sentence in SENTENCES]
    other = build_task([*respelt, *SENTENCES], rounds=1, excerpts=0, seed=1)
    train, dev, test = (
        {number_of(row) for task in (TASK, other) for row in task.splits[name]}
        for name in ("train", "dev", "test")
    )
    assert not (train & dev or train & test or dev & test)


def test_dev_and_test_use_a_sentence_once():
    rows = [*TASK.splits["dev"], *TASK.splits["test"]]
    assert len({number_of(row) for row in rows}) == len(rows)


def test_each_seed_gives_its_own_rows():
    assert build_task(SENTENCES, 3, 0, seed=0) == TASK
    assert build_task(SENTENCES, 3, 0, seed=1).splits["test"] != TASK.splits["test"]


def test_no_character_gives_the_label_away():
    for character in CHARACTERS:
        labels = Counter(row.label for row in TASK.splits["train"] if character in row.text)
        assert labels["typo"] / labels.total() == pytest.approx(0.5, abs=0.05)
    assert TASK.counting_accuracy < 0.6


def test_counting_does_expose_swaps_that_go_one_way():
    rows = [Example("我的书", "clean"), Example("我地书", "typo")]
    assert counting_accuracy(rows, [Example("你地笔", "typo"), Example("你的笔", "clean")]) == 1


def test_only_training_rows_are_cut_and_they_keep_the_character():
    task = build_task([f"{text}{'很长' * 20}" for text in SENTENCES], 1, excerpts=1, seed=0)
    assert all(len(r.text) <= 21 and set(r.text) & set(CHARACTERS) for r in task.splits["train"])
    assert all(len(row.text) > 40 for row in [*task.splits["dev"], *task.splits["test"]])


@pytest.mark.parametrize("sentences", [[], ["没有那些字"], SENTENCES[:3], ["我的书"] * 500])
def test_too_few_sentences_are_refused(sentences):
    with pytest.raises(DataError, match="too few"):
        build_task(sentences, 1, 0, 0)


def test_the_command_reads_plain_text_and_needs_no_torch(tmp_path):
    (tmp_path / "clean.txt").write_text("\n".join(SENTENCES), encoding="utf-8")
    script = "import sys; sys.modules['torch'] = None; import glyphgate.cli.main as m; m.main()"
    flags = ["clean.txt", "--out", "task", "--rounds", "3", "--excerpts", "0"]
    subprocess.run([sys.executable, "-c", script, "slips", *flags], cwd=tmp_path, check=True)
    for name, rows in TASK.splits.items():
        assert read_examples([tmp_path / "task" / f"{name}.jsonl"]) == rows
