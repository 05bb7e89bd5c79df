"""Each folder holds what a release wrote, and the answers that it gave. They never change."""

import json
from pathlib import Path

import pytest

from glyphgate.bundle.fingerprints import FINGERPRINTS_FILE, count_seen, read_fingerprints
from glyphgate.classifier import Classifier
from glyphgate.errors import BundleError
from glyphgate.settings import Settings
from tests.support.models import topic_rows

VERSIONS = sorted(run.parent for run in Path(__file__).parent.glob("v[0-9]*/run"))
INT8_TOLERANCE = 0.03  # the self-test's, since processors round differently
pytestmark = pytest.mark.parametrize("stored", VERSIONS, ids=lambda folder: folder.name)


def check(stored, model, fields, early_exit=True):
    with Classifier.open(model, Settings(device="cpu", early_exit=early_exit)) as classifier:
        for then in json.loads((stored / "answers.json").read_bytes())["bundle"]:
            now = classifier.classify(then["text"])
            for field in fields:
                assert getattr(now, field) == pytest.approx(then[field], abs=INT8_TOLERANCE)


def test_a_bundle_with_its_rules_and_lexicon_gives_the_same_answers(stored):
    check(stored, stored / "bundle", ["label", "source", "rule_id", "scores", "reliability"])


@pytest.mark.parametrize("source", ["run", "bundle"])
def test_a_checkpoint_or_bundle_exports_again_to_the_same_model(stored, source, tmp_path):
    from glyphgate_export.exporting.exporter import ExportOptions, export_bundle
    from glyphgate_export.exporting.sources import load_source

    checkpoint = load_source(stored / source)
    export_bundle(checkpoint, topic_rows(60, seed=1), tmp_path / "new", ExportOptions("topics"))
    check(stored, tmp_path / "new", ["scores"], early_exit=False)
    for weights in (stored / "bundle").glob("*.safetensors"):
        assert (tmp_path / "new" / weights.name).read_bytes() == weights.read_bytes()


@pytest.mark.parametrize("source", ["run", "bundle"])
def test_training_starts_from_a_checkpoint_or_bundle_as_it_is(stored, source, tmp_path):
    from glyphgate_export.exporting.sources import load_source
    from tests.training.runs import make_trainer, trained

    start = load_source(stored / source)
    after = trained(make_trainer(tmp_path, init=start, learning_rate=1e-9)).encoder.state_dict()
    for name, weights in start.encoder.state_dict().items():
        assert after[name][: len(weights)].allclose(weights, atol=1e-5)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_training_folder_still_knows_its_rows(stored, line_end, tmp_path):
    text = (stored / "run" / FINGERPRINTS_FILE).read_text()
    (tmp_path / FINGERPRINTS_FILE).write_text(text, newline=line_end)
    assert count_seen(read_fingerprints(tmp_path), ["米饭面条", "饺子"]) == 1


def test_fingerprints_from_a_later_release_are_refused(stored, tmp_path):
    _, rest = (stored / "run" / FINGERPRINTS_FILE).read_text().split("\n", 1)
    (tmp_path / FINGERPRINTS_FILE).write_text(f"glyphgate fingerprints 999\n{rest}")
    with pytest.raises(BundleError, match="later release"):
        read_fingerprints(tmp_path)
