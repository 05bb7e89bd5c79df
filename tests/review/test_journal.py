import csv
import gzip
import json
import os
import shutil
import time
import tracemalloc
from contextlib import suppress

import openpyxl
import pytest

from glyphgate.errors import DataError
from glyphgate.files import read_examples
from glyphgate.review.clock import DAY, PATIENCE
from glyphgate.review.ledger import Ledger
from glyphgate.review.queue import Queue
from glyphgate.review.segments import Segments, expire
from glyphgate_client import Client, InvalidInput
from glyphgate_client.v1 import classifier_pb2 as pb
from tests.support.commands import invoke
from tests.support.models import topic_rows
from tests.support.serving import call, eventually, running_server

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
    [file] = journal.glob("*.jsonl")
    assert (journal.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
    records = list(map(json.loads, file.read_bytes().splitlines()))
    assert {record["format_version"] for record in records} == {3}
    assert [record["kind"] for record in records] == ["model", *["answer"] * 8, "feedback"]
    assert SURE not in file.read_text(encoding="utf-8")


def test_a_ledger_among_the_files_is_passed_over(journal, tmp_path):
    ledger = Ledger(tmp_path / "ledger.sqlite")
    ledger.gates()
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
    [file] = journal.glob("*.jsonl")
    copy = tmp_path / f"{file.name}.gz"
    copy.write_bytes(gzip.compress(file.read_bytes()[:-20].replace(b"\n", b"\r\n")))
    said = invoke("review", tmp_path, "--out", tmp_path / "queue.csv")
    assert "damaged: 1" in said and "7 texts to label" in said
    copy.write_bytes(gzip.compress(b'{"format_version": 99}'))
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


@pytest.mark.long
def test_texts_expire_on_a_server_that_gets_no_calls(serve, small_bundle, journal, tmp_path):
    [file] = journal.glob("*.jsonl")
    os.utime(shutil.copy(file, tmp_path), (time.time() - 31 * 24 * 3600,) * 2)
    kept = shutil.copy(file, tmp_path / "journal-new.jsonl")
    serve("--model", small_bundle, "--journal", tmp_path)
    eventually(lambda: list(tmp_path.glob("*.jsonl")) == [kept])

    folder = tmp_path / "brief"
    server = serve("--model", small_bundle, "--journal", folder, "--keep-days", 1 / 24 / 3600)
    server.classify("the first")
    eventually(lambda: server.metric("journal_records_total", result="written"))

    def is_first_gone():
        server.classify("a later one")  # which must not keep the first alive
        with suppress(FileNotFoundError):
            return not any(b"the first" in one.read_bytes() for one in folder.glob("*.jsonl"))

    eventually(is_first_gone)


@pytest.mark.parametrize("leap", [40 * DAY, -40 * DAY])
def test_a_wrong_clock_deletes_no_text_and_a_long_pause_only_delays_that(tmp_path, leap):
    def write(name, when):
        (file := tmp_path / f"journal-{name}.jsonl").touch()
        os.utime(file, (when, when))

    write("before", now := time.time())
    expire(tmp_path, 30 * DAY, now + leap, 0)
    write("meanwhile", now + leap)
    expire(tmp_path, 30 * DAY, now, 0)
    expire(tmp_path, 30 * DAY, now + 99 * DAY, 0)
    assert len(list(tmp_path.glob("*.jsonl"))) == 2
    expire(tmp_path, 30 * DAY, now + 99 * DAY + PATIENCE, PATIENCE)
    assert not list(tmp_path.glob("*.jsonl"))


def test_a_queue_holds_neither_the_journal_nor_its_own_rows_in_memory(journal, tmp_path):
    [file] = journal.glob("*.jsonl")
    answer = json.loads(file.read_bytes().splitlines()[1]) | {"sampled": True}
    with (path := tmp_path / "journal-0.jsonl").open("w") as stream:
        for at in range(2000):
            own = {"text": f"{at:04}" * 500, "receipt": os.urandom(8).hex()}
            print(json.dumps(answer | own), file=stream)
    tracemalloc.start()
    try:
        assert sum(1 for _ in Queue([path], None)) == 2000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 10
    finally:
        tracemalloc.stop()


@pytest.mark.long
def test_a_callers_id_leads_from_each_row_of_the_queue_back_to_its_ticket(
    serve, pair_bundle, learnt_bundle, tmp_path
):
    models = "--model", pair_bundle, "--canary", f"topics={learnt_bundle}:0.5"
    server = serve(*models, "--journal", tmp_path, "--audit-share", 1, "--http-port", 0)
    texts = [row.text for row in topic_rows(60)] + [SURE * 3000, "", "雨雪" * 9000, "@甲 足球"]
    tickets = {text: f"工单 {at}" for at, text in enumerate(texts)}
    with Client(server.address) as client:
        client.classify_many(tickets, ids=tickets.values())
        client.classify("one", id="=1+1")
        client.classify("one", id="again")
        client.classify("none")
        with pytest.raises(InvalidInput, match="256 characters"):
            client.classify("long", id="x" * 257)
        with pytest.raises(ValueError, match="one str for each text"):
            client.classify_many(["a", "b"], ids=["1"])
    list(server.stub.StreamClassify(iter([pb.StreamClassifyRequest(id="s", text="streamed")])))
    assert call(server, "/v1/classify", {"text": "web", "id": "w"})[0] == 200
    assert call(server, "/v1/batch-classify", {"texts": ["b", "c"], "ids": ["", "3"]})[0] == 200
    assert call(server, "/v1/batch-classify", {"texts": ["b", "c"], "ids": ["3"]})[0] == 400
    server.process.stop()

    invoke("review", tmp_path, "--out", tmp_path / "queue.xlsx")
    header, *rows = openpyxl.load_workbook(tmp_path / "queue.xlsx")["review"].values
    found = {row[0]: row[header.index("id")] or "" for row in rows}
    assert set(found.pop("one").split(", ")) == {"=1+1", "again"}
    del tickets[""]
    assert found == tickets | {"none": "", "streamed": "s", "web": "w", "b": "", "c": "3"}
