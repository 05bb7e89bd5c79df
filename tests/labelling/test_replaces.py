"""`fit` on a teacher's labels, and `fit --replaces`."""

import json
import shutil
from dataclasses import replace

import pytest
import torch

from glyphgate.bundle.fingerprints import fingerprint
from glyphgate.bundle.label_map import LabelMap
from glyphgate.bundle.loading import Bundle, read_manifest
from glyphgate.classifier import Classifier
from glyphgate.errors import DataError, SettingsError
from glyphgate.files import Example
from glyphgate.text.normalize import LATEST
from glyphgate_export.calibration.lexicon import write_lexicon
from glyphgate_export.calibration.promise import Targets
from glyphgate_export.exporting.sources import load_source
from glyphgate_export.fitting import steps, student
from glyphgate_export.fitting.inheriting import inherited_encoder, inherited_lexicon
from glyphgate_export.fitting.predecessor import Predecessor
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.evaluation import lexicon_accuracy
from tests.labelling.queues import save_queue
from tests.support.commands import invoke
from tests.support.models import WORDS, save_rows, topic_rows

MERGE = LabelMap({"sport": "outdoors", "weather": "outdoors"})
MERGE_FLAGS = [f"--map={old}={new}" for old, new in MERGE.names.items()]


@pytest.fixture(autouse=True)
def short_schedule(monkeypatch):
    monkeypatch.setattr(student, "_MOST_EPOCHS", 4)
    monkeypatch.setattr(student, "_FEWEST_STEPS", 40)
    monkeypatch.setattr(steps, "DEFAULT_START", "absent model")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def music_rows(count, seed):
    notes = str.maketrans(WORDS["food"], "钢琴吉他歌曲鼓笛")
    return [Example(row.text.translate(notes), "music") for row in topic_rows(3 * count, seed)[::3]]


def save_taught(path, checked):
    """The teacher calls one dev row in ten a sport, whatever it is."""
    dev = [
        (row.text, row.label * checked, row.label if at % 10 else "sport", "dev")
        for at, row in enumerate(topic_rows(300, seed=21))
    ]
    train = [(row.text, "", row.label, "train") for row in topic_rows(150, seed=20)]
    return save_queue(path, dev + train)


@pytest.mark.long
def test_a_teacher_trains_the_model_and_only_people_give_it_a_promise(tmp_path):
    queue, out = save_taught(tmp_path / "queue.csv", checked=False), tmp_path / "topics"
    with pytest.raises(DataError, match="cannot carry a promise"):
        invoke("fit", queue, "--no-expert", "--out", out, "--require-promise")
    invoke("fit", queue, "--no-expert", "--out", out, "--target-error", 0.2)
    gate = read_manifest(out).gate
    assert (gate.promised_error, gate.ranking) == (None, None) and "No person" in gate.promise
    with Classifier.open(out) as classifier:
        answer = classifier.classify("米饭面条饺子汤菜")
    assert (answer.label, answer.needs_review) == ("food", True)
    assert "150 are model-labelled" in (out / "MODEL_CARD.md").read_text("utf-8")

    save_taught(queue, checked=True)
    said = invoke("fit", queue, "--replaces", out, "--out", tmp_path / "checked")
    assert "agreed with people on 280 of 300" in said
    assert read_manifest(tmp_path / "checked").gate.promised_error == 0.2


@pytest.mark.long
def test_one_command_merges_two_labels_adds_one_and_keeps_the_rest(learnt_bundle, tmp_path):
    old, new = shutil.copytree(learnt_bundle, tmp_path / "old"), tmp_path / "new"
    (old / "rules.yaml").write_text(
        "rules:\n- {id: ski, label: sport, any: 滑板, always: true}\n", "utf-8"
    )
    manifest = json.loads((old / "manifest.json").read_bytes())
    manifest["gate"]["target_error"], manifest["windows"]["aggregation"] = 0.1, "any:weather"
    (old / "manifest.json").write_text(json.dumps(manifest))
    before = contents(old)
    data = save_rows(tmp_path / "rows.jsonl", topic_rows(300, seed=22) + music_rows(100, 23))
    said = invoke("fit", data, "--replaces", old, "--out", new, *MERGE_FLAGS)
    assert "The new model is better" in said and "It gained labels: music" in said
    manifest = read_manifest(new)
    assert (manifest.name, manifest.labels) == ("topics", ["food", "music", "outdoors"])
    assert (manifest.gate.target_error, manifest.windows.aggregation) == (0.1, "any:outdoors")
    assert manifest.encoder["width"] == read_manifest(old).encoder["width"]
    with Classifier.open(new) as classifier:
        answers = classifier.classify_many(["米饭和滑板", "钢琴吉他歌曲", "雨雪风雾"])
    assert [one.label for one in answers] == ["outdoors", "music", "outdoors"]
    assert contents(old) == before
    models = "--model", old, "--model", new
    test = save_rows(tmp_path / "test.jsonl", topic_rows(30, seed=24))
    assert "lost labels" in invoke("compare", test, *models, code=4)
    invoke("compare", test, *models, *MERGE_FLAGS)


@pytest.mark.long
def test_a_lost_label_exits_as_compare_does(learnt_bundle, tmp_path):
    rows = [row for row in topic_rows(150, seed=25) if row.label != "food"]
    data = save_rows(tmp_path / "rows.jsonl", rows)
    said = invoke("fit", data, "--replaces", learnt_bundle, "--out", tmp_path / "new", code=4)
    assert 'no row has "food"' in said and "Keep serving" in said


@pytest.mark.long
def test_the_old_expert_goes_on_teaching_under_new_names(pair_bundle, tmp_path):
    data, new = save_rows(tmp_path / "rows.jsonl", topic_rows(600, seed=26)), tmp_path / "new"
    (logs := tmp_path / "logs.txt").write_text(
        "\n".join(row.text for row in topic_rows(50, seed=27)), "utf-8"
    )
    flags = "--unlabelled", logs, "--map", "food=美食", "--min-accepted", 0
    said = invoke("fit", data, "--replaces", pair_bundle, "--out", new, *flags)
    assert "renamed-teacher" in said and "expert" in said
    manifest = read_manifest(new)
    assert manifest.training["taught_rows"] == 50 and "美食" in manifest.labels
    assert Targets.of(manifest.gate) == Targets(0.05, {"weather": 0.05})


def test_what_would_harm_the_old_bundle_or_void_the_comparison_is_refused(learnt_bundle, tmp_path):
    old = shutil.copytree(learnt_bundle, tmp_path / "new.work" / "encoder")
    (tmp_path / "link").symlink_to(old)
    data = save_rows(tmp_path / "rows.jsonl", topic_rows(60))
    for out in old, old / "inner", tmp_path / "link", tmp_path / "new", tmp_path:
        with pytest.raises(SettingsError, match="would change the bundle"):
            invoke("fit", data, "--replaces", old, "--out", out)
    with pytest.raises(DataError, match="learns from every dev row"):
        invoke("fit", data, "--dev", data, "--replaces", old, "--out", tmp_path / "other")


def test_a_merged_label_starts_between_its_parts_and_takes_the_stricter_target(pair_bundle):
    old, new = load_source(pair_bundle), inherited_encoder(pair_bundle, MERGE)
    assert new.labels == ["food", "outdoors"]
    for name, tensor in new.encoder.state_dict().items():
        trained = old.encoder.state_dict()[name]
        if ".classifier." in name:
            trained = torch.stack([trained[0], (trained[1] + trained[2]) / 2])
        assert torch.allclose(tensor, trained)
    bundle = Bundle.open(pair_bundle)
    gate = bundle.manifest.gate.model_copy(update={"target_error": 0.02})
    bundle = replace(bundle, manifest=bundle.manifest.model_copy(update={"gate": gate}))
    targets = Predecessor(bundle, MERGE).targets(new.labels)
    assert targets == Targets(0.02, {"outdoors": 0.02})
    assert targets.overridden(["food=0.01"]) == Targets(0.02, {"outdoors": 0.02, "food": 0.01})


def test_the_old_lexicon_keeps_what_the_new_rows_lack(learnt_bundle, tmp_path):
    """The new rows have no weather, so only the old lexicon knows that half of outdoors."""
    dev = [Example(row.text, MERGE(row.label)) for row in topic_rows(90, 1) + music_rows(30, 2)]
    rows = [row for row in topic_rows(90) if row.label != "weather"] + music_rows(30, 3)
    corpus = Corpus([Example(row.text, MERGE(row.label)) for row in rows], dev)
    old = Predecessor(Bundle.open(learnt_bundle), MERGE)
    write_lexicon(corpus.train, corpus.task, fresh := tmp_path / "fresh.tsv", LATEST)
    kept = inherited_lexicon(old, fresh, corpus.task, LATEST, tmp_path / "kept.tsv")
    assert lexicon_accuracy(kept, corpus, LATEST) == 1 > lexicon_accuracy(fresh, corpus, LATEST)


def test_a_grown_file_keeps_its_dev_rows_and_a_new_label_gets_only_its_share():
    rows, music = topic_rows(1500), music_rows(300, seed=1)
    first = Corpus.holding_out(rows, None, 0)
    second = Corpus.holding_out(rows + music, None, 0, first.fingerprints)
    assert not first.fingerprints & {fingerprint(row.text) for row in second.dev}
    assert len(second.dev) > 480 and 60 < len(set(second.dev) & set(music)) < 110
