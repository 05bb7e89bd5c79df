"""Counts feedback, and holds the audited answers to the promise. There is one desk to a server."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from cachetools import LRUCache
from prometheus_client import Counter, Gauge

from glyphgate.gate.parameters import GateParameters
from glyphgate.pipeline.model import Model

log = logging.getLogger(__name__)

REMEMBERED_RECEIPTS = 100_000
OTHER_VERSION = "other"
_DEVIATIONS = 4


def contradicts(wrong: int, audited: int, promised: float) -> bool:
    """The alert `GlyphgatePromiseBroken` has the same test.

    It is made after every feedback, so it asks for more than one look at the data would need.
    """
    expected = audited * promised
    return wrong > expected + _DEVIATIONS * (expected * (1 - promised)) ** 0.5 + 1  # type: ignore[no-any-return]


class Report(NamedTuple):
    """One feedback. Its names are those of a loaded model, never a caller's."""

    serial: str
    model: str
    version: str
    label: str
    """The first of those that were answered."""
    audit: bool
    right: bool


class Desk(Protocol):
    async def take(self, report: Report) -> bool:
        """False if it has had this receipt before."""
        ...

    async def contradictions(self) -> dict[tuple[str, str], str]:
        """By model and version, why the promise no longer stands."""
        ...


@dataclass
class _Record:
    """Of one promise."""

    promised: float
    audited: int = 0
    wrong: int = 0


class LocalDesk:
    def __init__(self, feedback: Counter, audits: Counter, standing: Gauge) -> None:
        self._feedback, self._audits, self._standing = feedback, audits, standing
        self._seen: LRUCache[str, bool] = LRUCache(REMEMBERED_RECEIPTS)
        self._records: dict[tuple[str, str], dict[str | None, _Record]] = {}
        """By model and version, and then by label, with None for the promise about all."""

    def expect(self, models: Iterable[Model]) -> None:
        """Takes the versions that answer. What was counted for one that stays is kept."""
        old, self._records = self._records, {}
        self._standing.clear()
        for model in models:
            key = model.name, model.bundle.version
            self._records[key] = old.get(key) or {
                label: _Record(bound) for label, bound in promises(model).items()
            }
            self._standing.labels(*key).set(
                bool(self._records[key]) and not self._contradiction(key)
            )
            # A series that starts at its first event would hide that event from `increase`.
            for result in ("right", "wrong"):
                self._feedback.labels(model.name, "false", result)
                self._feedback.labels(model.name, "true", result)
                for label in model.labels if model.settings.audit_share else ():
                    self._audits.labels(*key, label, result)

    async def take(self, report: Report) -> bool:
        if report.serial in self._seen:
            return False
        self._seen[report.serial] = True
        key, result = (report.model, report.version), "right" if report.right else "wrong"
        self._feedback.labels(report.model, str(report.audit).lower(), result).inc()
        if not report.audit:  # people report the answers that annoy them
            return True
        self._audits.labels(*key, report.label, result).inc()
        before = self._contradiction(key)
        for label, record in self._records.get(key, {}).items():
            if label in (None, report.label):
                record.audited, record.wrong = record.audited + 1, record.wrong + (not report.right)
        if bool(after := self._contradiction(key)) != bool(before):
            self._standing.labels(*key).set(not after)
            fields = {"model": report.model, "version": report.version, "cause": after}
            log.warning(
                "audits contradict the promise" if after else "audits agree with the promise again",
                extra=fields,
            )
        return True

    async def contradictions(self) -> dict[tuple[str, str], str]:
        return {key: found for key in self._records if (found := self._contradiction(key))}

    def _contradiction(self, key: tuple[str, str]) -> str:
        for label, record in self._records.get(key, {}).items():
            if contradicts(record.wrong, record.audited, record.promised):
                which = "" if label is None else f' with the label "{label}"'
                return (
                    f"Audits contradict the promise: {record.wrong:,} of {record.audited:,} "
                    f"audited answers{which} were wrong, where it allows "
                    f"{record.promised * 100:g}%. Fit the gate again on reviewed rows with "
                    "`glyphgate export`."
                )
        return ""


def promises(model: Model) -> dict[str | None, float]:
    """The bounds in force: under None on all accepted answers, and for labels with their own."""
    gate: GateParameters = model.bundle.gate
    bounds: dict[str | None, float | None] = {
        None: gate.promised_error,
        **{label: own.promised_error for label, own in gate.by_label.items()},
    }
    return {
        label: bound
        for label, bound in bounds.items()
        if bound is not None and model.gate.mode == "calibrated"
    }
