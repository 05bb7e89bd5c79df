"""Files as other tools write them, each with the rows that it must give."""

import json
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glyphgate.errors import DataError
from glyphgate.files import Example, FileOptions, open_table, read_examples, read_texts
from glyphgate.files.examples import each_text_once
from glyphgate.files.labels import parse_labels


def pairs(path, **options):
    return [(row.text, row.label) for row in read_examples([path], FileOptions(**options))]


@pytest.mark.parametrize(
    "line",
    [
        "__label__{label},{text}",
        "__label__{label}，{text}",
        "__label__{label};{text}",
        "__label__{label}, {text}",
        "__label__{label},{text},\n,,",
        '__label__{label},"{text}"',
        '"__label__{label}","{text}"',
        "{text},__label__{label}",
        '"{text}",__label__{label}',
        "1001 __label__{label} {text}",
        "a-17\t__label__{label}\t{text}",
        "1001,__label__{label},{text}",
    ],
)
@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_fasttext_labels_end_at_a_comma_and_may_follow_an_id(save, capsys, line, name):
    rows = ("送餐 很快 味道 也 好", "positive"), ("耳机 坏 了,差", "negative")
    path = save(name, "\n".join(line.format(text=text, label=label) for text, label in rows))
    assert pairs(path) == [("送餐很快味道也好", "positive"), ("耳机坏了,差", "negative")]
    assert not capsys.readouterr().err


def test_a_stray_quote_in_fasttext_joins_no_lines(save):
    path = save("a.txt", '" 很 好 __label__a\n屏幕 5" __label__b\n')
    assert pairs(path) == [('"很好', "a"), ('屏幕5"', "b")]


def test_fasttext_with_several_labels_and_commas(save, capsys):
    both = [("又慢又破", ("包装", "物流")), ("666", ("包装",))]
    assert (
        pairs(save("a.txt", "__label__物流,__label__包装,又 慢 又 破\n666 __label__包装")) == both
    )
    path = save("a.txt", "__label__物流,包装 又 慢 又 破\n__label__包装 666")
    assert pairs(path, label_separator=",") == both
    bars = save("b.txt", "__label__物流|包装,又 慢 又 破\n__label__包装,666")
    assert pairs(bars, label_separator="|") == both
    read_examples([path])
    assert '--label-separator ","' in capsys.readouterr().err


DOCCANO_FASTTEXT = """__label__好评 送餐很快，味道也好\x20
__label__差评 饭都凉了 __comment__标错了吧 应该是好评
__label__好评 还行\x20
__label__好评 不错\x20
__label__差评 很慢\x20
"__label__差评 太慢了,差评 "
"__label__差评 所谓""招牌菜""一般 "
"""


def test_doccanos_fasttext_loses_its_quotes_and_comments(save):
    texts = [
        "送餐很快，味道也好",
        "饭都凉了",
        "还行",
        "不错",
        "很慢",
        "太慢了,差评",
        '所谓"招牌菜"一般',
    ]
    labels = ["好评", "差评", "好评", "好评", "差评", "差评", "差评"]
    assert pairs(save("a.txt", DOCCANO_FASTTEXT)) == list(zip(texts, labels, strict=True))


def test_doccanos_fasttext_may_span_lines_and_be_unfinished(save):
    content = ' 没标 \n" 也,没标 "\n 还没标 \n"__label__差 第一行\n\n第""二""行 __comment__a,b"\n'
    path = save("a.txt", content + '"__label__差 没有关\n__label__好 他说,"好\n')
    assert read_texts([path])[:4] == ["没标", "也,没标", "还没标", '第一行第"二"行']
    assert pairs(path, skip_bad_rows=True) == [('第一行第"二"行', "差"), ('他说,"好', "好")]


@pytest.mark.parametrize("header", ["id,text,label,Comments", "ID,Data,Label,note"])
def test_doccanos_csv_joins_labels_with_a_hash(save, capsys, header):
    path = save("a.csv", f"{header}\n0,甲,包装#物流,\n1,乙,物流,\n2,丙,C##Java,\n3,丁,C#,\n")
    found = [label for _, label in pairs(path)]
    assert found == [("包装", "物流"), ("物流",), ("C#", "Java"), ("C#",)]
    assert not capsys.readouterr().err


def test_a_hash_in_another_csv_is_part_of_its_label(save):
    assert pairs(save("a.csv", "id,text,label\n0,甲,服务#态度\n")) == [("甲", "服务#态度")]


def with_label(save, *cells):
    quoted = (cell.replace('"', '""') for cell in cells)
    return save("a.csv", "text,label\n" + "".join(f'好,"{cell}"\n' for cell in quoted))


@pytest.mark.parametrize(
    "cell",
    [
        "['物流' '包装']",
        "['物流'\n '包装']",
        """["物流" '包装']""",
        "array(['物流', '包装'], dtype='<U2')",
        "[np.str_('物流'), np.str_('包装')]",
        "('物流', '包装')",
        "{'物流', '包装'}",
        "{'物流': 1.0, '价格': 0.0, '包装': 1}",
        '[{"taxonomy": [["物流"], ["包装"]]}]',
    ],
)
def test_a_list_as_python_or_numpy_prints_it_gives_its_labels(save, cell):
    found = pairs(with_label(save, cell, "['物流']", "[]"))
    assert [label for _, label in found] == [("包装", "物流"), ("物流",), ()]


def test_other_printed_lists_are_read_or_refused_but_never_one_label(save):
    assert pairs(with_label(save, "[ 3 12]", "[7]")) == [("好", ("12", "3")), ("好", ("7",))]
    found = pairs(with_label(save, "[物流, 包装]", "{物流}"), label_separator=",")
    assert found == [("好", ("包装", "物流")), ("好", ("物流",))]
    assert pairs(with_label(save, "(1)", "(其他)")) == [("好", "(1)"), ("好", "(其他)")]
    for cell in "['a' 'b' ... 'z']", "['a', 'b":
        with pytest.raises(DataError, match="row 2: the label is a list that is cut short"):
            pairs(with_label(save, cell))


@given(st.lists(st.text("好a ,'\"\\[]", max_size=5).map("字{}字".format), unique=True, max_size=4))
def test_any_labels_come_back_from_a_printed_array(labels):
    for printed in str(np.array(labels)), str(labels), str(list(np.array(labels))):
        assert parse_labels(printed, None) == tuple(labels)


def as_json(save, *labels):
    return save("a.jsonl", "\n".join(json.dumps({"text": "好", "labels": one}) for one in labels))


def test_lists_of_0_and_1_are_a_column_for_each_label(save, capsys):
    names = save("names.txt", "物流\n包装\n")
    for path in (
        as_json(save, [1, 0], [0, 1], [0, 0], [1.0, True]),
        with_label(save, "[1 0]", "[0. 1.]", "[False False]", "[1, 1]"),
    ):
        assert [label for _, label in pairs(path)] == [("0",), ("1",), (), ("0", "1")]
        assert "read as 2 columns" in capsys.readouterr().err
        assert pairs(path, label_names=names)[:2] == [("好", ("物流",)), ("好", ("包装",))]
    assert pairs(as_json(save, [0, 0, 1], [1, 0, 0])) == [("好", "2"), ("好", "0")]


def test_lists_of_numbers_are_not_taken_for_marks_and_a_short_list_costs_its_row(save):
    assert [one for _, one in pairs(as_json(save, [0, 1], [1]))] == [("0", "1"), ("1",)]
    with pytest.raises(DataError, match="line 3: the label is not a list of 3 times 0 or 1"):
        pairs(as_json(save, [0, 1, 1], [1, 0, 0], [1, 0]))
    for mistyped in [1], [1, None], [1, "n/a"]:
        with pytest.raises(DataError, match="line 1: the label is not a list of 2"):
            pairs(as_json(save, mistyped, [0, 1], [0, 0]))


ITEMS = [{"id": 1, "content": "饭都凉了", "label": "negative"}] * 3


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.tsv", "a.train", "a"])
@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ITEMS, ensure_ascii=False),
        json.dumps(ITEMS, indent=2),
        "\n".join(map(json.dumps, ITEMS)),
        json.dumps(["很好", "太差"], indent=1),
    ],
    ids=["array", "indented", "lines", "texts"],
)
def test_json_under_another_ending_is_refused_with_the_right_one(save, name, content):
    with pytest.raises(DataError, match=r"holds JSON; .* ends in \.json"):
        read_texts([save(name, content)])


def test_texts_that_start_with_brackets_stay_texts(save):
    for lines in ["[哈哈]很好", "{差}", '"好"吃'], ['{"a": 1}', "很好", "太差"]:
        assert read_texts([save("a.txt", "\n".join(lines))]) == lines


TEXTS = [
    "送餐很快，味道也好",
    "饭都凉了",
    "耳机坏了,客服也不理人",
    "房间很干净",
    "隔音太差了",
    "早餐很丰盛",
]


@pytest.mark.parametrize(
    ("texts", "column"),
    [
        (TEXTS, "3"),
        ([f"{text},好{',真的' * (at % 4)}{at}" for at, text in enumerate(TEXTS)], "3-"),
        ([f"好,{at}分" for at in range(5)] + ["差"], "3-"),
    ],
    ids=["one comma", "many", "mostly one"],
)
def test_ids_and_labels_before_a_text_get_advice_that_keeps_its_commas(save, capsys, texts, column):
    lines = (f"{9 * 10**15 + at},{at % 2},{text}\n" for at, text in enumerate(texts))
    path, names = save("a.txt", "".join(lines)), save("names.txt", "negative\npositive\n")
    read_texts([path])
    said = capsys.readouterr().err
    assert "look like columns" in said and said.endswith(f"--no-header --text-column {column}\n")
    with pytest.raises(DataError, match=f"--no-header --text-column {column} --label-column 2"):
        pairs(path)
    found = pairs(path, no_header=True, text_column=column, label_column="2", label_names=names)
    assert found == list(zip(texts, ["negative", "positive"] * 3, strict=True))
    read_texts([path], FileOptions("3", no_header=True, skip_bad_rows=True))
    assert ("give --text-column 3-" in capsys.readouterr().err) == (column == "3-")


@pytest.mark.parametrize(
    "line", ["{0}_!_{1}_!_{2}", "{0} {1} {2}", "{0};{2}", "{0}|{1}|{2}|备注{0}"]
)
def test_other_lines_with_an_id_in_front_get_a_warning(save, capsys, line):
    lines = (line.format(f"u{at}", at % 2, text) for at, text in enumerate(TEXTS))
    read_texts([save("a.txt", "\n".join(lines))])
    assert "look like columns" in capsys.readouterr().err


def annotation(kind, *chosen, **more):
    return {"result": [{"from_name": "topic", "type": kind, "value": {kind: chosen}}], **more}


def tasks(save, *annotations):
    items = [{"id": 1, "data": {"text": "好"}, "annotations": own} for own in annotations]
    return save("a.json", json.dumps(items))


@pytest.mark.parametrize("kind", ["taxonomy", "choices"])
def test_a_choice_in_a_label_studio_tree_is_named_by_its_path(save, kind):
    paths = ["negative"], ["positive"], ["物流", "其他"], ["包装", "其他"]
    found = pairs(tasks(save, *([annotation(kind, path)] for path in paths)))
    assert [label for _, label in found] == ["negative", "positive", "物流/其他", "包装/其他"]


@pytest.mark.parametrize(
    ("votes", "label"),
    [
        ("b a a", "a"),
        ("a b c a", "a"),
        ("a a B", "b"),
        ("ab ba c", ("a", "b")),
        ("ab a ac", "a"),
        ("a b", None),
        ("a a b b c", None),
        ("a a B C", None),
        ("ab a", None),
        ("ab c d", None),
    ],
)
def test_annotations_give_the_ground_truth_or_the_majority_and_a_tie_is_a_bad_row(
    save, votes, label
):
    given = [
        annotation("choices", *one.lower(), ground_truth=one.isupper()) for one in votes.split()
    ]
    path = tasks(save, [annotation("choices", "a")], given)
    if label:
        assert pairs(path)[1][1] == label
    else:
        with pytest.raises(DataError, match=r"item 2: its annotations are tied.*--skip-bad-rows"):
            pairs(path)


def test_parquet_passes_on_times_that_python_cannot_hold(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    moment, nanoseconds = 1_700_000_000_123_456_789, arrow.timestamp("ns")
    columns = {
        "text": ["好"],
        "at": arrow.array([moment], nanoseconds),
        "zoned": arrow.array([moment], arrow.timestamp("ns", "UTC")),
        "clock": arrow.array([1], arrow.time64("ns")),
        "took": arrow.array([1], arrow.duration("ns")),
        "never": arrow.array([3_000_000], arrow.date32()),
        "seen": arrow.array([[{"at": moment}]], arrow.list_(arrow.struct({"at": nanoseconds}))),
        "by": arrow.array([[("a", moment)]], arrow.map_(arrow.string(), nanoseconds)),
        "day": [datetime(2024, 5, 1)],
    }
    parquet.write_table(arrow.table(columns), tmp_path / "a.parquet")
    with open_table(tmp_path / "a.parquet", FileOptions()) as table:
        [row] = table.rows
    cells = dict(zip(table.columns, row.cells, strict=True))
    assert (row.text, row.problem, cells["day"]) == ("好", "", "2024-05-01 00:00:00")
    for name in "at", "zoned", "seen", "by":
        assert "2023-11-14 22:13:20.123456789" in cells[name]


def test_a_parquet_text_that_is_not_utf8_fails_alone(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    texts = arrow.array([b"\xff", "好".encode()]).view(arrow.string())
    parquet.write_table(arrow.table({"text": texts}), tmp_path / "a.parquet")
    assert read_texts([tmp_path / "a.parquet"], FileOptions(skip_bad_rows=True)) == ["好"]


BAD_BYTES = {
    "a.txt": "很好\n坏@了\n太差\n",
    "first.txt": "@坏了\n很好\n太差\n",
    "a.csv": "id,text\n1,很好\n2,坏@\n3,太差\n",
    "fasttext.txt": "__label__a 很好\n__label__@ 坏了\n__label__b 太差\n",
    "a.jsonl": '{"text": "很好"}\n{"text": "坏@"}\n{"text": "太差"}',
    "a.json": '[{"text": "很好"}, {"text": "坏@"}, {"text": "太差"}]',
}


@pytest.mark.parametrize("name", BAD_BYTES)
@pytest.mark.parametrize(
    ("encoding", "bad"),
    [("utf-8", b"\xff"), ("utf-8", b"\xe5\xa5"), ("utf-8", "很好".encode("gbk")), ("gbk", b"\xff")],
)
def test_a_bad_byte_costs_only_its_row(save, capsys, name, encoding, bad):
    path = save(name, BAD_BYTES[name].encode(encoding).replace(b"@", bad))
    assert read_texts([path], FileOptions(encoding=encoding, skip_bad_rows=True)) == [
        "很好",
        "太差",
    ]
    assert f"skipped 1 of 3 rows: part of the row is not {encoding}" in capsys.readouterr().err
    with pytest.raises(DataError, match=r"\d: part of the row .*--encoding"):
        read_texts([path], FileOptions(encoding=encoding))


@pytest.mark.parametrize("encoding", ["gb18030", "big5", "utf-16"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "很好\r\n太差\r\nok\r\n"),
        ("a.csv", "text,label\n很好,a\n太差,b\nok,a\n"),
        ("header.csv", "文本\nok\nbad\n"),
        ("a.json", json.dumps([{"text": "很好"}] * 2, ensure_ascii=False, indent=1)),
    ],
    ids=["txt", "csv", "header", "json"],
)
def test_a_file_in_another_encoding_is_refused_whole(save, name, content, encoding):
    with pytest.raises(DataError, match=r"the file is not utf-8 text; .*--encoding"):
        read_texts([save(name, content.encode(encoding))], FileOptions(skip_bad_rows=True))


def test_a_dev_text_counts_once_and_a_dispute_is_reported():
    rows = [("很好", "neg"), ("很 好", "pos"), ("很好", "pos"), ("這樣", "neg"), ("这样", "pos")]
    said = []
    kept = each_text_once([Example(*row) for row in [*rows, ("差", "neg")]], said.append)
    assert [(row.text, row.label) for row in kept] == [rows[1], rows[3], ("差", "neg")]
    assert "6 dev rows hold 3 different texts" in said[0]
    assert "label: 2." in said[1] and '"很好" (neg or pos), "這樣" (neg or pos)' in said[1]
    assert each_text_once(kept, said.append) == kept and len(said) == 2
