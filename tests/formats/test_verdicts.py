"""Whom each stored bundle sends to review. Version 3's file covers every earlier bundle too."""

import json
from pathlib import Path

import pytest

from glyphgate.classifier import Classifier
from glyphgate.settings import Settings

STORED = Path(__file__).parent
VERDICTS = json.loads((STORED / "v3" / "verdicts.json").read_bytes()) | {
    "v4/bundle": json.loads((STORED / "v4" / "answers.json").read_bytes())["bundle"]
}


@pytest.mark.parametrize("bundle", VERDICTS)
def test_a_bundle_accepts_and_holds_back_the_same_texts(bundle):
    with Classifier.open(STORED / bundle, Settings(device="cpu")) as classifier:
        for then in VERDICTS[bundle]:
            now = classifier.classify(then["text"])
            for field in then.keys() - {"text"}:
                assert getattr(now, field) == pytest.approx(then[field], abs=0.03), then


def test_version_4_has_every_rung_and_the_rules_that_it_was_fitted_with():
    with Classifier.open(STORED / "v4" / "bundle", Settings(device="cpu")) as classifier:
        gate = classifier.bundle.manifest.gate
        assert list(gate.rungs) == ["lexicon", "model", "expert"] and gate.rules.ids == ("easy",)
        assert classifier.stated == gate and gate.promised_error == 0.1
