"""No run loses answers: an earlier run's, or its own finished ones."""

import csv
import errno
import json
import os
import shutil
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from glyphgate.errors import DataError
from glyphgate.offline import parts
from glyphgate.offline.parts import Location
from glyphgate.offline.resume import Folder
from glyphgate.offline.writing import open_parquet
from tests.offline.tables import SMALL, STORED, contents, load, save

SPORT, FOOD = {"text": ["足球篮球跑步"]}, {"text": ["米饭面条饺子"]}


@pytest.fixture
def classify(run):
    return lambda source, out, *flags: run(
        "classify", "--model", SMALL, "--file", source, "--out", out, *flags
    )


def save_alike(path, table):
    """Texts of one length give files of one size and time."""
    save(path, table, compression="none")
    os.utime(path, (0, 0))


@pytest.mark.parametrize("source", ["feb", "feb/part-0.parquet", "march", "current"])
def test_another_sources_answers_are_never_replaced(classify, source):
    save_alike("jan/part-0.parquet", SPORT)
    save_alike("feb/part-0.parquet", FOOD)
    save_alike("march/part-1.parquet", FOOD)
    Path("current").symlink_to("jan")
    assert classify("current", "out/").code == 0
    before = contents("out")
    Path("current").unlink()
    Path("current").symlink_to("feb")
    result = classify(source, "out/")
    assert result.code == 1 and "jan/part-0.parquet, which is not this input" in result.err
    assert "delete" not in result.err and contents("out") == before


def test_a_source_is_known_by_its_content_and_not_by_its_size_and_time(classify):
    save_alike("in/a.parquet", SPORT)
    classify("in", "out/")
    save_alike("in/a.parquet", FOOD)
    assert 'input has changed are redone: "a.parquet"' in classify("in", "out/").err
    assert load("out/a.parquet")["predicted_label"].to_pylist() == ["food"]
    Path("in").rename("moved")
    Path("moved/a.parquet").touch()
    assert classify("moved", "out/").err.startswith("1 of 1 parts are done already")


def test_a_part_that_another_run_wrote_meanwhile_stays(classify, monkeypatch):
    def target(folder, part, usual=Folder.target):
        save("out/a.parquet", FOOD)
        return usual(folder, part)

    monkeypatch.setattr(Folder, "target", target)
    save("in/a.parquet", SPORT)
    assert "another command has written it" in classify("in", "out/").err
    assert list(contents("out")) == ["a.parquet"] and load("out/a.parquet").to_pydict() == FOOD


def test_a_stored_part_that_names_no_source_is_known_by_its_texts(classify):
    shutil.copytree(STORED.parent / "answers" / "v1", ".", dirs_exist_ok=True)
    before = contents("out")
    save("feb/a.parquet", FOOD)
    assert "holds the answers for other texts" in classify("feb", "out/").err
    assert contents("out") == before
    assert classify("in", "out/").code == 0


def test_a_stored_folder_with_a_number_on_every_name_is_finished_alike(classify):
    save("in/a.parquet", SPORT | {"source": ["web"]})
    classify("in", "out/", "--columns", "predicted_label,source")
    names = ["predicted_label_2", "source_2", "error_2"]
    record = json.loads(pq.read_metadata("out/a.parquet").metadata[b"glyphgate"])
    record["made_with"]["columns"] = ", ".join(names)
    footer = {"glyphgate": json.dumps(record | {"format_version": 1, "address": "", "digest": ""})}
    table = load("out/a.parquet").rename_columns(["text", "source", *names])
    save("out/a.parquet", table.replace_schema_metadata(footer))
    save("in/b.parquet", FOOD | {"source": ["app"]})
    assert classify("in", "out/", "--columns", "predicted_label,source").code == 0
    assert load("out/b.parquet").column_names == table.column_names


@pytest.mark.parametrize("out", ["a.csv", "a.xlsx", "a.jsonl", "a.parquet", "out/"])
def test_an_output_that_cannot_be_moved_into_place_is_kept(classify, monkeypatch, out):
    save("in/a.parquet", SPORT)
    classify("in", f"whole-{out}")

    def refuse(*_):
        raise PermissionError(errno.EACCES, "it is open in another program")

    monkeypatch.setattr(Path, "replace", refuse)
    result = classify("in", out)
    [kept] = Path().rglob(".*.part")
    assert result.code == 1 and f"another program). It is kept as {kept.resolve()}" in result.err
    whole = Path(f"whole-{out}" + "a.parquet" * (out == "out/"))
    assert kept.stat().st_size == pytest.approx(whole.stat().st_size, abs=20)


class StoreWithoutMoves(fs.FileSystemHandler):
    """The local disk, but it refuses a move, as S3 does for a large file."""

    def __init__(self, refuses_upload):
        self.disk, self.refuses_upload = fs.LocalFileSystem(), refuses_upload

    def get_type_name(self):
        return "store"

    def move(self, *_):
        raise OSError("the copy source is larger than the maximum allowable size")

    def open_output_stream(self, path, metadata):
        if self.refuses_upload and not path.endswith(".part"):
            raise OSError("access denied")
        return self.disk.open_output_stream(path)


for _name in StoreWithoutMoves.__abstractmethods__:
    setattr(StoreWithoutMoves, _name, staticmethod(getattr(fs.LocalFileSystem(), _name, None)))
StoreWithoutMoves.__abstractmethods__ = frozenset()


@pytest.mark.parametrize("refuses_upload", [False, True])
def test_a_store_that_cannot_move_gets_an_upload_or_keeps_the_draft(
    tmp_path, monkeypatch, refuses_upload
):
    def write():
        with open_parquet(target, pa.table(SPORT).schema) as writer:
            writer.write([pa.array(SPORT["text"])])

    monkeypatch.setattr(parts, "_OBJECT_STORES", ["py::store"])
    store = fs.PyFileSystem(StoreWithoutMoves(refuses_upload))
    target = Location(store, str(tmp_path / "a.parquet"), "store://lake/a.parquet")
    if refuses_upload:
        with pytest.raises(
            DataError, match=r"denied.* kept as store://lake/\.a\.parquet\.\d+\.part"
        ):
            write()
    else:
        write()
    [only] = tmp_path.iterdir()
    assert (only.name == "a.parquet") != refuses_upload and load(only).to_pydict() == SPORT


@pytest.mark.parametrize("source", ["in", "in/day=1/a.parquet"])
def test_columns_that_share_a_name_are_both_written(classify, source):
    table = pa.table([["a"], ["足球"], ["b"]], ["note", "text", "note"])
    save("in/day=1/a.parquet", table)
    for out in "a.csv", "a.jsonl", "a.parquet":
        assert classify(source, out).code == 0
    header, row = csv.reader(Path("a.csv").read_text("utf-8-sig").splitlines())
    assert (header[:3], row[:3]) == (["note", "text", "note_2"], ["a", "足球", "b"])
    assert json.loads(Path("a.jsonl").read_bytes())["note_2"] == "b"
    assert load("a.parquet").select([0, 1, 2]) == table


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([2**62 + 1], [1.5]),
        (pa.array([2**63], pa.uint64()), [-1]),
        ([Decimal("12345678901234567890.01")], [1.5]),
        ([[2**62 + 1]], [[1.5]]),
    ],
)
def test_values_that_one_column_cannot_hold_are_refused_before_the_work(classify, first, second):
    save("a.parquet", SPORT | {"id": first})
    save("b.parquet", FOOD | {"id": second})
    result = classify("a.parquet", "out.parquet", "--file", "b.parquet")
    assert result.code == 1 and 'a.parquet: the column "id" holds' in result.err
    assert classify("a.parquet", "out.csv", "--file", "b.parquet").code == 0
    assert str(load("a.parquet")["id"][0].as_py()) in Path("out.csv").read_text("utf-8-sig")


def test_small_whole_numbers_go_into_a_column_of_doubles(classify):
    save("in/a.parquet", SPORT | {"id": [7]})
    save("in/b.parquet", FOOD | {"id": [1.5]})
    assert classify("in", "out.parquet").code == 0
    assert load("out.parquet")["id"].to_pylist() == [7, 1.5]
