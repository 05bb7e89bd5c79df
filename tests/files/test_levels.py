"""Labels with levels, and other labels that a file's layout could hide."""

import json

import pytest

from glyphgate.errors import DataError, SettingsError
from glyphgate.files import FileOptions, RowFormat, read_examples, read_texts
from glyphgate.files.examples import format_of
from tests.files.advice import followed
from tests.files.test_reading import workbook

PATHS = ["物流##太慢", "物流##破损", "退款"]
COLUMNS = {"label_column": "一级,二级"}


def labels_of(path, options=None, **flags):
    return [row.label for row in read_examples([path], options or FileOptions(**flags))]


def merging(*ranges):
    return lambda book: list(map(book["S0"].merge_cells, ranges))


def task(**choices):
    given = [{"from_name": name, "value": value} for name, value in choices.items()]
    return {"data": {"text": "好"}, "annotations": [{"result": given}]}


SHEET = [["text", "一级", "二级"], ["甲", "物流", "太慢"], ["乙", None, "破损"], ["丙", "退款"]]
TREE = json.dumps([task(topic={"taxonomy": [path.split("##")]}) for path in PATHS])
LEVELLED = {
    "columns.csv": ("text,二级,一级\n甲,太慢,物流\n乙, 破损 ,物流\n丙,,退款\n", COLUMNS, "##"),
    "joined-so.csv": (
        "text,一级,二级\n甲,物流,太慢\n乙,物流,破损\n丙,退款,\n",
        COLUMNS | {"level_separator": ">"},
        ">",
    ),
    "merged.xlsx": (workbook(SHEET, change=merging("B2:B3", "B4:C4")), COLUMNS, "##"),
    "cell.csv": (
        "text,label\n甲,物流 / 太慢\n乙,物流/破损\n丙,退款/\n",
        {"level_separator": "/"},
        "/",
    ),
    "hashes.csv": ("text,label\n甲,物流##太慢\n乙,物流##破损\n丙,退款\n", {}, "##"),
    "paddle.txt": (
        "甲\t物流,物流##太慢\n乙\t物流,物流##破损\n丙\t退款\n",
        {"no_header": True, "text_column": "1", "label_separator": ","},
        "##",
    ),
    "tree.json": (TREE, {}, "/"),
    "tree-so.json": (TREE, {"level_separator": "-"}, "-"),
    "questions.json": (
        json.dumps(
            [
                task(一级={"choices": ["物流"]}, 二级={"choices": ["太慢"]}),
                task(一级={"choices": ["物流"]}, 二级={"choices": ["破损"]}),
                task(一级={"choices": ["退款"]}),
            ]
        ),
        COLUMNS,
        "##",
    ),
    "min.json": (
        json.dumps([{"text": "好", "label": [{"taxonomy": [one.split("##")]}]} for one in PATHS]),
        {},
        "/",
    ),
}


@pytest.mark.parametrize("name", LEVELLED)
def test_a_label_is_its_levels_with_a_separator_that_the_rows_carry(save, capsys, name):
    content, flags, separator = LEVELLED[name]
    rows = read_examples([save(name, content)], FileOptions(**flags))
    assert [row.label for row in rows] == [path.replace("##", separator) for path in PATHS]
    assert format_of(rows) == RowFormat((), separator) and not capsys.readouterr().err


def test_any_depth_works_and_a_model_keeps_its_separator(save):
    path = save("a.csv", "text,a,b,c\n甲,财经/交易,上市,港股\n乙,财经/交易,涨价,\n")
    assert labels_of(path, label_column="a,b,c") == ["财经/交易##上市##港股", "财经/交易##涨价"]
    options = FileOptions(label_column="a,b").like(RowFormat((), "-"))
    assert labels_of(path, options) == ["财经/交易-上市", "财经/交易-涨价"]
    assert format_of(read_examples([save("b.csv", "text,label\n甲,财经/交易")])) == RowFormat()


@pytest.mark.parametrize(
    ("row", "flags", "cause"),
    [
        (",太慢", COLUMNS, "a level of the label is blank above one that is filled"),
        (",", COLUMNS, "the label is empty"),
        ("a/b,c", COLUMNS | {"level_separator": "/"}, "choose another --level-separator"),
        ("a、b,c", COLUMNS | {"label_separator": "、"}, "several parents"),
        ("a//c,", {"label_column": "一级", "level_separator": "/"}, "has a blank level"),
    ],
)
def test_a_label_with_a_doubtful_level_is_a_bad_row(save, row, flags, cause):
    with pytest.raises(DataError, match=f"row 3: .*{cause}"):
        labels_of(save("a.csv", f"text,一级,二级\n甲,物流,太慢\n乙,{row}\n"), **flags)


@pytest.mark.parametrize("rows", ["是,否\n乙,否,否", "-1,1\n乙,-2,0", "好评,差评\n乙,差评,好评"])
def test_a_rating_for_each_aspect_is_not_taken_for_levels(save, rows):
    path = save("a.csv", f"text,一级,二级\n甲,{rows}\n")
    with pytest.raises(DataError, match=r"not 0 or 1.*--level-separator"):
        labels_of(path, **COLUMNS)
    assert len(labels_of(path, **COLUMNS, level_separator="/")) == 2


def test_a_model_that_has_a_parent_among_several_labels_keeps_it(save):
    path = save("a.jsonl", json.dumps({"text": "好", "labels": ["物流", "物流##太慢"]}))
    assert read_examples([path], None, ["物流", *PATHS], True)[0].label == ("物流", "物流##太慢")


def test_files_whose_levels_are_parted_differently_are_refused(save):
    paths = [save(name, LEVELLED[name][0]) for name in ("tree.json", "hashes.csv")]
    with pytest.raises(DataError, match="--level-separator"):
        read_examples(paths)
    assert len({row.label for row in read_examples(paths, FileOptions(level_separator="##"))}) == 3


@pytest.mark.parametrize(
    ("header", "flags"),
    [("id,text,label,Comments", {}), ("n,text,label,", {"label_separator": "#"})],
)
def test_one_hash_parts_labels_and_two_part_levels(save, header, flags):
    path = save("a.csv", f"{header}\n1,甲,A##B,\n2,乙,物流##太慢#物流##破损,\n3,丙,C##D##E,\n")
    assert labels_of(path, **flags) == [("A##B",), ("物流##太慢", "物流##破损"), ("C##D##E",)]


def test_a_merged_label_holds_for_its_rows_and_no_further(save):
    rows = [
        ["工单"],
        ["text", "label"],
        ["甲", "物流"],
        [],
        *([one] for one in "乙丙"),
        ["丁", "退款"],
    ]
    path = save("a.xlsx", workbook(rows, change=merging("A1:B1", "B3:B6")))
    assert labels_of(path) == ["物流"] * 3 + ["退款"]
    with pytest.raises(DataError, match="row 6: the label is empty"):
        labels_of(save("a.xlsx", workbook(rows, change=merging("B3:B5"))))


def test_columns_of_levels_are_found_under_a_row_that_groups_them(save):
    path = save("a.csv", "工单,分类,分类\ntext,一级,二级\n没收到,物流,太慢\n")
    assert labels_of(path, FileOptions(label_column="一级,二级")) == ["物流##太慢"]


@pytest.mark.parametrize("names", [("train", "test"), ("Train", "dev"), ("训练集", "验证集")])
def test_folders_that_are_splits_do_not_become_labels(save, tmp_path, names):
    for name in names:
        save(f"data/{name}/{name}_music.txt", "放一首老歌\r\n\r\n换下一首\r\n")
        save(f"data/{name}/weather.{name}.txt", "明天会下雨吗\n")
    with pytest.raises(DataError, match="like parts of a data set") as refusal:
        read_examples([tmp_path / "data"])
    advised = tmp_path / str(refusal.value).rpartition("such as ")[2]
    assert {row.text: row.label for row in read_examples([advised])} == {
        "放一首老歌": "music",
        "换下一首": "music",
        "明天会下雨吗": "weather",
    }


@pytest.mark.parametrize(
    "names",
    [
        ("cnews_train", "cnews_test"),
        ("train2017", "val2017"),
        ("train", "testA"),
        ("training", "evaluation"),
        ("训练语料", "测试语料"),
    ],
)
def test_splits_are_known_by_a_word_in_their_names(save, tmp_path, names):
    for name in names:
        save(f"data/{name}/music.txt", "放一首老歌\n")
    with pytest.raises(DataError, match=f"like parts of a data set.*such as .*{names[0]}$"):
        read_examples([tmp_path / "data"])


@pytest.mark.parametrize(
    "names",
    [
        ("development", "testing"),
        ("开发", "测试"),
        ("latest", "trainers"),
        ("模型训练", "软件测试", "运维"),
    ],
)
def test_labels_that_only_resemble_splits_are_read(save, tmp_path, names):
    for name in names:
        save(f"data/{name}/1.txt", "甲")
    assert labels_of(tmp_path / "data") == list(names)


@pytest.mark.parametrize(
    "names", [("train.txt", "test.txt"), ("cnews_train.txt", "weibo_train.txt"), ("a.tsv", "b.tsv")]
)
def test_files_that_hold_labels_do_not_take_them_from_their_names(save, tmp_path, names):
    for name in names:
        save(f"data/{name}", "text\tlabel\n放一首老歌\tmusic\n")
    with pytest.raises(DataError, match="a folder of data files") as refusal:
        read_examples([tmp_path / "data"])
    assert labels_of(tmp_path / str(refusal.value).rpartition("such as ")[2]) == ["music"]


def test_other_files_names_become_labels_only_on_request(save, tmp_path):
    for name in "train_1", "train_2":
        save(f"data/{name}.txt", "甲\n乙\n")
    with pytest.raises(DataError) as refusal:
        read_examples([tmp_path / "data"])
    assert labels_of(tmp_path / "data", followed(refusal.value)) == ["1", "1", "2", "2"]
    assert read_texts([tmp_path / "data"]) == ["甲\n乙"] * 2


@pytest.mark.parametrize(
    "flags",
    [{"delimiter": ""}, {"delimiter": "\n"}, {"level_separator": "/", "label_separator": "/"}],
)
def test_separators_that_cannot_work_are_refused(flags):
    with pytest.raises(SettingsError):
        FileOptions(**flags)
