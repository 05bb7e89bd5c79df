"""The one registry behind `/metrics`: all processes' counts, and the server's state."""

from collections.abc import Callable, Collection, Iterator

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from glyphgate.engine.engine import Engine
from glyphgate.gate.parameters import RELIABILITIES
from glyphgate.pipeline.model import Model
from glyphgate.server.models.registry import ModelUpdate
from glyphgate.server.telemetry.audit_metrics import AuditMetrics
from glyphgate.server.telemetry.counting import (
    CALL_FAMILIES,
    ENGINE_FAMILIES,
    CallCounts,
    EngineCounts,
)


class Metrics(Collector):
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.calls, self.engine = CallCounts(), EngineCounts()
        self.gather: Callable[[], None] = lambda: None
        """Brings `calls` up to date, where other processes count them."""
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self.reloads = self._counter("reloads_total", "Updates of files.", "kind", "result")
        self.reload_failing = self._gauge("reload_failing", "1 while an update is refused.", "kind")
        self.ready = self._gauge("ready", "1 while /readyz passes.")
        self.workers = self._gauge("workers", "Front ends that take calls.")
        self.worker_restarts = self._counter("worker_restarts_total", "Front ends replaced.")
        self.audits = AuditMetrics(self._counter, self._gauge)
        self._info = self._gauge("model_info", "The loaded models.", "model", "version", "device")
        self._versions = self._gauge(
            "version_info", "Live, canary and shadow versions.", "model", "version", "role"
        )
        self._doubtful = self._gauge(
            "expected_doubtful_ratio", "The share of doubtful answers on dev data.", "model"
        )
        self._labels = self._gauge(
            "expected_label_ratio", "Each label's share on dev data.", "model", "label"
        )
        self._reliabilities = self._gauge(
            "expected_reliability_ratio",
            "The share on dev data with at most this reliability.",
            "model",
            "le",
        )

    def collect(self) -> Iterator[Metric]:
        self.gather()
        yield from self.calls.collect(CALL_FAMILIES)
        yield from self.engine.collect(ENGINE_FAMILIES)

    def watch(self, engine: Engine) -> None:
        governor, scheduler = engine.model_runner.governor, engine.model_runner.scheduler
        for name, text, read in [
            ("batch_size_limit", "The governor's ceiling.", lambda: governor.limit),
            ("queue_tokens", "Tokens that wait.", lambda: scheduler.tokens),
            ("memory_utilization_ratio", "Memory in use.", lambda: engine.memory() or 0.0),
        ]:
            self._gauge(name, text).set_function(read)

    def models_loaded(self, updates: Collection[ModelUpdate]) -> None:
        for gauge in self._info, self._versions, self._doubtful, self._labels, self._reliabilities:
            gauge.clear()
        for update in updates:
            model = update.model
            self._versions.labels(*model.version_key, update.role).set(1)
            if update.role == "live":
                self._info.labels(*model.version_key, model.runner.device).set(1)
                self._expect(model)

    def _expect(self, model: Model) -> None:
        if model.gate.mode != "calibrated":
            return
        gate = model.bundle.manifest.gate
        expected = gate.escalation.expected if gate.escalation and model.expert else gate.expected
        self._doubtful.labels(model.name).set(
            expected.doubtful if expected else gate.expected_doubtful
        )
        if expected:
            for label, share in expected.labels.items():
                self._labels.labels(model.name, label).set(share)
            for bound, share in zip(RELIABILITIES, expected.reliabilities, strict=False):
                self._reliabilities.labels(model.name, str(float(bound))).set(share)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(name, text, labels, "glyphgate", registry=self.registry)

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(name, text, labels, "glyphgate", registry=self.registry)
