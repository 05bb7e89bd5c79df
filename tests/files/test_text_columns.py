"""Texts in several columns, and under nested keys."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glyphgate.errors import DataError
from glyphgate.files import FileOptions, RowFormat, read_examples, read_texts
from glyphgate.files.examples import format_of
from glyphgate.files.objects.json_items import json_items
from tests.files.advice import followed
from tests.files.test_reading import workbook

TICKETS = [("没收到", "等了三天", "物流"), ("退钱", "", "退款")]
JOINED = [("没收到\n等了三天", "物流"), ("退钱\n", "退款")]
OBJECTS = [
    {"正文": "等了三天", "标题": "没收到", "label": "物流"},
    {"标题": "退钱", "label": "退款"},
]
CSV = "正文,label,标题\n等了三天,物流,没收到\n,退款,退钱\n"
REMEMBERED = FileOptions().like(RowFormat(("标题", "正文")))


def pairs(path, options=None, **flags):
    return [(row.text, row.label) for row in read_examples([path], options or FileOptions(**flags))]


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), content := io.BytesIO())
    return content.getvalue()


def lines(*items):
    return "\n".join(map(json.dumps, items))


SAVED_AS = {
    "a.csv": CSV,
    "a.txt": CSV,
    "title.csv": "工单导出\n\n" + CSV,
    "stripped.tsv": "label\t标题\t正文\n物流\t没收到\t等了三天\n退款\t退钱\n",
    "a.jsonl": lines(*OBJECTS),
    "tasks.json": json.dumps([{"data": one} for one in OBJECTS]),
    "a.parquet": parquet(OBJECTS),
    "a.xlsx": workbook([["标题", "正文", "label"], *TICKETS]),
}


@pytest.mark.parametrize("name", SAVED_AS)
@pytest.mark.parametrize(
    "options", [FileOptions("标题,正文"), FileOptions("标题， 正文"), REMEMBERED]
)
def test_columns_are_joined_in_the_order_given_and_a_body_may_be_blank(save, name, options):
    rows = read_examples([path := save(name, SAVED_AS[name])], options)
    assert [(row.text, row.label) for row in rows] == JOINED
    assert format_of(rows) == RowFormat(("标题", "正文"))
    assert read_texts([path], options) == [text for text, _ in JOINED]


def test_numbered_columns_are_joined_and_not_remembered(save):
    path = save("a.txt", "物流,没收到,等了,三天\n退款,退钱,\n")
    rows = read_examples([path], FileOptions("2,3-", "1", no_header=True, delimiter=","))
    assert [row.text for row in rows] == ["没收到\n等了,三天", "退钱\n"]
    assert format_of(rows) == RowFormat()


def test_a_name_with_a_comma_is_one_column(save):
    assert read_texts([save("a.csv", '"a,b",a,b\n甲,乙,丙\n')], FileOptions("a,b")) == ["甲"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "标题,label\n退钱,退款\n"),
        ("joined.csv", "text,label\n退钱,退款\n"),
        ("a.jsonl", lines(OBJECTS[1])),
        ("a.parquet", parquet(OBJECTS[1:])),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value else "",
)
def test_a_file_that_lacks_one_of_the_models_columns_is_refused(save, name, content):
    with pytest.raises(DataError, match=r'"正文" is not among .*--text-column'):
        read_texts([save(name, content)], REMEMBERED)


@pytest.mark.parametrize(
    "options",
    [FileOptions("问题", "类别"), FileOptions("3", "2", no_header=True, delimiter="_!_")],
)
def test_a_queue_ignores_the_flags_that_are_meant_for_other_files(save, options):
    rows = [["text", "label", "receipts"], ["退钱", "退款", "r1"]]
    task = {"data": {"text": "退钱", "label": "退款", "receipts": "r1"}}
    saved_as = {"csv": "\n".join(map(",".join, rows)), "xlsx": workbook(rows), "json": lines(task)}
    for ending, content in saved_as.items():
        assert pairs(save(f"queue.{ending}", content), options) == [("退钱", "退款")]


def test_whole_texts_need_no_columns(save):
    queue = save("queue.csv", 'text,label,receipts\n"没收到\n等了三天",物流,r1\n')
    assert pairs(queue, REMEMBERED) == JOINED[:1]
    assert pairs(queue, text_column="标题,正文", label_column="一级,二级") == JOINED[:1]
    assert read_texts([save("a.txt", "标题和正文不符\n退钱")], REMEMBERED) == [
        "标题和正文不符",
        "退钱",
    ]
    assert read_texts([save("a.json", '["退钱"]')], REMEMBERED) == ["退钱"]
    flagged = FileOptions("text").like(REMEMBERED.remembered)
    assert read_texts([save("a.csv", "text\n退钱")], flagged) == ["退钱"]


@pytest.mark.parametrize(
    "names",
    [
        "title content",
        "text_a text_b",
        "Subject text",
        "工单标题 内容",
        "text body",
        "text content",
        "标题 正文",
    ],
)
@pytest.mark.parametrize("ending", ["csv", "jsonl", "xlsx", "parquet"])
def test_two_columns_of_text_are_ambiguous_and_the_advice_reads_both(save, names, ending):
    header = [*names.split(), "label"]
    objects = [dict(zip(header, row, strict=True)) for row in TICKETS]
    content = {
        "csv": lambda: "\n".join(map(",".join, [header, *TICKETS])),
        "jsonl": lambda: lines(*objects),
        "xlsx": lambda: workbook([header, *TICKETS]),
        "parquet": lambda: parquet(objects),
    }[ending]()
    with pytest.raises(DataError, match=r"could each be the text|found no text column") as refusal:
        pairs(path := save(f"a.{ending}", content))
    assert pairs(path, followed(refusal.value)) == JOINED


def test_another_column_gets_a_warning_only_if_it_holds_sentences(save, capsys):
    path = save(
        "a.csv",
        "text,问题描述,城市,text_b\n没收到,等了三天还没有到,北京,\n退钱,质量太差不想要了,上海,\n",
    )
    assert read_texts([path]) == ["没收到", "退钱"]
    said = capsys.readouterr().err
    assert '"问题描述"; give --text-column text,问题描述 ' in said and "城市" not in said
    read_texts([path], FileOptions("text"))
    assert not capsys.readouterr().err


def test_a_number_or_a_flag_is_no_other_half_of_the_text(save):
    row = {"text": "没收到", "has_title": True, "subject": 3, "label": "物流"}
    assert pairs(save("a.jsonl", lines(row))) == [("没收到", "物流")]


@pytest.mark.parametrize("key", ["data", "content"])
def test_the_advice_for_a_nested_text_names_the_files_own_key(save, key):
    path = save("a.jsonl", lines({key: {"lang": "zh", "body": "没收到"}, "label": "物流"}))
    with pytest.raises(DataError) as refusal:
        pairs(path)
    assert pairs(path, followed(refusal.value)) == [("没收到", "物流")]


RASA = [{"text": "你好", "intent": "greet", "entities": []}, {"text": "再见", "intent": "bye"}]
WRAPPED = {"rasa_nlu_data": {"regex_features": [{"name": "zip"}], "common_examples": RASA}}


def argilla(text, *answers):
    responses = [{"value": one, "user_id": at} for at, one in enumerate(answers)]
    return {"fields": {"text": text}, "responses": {"label": responses} if answers else {}}


def feedback(text, **states):
    given = [{"values": {"q": {"value": one}}, "status": own} for one, own in states.items()]
    return {"fields": {"text": text}, "responses": given}


NESTED = {
    "parsed.jsonl": (
        lines(*({"text": one["text"], "intent": {"name": one["intent"]}} for one in RASA)),
        (None, "intent.name"),
    ),
    "rasa.json": (json.dumps(WRAPPED, indent=1), (None, "intent")),
    "one-line.json": (
        json.dumps(WRAPPED),
        ("rasa_nlu_data.common_examples.text", "rasa_nlu_data.common_examples.intent"),
    ),
    "argilla.json": (
        json.dumps(
            [argilla("没标"), argilla("你好", "bye", "greet", "greet"), argilla("再见", "bye")]
        ),
        ("fields.text", "responses.label.value"),
    ),
    "first.jsonl": (
        lines(argilla("你好", "greet", "bye"), argilla("再见", "bye")),
        ("fields.text", "responses.label[0].value"),
    ),
    "feedback.jsonl": (
        lines(
            feedback("你好", bye="discarded", greet="submitted"), feedback("再见", bye="submitted")
        ),
        ("fields.text", "responses.values.q.value"),
    ),
    "flat.jsonl": (
        lines(
            {"text": "你好", "q.responses": ["greet", "bye"], "q.responses.status": ["", "draft"]},
            {"text": "再见", "q.responses": ["bye", "bye"]},
        ),
        (None, "q.responses"),
    ),
    "structs.parquet": (
        parquet([argilla("你好", "greet"), argilla("再见", "bye")]),
        ("fields.text", "responses.label.value"),
    ),
    "tasks.json": (json.dumps([{"data": one} for one in RASA]), ("data.text", "data.intent")),
}


@pytest.mark.parametrize("name", NESTED)
def test_flags_reach_nested_keys(save, name):
    content, flags = NESTED[name]
    assert pairs(save(name, content), FileOptions(*flags)) == [("你好", "greet"), ("再见", "bye")]


def test_nested_keys_are_never_guessed_and_messages_name_them(save):
    path = save("a.jsonl", lines(argilla("你好", "greet"), argilla("再见", "bye", "greet")))
    for flags in (), ("fields.txt",), ("fields.text", "responses.lable.value"):
        with pytest.raises(DataError, match=r'keys "fields.text", "responses.label.val'):
            pairs(path, FileOptions(*flags))
    with pytest.raises(DataError, match="line 2: its annotations are tied"):
        pairs(path, FileOptions("fields.text", "responses.label.value"))
    with pytest.raises(DataError, match=r'the lists "train", "test" could each') as refusal:
        read_texts([path := save("a.json", json.dumps({"train": RASA[:1], "test": RASA[1:]}))])
    assert read_texts([path], followed(refusal.value)) == ["你好"]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text('好"\\, ]😀'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=3),
)


@given(st.lists(VALUES, max_size=5), st.sampled_from([None, 1]), st.integers(0, 99))
def test_an_array_is_the_same_wherever_its_pieces_end(values, indent, cut):
    source = json.dumps(["x" * 70_000, *values], indent=indent)
    pieces = filter(None, [source[: 70_000 + cut], source[70_000 + cut :]])
    assert [item for _, item in json_items(pieces)][1:] == values


def test_a_fault_far_into_an_array_has_its_place(save):
    with pytest.raises(DataError, match="not valid JSON at line 20002, column 10"):
        read_texts([save("a.json", "[\n" + '{"text": "好"},\n' * 20_000 + '{"text": 好}]')])
