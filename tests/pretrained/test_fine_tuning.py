import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

from glyphgate.bundle.fingerprints import fingerprint, read_fingerprints
from glyphgate.cli.main import app
from glyphgate.errors import BundleError, GlyphgateError
from glyphgate.files import Example, read_examples
from glyphgate_export.pretrained.loading import load_classifier
from glyphgate_export.pretrained.trainee import PretrainedTrainee
from glyphgate_export.training import kept
from glyphgate_export.training.data.corpus import Corpus, write_examples
from glyphgate_export.training.folder import RunFolder
from glyphgate_export.training.options import TrainingOptions
from glyphgate_export.training.progress import Display
from glyphgate_export.training.record import read_record
from glyphgate_export.training.trainer import Trainer
from tests.support.pretrained import save_tiny_model
from tests.training.runs import TOPICS, interrupt, make_trainer

OTHER_KINDS = ["electra", "xlm-roberta", "distilbert", "albert"]
QUICK = {"epochs": 5, "learning_rate": 5e-3}


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("start"), labels=None, num_hidden_layers=3)


def tuner(folder, start, corpus=TOPICS, **options):
    chosen = TrainingOptions(device="cpu", mixed_precision=False, **options)
    trainee = PretrainedTrainee(corpus, chosen, str(start))
    return Trainer(trainee, corpus, RunFolder(folder), Display())


def accuracy_in_transformers(folder, rows):
    found = load_classifier(folder)
    inputs = found.tokenizer([row.text for row in rows], padding=True, return_tensors="pt")
    chosen = found.model(**inputs).logits.argmax(-1).tolist()
    return np.mean([found.labels[at] == row.label for at, row in zip(chosen, rows, strict=True)])


def changed(start, folder):
    before, after = (load_file(path / "model.safetensors") for path in (start, folder))
    return {name for name, value in before.items() if not value.equal(after[f"bert.{name}"])}


@pytest.mark.parametrize("options", [QUICK, {"tune_blocks": 0}], ids=["tuned", "frozen"])
@pytest.mark.parametrize(
    "kind", ["bert", *(pytest.param(k, marks=pytest.mark.long) for k in OTHER_KINDS)]
)
def test_transformers_loads_the_result_and_finds_the_accuracy_that_training_did(
    tmp_path, kind, options
):
    start = save_tiny_model(tmp_path / "start", kind, labels=None)
    [accuracy] = tuner(tmp_path / "run", start, **options).run()["dev_accuracy"].values()
    assert accuracy > 0.7
    assert accuracy_in_transformers(tmp_path / "run", TOPICS.dev) == pytest.approx(accuracy)


@pytest.mark.parametrize(
    ("options", "layers"),
    [
        ({"tune_blocks": 0}, {"pooler"}),
        ({"tune_blocks": 1, "steps": 2}, {"pooler", "2"}),
        ({"tune_blocks": 3, "steps": 2}, {"pooler", "0", "1", "2", "embeddings"}),
    ],
)
def test_only_the_chosen_layers_learn(tmp_path, start, options, layers):
    tuner(tmp_path, start, **options).run()
    names = changed(start, tmp_path)
    assert {name.removeprefix("encoder.layer.").split(".")[0] for name in names} == layers


def test_the_command_writes_the_files_of_a_training_folder_and_passes_them_on(tmp_path, start):
    def train(rows, source, out, *flags):
        write_examples(data := tmp_path / "rows.jsonl", rows)
        arguments = ["train", data, "--from", source, "--out", tmp_path / out, *flags]
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return tmp_path / out

    first = train(TOPICS.train, start, "first", "--blocks", 2, "--steps", 2)
    assert load_classifier(first).model.config.num_hidden_layers == 2
    assert json.loads((first / "training.json").read_bytes())["format_version"] == 1
    assert read_record(first)["from"] == str(start)
    assert "足球" in (first / "lexicon.tsv").read_text(encoding="utf-8")
    held = read_examples([first / "held-out.jsonl"])
    assert read_fingerprints(first) == {
        fingerprint(row.text) for row in set(TOPICS.train) - set(held)
    }
    second = train(TOPICS.dev, first, "second", "--steps", 1)
    assert read_fingerprints(first) < read_fingerprints(second)
    before, after = (
        load_file(f / "model.safetensors")["classifier.weight"] for f in (first, second)
    )
    assert torch.allclose(before, after, atol=1e-3)  # the labels are the same, so the head stays


def test_a_run_that_is_killed_ends_as_if_it_had_not_been(tmp_path, start, capsys):
    interrupt(tuner(tmp_path / "killed", start, epochs=2), at=9)
    for name in ("killed", "whole"):
        tuner(tmp_path / name, start, epochs=2).run()
    assert "Resuming after step 6" in capsys.readouterr().err
    killed, whole = (tmp_path / name / "model.safetensors" for name in ("killed", "whole"))
    assert killed.read_bytes() == whole.read_bytes()


def test_a_frozen_run_that_is_killed_does_not_read_its_rows_again(tmp_path, start, capsys):
    def stop(*_):
        if next(calls) == kept.CHUNK // 16:
            raise KeyboardInterrupt

    trainer, calls = tuner(tmp_path, start, tune_blocks=0), iter(range(99))
    trainer.network.register_forward_hook(stop)
    with pytest.raises(KeyboardInterrupt):
        trainer.run()
    assert tuner(tmp_path, start, tune_blocks=0).run()["dev_accuracy"]["3"] > 0.7
    assert f"Reusing the results for {kept.CHUNK} texts" in capsys.readouterr().err


@pytest.mark.parametrize("options", [QUICK, {"tune_blocks": 0}], ids=["tuned", "frozen"])
@pytest.mark.parametrize(("weights", "expected"), [({}, "common"), ({"rare": 12}, "rare")])
def test_class_weights_decide_a_text_that_both_labels_claim(
    tmp_path, start, options, weights, expected
):
    rows = [Example("米饭", "rare")] * 4 + [Example("米饭", "common")] * 12
    corpus = Corpus([*rows, *[Example("足球", "common")] * 16], [Example("米饭", expected)])
    assert tuner(tmp_path, start, corpus, class_weights=weights, **options).run()["dev_accuracy"][
        "3"
    ]


def test_on_a_cpu_many_rows_end_early_unless_epochs_are_given(tmp_path, start):
    corpus = Corpus([Example(row.text * 9, row.label) for row in TOPICS.train] * 12, TOPICS.dev)
    assert len(tuner(tmp_path, start, corpus).batches) < 100
    assert len(tuner(tmp_path, start, corpus, epochs=2).batches) == 144


def test_one_kind_of_model_replaces_the_other_whole(tmp_path, start):
    def names():
        return {path.name for path in tmp_path.iterdir()}

    make_trainer(tmp_path).run()
    ours = names()
    tuner(tmp_path, start, steps=1).run()
    assert ours - names() == {"best.safetensors"}
    make_trainer(tmp_path).run()
    assert names() == ours


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"preset": "tiny"}, "--preset is for our own encoder"),
        ({"encoder": {"positions": "rope"}}, "--positions is for our own encoder"),
        ({"encoder": {"max_length": 65}}, "--max-length: give 8 to 64"),
        ({"tune_blocks": 4}, "--tune-blocks: give at most 3"),
    ],
)
def test_what_the_model_cannot_do_is_refused_by_its_flag(tmp_path, start, options, cause):
    with pytest.raises(GlyphgateError, match=cause):
        tuner(tmp_path, start, **options)


def test_a_users_own_model_is_not_trained_over(tmp_path, start):
    with pytest.raises(GlyphgateError, match="a model that train did not write"):
        RunFolder(shutil.copytree(start, tmp_path / "mine"))


@pytest.mark.parametrize(
    ("text", "cause"), [('{"format_version": 2}', "later"), ("[", "delete it")]
)
def test_a_record_that_cannot_be_read_is_refused(tmp_path, text, cause):
    (tmp_path / "training.json").write_text(text)
    with pytest.raises(BundleError, match=cause):
        read_record(tmp_path)
