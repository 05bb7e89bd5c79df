import json
import shutil
from dataclasses import asdict

import pytest
import torch

from glyphgate.bundle.loading import EXAMPLE_BUNDLE, Bundle
from glyphgate.classifier import Classifier
from glyphgate.errors import GlyphgateError
from glyphgate_export.cli.export import export
from tests.support.models import save_rows, topic_rows, untrained_checkpoint

WEIGHTS = ("weights.fp16.safetensors", "weights.int8.safetensors")
RULES = "rules:\n  - {id: mine, label: food, any: [今天]}\n"


@pytest.fixture
def dev(tmp_path):
    path = tmp_path / "dev.jsonl"
    path.write_text("".join(json.dumps(asdict(row)) + "\n" for row in topic_rows(30)))
    return path


def contents(folder, names=None):
    return {p.name: p.read_bytes() for p in folder.iterdir() if names is None or p.name in names}


@pytest.mark.long
def test_every_kind_of_source_gives_the_same_weight_files(small_bundle, dev, tmp_path):
    checkpoint = untrained_checkpoint()
    checkpoint.save(tmp_path)
    torch.save(checkpoint.encoder.state_dict(), tmp_path / "bare.pt")
    characters = "\r\n".join(checkpoint.vocabulary.characters)
    (tmp_path / "characters.txt").write_bytes(characters.encode("utf-8-sig"))
    bare = {"vocabulary": tmp_path / "characters.txt", "labels": "food, sport, weather"}
    sources = [(tmp_path, {}), (small_bundle, {}), (tmp_path / "bare.pt", bare)]
    for number, (source, options) in enumerate(sources):
        export(source, dev, tmp_path / str(number), **options)
        assert contents(tmp_path / str(number), WEIGHTS) == contents(small_bundle, WEIGHTS)


@pytest.mark.long
def test_three_rows_for_each_text_support_the_promise_of_one(learnt_bundle, tmp_path, capsys):
    rows = topic_rows(40, seed=5)
    lines = [f"{by},{at},{row.label},{row.text}" for at, row in enumerate(rows) for by in (1, 2, 3)]
    lines[0] = lines[0].replace(rows[0].label, rows[1].label)
    (tmp_path / "three.csv").write_text("\n".join(["annotator,id,label,text", *lines]), "utf-8")
    export(learnt_bundle, tmp_path / "three.csv", tmp_path / "three")
    said = capsys.readouterr().err
    assert "120 dev rows hold 40 different texts" in said and "disagree about the label: 1" in said
    export(learnt_bundle, save_rows(tmp_path / "one.jsonl", rows), tmp_path / "one")
    one, three = (Bundle.open(tmp_path / name).gate for name in ("one", "three"))
    assert three.promised_error == one.promised_error != 0.03 and three.promise == one.promise


def test_a_longer_window_reads_a_long_text_at_once(small_bundle, dev, tmp_path):
    export(small_bundle, dev, tmp_path / "long", max_length=700, aggregation="any:food")
    with Classifier.open(tmp_path / "long") as model:
        assert len(model.classify("雨" * 699).windows) == 1
        assert (model.name, model.bundle.manifest.windows.aggregation) == ("long", "any:food")


def test_exporting_over_a_bundle_keeps_what_its_users_added(small_bundle, dev, tmp_path, capsys):
    out = shutil.copytree(small_bundle, tmp_path / "out")
    (out / "rules.yaml").write_text(RULES, encoding="utf-8")
    (out / "lexicon.tsv").write_text("edited")
    (out / "notes.txt").write_text("ours")
    export(small_bundle, dev, out)
    assert contents(out, ["rules.yaml", "lexicon.previous.tsv", "notes.txt"]) == {
        "rules.yaml": RULES.encode(),
        "lexicon.previous.tsv": b"edited",
        "notes.txt": b"ours",
    }
    promise = Bundle.open(out).manifest.gate.promise
    assert promise in capsys.readouterr().out and promise in (out / "MODEL_CARD.md").read_text()


def test_exporting_in_place_keeps_settings_and_writes_through_no_link(small_bundle, dev, tmp_path):
    out = tmp_path / "v2"
    export(small_bundle, dev, out, name="tickets", target_error=["0.1"])
    (out / "backup").mkdir()
    (out / "backup" / "lexicon.tsv").write_text("ours")
    (tmp_path / "shared.yaml").write_text(RULES, encoding="utf-8")
    (out / "rules.yaml").symlink_to(tmp_path / "shared.yaml")
    (tmp_path / "none.yaml").write_text("rules: []")
    export(out, dev, out, rules=tmp_path / "none.yaml")
    manifest = Bundle.open(out).manifest
    assert (manifest.name, manifest.gate.target_error) == ("tickets", 0.1)
    assert (out / "backup" / "lexicon.tsv").read_text() == "ours"
    assert (out / "rules.yaml").read_text() == "rules: []"
    assert (tmp_path / "shared.yaml").read_text(encoding="utf-8") == RULES


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"target_error": ["3"]}, "between 0 and 1"),
        ({"aggregation": "any:other"}, "food, sport, weather"),
        ({"max_length": 100}, "trained length"),
        ({"source": "missing"}, "no such folder"),
        ({"source": "dev.jsonl"}, "--vocabulary"),
        ({"source": "dev.jsonl", "vocabulary": "dev.jsonl", "labels": "a,b"}, "not the state_dict"),
        ({"dev": "strange.csv"}, 'the label "music" is not one of'),
        ({"rules": "strange.csv"}, "strange.csv"),
        ({"out": "."}, "not a bundle that export may replace"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_export_names_the_cause_and_changes_nothing(
    small_bundle, dev, tmp_path, change, cause
):
    out = shutil.copytree(small_bundle, tmp_path / "out")
    (tmp_path / "strange.csv").write_text("text,label\n唱歌,music\n", encoding="utf-8")
    paths = {"source", "dev", "out", "rules", "vocabulary"}
    change = {key: tmp_path / value if key in paths else value for key, value in change.items()}
    with pytest.raises(GlyphgateError, match=cause):
        export(**{"source": small_bundle, "dev": dev, "out": out} | change)
    assert contents(out) == contents(small_bundle)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dev.jsonl", "out", "strange.csv"]


def test_the_example_bundle_holds_no_pickle_and_ships_the_example_rules():
    kinds = {path.suffix for path in EXAMPLE_BUNDLE.iterdir()}
    assert kinds == {".json", ".md", ".onnx", ".safetensors", ".tsv", ".txt", ".yaml"}
    with Classifier.open() as model:
        assert len(model.rules) > 0
