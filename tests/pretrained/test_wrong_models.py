"""Models as they come from the field, none of which may be served wrongly in silence."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from glyphgate.bundle.task import MultiLabelTask, Task
from glyphgate.classifier import Classifier
from glyphgate.errors import BundleError, ExportError, SettingsError, TrainingError
from glyphgate.files import Example
from glyphgate_export.cli.export import export
from glyphgate_export.exporting.label_checks import check_better_than_chance, check_order
from glyphgate_export.exporting.sources import open_source
from glyphgate_export.pretrained.loading import load_classifier, load_encoder
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.folder import RunFolder
from glyphgate_export.training.progress import Display
from glyphgate_export.training.teaching import taught_by
from tests.support.models import WORDS, save_rows, topic_rows
from tests.support.pretrained import save_tiny_model, transformers_scores

ROWS = topic_rows(90, seed=3)


def learn(folder, targets):
    """Fits the last layer to give these logits for `ROWS`, by least squares."""
    found, vectors = load_classifier(folder), []
    layer = found.model.classifier
    with torch.no_grad(), layer.register_forward_pre_hook(lambda _, x: vectors.append(x[0])):
        found.model(**found.tokenizer([r.text for r in ROWS], padding=True, return_tensors="pt"))
        inputs = torch.cat([vectors[0], torch.ones(len(ROWS), 1)], dim=1)
        ridge = inputs.T @ inputs + 0.1 * torch.eye(inputs.shape[1])
        weights = torch.linalg.solve(ridge, inputs.T @ torch.tensor(targets)).T
        layer.weight.copy_(weights[:, :-1])
        layer.bias.copy_(weights[:, -1])
    found.model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    folder = save_tiny_model(tmp_path_factory.mktemp("bert"), initializer_range=0.2)
    return learn(folder, [[1.0 * (row.label == label) for label in WORDS] for row in ROWS])


@pytest.fixture
def folder(learnt, tmp_path):
    return shutil.copytree(learnt, tmp_path / "model")


def configure(folder, **changes):
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps(config | changes))


def add_weights(folder, *names):
    path = folder / "model.safetensors"
    save_file(load_file(path) | {name: torch.ones(2) for name in names}, path, {"format": "pt"})


@pytest.mark.long
def test_swapped_labels_are_refused_with_the_order_that_then_exports(folder, tmp_path):
    configure(folder, id2label={0: "sport", 1: "weather", 2: "food"}, label2id=None)
    dev, out = save_rows(tmp_path / "dev.jsonl", ROWS), tmp_path / "out"
    with pytest.raises(ExportError, match=r'"sport" means "food".*--labels food,sport,weather$'):
        export(folder, dev, out, accept_without_promise=True)
    assert not out.exists()
    with pytest.raises(ExportError, match=r"--teacher .* in the wrong order"):
        taught_by(folder, Corpus(topic_rows(9), ROWS), ["米饭"], tmp_path / "run", Display())
    export(folder, dev, out, labels="food,sport,weather")


def test_a_model_that_is_no_better_than_chance_is_refused(learnt, tmp_path):
    labels = np.random.default_rng(0).permutation([row.label for row in ROWS]).tolist()
    rows = [Example(row.text, label) for row, label in zip(ROWS, labels, strict=True)]
    with pytest.raises(ExportError, match="no better than chance"):
        export(learnt, save_rows(tmp_path / "dev.jsonl", rows), tmp_path / "out")


def answers(labels, rows, accuracy, seed=0):
    random = np.random.default_rng(seed)
    truth, guesses = random.integers(labels, size=(2, rows))
    names = [f"l{at}" for at in range(labels)]
    return Task(names), np.where(random.random(rows) < accuracy, truth, guesses), truth


@pytest.mark.parametrize("several", [False, True])
def test_two_swapped_labels_of_many_are_found(several):
    task, chosen, truth = answers(60, 1800, 0.6)
    chosen = np.array([0, 1, 2, 7, 4, 5, 6, 3, *range(8, 60)])[chosen]
    if several:
        task, chosen, truth = MultiLabelTask(task.labels), task.members(chosen), task.members(truth)
    with pytest.raises(ExportError, match=r"--labels l0,l1,l2,l7,l4,l5,l6,l3,l8,"):
        check_order(task, chosen, truth)


@pytest.mark.parametrize(("labels", "rows"), [(2, 10), (2, 200), (10, 100), (60, 180), (60, 1800)])
def test_noise_never_passes_for_another_order_and_a_weak_model_is_not_chance(labels, rows):
    for seed in range(20):
        check_order(*answers(labels, rows, 0, seed))
    check_better_than_chance(*answers(labels, rows, 0.35))


def test_a_model_that_always_gives_one_label_is_chance_however_often_that_is_right():
    task, truth = Task(["a", "b"]), np.array([0] * 900 + [1] * 100)
    for label in (0, 1):
        check_order(task, np.full(1000, label), truth)
        with pytest.raises(ExportError, match="no better than chance"):
            check_better_than_chance(task, np.full(1000, label), truth)


def test_a_custom_head_is_named_but_its_encoder_can_be_fine_tuned(folder):
    add_weights(folder, "cls.predictions.bias", "bert.embeddings.position_ids")
    load_classifier(folder)
    add_weights(folder, "lstm.weight_ih_l0")
    with pytest.raises(BundleError, match=r"the weights lstm\.weight_ih_l0, which BertForSeq"):
        load_classifier(folder)
    assert len(load_encoder(folder, ["no", "yes"], blocks=1).blocks) == 1


@pytest.mark.parametrize("load", [load_classifier, lambda folder: load_encoder(folder, "ab", 1)])
def test_relative_positions_are_refused_by_name(folder, load):
    configure(folder, position_embedding_type="relative_key")
    with pytest.raises(BundleError, match="its positions are relative_key"):
        load(folder)
    add_weights(folder, "bert.encoder.layer.0.attention.self.distance_embedding.weight")
    with pytest.raises(BundleError, match=r"layer\.0\.attention\.self\.distance_embedding"):
        load(folder)


def test_one_logit_gives_two_labels_by_its_sigmoid(tmp_path):
    folder = save_tiny_model(tmp_path / "model", labels=["food"], initializer_range=0.2)
    learn(folder, [[1.0 if row.label == "food" else -1.0] for row in ROWS])
    rows = [Example(row.text, "food" if row.label == "food" else "other") for row in ROWS]
    export(folder, save_rows(tmp_path / "dev.jsonl", rows), tmp_path / "out")
    texts = [row.text for row in ROWS[:6]]
    with Classifier.open(tmp_path / "out") as model:
        for text, expected in zip(texts, transformers_scores(folder, texts), strict=True):
            scores = expected | {"other": 1 - expected["food"]}
            assert model.classify(text).scores == pytest.approx(scores, abs=0.05)
    assert open_source(folder, ["no", "yes"]).task == Task(["no", "yes"])
    with pytest.raises(SettingsError, match="it has one logit, so name two labels"):
        open_source(folder, task_labels=lambda: ["no", "yes"])


def as_bin(folder, extra=None):
    weights = load_file(folder / "model.safetensors")
    torch.save(weights | (extra or {}), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    return weights


def test_bin_weights_load_and_are_not_trained_over(folder):
    weights = as_bin(folder)
    assert load_classifier(folder).model.classifier.weight.equal(weights["classifier.weight"])
    with pytest.raises(TrainingError, match="holds a model that train did not write"):
        RunFolder(folder)


def test_a_bin_file_runs_no_code(folder, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    as_bin(folder, {"extra": Touch()})
    with pytest.raises(BundleError, match="could run code"):
        load_classifier(folder)
    assert not (tmp_path / "ran").exists()


def test_the_hub_is_never_asked_to_convert_bin_weights(folder, monkeypatch):
    from transformers import modeling_utils

    def download(_, name, **options):
        return str(folder / name) if (folder / name).exists() else None

    as_bin(folder)
    asked = []
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.setattr(modeling_utils, "cached_file", download)
    monkeypatch.setattr(modeling_utils, "has_file", lambda *_, **options: False)
    monkeypatch.setattr(modeling_utils, "is_offline_mode", lambda: False)
    for name in ("auto_conversion", "Thread"):
        monkeypatch.setattr(modeling_utils, name, lambda *_, **options: asked.append(options))
    resolve = modeling_utils._get_resolved_checkpoint_files
    monkeypatch.setattr(
        modeling_utils,
        "_get_resolved_checkpoint_files",
        lambda **given: resolve(**given | {"pretrained_model_name_or_path": "example/tiny"}),
    )
    assert load_classifier(folder).labels == list(WORDS) and not asked


def test_a_chinese_albert_gets_the_tokenizer_of_its_vocab_file(tmp_path):
    folder = save_tiny_model(tmp_path, "albert", embedding_size=16)
    before = load_classifier(folder).tokenizer
    vocabulary = sorted(before.vocab, key=before.vocab.get)
    (folder / "vocab.txt").write_text("\n".join(vocabulary), encoding="utf-8")
    for path in folder.glob("tokenizer*"):
        path.unlink()
    assert load_classifier(folder).tokenizer("米饭").input_ids == before("米饭").input_ids
