"""What only version 3 stores: a gate on the final answer, a packed graph, a sample and a ledger."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from glyphgate.bundle.loading import Bundle
from glyphgate.classifier import Classifier
from glyphgate.review.ledger import Ledger
from glyphgate.review.queue import Queue
from glyphgate.settings import Settings

STORED = Path(__file__).parent / "v3"
ANSWERS = json.loads((STORED / "answers.json").read_bytes())


@pytest.mark.parametrize("kind", ["bundle", "pair"])
def test_a_gate_gives_the_same_verdicts(kind):
    with Classifier.open(STORED / kind, Settings(device="cpu")) as classifier:
        for then in ANSWERS[kind]:
            now = classifier.classify(then["text"])
            for field in "label", "escalated", "review_reason", "confidence":
                assert getattr(now, field) == pytest.approx(then[field], abs=0.03)


def test_a_lexicon_reads_as_the_gate_was_fitted_with_it():
    bundle = Bundle.open(STORED / "bundle")
    assert bundle.lexicon.digest == bundle.gate.lexicon and bundle.gate.promised_error == 0.03


def test_a_journal_gives_the_same_queue_and_its_ledger_the_same_standing(tmp_path):
    journal = shutil.copytree(STORED / "journal", tmp_path / "journal")
    items = list(Queue([journal], None))
    receipts = [receipt for item in items for receipt in item.audits]
    bundle = Bundle.open(STORED / "bundle")
    assert bundle.fit_id == "8440c2a1f4fc4980"
    with closing(Ledger(journal / "ledger.sqlite")) as ledger:
        assert ledger.gates()[bundle.version].threshold == 2
        ledger.add_versions({("topics", bundle.version): bundle.fit_id})
        queued, others = (ledger.audits(bundle.fit_id, queued) for queued in (True, False))
        assert len(receipts) == 30 and all(map(ledger.has_audit, receipts))
        assert (queued.checked.sum(), queued.wrong.sum(), len(others.wrong)) == (29, 14, 0)
        assert {fit: gate.threshold for fit, gate in ledger.gates().items()} == {bundle.fit_id: 2}
    assert [item.is_dev for item in items] == [True] * 31
    assert sum(bool(item.labels) for item in items) == 30
