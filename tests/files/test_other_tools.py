"""Data as Label Studio, Hugging Face, fastText and corpora in folders keep it."""

import json
import sys

import pytest

from glyphgate.errors import DataError
from glyphgate.files import Example, FileOptions, read_examples, read_texts

CLEAN = [Example("很好", "pos"), Example("太差", "neg")]


def choice(label, question="sentiment", **more):
    value = {"choices": [label]}
    return {"result": [{"from_name": question, "type": "choices", "value": value}], **more}


def task(text, *annotations, **data):
    return {"id": 1, "data": {"text": text, **data}, "annotations": annotations}


def test_label_studio_gives_what_people_chose_and_counts_the_tasks_left(save, capsys):
    tasks = [
        task("还没看") | {"predictions": [choice("pos")]},
        task("很好", choice("pos"), choice("pos"), label="the model's guess"),
        task("跳过", choice("neg", was_cancelled=True)),
        task("", choice("pos"), choice("neg", ground_truth=True)) | {"data": {"body": "太差"}},
    ]
    path = save("a.json", json.dumps(tasks))
    assert read_examples([path]) == CLEAN
    assert "skipped 2 of 4 rows: the label is empty (2: item 1, item 3)" in capsys.readouterr().err
    assert read_texts([path]) == ["还没看", "很好", "跳过", "太差"]


def test_label_studio_is_not_guessed_at(save):
    tasks = [task("很好", choice("pos")), task("太差", choice("food", "topic"))]
    path = save("a.json", json.dumps(tasks))
    with pytest.raises(DataError, match='"sentiment", "topic" could each be the label'):
        read_examples([path])
    options = FileOptions(label_column="sentiment", skip_bad_rows=True)
    assert read_examples([path], options) == CLEAN[:1]


def test_fasttext_loses_only_the_spaces_that_cut_chinese_into_words(save):
    path = save("a.txt", "__label__1 iPhone 15 很 好 ， very good\n没有 标签\n")
    assert read_texts([path]) == ["iPhone 15很好，very good", "没有标签"]


@pytest.mark.parametrize(
    ("labels", "feature"),
    [
        (["pos", "neg", None], {"dtype": "string", "_type": "Value"}),
        ([1, 0, -1], {"names": ["neg", "pos"], "_type": "ClassLabel"}),
        ([[1], [0], []], {"feature": {"names": ["neg", "pos"]}, "_type": "Sequence"}),
    ],
)
def test_parquet_is_read_with_the_names_that_hugging_face_stored(tmp_path, labels, feature):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = arrow.table({"text": ["很好", "太差", "未知"], "label": labels, "raw": [b"\xff"] * 3})
    stored = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
    parquet.write_table(table.replace_schema_metadata(stored), tmp_path / "a.parquet", 2)
    assert read_examples([tmp_path / "a.parquet"], FileOptions(skip_bad_rows=True)) == CLEAN


def test_parquet_names_its_extra_where_that_is_missing(save, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(DataError, match=r'a.parquet: .*pip install ".\[parquet\]"'):
        read_texts([save("a.parquet", "")])


def test_a_folder_gives_a_text_for_each_file_under_its_label(save, tmp_path):
    for name in "train/pos/.DS_Store", "train/pos/Thumbs.db", "train/__MACOSX/1", "train/README":
        save(name, b"\xff")
    save("train/neg/1.txt", "\ufeff标题\r\n太差\r\n")
    save("train/pos/1.TXT", "很好")
    expected = [Example("标题\n太差", "neg"), Example("很好", "pos")]
    assert read_examples([tmp_path / "train"]) == expected
    assert read_texts([tmp_path / "train" / "pos"]) == ["很好"]
    with pytest.raises(DataError, match='"train" holds the folder "neg"'):
        read_examples([tmp_path])

    save("train/pos/2.txt", "很好".encode("gbk"))
    save("train/pos/3.csv", "text\n很好")
    with pytest.raises(DataError, match=r"pos/2.txt: line 1 is not utf-8.*the next: pos/3.csv"):
        read_examples([tmp_path / "train"])
    assert read_examples([tmp_path / "train"], FileOptions(skip_bad_rows=True)) == expected
