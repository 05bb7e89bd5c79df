import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import load_file, save_file

from glyphgate.bundle.fingerprints import fingerprint, write_fingerprints
from glyphgate.bundle.loading import Bundle
from glyphgate.classifier import Classifier
from glyphgate.errors import ExportError, GlyphgateError
from glyphgate.gate.lexicon.lexicon_file import format_entries
from glyphgate.text.normalize import LATEST, TextBatch
from glyphgate.text.tokenizer import padded
from glyphgate_export.cli.export import export
from glyphgate_export.exporting.sources import load_source
from glyphgate_export.graphs.twin import open_twin
from glyphgate_export.training.record import write_record
from tests.support.models import WORDS, topic_rows
from tests.support.packed import assert_agrees, random_windows
from tests.support.pretrained import STORED, save_tiny_model, transformers_scores

# Our own normalization would change the last three.
TEXTS = ["雨", "今天我们跑步游泳" * 4, "Hello helloworld，米饭。", "ＡＢ 足\n球\u200b😀", "\ue000"]
KINDS = {
    "bert": {},
    "xlm-roberta": {},
    "electra": {"embedding_size": 16, "num_hidden_layers": 1},
    "distilbert": {},
    "albert": {"embedding_size": 16, "num_hidden_layers": 4, "num_hidden_groups": 2},
    "ernie": {"use_task_id": True, "hidden_act": "relu", "num_hidden_layers": 1},
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("bert"), num_hidden_layers=1)


def configured(saved, folder, **changes):
    shutil.copytree(saved, folder)
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps(config | changes))
    return folder


@pytest.mark.parametrize(
    "kind", [k if k == "bert" else pytest.param(k, marks=pytest.mark.long) for k in KINDS]
)
def test_each_architecture_gives_transformers_scores_alone_and_in_a_batch(kind, dev, tmp_path):
    source, out = save_tiny_model(tmp_path / kind, kind, **KINDS[kind]), tmp_path / "bundle"
    export(source, dev, out)
    expected = transformers_scores(source, TEXTS)
    with Classifier.open(out) as model:
        together = model.classify_many(TEXTS)
        for text, answer, scores in zip(TEXTS, together, expected, strict=True):
            assert answer.scores == pytest.approx(scores, abs=0.01)
            assert model.classify(text).scores == pytest.approx(answer.scores, abs=1e-6)
        bundle, tokenizer = model.bundle, model.bundle.tokenizer
    assert_agrees(open_twin(bundle), bundle, random_windows(bundle, [1, 64, 9]))
    windows = tokenizer.specials.frame(tokenizer.tokenize(TextBatch(TEXTS, LATEST)).ids)
    ids, lengths = padded(windows)
    plain = onnxruntime.InferenceSession(out / "model.fp32.onnx", None, ["CPUExecutionProvider"])
    [found] = plain.run(None, {"ids": ids, "lengths": lengths})
    np.testing.assert_allclose(
        found, [[one[name] for name in WORDS] for one in expected], atol=1e-5
    )
    stored = [name for file in out.glob("*.safetensors") for name in load_file(file)]
    assert len(stored) == len(set(stored))


def test_weights_of_equal_value_do_not_cost_the_packed_graph(saved, dev, tmp_path):
    file = configured(saved, tmp_path / "model") / "model.safetensors"
    weights = {name: abs(value) * ("bias" not in name) for name, value in load_file(file).items()}
    save_file(weights, file, {"format": "pt"})
    export(file.parent, dev, tmp_path / "out")
    assert Bundle.open(tmp_path / "out").manifest.packed


def test_a_model_on_the_hub_is_named_and_takes_labels_and_a_shorter_window(
    saved, dev, tmp_path, monkeypatch
):
    cached, commit = tmp_path / "hub/models--example--tiny", "0" * 40
    unnamed = {str(index): f"LABEL_{index}" for index in range(3)}
    configured(saved, cached / "snapshots" / commit, id2label=unnamed, label2id=None)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    name = Path("example/tiny")
    export(name, dev, tmp_path / "out", labels="weather, food, sport", max_length=16)
    bundle = Bundle.open(tmp_path / "out")
    assert bundle.manifest.labels == ["weather", "food", "sport"]
    assert (bundle.manifest.windows.length, len(bundle.lexicon)) == (16, 0)


def test_what_train_leaves_beside_the_model_is_picked_up(saved, dev, tmp_path, capsys):
    run = configured(saved, tmp_path / "run")
    lexicon = format_entries([], list(WORDS), LATEST) + "米饭\tfood\t1\n"
    (run / "lexicon.tsv").write_text(lexicon, encoding="utf-8")
    write_record(run, {"from": "example/tiny"})
    write_fingerprints(run, {fingerprint(row.text) for row in topic_rows(7)})
    export(run, dev, tmp_path / "out")
    assert len(Bundle.open(tmp_path / "out").lexicon) == 1
    assert "fine-tuned from example/tiny" in (tmp_path / "out/MODEL_CARD.md").read_text()
    assert "7 of the 30" in capsys.readouterr().err


def test_a_bundle_is_fitted_again_in_place_without_transformers(dev, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    out = shutil.copytree(STORED / "bundle", tmp_path / "out")
    before = Bundle.open(out).manifest
    export(out, dev, out, target_error=["0.2"])
    with Classifier.open(out) as model:
        after = model.bundle.manifest
    assert before.checksums.items() < after.checksums.items() and after.packed
    assert after.pretrained == before.pretrained
    assert (after.name, after.gate.target_error) == ("subwords", 0.2)
    with pytest.raises(GlyphgateError, match="it holds a pretrained model"):
        load_source(out)


@pytest.mark.parametrize(
    ("config", "flags", "cause"),
    [
        ({"model_type": "gpt2"}, {}, "the architecture gpt2 is not supported"),
        ({"problem_type": "regression"}, {}, "its task is regression"),
        ({"architectures": ["BertForTokenClassification"]}, {}, "it is a BertForTokenClass"),
        ({}, {"labels": "food,sport"}, "give 3 different names.*food, sport, weather"),
        ({}, {"labels": "food,food,sport"}, "give 3 different names"),
        ({}, {"max_length": 65}, "give 8 to 64"),
    ],
)
def test_a_refusal_names_the_cause_and_leaves_no_bundle(saved, dev, tmp_path, config, flags, cause):
    with pytest.raises(GlyphgateError, match=cause):
        export(configured(saved, tmp_path / "model", **config), dev, tmp_path / "out", **flags)
    assert not (tmp_path / "out").exists()


def test_a_model_that_the_graph_would_run_differently_is_refused(saved, dev, tmp_path):
    with pytest.raises(ExportError, match="disagrees with transformers"):
        export(configured(saved, tmp_path / "causal", is_decoder=True), dev, tmp_path / "out")
