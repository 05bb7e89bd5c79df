"""The journal's lines. Each is one JSON object with `format_version`, `kind` and `time`."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from typing import Any

from glyphgate.bundle.task import highest
from glyphgate.gate.gate import REASONS
from glyphgate.pipeline.answers import Answers, ModelIdentity

FORMAT_VERSION = 2
FILES = "journal-*.jsonl"
LEDGER_FILE = "ledger.sqlite"
"""By default it lies beside them."""
_BEST = 3

Record = dict[str, Any]


def model_record(model: ModelIdentity, time: float) -> Record:
    """Stands before a version's first answer in each file."""
    task = model.task
    fields = {"model": model.name, "version": model.version, "labels": task.labels}
    return _head("model", time) | fields | {"multi_label": task.multi_label}


def answer_records(answers: Answers, rows: Sequence[int], time: float) -> Iterator[Record]:
    model, decisions, labels = answers.model, answers.decisions, answers.model.task.labels
    head = _head("answer", time) | {"model": model.name, "version": model.version}
    probabilities = decisions.final[rows]
    best = highest(probabilities, _BEST).tolist()
    for row, own, scores in zip(rows, best, probabilities.round(4).tolist(), strict=True):
        is_audit, reason = bool(answers.audit[row]), decisions.reasons[row]
        yield head | {
            "receipt": answers.receipt(row),
            "text": answers.readings.texts.originals[row],
            "answer": model.names(answers.labels[row]),
            "confidence": round(float(decisions.confidence[row]), 4),
            "best": {labels[label]: scores[label] for label in own},
            "reason": REASONS[reason].name.lower() if reason else "audit" if is_audit else "sample",
            "audit": is_audit,
            "sampled": bool(answers.sampled[row]),
            "evidence": answers.quotes(row),
        }


def feedback_record(model: str, receipt: str, labels: Sequence[str], time: float) -> Record:
    return _head("feedback", time) | {"model": model, "receipt": receipt, "labels": labels}


def _head(kind: str, time: float) -> Record:
    when = datetime.fromtimestamp(time, timezone.utc).isoformat("T", "milliseconds")
    return {"format_version": FORMAT_VERSION, "kind": kind, "time": when}
