import json

import pytest

from glyphgate.errors import DataError
from glyphgate.files import FileOptions, open_table, read_examples


@pytest.fixture
def labelled(save):
    def write(*labels):
        lines = (json.dumps({"text": "好", "label": label}) for label in labels)
        return save("a.jsonl", "\n".join(lines))

    return write


def labels_of(path, known=(), **options):
    return [row.label for row in read_examples([path], FileOptions(**options), known)]


SEVERAL = {
    "lists.jsonl": (
        '{"text":"甲","labels":["物流","包装"]}\n{"text":"乙","labels":[]}\n'
        '{"text":"丙","labels":null}',
        {},
    ),
    "cells.csv": ('text,label\n甲,"物流, 包装,"\n乙,[]\n丙,\n', {"label_separator": ","}),
    "flat-export.csv": (
        'text,kind\n甲,"{""choices"": [""物流"", ""包装""]}"\n乙,[]\n丙,\n',
        {"label_column": "kind"},
    ),
    "marks.csv": ("text,物流,包装\n甲,1,1\n乙,0,0\n丙,,\n", {}),
    "chosen-marks.csv": (
        "text,物流,vip,包装\n甲,1,1,1\n乙,0,1,0\n丙,,0,\n",
        {"label_column": "物流,包装"},
    ),
}


@pytest.mark.parametrize("name", SEVERAL)
def test_a_row_has_several_labels_or_none_or_a_blank(save, name):
    content, flags = SEVERAL[name]
    path, options = save(name, content), FileOptions(**flags, skip_bad_rows=True)
    with open_table(path, options, labelled=True) as table:
        assert [row.labels for row in table.rows] == [("物流", "包装"), (), None]
    with pytest.raises(DataError, match=r'\d: the row has several labels, "物流", "包装"'):
        read_examples([path], options, multi_label=False)
    assert [set(row.labels) for row in read_examples([path], options)] == [{"物流", "包装"}, set()]


def test_an_empty_list_is_a_row_to_skip(labelled):
    path = labelled(["a"], [])
    with pytest.raises(DataError, match=r"line 2: the row has no label.*--skip-bad-rows"):
        labels_of(path)
    assert labels_of(path, skip_bad_rows=True) == ["a"]


@pytest.mark.parametrize(
    ("labels", "separator"),
    [
        (["物流,包装", "包装,物流"], ","),
        (["物流、包装"], "、"),
        (["物流#包装", "物流", "包装"], "#"),
        (["财经/交易", "财经", "C#", "very good", "[正面]"], None),
    ],
)
def test_cells_that_look_like_lists_get_a_warning(labelled, capsys, labels, separator):
    assert labels_of(labelled(*labels)) == labels
    said = capsys.readouterr().err
    assert f'--label-separator "{separator}"' in said if separator else not said


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("positive", "Positive"),
        ("好评", "好评。"),
        ("not sure", "NotSure."),
        ("好评", "好\u3000评\u200b"),
        ("1", "1.0"),
        ("caf\u00e9", "cafe\u0301"),
    ],
)
def test_spellings_of_one_label_become_the_commonest_with_a_warning(labelled, capsys, usual, odd):
    assert labels_of(labelled(odd, usual, usual, "1.5", "15")) == [usual] * 3 + ["1.5", "15"]
    assert f'" as "{usual}"' in capsys.readouterr().err


def test_a_label_is_matched_only_where_one_of_the_model_fits(labelled):
    path = labelled("Positive", "NEGATIVE.", "us", "US", "Us", "other")
    found = labels_of(path, known=["positive", "negative", "us", "US"])
    assert found == ["positive", "negative", "us", "US", "Us", "other"]


def test_numbered_labels_are_named_from_zero(save, labelled, capsys):
    names, path = save("class.txt", "\ufeff财经\r\n体育 \r\n\r\n"), labelled(1, "0", "1.0", "财经")
    assert labels_of(path, label_names=names) == ["体育", "财经", "体育", "财经"]
    labels_of(path, known=["财经", "体育"])
    assert "--label-names" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("财经\n体育\n", 'line 2: the label "2" has no name.*count from 1'),
        ("财经\n\n体育\n", "class.txt: line 2 is blank"),
        ("0 财经\n1 体育\n2 股票", "class.txt: holds more than names"),
        ("\n", "class.txt: has no names"),
    ],
)
def test_names_that_would_shift_the_labels_stop_even_a_job_that_skips(save, labelled, names, cause):
    with pytest.raises(DataError, match=cause):
        labels_of(labelled(1, 2), label_names=save("class.txt", names), skip_bad_rows=True)
