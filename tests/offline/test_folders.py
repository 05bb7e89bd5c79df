import csv
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from glyphgate.files import parquet_batches
from glyphgate.pipeline.columns import USUAL_COLUMNS
from glyphgate.report import terminal
from tests.offline.tables import SMALL, STORED, contents, load, roughly, save, topic_texts

SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"


@pytest.fixture
def classify(run):
    return lambda *flags, model=SMALL: run("classify", "--model", model, *flags)


@pytest.fixture
def backfill(classify):
    """Of three parts, two of which have Hive's names."""
    save("in/day=1/part-0.parquet", {"id": [1, 2], "text": ["足球篮球跑步", None]})
    save("in/day=2/000000_0", {"id": [3], "text": ["米饭面条饺子"]})
    save("in/day=__HIVE_DEFAULT_PARTITION__/a.parquet", {"id": [4], "text": ["米饭和汤菜"]})
    return lambda *flags, **model: classify("--file", "in", "--out", "out/", *flags, **model)


def test_each_part_gets_its_answers_and_markers_are_passed_over(backfill):
    save("in/_temporary/0/part-1.parquet", {"text": ["雨"]})
    save("in/_shard=a/empty.parquet", pa.table({"id": [0], "text": [""]})[:0])
    for name in "_SUCCESS", "day=1/.part-0.parquet.crc", "day=1_$folder$", "README.md":
        Path("in", name).touch()
    result = backfill()
    assert sorted(contents("out")) == [
        "_SUCCESS",
        "_shard=a/empty.parquet",
        "day=1/part-0.parquet",
        "day=2/000000_0",
        "day=__HIVE_DEFAULT_PARTITION__/a.parquet",
    ]
    assert load("out/_shard=a/empty.parquet").column_names == ["id", "text", *USUAL_COLUMNS]
    found = pq.read_table("out", columns=["id", "day", "predicted_label", "error"]).to_pylist()
    assert [list(row.values()) for row in found] == [
        [1, 1, "sport", None],
        [2, 1, None, "the text is null"],
        [3, 2, "food", None],
        [4, None, "food", None],
    ]
    assert result.code == 3 and 'are not read: "README.md"\n' in result.err
    assert "\n2  food\n1  sport\n3 answered, " in result.err and "1 failed" in result.err


@pytest.mark.parametrize("out", ["out/", "out.parquet"])
def test_every_column_keeps_its_type_and_values(classify, out):
    columns = {
        "text": pa.array(["足球", "米饭", None]).dictionary_encode(),
        "large": pa.array(["a", None, "'=1"], pa.large_string()),
        "id": pa.array([2**64 - 1, 0, None], pa.uint64()),
        "price": pa.array([Decimal("1.10"), None, Decimal(0)], pa.decimal128(7, 2)),
        "at": pa.array([1, None, 2**62], pa.timestamp("ns", "Asia/Shanghai")),
        "day": [date(1, 1, 1), date(9999, 12, 31), None],
        "nested": [{"tags": [1.5, None], "raw": b"\xff"}, None, {"tags": []}],
        "map": pa.array([[("a", 1)], None, []], pa.map_(pa.string(), pa.int8())),
        "nothing": pa.nulls(3),
    }
    table = pa.table(columns, metadata={"owner": "search"})
    table = table.append_column(
        pa.field("required", pa.int16(), False), [pa.array([1, 2, 3], "i2")]
    )
    save("in/a.parquet", table, row_group_size=2)
    classify("--file", "in", "--out", out)
    written, read = load(out + "a.parquet" * (out == "out/")), load("in/a.parquet")
    assert written.select(table.column_names).schema == read.schema
    assert written.select(table.column_names[1:]) == read.drop_columns("text")
    assert written["text"].to_pylist() == ["足球", "米饭", None]
    assert written.schema.metadata[b"owner"] == b"search"


def test_what_spark_wrote_stays_readable_by_spark(classify):
    fields = [{"name": "text", "type": "string"}, {"name": "until", "type": "timestamp"}]
    footer = {SPARK_SCHEMA: json.dumps({"type": "struct", "fields": fields})}
    table = pa.table({"text": ["足球"], "until": [datetime(9999, 12, 31)]}, metadata=footer)
    save("in/a.parquet", table, use_deprecated_int96_timestamps=True)
    classify("--file", "in", "--out", "out", "--columns", "ranking,scores")
    file = pq.ParquetFile("out/a.parquet", coerce_int96_timestamp_unit="us")
    assert file.schema.column(1).physical_type == "INT96"
    assert file.read()["until"] == table["until"]
    copy = json.loads(file.metadata.metadata[SPARK_SCHEMA])["fields"]
    assert copy[:2] == fields and [one["name"] for one in copy[2:]] == [
        "ranking",
        "scores",
        "error",
    ]


def test_a_name_that_any_part_or_partition_has_is_avoided_in_all(classify):
    save("a/source=web/1.parquet", {"评论": ["足球"]})
    save("b/1.parquet", {"text": ["米饭"]})
    assert classify("--file", "a", "--file", "b", "--out", "out/").code == 0
    for name in "out/a/source=web/1.parquet", "out/b/1.parquet":
        assert load(name).column_names[1:] == [
            column + "_2" * (column == "source") for column in USUAL_COLUMNS
        ]
    assert classify("--file", "out/b", "--out", "again/").code == 0
    assert load("again/1.parquet").column_names[-1] == f"{USUAL_COLUMNS[-1]}_3"


def test_a_second_run_does_only_what_is_missing_or_has_changed(backfill):
    first, whole = backfill(), contents("out")
    kept = Path("out/day=1/part-0.parquet").stat().st_ino
    Path("out/day=2/000000_0").rename("out/day=2/.000000_0.77.part")
    again = backfill()
    assert (again.code, again.err) == (3, "2 of 3 parts are done already\n" + first.err)
    assert contents("out") == whole
    save("in/day=2/000000_0", {"id": [3], "text": ["足球篮球跑步"]})
    assert "2  sport" in backfill().err
    assert load("out/day=2/000000_0")["predicted_label"].to_pylist() == ["sport"]
    assert Path("out/day=1/part-0.parquet").stat().st_ino == kept


def test_other_answers_are_never_mixed_in(backfill):
    backfill()
    Path("out/day=2/000000_0").unlink()
    Path("r.yaml").write_text("version: 2\nrules: [{id: a, label: food, any: [雨]}]", "utf-8")
    Path("c.csv").write_text("text,label\n雨,food", "utf-8")
    before = contents("out")
    assert "was made with the model" in backfill(model=STORED / "pair").err
    for flags, cause in {
        ("--rules", "r.yaml"): "rules",
        ("--corrections", "c.csv"): "corrections",
        ("--gate", "off"): 'gate "calibrated", not "off"',
        ("--aggregation", "any:food"): "aggregation",
        ("--columns", "source"): "columns",
    }.items():
        result = backfill(*flags)
        assert result.code == 1 and f"part-0.parquet: was made with the {cause}" in result.err
    Path("in/day=1/part-0.parquet").rename("in/day=1/compacted.parquet")
    assert "part-0.parquet: the input has no such part" in backfill().err
    assert contents("out") == before
    shutil.copy("in/day=2/000000_0", "out/day=2")
    assert "000000_0: is not a part that this command wrote" in backfill().err


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_stored_folder_of_answers_is_resumed(classify, version):
    shutil.copytree(STORED.parent / "answers" / version, ".", dirs_exist_ok=True)
    os.utime("in/a.parquet", (0, 0))
    result = classify("--file", "in", "--out", "out/")
    assert result.err.startswith("1 of 1 parts are done already\n1  sport\n1 answered")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--out", "in/"], "is also the input"),
        (["--out", "in/answers/"], "is also the input"),
        (["--out", "./"], "is also the input"),
        (["--out", "out/", "--text-column", "id"], 'the column "id" holds int64, not text'),
        (["--out", "out/", "--text-column", "x"], '--text-column names "x"'),
        (["--out", "out/", "--columns", "label"], 'not "label"'),
        (["--out", "out/", "--aggregation", "max"], "aggregation must be"),
        (["--out", "out/", "--json"], "--json cannot go with"),
        (["--out", "out.parquet", "--skip-bad-rows"], "--skip-bad-rows cannot go with"),
        (["--out", "out/", "--file", "in"], "would both be written as"),
        (["--out", "out/", "--file", "gone.parquet"], "gone.parquet: No such file"),
        (["--out", "out/", "--file", "gone"], "gone: No such file"),
        (["--out", "out/", "--file", __file__], "only Parquet"),
        (["--out", "nowhere://user:secret@x/"], "the nowhere:// address cannot be opened"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(classify, flags, message):
    save("in/a.parquet", {"id": [1], "text": ["足球"]})
    result = classify("--file", "in", *flags)
    assert result.code == 1 and message in result.err and "secret" not in result.err
    assert list(contents(".")) == ["in/a.parquet"]


def test_no_part_is_written_where_readers_would_pass_over_it(classify):
    save("_raw/a.parquet", {"text": ["足球"]})
    save("b.parquet", {"text": ["米饭"]})
    result = classify("--file", "_raw", "--file", "b.parquet", "--out", "out/")
    assert result.code == 1 and '"_raw/a.parquet", which readers pass over' in result.err
    assert not Path("out").exists()


def test_a_damaged_part_is_named_and_none_is_written_for_it(backfill):
    save(last := Path("in/z.parquet"), {"text": topic_texts(50)})
    whole = last.read_bytes()
    last.write_bytes(whole[:-9])
    assert "in/z.parquet: not a whole Parquet file" in backfill().err
    assert not Path("out").exists()
    last.write_bytes(whole[:4] + bytes(200) + whole[204:])
    result = backfill()
    assert result.code == 1 and "in/z.parquet: " in result.err
    assert not any("z.parquet" in name or name == "_SUCCESS" for name in contents("out"))
    Path("in/_delta_log").mkdir()
    Path("in/_delta_log/0.json").touch()
    assert "is a Delta, Hudi or Iceberg table" in backfill().err


def test_one_file_gets_the_partitions_and_every_parts_columns(backfill, classify):
    save("in/day=3/shop=a%2Fb/b.parquet", {"text": ["=足球"], "tags": [["x"]]})
    for ending in "parquet", "jsonl", "xlsx", "csv":
        assert classify("--file", "in", "--out", f"a.{ending}").code == 3
    table = load("a.parquet")
    assert table["day"].to_pylist() == [1, 1, 2, 3, None]
    assert table["shop"].to_pylist() == [None, None, None, "a/b", None]
    lines = [json.loads(line) for line in Path("a.jsonl").read_bytes().splitlines()]
    assert "empty" in lines[1]["error"]
    lines[1]["error"] = "the text is null"
    for line, row in zip(lines, table.to_pylist(), strict=True):
        assert line == roughly(row)
    header, *rows = openpyxl.load_workbook("a.xlsx").active.rows
    fourth = {name.value: cell for name, cell in zip(header, rows[3], strict=True)}
    assert (fourth["text"].value, fourth["text"].data_type) == ("=足球", "s")
    assert (fourth["day"].value, fourth["confidence"].value) == (3, lines[3]["confidence"])
    with Path("a.csv").open(encoding="utf-8-sig") as stream:
        assert [row["id"] for row in csv.DictReader(stream)] == ["1", "2", "3", "", "4"]


def test_a_partition_keeps_its_leading_zeros(classify):
    for code in "000001", "1":
        save(f"in/stock={code}/a.parquet", {"text": ["足球"]})
    for ending in "parquet", "jsonl":
        classify("--file", "in", "--out", f"a.{ending}")
    lines = map(json.loads, Path("a.jsonl").read_bytes().splitlines())
    assert load("a.parquet")["stock"].to_pylist() == ["000001", "1"]
    assert [line["stock"] for line in lines] == ["000001", "1"]


def test_a_text_that_is_not_utf8_fails_alone_whatever_is_written(classify):
    texts = pa.array([b"\xff" + "足球".encode(), "足球".encode()]).view(pa.string())
    save("in/a.parquet", {"text": texts})
    for out in "out/", "a.jsonl":
        result = classify("--file", "in", "--out", out)
        assert result.code == 3 and "1 answered" in result.err and "1 failed" in result.err


def test_a_log_gets_the_time_left(backfill, monkeypatch):
    monkeypatch.setattr(terminal, "LOG_SECONDS", 0)
    assert "Classifying: 4 of 4; 0:00:00 left\n" in backfill().err


@pytest.mark.long
def test_killed_at_random_moments_it_ends_as_an_unbroken_run_does(classify):
    for part in range(12):
        save(f"in/day={part}/a.parquet", {"text": topic_texts(1500, part)}, row_group_size=500)
    unbroken, chance = classify("--file", "in", "--out", "whole/"), random.Random(0)
    flags = "--model", SMALL, "--device", "cpu", "--threads", "1", "--file", "in", "--out", "out/"
    for parts in 1, 4, 7:
        with subprocess.Popen([sys.executable, "-m", "glyphgate", "classify", *flags]) as process:
            while process.poll() is None and len(list(Path("out").glob("*/a.parquet"))) < parts:
                time.sleep(0.002)
            time.sleep(chance.uniform(0, 0.05))
            os.kill(process.pid, signal.SIGKILL)
        found = Counter(len(load(path)) for path in Path("out").glob("*/a.parquet"))
        assert list(found) == [1500] and not Path("out/_SUCCESS").exists()
    resumed = classify("--file", "in", "--out", "out/")
    assert contents("out") == contents("whole")
    assert resumed.err.endswith(unbroken.err.replace("Wrote whole", "Wrote out"))


def test_long_texts_that_batches_repeat_get_their_own_answers(classify, monkeypatch):
    monkeypatch.setattr(parquet_batches, "MOST_BYTES", 5000)
    texts = random.Random(0).choices(["足球篮球" * 200, "米饭面条" * 200, None], k=30)
    save("in/a.parquet", {"text": texts})
    classify("--file", "in", "--out", "a.parquet")
    expected = [text and ("sport" if "球" in text else "food") for text in texts]
    assert load("a.parquet")["predicted_label"].to_pylist() == expected
