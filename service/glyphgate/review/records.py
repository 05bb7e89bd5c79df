"""The journal's lines. Each is one JSON object with `format_version`, `kind` and `time`."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from typing import Any

from glyphgate.bundle.task import highest
from glyphgate.gate.decisions import REASONS
from glyphgate.pipeline.answers import Answers, ModelIdentity

FORMAT_VERSION = 3
FILES = "journal-*.jsonl"
LEDGER_FILE = "ledger.sqlite"
"""In the state folder. One of schema 1 may lie among the journal's files."""
CLOCK_FILE = ".clock.json"
LONGEST_ID = 256
_BEST = 3

Record = dict[str, Any]


class TextWithId(str):
    """Carries a caller's id through the pipeline, so that calls without one pay nothing."""

    id: str

    @classmethod
    def of(cls, text: str, id: str) -> "TextWithId":
        made = cls(text)
        made.id = id
        return made


def model_record(model: ModelIdentity, time: float) -> Record:
    """Stands before a version's first answer in each file."""
    task = model.task
    fields = {"model": model.name, "version": model.version, "labels": task.labels}
    return _head("model", time) | fields | {"multi_label": task.multi_label}


def answer_records(answers: Answers, rows: Sequence[int], time: float) -> Iterator[Record]:
    model, decisions, labels = answers.model, answers.decisions, answers.model.task.labels
    head = _head("answer", time) | {"model": model.name, "version": model.version}
    probabilities, branches = decisions.final[rows], decisions.given_branches
    best = highest(probabilities, _BEST).tolist()
    for row, top, scores in zip(rows, best, probabilities.round(4).tolist(), strict=True):
        is_audit, reason = bool(answers.audit[row]), decisions.reasons[row]
        text = answers.readings.texts.originals[row]
        named = {"id": text.id} if isinstance(text, TextWithId) and text.id else {}
        if row in branches:
            named["branch"] = branches[row]
        yield (
            head
            | named
            | {
                "receipt": answers.receipt(row),
                "text": text,
                "answer": model.names(answers.labels[row]),
                "confidence": round(float(decisions.confidence[row]), 4),
                "best": {labels[label]: scores[label] for label in top},
                "reason": REASONS[reason].name.lower()
                if reason
                else "audit"
                if is_audit
                else "sample",
                "audit": is_audit,
                "sampled": bool(answers.sampled[row]),
                "evidence": answers.quotes(row),
            }
        )


def feedback_record(model: str, receipt: str, labels: Sequence[str], time: float) -> Record:
    return _head("feedback", time) | {"model": model, "receipt": receipt, "labels": labels}


def _head(kind: str, time: float) -> Record:
    when = datetime.fromtimestamp(time, timezone.utc).isoformat("T", "milliseconds")
    return {"format_version": FORMAT_VERSION, "kind": kind, "time": when}
