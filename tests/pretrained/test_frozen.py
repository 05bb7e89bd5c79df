"""A frozen encoder under a kernel head."""

import json

import numpy as np
import pytest

from glyphgate.bundle.task import Task
from glyphgate.classifier import Classifier
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.text.normalize import LATEST, TextBatch
from glyphgate_export.calibration.lexicon import learn_entries
from glyphgate_export.exporting.model_files import write_manifest, write_model
from glyphgate_export.graphs.kernel_head import Pool
from glyphgate_export.pretrained import kernel_head
from glyphgate_export.pretrained.characters import CharacterVectors
from glyphgate_export.pretrained.features import pools_for, read_features
from glyphgate_export.pretrained.kernel_head import solve_head
from glyphgate_export.pretrained.loading import load_encoder
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.options import TrainingOptions
from glyphgate_export.training.progress import Display
from glyphgate_export.training.start import primed_model
from tests.support.models import WORDS, topic_rows
from tests.support.pretrained import save_tiny_model


def clusters(labels, rows, noise, seed=0):
    random, truth = np.random.default_rng(seed), np.arange(rows) % labels
    centres = np.random.default_rng(1).normal(size=(20, 40))
    return (centres[truth] + noise * random.normal(size=(rows, 40))).astype(np.float32), truth


def test_a_left_out_score_is_what_solving_without_the_group_gives():
    features, truth = clusters(3, 60, 2)
    kernel, wanted = np.exp(features @ features.T / 200).astype(float), np.eye(3)[truth]
    groups = np.minimum(np.arange(60), 55)
    found = kernel_head._Ridge(kernel.copy(), wanted, 0.3).left_out(groups)
    for own in groups == 0, groups == 55:
        weights = kernel_head._Ridge(kernel[~own][:, ~own], wanted[~own], 0.3).weights
        assert np.allclose(found[own], kernel[own][:, ~own] @ weights)


def test_copies_do_not_vouch_for_each_other():
    features, truth = clusters(2, 100, 1000)
    copies, task = np.tile(np.arange(100), 3), Task("ab")
    alone, together = (
        (solve_head(features[copies], truth[copies], groups, task).left_out.argmax(1))
        for groups in (np.arange(300), copies)
    )
    assert (alone == truth[copies]).all() and (together == truth[copies]).mean() < 0.65


def test_a_head_is_unsure_of_a_label_that_it_never_saw():
    features, truth = clusters(8, 400, 1)
    old, task = truth < 7, Task("abcdefg")
    solved = solve_head(features[old], truth[old], np.arange(350), task)
    new = solved.head.probabilities(solved.head.scores(features[~old])).max(1)
    assert new.max() < np.quantile(solved.left_out.max(1), 0.1)
    assert solved.label_left_out.max(1).mean() < 0.5
    assert not solve_head(features[old], truth[old], np.arange(350), task, False).head.novelty


@pytest.mark.parametrize(
    ("config", "mode"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_max_tokens": False}, "cls"),
        ({"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}, "mean"),
        ({"pooling_mode": "max"}, "max"),
    ],
)
def test_a_sentence_transformers_folder_keeps_its_pooling(tmp_path, config, mode):
    pytest.importorskip("transformers")
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps(config))
    modules = [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]
    (tmp_path / "modules.json").write_text(json.dumps(modules))
    assert pools_for(tmp_path, 4)[:3] == [Pool(0, "mean"), Pool(2, "mean"), Pool(4, mode)]


@pytest.mark.parametrize(
    ("kind", "last", "several"),
    [
        pytest.param("bert", "cls", False, marks=pytest.mark.long),
        pytest.param("xlm-roberta", "mean", True, marks=pytest.mark.slow),
        pytest.param("electra", "max", False, marks=pytest.mark.slow),
        pytest.param("distilbert", "mean", False, marks=pytest.mark.slow),
        pytest.param("albert", "cls", False, marks=pytest.mark.slow),
    ],
)
def test_every_graph_gives_the_heads_answers(tmp_path, monkeypatch, kind, last, several):
    start = save_tiny_model(tmp_path / "start", kind, labels=())
    from glyphgate_export.pretrained.source import PretrainedSource

    monkeypatch.setattr(kernel_head, "_FEWEST_LABELS", 3)
    monkeypatch.setattr(kernel_head, "_LEAST_KEPT", 0)
    rows, task = topic_rows(90), Task.of(list(WORDS), several)
    texts, loaded = [row.text for row in rows], load_encoder(start, task.labels)
    pools = [Pool(0, "mean"), Pool(1, "mean"), Pool(2, last)]
    features = read_features(loaded, pools, texts, tmp_path / "kept", Display())
    truth = task.truth([row.labels for row in rows[:60]], str)
    head = solve_head(features[:60], truth, np.arange(60), task).head
    assert bool(head.novelty) != several
    (out := tmp_path / "bundle").mkdir()
    source = PretrainedSource(loaded, task, {}, head, pools)
    manifest = write_model(source, texts, out, "frozen", "mean", print).bundle.manifest
    assert bool(manifest.packed) == (last != "max")
    write_manifest(out, manifest)
    with Classifier.open(out) as classifier:
        served = classifier.read(texts[60:]).checked().probabilities
    assert np.abs(served - head.probabilities(head.scores(features[60:]))).mean() < 0.02


def test_a_character_that_no_row_has_takes_after_those_like_it():
    rows, task = topic_rows(60), Task(list(WORDS))
    characters = "".join(WORDS.values())
    kinds = [at for at, words in enumerate(WORDS.values()) for _ in words]
    known = CharacterVectors(characters + "粥跑雹", np.eye(3, dtype=np.float32)[[*kinds, 0, 1, 2]])
    lexicon = Lexicon(learn_entries(rows, task, LATEST, known), task)
    assert lexicon.find(TextBatch(list("粥跑雹"), LATEST).points).scores.argmax(1).tolist() == [
        0,
        1,
        2,
    ]
    model = primed_model(Corpus(rows, []), TrainingOptions(preset="tiny"), known)
    unseen, seen = model.encoder.embedding.characters.weight[model.vocabulary.encode_text("粥米")]
    assert unseen[:3].equal(seen[:3])
