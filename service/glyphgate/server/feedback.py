"""What a front end tells the auditor: the audits that it draws, and the feedback that it gets."""

import time
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from glyphgate.errors import InvalidInput, UnknownModel
from glyphgate.files.levels import starts_of
from glyphgate.pipeline.answers import Answers
from glyphgate.pipeline.delivery import Observer
from glyphgate.review.receipt import Audit, Draw, Receipt, checksum, set_checksum
from glyphgate.review.standing import branch_key
from glyphgate.server.models.registry import Models
from glyphgate.server.telemetry.activity import Activity
from glyphgate.text.normalize import LATEST
from glyphgate.text.ragged import Indexes

OTHER_VERSION = "other"
LONGEST_NEW_LABEL, MOST_NEW_LABELS = 100, 20


class Feedback(NamedTuple):
    """A verdict on one answer. Only `new_labels` holds names of the caller's own."""

    receipt: str
    model: str
    version: str
    label: str
    """The answer's first label."""
    audit: bool
    right: bool
    draw: Draw | None
    new_labels: tuple[str, ...]
    branch_right: bool | None = None
    """For the audit of a branch: whether a true label lies in it."""


class FeedbackResult(NamedTuple):
    counted: bool
    unknown_audit: bool


class Auditor(Protocol):
    def record(self, audits: Sequence[Audit]) -> None: ...

    async def add_feedback(self, feedback: Feedback) -> FeedbackResult: ...

    async def activity(self) -> Activity: ...

    async def reopen(self, model: str) -> list[str]: ...


class AuditRecorder(Observer):
    def __init__(self, auditor: Auditor) -> None:
        self._auditor = auditor

    def answered(self, answers: Answers, rows: Indexes) -> None:
        if not np.count_nonzero(drawn := answers.audit[rows]):
            return
        model, scores, now = answers.model, answers.decisions.gate_score, time.time()
        audits = []
        for row in rows[drawn].tolist():
            receipt, label = answers.receipt(row), model.top(answers.labels[row])
            key = _text_key(answers.readings.texts.originals[row])
            rule = answers.decisions.rules.get(row, [""])[0]
            audit = Audit(
                receipt, model.name, model.version, label, float(scores[row]), now, key, rule
            )
            if (found := answers.decisions.branches) and row in answers.audited_branches:
                branch, score = answers.audited_branches[row], float(found.scores[row])
                audit = audit._replace(version=branch_key(model.version), label=branch, score=score)
            audits.append(audit)
        self._auditor.record(audits)


def _text_key(text: str) -> int:
    """Enough bits to tell one sample's texts apart, and too few to name a text."""
    return checksum(LATEST.apply(text)) >> 8


def read_feedback(models: Models, text: str, labels: Sequence[str], draw: str) -> Feedback:
    """Reads a receipt and the true labels against the models that are loaded."""
    receipt = Receipt.read(text)
    name = next((name for name in models.slots if name and checksum(name) == receipt.model), None)
    if name is None:
        raise UnknownModel("the receipt is from a model that this server does not have")
    versions = [pipeline.model for pipeline in models.find(name).answering]
    own = next((one for one in versions if checksum(one.bundle.version) == receipt.version), None)
    model, known = own or versions[0], {label for one in versions for label in one.labels}
    is_right = set_checksum(labels) == receipt.labels
    # An earlier version may rightly have given a label that the loaded ones lack.
    new = () if is_right else tuple(label for label in labels if label not in known)
    if len(new) > MOST_NEW_LABELS or not all(
        one.strip() and len(one) <= LONGEST_NEW_LABEL for one in new
    ):
        raise InvalidInput(
            f"feedback may name {MOST_NEW_LABELS} labels that the model lacks, each of 1 to "
            f"{LONGEST_NEW_LABEL} characters"
        )
    if len(set(labels)) != 1 and not model.task.multi_label:
        raise InvalidInput("this model gives a text exactly one label, so send exactly one")
    separator = model.bundle.manifest.level_separator
    starts = (start for label in labels for start in starts_of(label, separator))
    return Feedback(
        receipt=text.strip(),
        model=model.name,
        version=own.bundle.version if own else OTHER_VERSION,
        label=next((label for label in known if checksum(label) == receipt.label), ""),
        audit=receipt.audit,
        right=is_right,
        draw=Draw.read(draw) if draw else None,
        new_labels=new,
        branch_right=receipt.label in map(checksum, starts) if receipt.audits_branch else None,
    )
