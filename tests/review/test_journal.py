import csv
import gzip
import json
import shutil

import openpyxl
import pytest

from glyphgate.errors import DataError
from glyphgate.files import read_examples
from glyphgate.review.ledger import Ledger
from glyphgate.review.segments import Segments
from glyphgate_client import Client
from tests.support.commands import invoke
from tests.support.serving import eventually, running_server

AWKWARD = ["=1+1", '@a,"b"\nc', "bell\x07 _x0041_", "'=quoted;=1+1;'-2", "007"]
SURE = "米饭面条饺子汤菜"


@pytest.fixture(scope="module")
def journal(learnt_bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop") / "journal"
    rules = folder.with_name("rules.yaml")
    rules.write_text(
        "version: 2\nrules: [{id: a, label: sport, any: 球, always: true, review: true}]", "utf-8"
    )
    with (
        running_server("--model", learnt_bundle, "--journal", folder, "--rules", rules) as server,
        Client(server.address) as client,
    ):
        client.classify_many([SURE, *AWKWARD, "雨球", "雨 球"])
        client.feedback(client.classify("told"), "sport")
    return folder


def test_it_is_private_and_holds_no_accepted_answer_that_is_not_audited(journal):
    [file] = journal.iterdir()
    assert (journal.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
    records = list(map(json.loads, file.read_bytes().splitlines()))
    assert {record["format_version"] for record in records} == {2}
    assert [record["kind"] for record in records] == ["model", *["answer"] * 8, "feedback"]
    assert SURE not in file.read_text(encoding="utf-8")


def test_a_ledger_among_the_files_is_passed_over(journal, tmp_path):
    ledger = Ledger(tmp_path / "ledger.sqlite")
    ledger.tightenings()
    ledger.close()
    files = tmp_path / "ledger.sqlite", *journal.iterdir()
    said = invoke("review", *files, "--out", tmp_path / "queue.csv")
    assert f"{len(AWKWARD) + 1} texts to label" in said and "warning" not in said


def test_a_workbook_has_each_text_once_as_text_with_a_list_to_pick_from(journal, tmp_path):
    invoke("review", journal, "--out", tmp_path / "queue.xlsx")
    book = openpyxl.load_workbook(tmp_path / "queue.xlsx")
    sheet = book["review"]
    assert sheet.max_row == 1 + len(AWKWARD) + 2
    assert sheet["A2"].value.replace(" ", "") == "雨球"  # asked twice, and readable
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    assert [cell.value for cell in book["labels"]["A"]] == ["food", "sport", "weather"]
    assert sheet.data_validations.count == 1


@pytest.mark.parametrize("suffix", [".xlsx", ".csv", ".json"])
def test_a_queue_reads_back_as_the_texts_that_were_sent(journal, tmp_path, suffix):
    queue = tmp_path / f"queue{suffix}"
    invoke("review", journal, "--out", queue)
    assert [(row.text, row.label) for row in read_examples([queue])] == [("told", "sport")]
    if suffix == ".xlsx":
        book = openpyxl.load_workbook(queue)
        for cell in book["review"]["B"][1:]:
            cell.value = "food"
        book.save(queue)
    elif suffix == ".csv":
        with queue.open(encoding="utf-8-sig", newline="") as stream:
            head, *rows = csv.reader(stream)
        assert not any(row[0].startswith(("=", "@")) for row in rows)
        with queue.open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows([head, *([row[0], "food", *row[2:]] for row in rows)])
    else:
        tasks = json.loads(queue.read_bytes())
        queue.write_text(
            json.dumps([task | {"annotations": task["predictions"]} for task in tasks])
        )
    assert {row.text for row in read_examples([queue])} > set(AWKWARD)


def test_a_cut_line_costs_only_itself_and_a_later_format_is_refused(journal, tmp_path):
    [file] = journal.iterdir()
    copy = tmp_path / f"{file.name}.gz"
    copy.write_bytes(gzip.compress(file.read_bytes()[:-20].replace(b"\n", b"\r\n")))
    said = invoke("review", tmp_path, "--out", tmp_path / "queue.csv")
    assert "damaged: 1" in said and "7 texts to label" in said
    copy.write_bytes(gzip.compress(b'{"format_version": 3}'))
    with pytest.raises(DataError, match="later release"):
        invoke("review", tmp_path, "--out", tmp_path / "other.csv")


def test_writers_that_share_a_folder_keep_it_under_its_limit(tmp_path):
    writers, line = [Segments(tmp_path, 100_000, 3) for _ in range(3)], b"x" * 499 + b"\n"
    for turn in range(900):
        writers[turn % 3].append(line)
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 100_000
    assert 80_000 < sum(file.stat().st_size for file in tmp_path.iterdir()) <= 100_000


def test_a_disk_that_fails_costs_records_but_no_call(serve, small_bundle, tmp_path):
    folder = tmp_path / "journal"
    server = serve("--model", small_bundle, "--journal", folder)
    shutil.rmtree(folder)
    folder.touch()
    assert server.classify("hello").needs_review
    eventually(lambda: server.metric("journal_records_total", result="dropped") == 1)
    folder.unlink()
    server.classify("again")
    eventually(lambda: server.metric("journal_records_total", result="written") == 1)
