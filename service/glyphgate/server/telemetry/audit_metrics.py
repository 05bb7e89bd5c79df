"""The metrics of feedback, the ledger and the promise."""

import math
from collections.abc import Callable, Sequence

from prometheus_client import Counter, Gauge

from glyphgate.pipeline.model import Model
from glyphgate.review.standing import Standings, Version
from glyphgate.server.feedback import Report

_KEY = "model", "version"


class AuditMetrics:
    def __init__(self, counter: Callable[..., Counter], gauge: Callable[..., Gauge]) -> None:
        """Each takes a metric's name, its help and its labels."""
        self._feedback = counter("feedback_total", "Feedback taken.", "model", "audit", "result")
        self._audits = counter("audits_total", "Audits checked.", *_KEY, "label", "result")
        self.dropped = counter("ledger_dropped_total", "Audits that the ledger could not take.")
        self._failing = gauge("ledger_failing", "1 while the ledger does not answer.")
        self._promised = gauge("promised_error_ratio", "The promise's bound.", *_KEY)
        self._own = gauge("promised_label_error_ratio", "A label's own bound.", *_KEY, "label")
        self._stands = gauge("promise_stands", "1 while a version's promise stands.", *_KEY)
        self._broken = gauge("promise_broken", "1 once audits have contradicted it.", *_KEY)
        self._raised = gauge("raised_threshold", "Of a tightened gate, or 0.", *_KEY)
        self._error = gauge("audited_error_ratio", "By the ledger's audits.", *_KEY, "figure")
        self._has_promise: dict[Version, bool] = {}

    def expect(self, models: Sequence[Model], standings: Standings) -> None:
        for gauge in self._promised, self._own, self._stands, self._broken, self._raised:
            gauge.clear()
        self._error.clear()
        self._has_promise = {one.version_key: bool(one.promises) for one in models}
        for model in models:
            key = model.version_key
            for label, bound in model.promises.items():
                own = (
                    self._promised.labels(*key) if label is None else self._own.labels(*key, label)
                )
                own.set(bound)
            # A series that starts at its first event would hide that event from `increase`.
            for result in ("right", "wrong"):
                self._feedback.labels(model.name, "false", result)
                self._feedback.labels(model.name, "true", result)
                for label in model.labels if model.settings.audit_share else ():
                    self._audits.labels(*key, label, result)
        self.show(standings)

    def show(self, standings: Standings) -> None:
        self._failing.set(standings.ledger == "down")
        for key, has_promise in self._has_promise.items():
            is_broken, live = key in standings.tightenings, standings.errors.get(key)
            self._stands.labels(*key).set(has_promise and not is_broken)
            self._broken.labels(*key).set(is_broken)
            self._raised.labels(*key).set(standings.raised_threshold(key))
            for figure in "value", "low", "high":
                found = getattr(live.error, figure) if live else math.nan
                self._error.labels(*key, figure).set(found)

    def count(self, report: Report) -> None:
        result = "right" if report.right else "wrong"
        self._feedback.labels(report.model, str(report.audit).lower(), result).inc()
        if report.audit:
            self._audits.labels(report.model, report.version, report.label, result).inc()
