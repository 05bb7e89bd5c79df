"""A journal of format 3 and a ledger of schema 2, from a server of the bundle in v3."""

import json
import shutil
from contextlib import closing
from pathlib import Path

from glyphgate.bundle.loading import Bundle
from glyphgate.review.clock import DAY
from glyphgate.review.judge import Judge
from glyphgate.review.ledger import Ledger
from glyphgate.review.queue import Queue
from glyphgate.review.receipt import Receipt, checksum, set_checksum
from glyphgate.review.segments import expire

STORED = Path(__file__).parent / "v4"


def test_a_journal_gives_the_same_queue_with_its_callers_ids():
    items = {item.ids[0]: item for item in Queue([STORED / "journal"], None)}
    assert len(items) == 25 and all(item.labels and item.audits for item in items.values())
    assert (items["T-3"].latest.text, items["T-3"].labels) == ("hello", ["refund"])


def test_a_journals_clock_still_doubts_a_leap(tmp_path):
    journal = shutil.copytree(STORED / "journal", tmp_path / "journal")
    then = json.loads((journal / ".clock.json").read_bytes())["now"]
    expire(journal, DAY, then + 36500 * DAY, 0)
    assert len(list(journal.glob("*.jsonl"))) == 1


def test_a_ledger_keeps_its_reopening_its_breach_and_its_verdicts(tmp_path):
    fit = Bundle.open(STORED.with_name("v3") / "bundle").fit_id
    with closing(Ledger(Path(shutil.copy(STORED / "ledger.sqlite", tmp_path)))) as ledger:
        gate = ledger.gates()[fit]
        assert (gate.threshold, gate.reopened_after, len(ledger.mends(fit))) == (2, 12, 1)
        errors = Judge(ledger, 0).judge(fit, {None: 0.03}, gate)
        counts = {rule: (found.error.count, found.error.of) for rule, found in errors.items()}
        assert counts == {"": (11, 12), "greeting": (1, 1)} and ledger.gates()[fit] == gate
        assert ledger.new_labels() == {"topics": {"refund": 1}}


def test_the_receipt_of_a_branchs_audit_is_read_as_it_was_written():
    receipt = Receipt.read("AgL0nUZUMskjBqxLdJhFIR4UMD6J0123456789abcdef")
    assert receipt.audit and receipt.audits_branch and receipt.label == checksum("物流")
    assert receipt.labels == set_checksum(["物流##太慢"])
