"""Each folder holds what a release wrote, and the answers that it gave. They never change."""

import json
from pathlib import Path

import pytest

from glyphgate.classifier import Classifier
from glyphgate.settings import Settings
from tests.support.models import topic_rows

VERSIONS = sorted(Path(__file__).parent.glob("v[0-9]*"))
INT8_TOLERANCE = 0.03  # the self-test's, since processors round differently
pytestmark = pytest.mark.parametrize("stored", VERSIONS, ids=lambda folder: folder.name)


def check(stored, model, name, fields):
    with Classifier.open(model, Settings(device="cpu")) as classifier:
        for then in json.loads((stored / "answers.json").read_bytes())[name]:
            now = classifier.classify(then["text"])
            for field in fields:
                assert getattr(now, field) == pytest.approx(then[field], abs=INT8_TOLERANCE)


@pytest.mark.parametrize("name", ["bundle", "example"])
def test_a_bundle_with_its_rules_and_lexicon_gives_the_same_answers(stored, name):
    model = stored / "bundle" if name == "bundle" else None
    check(stored, model, name, ["label", "source", "rule_id", "scores", "reliability"])


@pytest.mark.parametrize("source", ["run", "bundle"])
def test_a_checkpoint_or_bundle_exports_again_to_the_same_model(stored, source, tmp_path):
    from glyphgate_export.exporting.exporter import ExportOptions, export_bundle
    from glyphgate_export.exporting.sources import load_source

    checkpoint = load_source(stored / source)
    export_bundle(checkpoint, topic_rows(60, seed=1), tmp_path / "new", ExportOptions("topics"))
    check(stored, tmp_path / "new", "bundle", ["scores"])
