"""The self-test from text: what stops a bundle from opening, and what must not."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from glyphgate.backends.onnx_backend import OnnxBackend
from glyphgate.backends.selftest import self_test
from glyphgate.bundle.loading import Bundle
from glyphgate.classifier import Classifier
from glyphgate.errors import BundleError, DeviceError
from glyphgate.gate.lexicon import lexicon
from glyphgate.gate.scorers import Scorer
from glyphgate.gate.vetoes import Vetoes
from glyphgate.pipeline.selftest import check_texts, gate_checksum
from glyphgate.settings import Settings
from glyphgate.text.normalize import TextBatch
from glyphgate.text.subwords import Subwords
from glyphgate.text.vocabulary import Vocabulary
from glyphgate_export.exporting.helpers import copy_as_expert
from glyphgate_export.exporting.probing import with_text_probes
from tests.support.pretrained import STORED

CPU = Settings(device="cpu")


def spoil(monkeypatch, owner, method, change):
    """From now on, `change` alters what the method returns, in place."""
    sound = getattr(owner, method)

    def faulty(*arguments):
        change(result := sound(*arguments))
        return result

    monkeypatch.setattr(owner, method, faulty)


def shift_ids(tokens):
    tokens.ids.values[-1] += 1


@pytest.fixture(scope="module")
def example(classifier):
    return with_text_probes(classifier.bundle)


def test_the_stored_answers_are_those_that_are_served(classifier, example):
    for probe in example.manifest.text_probes.texts[:3]:
        assert set(probe.answers) == set(example.gate.rungs)
        served = classifier.explain(probe.text).prediction
        assert served.confidence == pytest.approx(probe.answers["model"].confidence, abs=0.03)


@pytest.mark.parametrize(
    ("owner", "method", "change", "step"),
    [
        (Vocabulary, "tokenize", shift_ids, "the tokenizer"),
        (lexicon.Lexicon, "find", lambda found: found.scores.__imul__(0.99), "the lexicon"),
        (lexicon.Lexicon, "find", lambda found: found.familiarity.fill(0), "the lexicon"),
        (Scorer, "confidence", lambda own: own.fill(np.nan), "the gate"),
        (Vetoes, "readable", lambda own: own.fill(True), "the gate"),
    ],
)
def test_a_step_that_goes_wrong_is_named(example, monkeypatch, owner, method, change, step):
    spoil(monkeypatch, owner, method, change)
    with pytest.raises(BundleError, match=f"the self-test failed: .*{step}"):
        check_texts(example)


def test_a_wrong_normalization_is_named(example, monkeypatch):
    sound = TextBatch.__init__

    def faulty(self, texts, normalization):
        sound(self, [text.replace("這", "那") for text in texts], normalization)

    monkeypatch.setattr(TextBatch, "__init__", faulty)
    with pytest.raises(BundleError, match="failed: normalization"):
        check_texts(example)


def test_a_model_that_is_wrong_only_on_real_text_fails(classifier, example, monkeypatch):
    bundle, backend = example, classifier.runner.backend
    sound, ids = backend.run, bundle.manifest.text_probes.texts[0].ids

    def faulty(windows, **options):
        found = sound(windows, **options)
        is_the_text = windows.values.tolist()[-len(ids) :] == ids
        return found._replace(probabilities=1 - found.probabilities) if is_the_text else found

    monkeypatch.setattr(backend, "run", faulty)
    with pytest.raises(DeviceError, match="is off by"):
        self_test(backend, bundle, "cpu")


def test_an_earlier_releases_expert_gains_texts_that_guard_its_tokenizer(tmp_path, monkeypatch):
    copy_as_expert(Bundle.open(STORED / "bundle"), tmp_path / "expert", pytest.fail)
    Classifier.open(tmp_path / "expert", CPU).close()
    spoil(monkeypatch, Subwords, "tokenize", shift_ids)
    with pytest.raises(BundleError, match="the tokenizer"):
        Classifier.open(tmp_path / "expert", CPU)


def test_a_pairs_expert_is_checked_too(pair_bundle, tmp_path, monkeypatch):
    monkeypatch.setattr("glyphgate.classifier.check_texts", lambda bundle: None)
    spoil(monkeypatch, Vocabulary, "tokenize", shift_ids)
    with pytest.raises(BundleError, match="expert: the self-test failed"):
        Classifier.open(pair_bundle, CPU)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_every_precision_passes(learnt_bundle, precision):
    bundle, settings = Bundle.open(learnt_bundle), Settings(device="cpu", early_exit=False)
    assert self_test(OnnxBackend.open(bundle, "cpu", settings, precision), bundle, "cpu") < 0.005


@pytest.mark.parametrize("gate", ["calibrated", "attention", "off"])
def test_edits_and_settings_that_change_the_answers_stop_nothing(learnt_bundle, tmp_path, gate):
    folder = shutil.copytree(learnt_bundle, tmp_path / "bundle")
    rules = "rules:\n  - {id: mine, label: sport, any: [退款], always: true}\n"
    (folder / "rules.yaml").write_text(rules, encoding="utf-8")
    with Classifier.open(folder, Settings(device="cpu", gate=gate)) as model:
        first, second, *_ = (probe.text for probe in model.bundle.manifest.text_probes.texts)
        assert model.classify(second).rule_id == "mine"
    with (folder / "lexicon.tsv").open("a", encoding="utf-8") as file:
        file.write("服务\tweather\t50\n")
    with Classifier.open(folder, Settings(device="cpu", gate=gate)) as model:
        assert "服务" in [found.text for found in model.explain(first).matches]


@pytest.mark.long
@pytest.mark.parametrize(
    "command", [["serve", "--host=127.0.0.1", "--port=0", "--metrics-port=0"], ["doctor"]]
)
def test_the_server_and_the_doctor_exit_on_such_a_fault(learnt_bundle, command):
    program = (
        "from glyphgate.gate.scorers import Scorer; sound = Scorer.blended; "
        "Scorer.blended = lambda *given: sound(*given) * 0.9; import glyphgate.__main__"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, *command, "--device=cpu", "--model", learnt_bundle],
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 1 and "the lexicon or the gate" in done.stdout + done.stderr


def test_the_example_stores_answers_for_its_own_gate(classifier):
    stored = classifier.bundle.manifest.text_probes
    assert stored.answered_with == gate_checksum(classifier.bundle)
