"""A model that gives a text any number of labels, from a user's file to a caller."""

import json

import pytest

from glyphgate.bundle.loading import read_manifest
from glyphgate.classifier import Classifier
from glyphgate.settings import Settings
from glyphgate_client import Client
from tests.support.commands import invoke
from tests.support.models import save_rows, tagged_rows

QUICK = ["--preset=tiny", "--epochs=3", "--device=cpu", "--no-mixed-precision"]
BOTH, NEITHER = "今天我们的很米饭面条饺子足球篮排跑步", "今天我们的很"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("several")
    lines = [
        "text,label",
        *(f"{row.text},{'|'.join(row.label) or '[]'}" for row in tagged_rows(900)),
    ]
    (folder / "rows.csv").write_text("\n".join(lines), encoding="utf-8")
    (folder / "rules.yaml").write_text(
        "version: 2\nrules:\n- {id: storm, label: weather, any: [台风], always: true}",
        encoding="utf-8",
    )
    dev = save_rows(folder / "dev.jsonl", tagged_rows(400, seed=1))
    data = folder / "rows.csv", "--label-separator", "|", "--dev", dev
    invoke("train", *data, "--out", folder / "run", "--blocks", 2, *QUICK)
    flags = "--target-error", 0.1, "--rules", folder / "rules.yaml"
    invoke("export", folder / "run", "--dev", dev, "--out", folder / "tags", *flags)
    return folder / "tags"


def test_it_learns_whole_sets_and_evaluate_counts_them_so(bundle, tmp_path):
    rows = tagged_rows(200, seed=2)
    with Classifier.open(bundle, Settings(device="cpu")) as classifier:
        answers = classifier.classify_many([row.text for row in rows])
    right = [
        set(answer.labels) == set(row.label) for answer, row in zip(answers, rows, strict=True)
    ]
    assert sum(right) >= 190 and read_manifest(bundle).gate.promised_error == 0.1
    data, page = save_rows(tmp_path / "rows.jsonl", rows), tmp_path / "page.html"
    report = json.loads(invoke("evaluate", data, "--model", bundle, "--json"))
    assert report["calibrated"]["accuracy"]["value"] == pytest.approx(sum(right) / 200)
    assert "F1" in invoke("evaluate", data, "--model", bundle, "--html", page)
    assert "no different" in invoke("compare", data, "--model", bundle, "--model", bundle)
    assert "sport" in invoke("explain", BOTH, "--model", bundle)
    assert "food" in invoke("classify", BOTH, NEITHER, "--model", bundle)


def test_a_caller_gets_all_labels_and_an_old_one_the_surest(serve, bundle):
    server = serve("--model", bundle)
    with Client(server.address) as client:
        assert client.list_models()[0].multi_label
        long = "今天我们的很米饭面条饺子" * 50 + "今天我们的很足球篮排跑步" * 50
        both, neither, ruled, merged = client.classify_many([BOTH, NEITHER, f"{BOTH}台风", long])
        assert set(both.labels) == set(merged.labels) == {"food", "sport"}
        assert both.label == both.labels[0] == max(both.scores, key=both.scores.get)
        assert (neither.label, list(neither.labels)) == ("", [])
        assert (set(ruled.labels), ruled.rule_id) == ({"food", "sport", "weather"}, "storm")
        assert set(client.classify(BOTH, top_scores=2).scores) == {"food", "sport"}
        assert client.feedback(both, ["sport", "food"]).right
        assert not client.feedback(merged, "food").right
        assert client.feedback(neither, []).right


@pytest.mark.long
def test_it_teaches_another_encoder(bundle, tmp_path):
    texts = tmp_path / "texts.txt"
    texts.write_text("\n".join(row.text for row in tagged_rows(900, seed=3)), encoding="utf-8")
    few = save_rows(tmp_path / "few.jsonl", tagged_rows(12, seed=4))
    dev = save_rows(tmp_path / "dev.jsonl", tagged_rows(100, seed=5))
    data = few, "--dev", dev, "--teacher", bundle, "--unlabelled", texts
    invoke("train", *data, "--out", tmp_path / "run", "--blocks", 1, *QUICK)
    invoke("export", tmp_path / "run", "--dev", dev, "--out", tmp_path / "student")
    report = json.loads(invoke("evaluate", dev, "--model", tmp_path / "student", "--json"))
    assert report["calibrated"]["accuracy"]["value"] > 0.9
