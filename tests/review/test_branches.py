"""A bundle whose labels have levels: its branches on every route, in reports, and in audits."""

import csv
import json
import random
import shlex

import pyarrow as pa
import pytest

from glyphgate.classifier import Classifier
from glyphgate.files import Example
from glyphgate.settings import Settings
from glyphgate_client import Client
from tests.review.loop import SURE, reviewed
from tests.support.commands import invoke
from tests.support.models import save_rows, topic_rows
from tests.support.serving import call, eventually

pytestmark = pytest.mark.long
NAMES = {"food": "室内##food", "sport": "户外##sport", "weather": "户外##weather"}


def levelled(count, seed):
    return [Example(row.text, NAMES[row.label]) for row in topic_rows(count, seed)]


def outdoors(count, seed):
    """Nothing in a text tells which of the two children it has."""
    chance = random.Random(seed)
    texts = ("".join(chance.choices("出门户外活动公园山", k=12)) for _ in range(count))
    return [Example(text, NAMES[chance.choice(["sport", "weather"])]) for text in texts]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("levels")
    rows = save_rows(folder / "rows.jsonl", levelled(300, 0) + outdoors(200, 0))
    dev = save_rows(folder / "dev.jsonl", levelled(300, 1) + outdoors(300, 1))
    quick = "--preset", "tiny", "--blocks", 2, "--steps", 40, "--device", "cpu"
    said = invoke("train", rows, "--dev", dev, "--out", folder / "run", *quick)
    invoke(*shlex.split(said.splitlines()[-1])[1:])
    return folder / "run" / "bundle"


def test_every_route_and_output_gives_the_same_branches(bundle, serve, tmp_path):
    texts = [SURE, "Очень хороший отель", *(row.text for row in outdoors(20, 2))]
    server = serve("--model", bundle, "--device", "cpu", "--http-port", 0)
    with Client(server.address) as client:
        [listed], found = client.list_models(), client.classify_many(texts)
    expected = [one.branch for one in found]
    assert expected[:2] == [NAMES["food"], ""] and expected.count("户外") >= 10
    assert all((one.branch != one.label) == one.needs_review for one in found)
    assert listed.branch_promised_error == 0.03 and "3% of such branches" in listed.promise
    assert "3% of such branches" in (bundle / "MODEL_CARD.md").read_text("utf-8")

    results = call(server, "/v1/batch-classify", {"texts": texts})[1]["results"]
    assert [one["prediction"]["branch"] for one in results] == expected
    tensor = {"name": "text", "datatype": "BYTES", "shape": [len(texts)], "data": texts}
    request = {"inputs": [tensor], "outputs": [{"name": "branch"}]}
    inferred = call(server, f"/v2/models/{listed.name}/infer", request)[1]
    assert inferred["outputs"][0]["data"] == expected
    with Classifier.open(bundle, Settings(device="cpu")) as classifier:
        column = classifier.classify_arrow(pa.array([*texts, None]))["branch"]
        assert column.to_pylist() == [one or None for one in [*expected, None]]
    for way in ("--model", bundle), ("--server", server.address):
        lines = invoke("classify", *texts, *way, "--json", "--out", tmp_path / "out.csv")
        assert [json.loads(line)["branch"] for line in lines.splitlines()] == expected
        with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as stream:
            assert [row["branch"] for row in csv.DictReader(stream)] == expected


def test_evaluate_reports_each_level_also_under_a_moved_branch(bundle, tmp_path):
    rows = save_rows(tmp_path / "test.jsonl", levelled(90, 3) + outdoors(90, 3))
    command = "evaluate", rows, "--model", bundle
    report = json.loads(invoke(*command, "--json"))
    parents, leaves = report["levels"]
    branches = report["promise"]["branches"]
    assert parents["settled"]["count"] == leaves["settled"]["count"] + branches["given"]["count"]
    assert branches["given"]["value"] > 0.5 and branches["verdict"] == "held"
    moved = json.loads(invoke(*command, "--json", "--map", "户外=野外"))
    assert moved["levels"] == report["levels"] and moved["promise"] == report["promise"]
    assert "野外##sport" in [one["label"] for one in moved["calibrated"]["labels"]]
    assert "Wrong if settled" in invoke(*command, "--html", tmp_path / "page.html")
    assert "Wrong if settled" in (tmp_path / "page.html").read_text("utf-8")


def test_audits_withdraw_the_branches_alone_until_the_gate_is_reopened(bundle, serve, tmp_path):
    ledger, journal = f"sqlite:///{tmp_path / 'ledger'}", tmp_path / "journal"
    server = serve("--model", bundle, "--audit-share", 1, "--ledger", ledger, "--journal", journal)

    def model_once(holds):
        return eventually(
            lambda: holds((found := client.list_models()[0]).branch_standing) and found
        )

    with Client(server.address) as client:
        rows = outdoors(30, 4)
        given = sum(one.branch == "户外" for one in client.classify_many(row.text for row in rows))
        queue = reviewed(server, journal, tmp_path / "queue.csv", rows)
        assert sum(row["branch"] == "户外" for row in queue) == given >= 15
        invoke("feedback", tmp_path / "queue.csv", "--server", server.address)
        # About half of their labels were wrong, and none of their branches.
        assert model_once(lambda found: found.checked == given).branch_standing.wrong == 0

        texts = [row.text for row in outdoors(30, 5)]
        for answer in client.classify_many(texts):
            if answer.branch == "户外":
                assert answer.audit and not client.feedback(answer, NAMES["food"]).right
        listed = model_once(lambda found: found.breach)
        assert listed.branch_promised_error is None and listed.promised_error == 0.03
        assert "promise for branches" in invoke("status", "--server", server.address)
        held = client.classify_many(texts)
        assert "户外" not in [one.branch for one in held] and any(one.audit for one in held)
        assert not client.classify(SURE).needs_review

        assert client.reopen() == [listed.version]
        assert "户外" in [one.branch for one in client.classify_many(texts)]
