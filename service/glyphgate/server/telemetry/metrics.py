"""All that `/metrics` shows: every process's counts, and gauges that each scrape reads anew."""

import math
from collections.abc import Iterator

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from glyphgate.engine.engine import Engine
from glyphgate.gate.parameters import RELIABILITIES, RUNGS
from glyphgate.pipeline.model import Model
from glyphgate.review.standing import BranchesOf, Standings
from glyphgate.server.auditing.auditor import LocalAuditor
from glyphgate.server.frontend import FrontEnd
from glyphgate.server.health import Health
from glyphgate.server.models.registry import ModelUpdate
from glyphgate.server.reload import Watch
from glyphgate.server.telemetry.counting import (
    COUNTS,
    ENGINE_COUNTS,
    CallCounts,
    EngineCounts,
)
from glyphgate.server.telemetry.store import Family, MetricStore
from glyphgate.server.workers.pool import Workers

_KEY = "model", "version"
GAUGES = (
    READY := Family("ready", "1 while /readyz passes."),
    WORKERS := Family("workers", "Front ends that take calls."),
    RELOAD_FAILING := Family("reload_failing", "1 while an update is refused.", ("kind",)),
    BATCH_LIMIT := Family("batch_size_limit", "The governor's ceiling."),
    QUEUED := Family("queue_tokens", "Tokens that wait."),
    MEMORY := Family("memory_utilization_ratio", "Memory in use."),
    MODELS := Family("model_info", "The loaded models.", (*_KEY, "device")),
    VERSIONS := Family("version_info", "Live, canary and shadow versions.", (*_KEY, "role")),
    DEV_DOUBTFUL := Family(
        "expected_doubtful_ratio", "The share of doubtful answers on dev data.", ("model",)
    ),
    DEV_LABELS := Family(
        "expected_label_ratio", "Each label's share on dev data.", ("model", "label")
    ),
    DEV_RELIABILITIES := Family(
        "expected_reliability_ratio",
        "The share on dev data with at most this reliability.",
        ("model", "le"),
    ),
    LEDGER_FAILING := Family("ledger_failing", "1 while the ledger does not answer."),
    BOUND := Family("promised_error_ratio", "The promise's bound.", _KEY),
    LABEL_BOUND := Family("promised_label_error_ratio", "A label's own bound.", (*_KEY, "label")),
    STANDS := Family("promise_stands", "1 while a version's promise stands.", _KEY),
    BROKEN := Family("promise_broken", "1 once audits contradict the promise.", _KEY),
    RAISED := Family("raised_threshold", "A tightened gate's threshold, or 0.", _KEY),
    AUDITED_ERROR := Family("audited_error_ratio", "Audited error rate.", (*_KEY, "figure")),
)


class Metrics(Collector):
    """It answers from the start. The engine, the models and the watches are set once they exist."""

    def __init__(
        self, counts: CallCounts, front: FrontEnd | Workers, health: Health, auditor: LocalAuditor
    ) -> None:
        self._counts, self._front, self._health, self._auditor = counts, front, health, auditor
        self.engine_counts = EngineCounts()
        self.engine: Engine | None = None
        self.models: list[ModelUpdate] = []
        self.watches: list[Watch] = []

    def collect(self) -> Iterator[Metric]:
        if isinstance(self._front, Workers):
            self._front.gather_counts()
        yield from self._counts.collect(COUNTS)
        # The lexicon's exits are counted on the event loop.
        yield from MetricStore.total(self._counts, self.engine_counts).collect(ENGINE_COUNTS)
        yield from self._read_gauges().collect(GAUGES)

    def _read_gauges(self) -> MetricStore:
        gauges, standings = MetricStore(), self._auditor.standings
        gauges.set(READY, self._health.ready)
        gauges.set(WORKERS, self._front.serving)
        gauges.set(LEDGER_FAILING, standings.ledger == "down")
        for kind in {kind for watch in self.watches for kind in watch.kinds}:
            gauges.set(RELOAD_FAILING, any(kind in watch.failing for watch in self.watches), kind)
        if engine := self.engine:
            gauges.set(BATCH_LIMIT, engine.model_runner.governor.limit)
            gauges.set(QUEUED, engine.model_runner.scheduler.tokens + self._front.waiting_tokens)
            gauges.set(MEMORY, engine.memory() or 0.0)
        for update in self.models:
            model = update.model
            gauges.set(VERSIONS, 1, *model.version_key, update.role)
            if update.role != "shadow":
                _set_promise(gauges, model, standings)
            if update.role == "live":
                gauges.set(MODELS, 1, *model.version_key, model.runner.device)
            if update.role == "live" and model.gate.mode == "calibrated":
                _set_dev_shares(gauges, model)
        return gauges


def _set_promise(gauges: MetricStore, model: Model, standings: Standings) -> None:
    key, promises = model.version_key, model.promises
    for label, bound in promises.items():
        if label is None:
            gauges.set(BOUND, bound, *key)
        else:
            gauges.set(LABEL_BOUND, bound, *key, label)
    is_broken, live = bool(standings.breach(model.bundle)), standings.error(model.bundle)
    gauges.set(STANDS, bool(promises) and not (is_broken or standings.unread), *key)
    gauges.set(BROKEN, is_broken or bool(standings.breach(BranchesOf(model.bundle))), *key)
    gauges.set(RAISED, standings.raised_threshold(model.bundle), *key)
    for figure in "value", "low", "high":
        gauges.set(AUDITED_ERROR, getattr(live.error, figure) if live else math.nan, *key, figure)


def _set_dev_shares(gauges: MetricStore, model: Model) -> None:
    expected = model.bundle.manifest.gate.rungs[RUNGS[model.highest]].expected
    gauges.set(DEV_DOUBTFUL, expected.doubtful if expected else 0.0, model.name)
    if expected:
        for label, share in expected.labels.items():
            gauges.set(DEV_LABELS, share, model.name, label)
        for bound, share in zip(RELIABILITIES, expected.reliabilities, strict=False):
            gauges.set(DEV_RELIABILITIES, share, model.name, str(float(bound)))
