"""What only version 2 stores: an expert, several labels, a journal and its receipts."""

import json
from pathlib import Path

import pytest

from glyphgate.classifier import Classifier
from glyphgate.review.queue import Queue
from glyphgate.review.receipt import Receipt, checksum
from glyphgate.settings import Settings

STORED = Path(__file__).parent / "v2"
ANSWERS = json.loads((STORED / "answers.json").read_bytes())


@pytest.mark.parametrize("kind", ["pair", "several"])
def test_a_bundle_gives_the_same_answers(kind):
    with Classifier.open(STORED / kind, Settings(device="cpu")) as classifier:
        for then in ANSWERS[kind]:
            now = classifier.classify(then["text"])
            assert (sorted(now.labels), now.escalated) == (then["labels"], then["escalated"])
            assert now.scores == pytest.approx(then["scores"], abs=0.03)


def test_a_journal_gives_the_same_queue_and_its_receipts_still_read():
    *waiting, told = items = list(Queue([STORED / "journal"], None))
    assert {item.latest.text for item in items} == {one["text"] for one in ANSWERS["bundle"]}
    assert told.labels == ["sport"] and not any(item.labels for item in waiting)
    assert told.audits == [told.latest.receipt] and not any(item.is_dev for item in items)
    receipt = Receipt.read(told.latest.receipt)
    assert (receipt.audit, receipt.model, receipt.label) == (
        True,
        *map(checksum, ["topics", "sport"]),
    )
