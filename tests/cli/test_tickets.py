"""A model that learnt from two columns of text and two levels of labels, through every command."""

import csv
import json
import shlex
from pathlib import Path

import pyarrow as pa
import pytest

from glyphgate.bundle.loading import read_manifest
from glyphgate.classifier import Classifier
from glyphgate.errors import DataError
from glyphgate.offline.parcel import Parcel
from glyphgate.settings import Settings
from glyphgate_client import Client
from tests.offline.tables import load, roughly, save
from tests.support.commands import invoke
from tests.support.models import topic_rows

pytestmark = pytest.mark.long
PARENTS = {"food": "生活", "weather": "生活", "sport": "体育"}
FLAGS = "--text-column", "标题,正文", "--label-column", "一级,二级"
HALVES = {"正文": ["面条饺子", None, "跑步"], "标题": ["米饭", "足球篮球", "足球"]}
JOINED = ["米饭\n面条饺子", "足球篮球\n", "足球\n跑步"]


def write_tickets(path, rows):
    with Path(path).open("w", encoding="utf-8", newline="") as stream:
        lines = ((row.text[:3], row.text[3:], PARENTS[row.label], row.label) for row in rows)
        csv.writer(stream).writerows([("标题", "正文", "一级", "二级"), *lines])


@pytest.fixture(scope="module")
def tickets(tmp_path_factory):
    """Trained with the flags, and exported by the command that train prints."""
    folder = tmp_path_factory.mktemp("tickets")
    write_tickets(folder / "rows.csv", topic_rows(60))
    quick = "--preset", "tiny", "--blocks", 2, "--steps", 30, "--device", "cpu"
    said = invoke("train", folder / "rows.csv", "--out", folder / "run", *quick, *FLAGS)
    invoke(*shlex.split(said.splitlines()[-1])[1:], "--accept-without-promise")
    return folder / "run" / "bundle"


def test_the_bundle_and_its_card_say_how_texts_and_labels_are_joined(tickets):
    manifest = read_manifest(tickets)
    assert (manifest.fields, manifest.level_separator) == (["标题", "正文"], "##")
    assert manifest.labels == ["体育##sport", "生活##food", "生活##weather"]
    card = (tickets / "MODEL_CARD.md").read_text("utf-8")
    assert "标题, 正文 as one text, in that order, with a line break between" in card


def test_every_way_of_classifying_finds_the_columns_and_answers_as_the_server(tickets, run, serve):
    save("in/a.parquet", HALVES)
    server = serve("--model", tickets, "--device", "cpu")
    with Client(server.address) as client:
        [listed] = client.list_models()
        expected = roughly([one.confidence for one in client.classify_many(JOINED)])
    assert (listed.fields, listed.level_separator) == (["标题", "正文"], "##")
    for way in ("--model", tickets), ("--server", server.address):
        answers = run("classify", "--file", "in", "--json", *way).answers
        assert [one["confidence"] for one in answers] == expected
    run("classify", "--model", tickets, "--file", "in", "--out", "out/")
    assert load("out/a.parquet")["confidence"].to_pylist() == expected
    for text_column in None, "标题,正文", ["标题", "正文"]:
        parcel = Parcel(tickets, None, text_column, ["confidence"], "")
        with parcel.open(1, None) as classifier:
            assert parcel.label(classifier, pa.table(HALVES))["confidence"].to_pylist() == expected


def test_a_file_that_lacks_a_column_is_refused_everywhere(tickets, run):
    save("a.parquet", {"标题": ["米饭"], "label": ["生活##food"]})
    for command in (
        ["classify", "--file", "a.parquet"],
        ["classify", "--file", "a.parquet", "--out", "b.parquet"],
        ["evaluate", "a.parquet"],
        ["compare", "a.parquet", "--model", tickets],
    ):
        result = run(*command, "--model", tickets)
        assert result.code == 1 and '"正文" is not among' in result.err
    with pytest.raises(DataError, match=r'"正文" is not among .* with text_column'):
        Parcel(tickets, None, None, ["confidence"], "").added(["标题"])


def test_evaluate_needs_no_flag_for_the_texts(tickets, run):
    write_tickets("test.csv", topic_rows(12, seed=3))
    bare = run("evaluate", "test.csv", "--model", tickets, "--json", *FLAGS[2:])
    assert bare.code == 0 and json.loads(bare.out)["rows"] == 12


@pytest.mark.parametrize(
    "content",
    ["标题,正文,label\n米饭,面条,体育##sport", 'title,text,label\n甲,"米饭\n面条",体育##sport'],
)
def test_corrections_may_have_the_columns_or_the_whole_text(tickets, tmp_path, content):
    (path := tmp_path / "c.csv").write_text(content, "utf-8")
    with Classifier.open(tickets, Settings(device="cpu", corrections=path)) as classifier:
        assert classifier.classify("米饭\n面条").label == "体育##sport"


def test_parquet_with_two_columns_of_text_is_ambiguous_and_a_struct_is_reached(run):
    save("a.parquet", {"title": ["差"], "content": ["好"], "fields": [{"text": "很好"}]})
    result = run("classify", "--file", "a.parquet", "--out", "out/")
    assert result.code == 1 and "give --text-column title,content" in result.err
    flags = "--file", "a.parquet", "--out", "out/", "--text-column", "content,fields.text"
    assert run("classify", *flags).code == 0
    assert load("out/a.parquet")["predicted_label"].to_pylist() == ["positive"]
