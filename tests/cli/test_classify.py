import csv
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
import trustme

from glyphgate.files import FileOptions, open_table, read_texts
from glyphgate.files.output import replacing
from glyphgate_client.v1 import classifier_pb2 as pb
from tests.support.commands import invoke

GOOD, BAD = "房间很干净，服务很好，非常满意", "质量太差了，非常失望"


def write(name, content):
    Path(name).write_bytes(content.encode())


def sheet(name, delimiter=","):
    with Path(name).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream, delimiter=delimiter))


def test_json_has_the_fields_of_the_api_in_input_order(run):
    result = run("classify", GOOD, BAD, "--json")
    assert result.code == 0
    assert [answer["label"] for answer in result.answers] == ["positive", "negative"]
    assert set(result.answers[0]) == {"place", *pb.Prediction.DESCRIPTOR.fields_by_name}
    assert [answer["place"] for answer in result.answers] == ["text 1", "text 2"]
    assert result.answers[0]["source"] == "SOURCE_LEXICON"


def test_a_server_gives_the_same_json_as_this_process(run, server):
    texts = [
        GOOD,
        "",
        "一般般吧，还行，但是要退货",
        "半个\ud83d",
        "안녕",
        GOOD * 50,
        "好" * 100_001,
    ]
    write("a.jsonl", "\n".join(json.dumps({"text": text}) for text in texts))
    here = run("classify", "--file", "a.jsonl", "--json")
    there = run("classify", "--file", "a.jsonl", "--json", "--server", server.address)
    assert (there.code, there.err) == (here.code, here.err)
    for remote, local in zip(there.answers, here.answers, strict=True):
        assert remote | {"receipt": ""} == local | {"receipt": ""}
    assert [at for at, answer in enumerate(here.answers) if "error" in answer] == [1, 6]


def test_a_bad_text_fails_alone_and_the_exit_code_says_so(run):
    result = run("classify", GOOD, " ", BAD)
    assert result.code == 3
    assert [line.split()[0] for line in result.out.splitlines()] == ["positive", "negative"]
    assert "text 2: the text is empty" in result.err


def test_a_label_is_not_read_as_part_of_a_text_without_a_warning(run):
    write("a.txt", f"差评\t{GOOD}\n好评\t{BAD}\n好评\t\n")
    assert "give --no-header --text-column 2" in run("classify", "--file", "a.txt").err
    flags = "--no-header", "--text-column", "2", "--skip-bad-rows"
    result = run("classify", "--file", "a.txt", "--json", *flags)
    assert result.code == 0
    assert [answer["label"] for answer in result.answers] == ["positive", "negative"]
    assert "a.txt: skipped 1 of 3 rows: the text is empty" in result.err


def test_standard_input_is_read_and_json_is_utf8_in_any_locale():
    done = subprocess.run(
        [sys.executable, "-m", "glyphgate", "classify", "--json", "--device", "cpu"],
        input=f"\ufeff{GOOD}\r\n\r\n{BAD}".encode(),
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        check=True,
    )
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert [answer["windows"][0]["end"] for answer in answers] == [len(GOOD), len(BAD)]


def test_out_keeps_every_row_and_column_in_order(run):
    write(
        "a.csv", f'id,评论,label\n0012,"{GOOD}\n再来",NA\n2,,x\n3,"没关,y\n4,好,贵,z\n-5,{BAD},\n'
    )
    result = run("classify", "--file", "a.csv", "--out", "b.csv")
    header, *rows = sheet("b.csv")
    assert header[:4] == ["id", "评论", "label", "predicted_label"]
    assert [row[0] for row in rows] == ["0012", "2", "3", "4", "-5"]
    assert rows[0][:4] == ["0012", f"{GOOD}\n再来", "NA", "positive"]
    assert rows[4][3] == "negative"
    assert [bool(row[header.index("error")]) for row in rows] == [False, True, True, True, False]
    assert rows[3][-1] == "z"
    assert Path("b.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert result.code == 3
    assert "a.csv: row 4 (line 5): a quote" in result.err
    assert "2 answered" in result.err and "3 failed" in result.err


def test_out_can_be_classified_again_without_two_columns_of_one_name(run):
    write("a.csv", f"text;Source\n{GOOD};web\n")
    run("classify", "--file", "a.csv", "--out", "b.csv")
    run("classify", "--file", "b.csv", "--out", "c.csv")
    header, row = sheet("c.csv", ";")
    assert len({name.lower() for name in header}) == len(header) == 24
    assert row[:3] == [GOOD, "web", "positive"]


def test_a_formula_after_a_semicolon_is_guarded_and_reads_back_as_it_was(run):
    write("a.csv", 'text,=sum\n好;=1+1;,"a,@b"\n')
    run("classify", "--file", "a.csv", "--out", "b.csv")
    run("classify", "--file", "b.csv", "--out", "c.csv")
    for name in "b.csv", "c.csv":
        assert [row[:2] for row in sheet(name)] == [["text", "'=sum"], ["好;'=1+1;", "a,'@b"]]
    assert read_texts([Path("c.csv")]) == ["好;=1+1;"]


def test_every_file_is_read_and_their_columns_are_joined_by_name(run):
    write("a.csv", f"id,text\n1,{GOOD}\n")
    write("b.jsonl", json.dumps({"text": BAD, "shop": "x", "id": 2}) + '\n{"text": ""}')
    result = run("classify", "--file", "a.csv", "--file", "b.jsonl", "--json", "--out", "c.csv")
    places = [answer["place"] for answer in result.answers]
    assert places == ["a.csv: row 2", "b.jsonl: line 1", "b.jsonl: line 2"]
    assert result.code == 3 and "error: b.jsonl: line 2: the text is empty" in result.err
    assert [row[:4] for row in sheet("c.csv")] == [
        ["id", "text", "shop", "predicted_label"],
        ["1", GOOD, "", "positive"],
        ["2", BAD, "x", "negative"],
        ["", "", "", ""],
    ]
    both = "--file", "a.csv", "--file", "c.csv"
    assert "is also the input" in run("classify", *both, "--out", "c.csv").err


def test_a_row_with_a_bad_byte_fails_alone(run):
    Path("a.csv").write_bytes(f"text\n{GOOD}\n坏@\n{BAD}\n".encode().replace(b"@", b"\xff"))
    result = run("classify", "--file", "a.csv", "--skip-bad-rows")
    assert (result.code, len(result.out.splitlines())) == (0, 2)
    assert "skipped 1 of 3 rows: part of the row is not utf-8 text (1: row 3)" in result.err
    assert run("classify", "--file", "a.csv", "--out", "b.csv").code == 3
    found = [row[:2] for row in sheet("b.csv")[1:]]
    assert found == [[GOOD, "positive"], ["坏\\xff", ""], [BAD, "negative"]]


def test_out_keeps_a_key_that_first_appears_after_the_first_chunk(run):
    rows = [{"text": "好", "n": n} for n in range(300)] + [{"late": {"a": 1}, "text": "差"}]
    write("a.jsonl", "\n".join(map(json.dumps, rows)))
    assert run("classify", "--file", "a.jsonl", "--out", "b.tsv").code == 0
    header, *written = sheet("b.tsv", "\t")
    assert header[:3] == ["text", "n", "late"]
    assert [row[1] for row in written] == [*map(str, range(300)), ""]
    assert written[-1][2] == '{"a": 1}'


@pytest.mark.parametrize("ending", ["jsonl", "xlsx", "parquet"])
def test_other_formats_keep_every_cell_and_read_back_as_they_were(run, ending):
    texts = ["=1+1好", "'=好", "好\x1b_x0041_", "太差"]
    write("a.csv", "text,id,id\n" + "".join(f"{text},007,1\n" for text in texts) + "好,1,2,3\n")
    assert run("classify", "--file", "a.csv", "--out", f"b.{ending}").code == 3
    with open_table(Path(f"b.{ending}"), FileOptions()) as table:
        *rows, wide = table.rows
    assert [row.cells[:3] for row in rows] == [[text, "007", "1"] for text in texts]
    assert rows[3].cells[3] == "negative" and {"3", "2,3"} & set(wide.cells)


def test_json_lines_keep_their_types_and_get_the_chosen_columns(run, server):
    row = {"text": f"{BAD}\ud83d", "id": 2**60 + 1, "ok": False, "tags": [{"a": 1.5}], "no": None}
    write("a.jsonl", json.dumps(row))
    flags = "--file", "a.jsonl", "--columns", "ranking, scores", "--server", server.address
    for ending in "jsonl", "xlsx", "parquet":
        assert run("classify", *flags, "--out", f"b.{ending}").code == 0
    found = json.loads(Path("b.jsonl").read_bytes())
    assert [one["label"] for one in found.pop("ranking")] == ["negative", "positive"]
    assert found.pop("scores")["negative"] > 0.9 and found == row | {"error": None}
    assert openpyxl.load_workbook("b.xlsx").active["B2"].value == str(2**60 + 1)


def test_what_a_sheet_cannot_hold_is_named(run, monkeypatch):
    assert "are cut short: 1" in run("classify", "好" + " " * 40_000, "--out", "a.xlsx").err
    monkeypatch.setattr("glyphgate.files.workbook.MOST_ROWS", 2)
    assert "holds only 2 rows" in run("classify", GOOD, BAD, "--out", "b.xlsx").err
    assert not Path("b.xlsx").exists()


def test_out_refuses_the_input_under_any_name(run):
    write("a.csv", f"text\n{GOOD}\n")
    Path("link.csv").symlink_to("a.csv")
    for name in "a.csv", "link.csv":
        assert "is also the input" in run("classify", "--file", "a.csv", "--out", name).err
    assert sheet("a.csv") == [["text"], [GOOD]]


def test_a_run_that_fails_leaves_the_earlier_result(run):
    write("a.csv", f"text\n{GOOD}\n")
    write("all-bad.csv", "text\n\u200b\n")
    write("b.csv", "earlier")
    for flags in ["a.csv", "--aggregation", "max"], ["all-bad.csv"]:
        assert run("classify", "--out", "b.csv", "--file", *flags).code == 1
    with pytest.raises(KeyboardInterrupt), replacing(Path("b.csv")) as stream:
        stream.write("half")
        raise KeyboardInterrupt
    assert sheet("b.csv") == [["earlier"]]
    assert len(list(Path().iterdir())) == 3


def test_rules_gate_and_aggregation_reach_the_pipeline(run):
    write("r.yaml", "rules:\n- {id: clean, label: negative, any: [干净]}")
    flags = "--json", "--rules", "r.yaml", "--gate", "attention", "--attention-threshold", "1"
    assert run("classify", GOOD, *flags).answers[0]["rule_id"] == "clean"
    long = GOOD * 200 + BAD * 52
    assert run("classify", long, "--json").answers[0]["model_label"] == "positive"
    found = run("classify", long, "--json", "--aggregation", "any:negative").answers[0]
    assert found["model_label"] == "negative"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--file", "a.csv"], "not both"),
        (["--out", "b.xls"], "--out writes .csv, .tsv, "),
        (["--out", "b/"], "takes only Parquet"),
        (["--columns", "ranking"], "--columns needs --out"),
        (["--out", "gone/b.csv"], "the folder gone does not exist"),
        (["--tls-ca", "ca.pem"], "--tls-ca needs --server"),
        (["--server", "127.0.0.1:0", "--model", "x"], "--model-name"),
        (["--server", "127.0.0.1:0", "--gate", "off"], "--gate is the server's to set"),
        (["--attention-threshold", "2"], "attention_threshold"),
    ],
)
def test_options_that_cannot_work_are_refused(run, flags, message):
    result = run("classify", GOOD, *flags)
    assert (result.code, result.out) == (1, "")
    assert message in result.err


@pytest.mark.parametrize("flag", ["--gate", "--device", "--threads", "--attention-threshold"])
def test_a_value_of_the_wrong_kind_is_a_usage_error(flag):
    assert f"Invalid value for {flag}" in invoke("classify", GOOD, flag, "gpu", code=2)


def test_a_server_that_is_down_is_named(run):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        result = run("classify", GOOD, "--server", address)
    assert result.code == 1
    assert f"{address}: no answer" in result.err


def test_tls_and_a_key_reach_the_server(run, serve, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("server.test").private_key_and_cert_chain_pem.write_to_path("both.pem")
    write("keys", "a-long-enough-secret\n")
    ca, both, keys = (Path(name).resolve() for name in ("ca.pem", "both.pem", "keys"))
    identity = "--tls-cert", both, "--tls-key", both
    server = serve("--device", "cpu", *identity, "--tls-client-ca", ca, "--api-keys-file", keys)
    flags = "--server", server.address, "--tls-ca", ca, *identity
    assert "--tls-server-name" in run("classify", GOOD, *flags).err
    flags += "--tls-server-name", "server.test"
    refused = run("classify", GOOD, *flags)
    assert refused.code == 1 and "key" in refused.err
    monkeypatch.setenv("GLYPHGATE_API_KEY", "a-long-enough-secret")
    assert run("classify", GOOD, *flags).out.startswith("positive")
    assert "reviews" in run("classify", GOOD, *flags, "--model-name", "other").err
