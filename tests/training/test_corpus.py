import pytest

from glyphgate.bundle.fingerprints import fingerprint, write_fingerprints
from glyphgate.errors import DataError
from glyphgate.files import Example, read_examples
from glyphgate.text.normalize import normalize
from glyphgate_export.training.data.corpus import Corpus, gather, write_examples
from glyphgate_export.training.progress import Display
from tests.support.models import topic_rows

ROWS = topic_rows(60)


@pytest.mark.parametrize(
    ("train", "dev", "cause"),
    [
        ([], ROWS, "training data has no rows"),
        (ROWS[::3], ROWS[::3], 'only one label, "food"'),
        (ROWS, [], "dev data has no rows"),
        (ROWS, [Example("股票", "money")], 'training never sees: "money"'),
        (ROWS, [Example("股票", "\x1b[2J")], r'"\\x1b\[2J"'),
        ([Example("好", str(number)) for number in range(50)], ROWS, "--label-column"),
    ],
)
def test_rows_that_cannot_train_a_classifier_are_refused_with_the_cause(train, dev, cause):
    with pytest.raises(DataError, match=cause):
        gather(train, dev, [], Display())


@pytest.mark.parametrize("seed", range(10))
def test_holding_out_loses_no_row_shares_no_text_and_keeps_every_label(seed):
    respelt = [Example(row.text.replace("，", ",") + "\u200b", row.label) for row in ROWS]
    rows = [*ROWS, *respelt, Example("只此一条", "rare")]
    corpus = Corpus.holding_out(rows, 0.5, seed)
    assert sorted([*corpus.train, *corpus.dev], key=repr) == sorted(rows, key=repr)
    assert not {normalize(r.text) for r in corpus.train} & {normalize(r.text) for r in corpus.dev}
    assert "rare" in corpus.labels
    assert 50 < len(corpus.dev) < 62


@pytest.mark.parametrize(("rows", "held"), [(302, 100), (2002, 500), (8002, 800)])
def test_by_default_enough_is_held_out_for_a_promise_or_the_need_is_named(rows, held, capsys):
    corpus = gather([Example(f"第{n}条", str(n % 2)) for n in range(rows)], None, [], Display())
    assert len(corpus.dev) == held
    assert ("about 500 dev rows, or 1,500 rows in all" in capsys.readouterr().err) == (held < 500)


def test_rows_that_the_starting_model_learnt_from_are_not_held_out(tmp_path):
    write_fingerprints(tmp_path, {fingerprint(row.text) for row in ROWS[:50]})
    assert set(gather(ROWS, None, [tmp_path], Display(), share=0.9).dev) <= set(ROWS[50:])
    with pytest.raises(DataError, match="texts that the starting model has not seen"):
        gather(ROWS[:50], None, [tmp_path], Display())


def test_the_seed_decides_what_is_held_out():
    assert Corpus.holding_out(ROWS, 0.2, 1) == Corpus.holding_out(ROWS, 0.2, 1)
    assert Corpus.holding_out(ROWS, 0.2, 1) != Corpus.holding_out(ROWS, 0.2, 2)


def test_a_grown_file_holds_out_next_to_none_of_the_rows_that_were_trained_on():
    rows = [Example(f"第{number}条", str(number % 2)) for number in range(4000)]
    before, after = (Corpus.holding_out(rows[:count], 0.1, 0) for count in (3000, 4000))
    assert len(set(before.train) & set(after.dev)) < 0.05 * len(after.dev)


def test_one_text_for_each_label_leaves_nothing_to_hold_out():
    with pytest.raises(DataError, match="add rows, or give --dev"):
        Corpus.holding_out(ROWS[:3], 0.1, 0)


def test_written_rows_read_back_the_same(tmp_path):
    rows = [Example('引号"\n换行\u2028𠮷', "1"), Example("好", "好 评")]
    write_examples(tmp_path / "rows.jsonl", rows)
    assert read_examples([tmp_path / "rows.jsonl"]) == rows
