"""The Prometheus metrics. No label value comes from a caller."""

import collections
from collections.abc import Sequence
from functools import cache

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from glyphgate.classifier import Answer, Classifier
from glyphgate.engine.engine import Engine
from glyphgate.engine.scheduler import Observer
from glyphgate.prediction import Prediction, Source

SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)
SECONDS_AND_LONG = (*SECONDS, 5, 10, 30)
BATCH_SIZES = (1, 2, 4, 8, 16, 32, 48, 64, 128, 256, 512)
RELIABILITIES = (0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 1)


class Metrics(Observer):
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, "glyphgate", registry=registry)

        def histogram(name: str, text: str, buckets: Sequence[float], *labels: str) -> Histogram:
            return Histogram(name, text, labels, "glyphgate", registry=registry, buckets=buckets)

        # Looking a series up by its labels costs more than counting in it, hence the caches.
        self._requests = cache(counter("requests_total", "Calls ended.", "method", "code").labels)
        self._durations = cache(
            histogram("request_duration_seconds", "Of a call.", SECONDS_AND_LONG, "method").labels
        )
        self._predictions = cache(
            counter("predictions_total", "Texts answered.", "model", "source", "label").labels
        )
        self._reliability = cache(
            histogram("reliability", "Of each answer.", RELIABILITIES, "model").labels
        )
        self._doubtful = cache(
            counter("doubtful_total", "Answers that the gate did not accept.", "model").labels
        )
        self._exits = cache(counter("exits_total", "Windows by their last block.", "block").labels)
        self._waits = histogram(
            "queue_duration_seconds", "Until a call's first window ran.", SECONDS_AND_LONG
        )
        self._runs = histogram("inference_duration_seconds", "Of a batch.", SECONDS_AND_LONG)
        self._sizes = histogram("batch_size", "Windows in a batch.", BATCH_SIZES)
        self._tokens = counter("tokens_total", "Tokens that ran, padding included.")
        self._padding = counter("padding_tokens_total", "Padding that ran.")
        self._out_of_memory = counter("oom_total", "Batches that ran out of memory.")
        self._shed = counter("shed_total", "Calls and stream messages that met a full queue.")
        self.cache_hits = counter("cache_hits_total", "Texts answered without running the model.")
        self.reloads = counter("reloads_total", "Updates of files.", "kind", "result")
        self.reload_failing = self._gauge("reload_failing", "1 while an update is refused.", "kind")
        self.ready = self._gauge("ready", "1 while /readyz passes.")
        self._info = self._gauge("model_info", "The loaded models.", "model", "version", "device")
        self._expected = self._gauge(
            "expected_doubtful_ratio", "The share of doubtful answers on dev data.", "model"
        )

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(name, text, labels, "glyphgate", registry=self.registry)

    def watch(self, engine: Engine) -> None:
        governor, planner = engine.scheduler.governor, engine.scheduler.planner
        for name, text, read in [
            ("batch_size_limit", "The governor's ceiling.", lambda: governor.limit),
            ("queue_tokens", "Tokens that wait.", lambda: planner.tokens),
            ("memory_utilization_ratio", "Memory in use.", lambda: engine.memory() or 0.0),
        ]:
            self._gauge(name, text).set_function(read)

    def models_loaded(self, classifiers: Sequence[Classifier]) -> None:
        self._info.clear()
        self._expected.clear()
        for model in classifiers:
            self._info.labels(model.name, model.bundle.version, model.engine.device.kind).set(1)
            self._doubtful(model.name)
            if model.engine.settings.gate == "calibrated":
                self._expected.labels(model.name).set(model.bundle.manifest.gate.expected_doubtful)

    def expect_method(self, method: str) -> None:
        """A series that starts at its first error would hide that error from `rate`."""
        for code in ("OK", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED", "INTERNAL", "UNAVAILABLE"):
            self._requests(method, code)

    def call_ended(self, method: str, code: str, seconds: float) -> None:
        self._requests(method, code).inc()
        self._durations(method).observe(seconds)

    def answered(self, classifier: Classifier, answers: Sequence[Answer]) -> None:
        name, threshold = classifier.name, classifier.gate.threshold
        reliability = self._reliability(name)
        by_attention = classifier.engine.settings.gate == "attention"
        for answer in answers:
            if isinstance(answer, Prediction):
                self._predictions(name, _SOURCES[answer.source], answer.label).inc()
                reliability.observe(answer.reliability)
                score = answer.attention_reliability if by_attention else answer.reliability
                if answer.needs_review or score < threshold:
                    self._doubtful(name).inc()

    def call_started(self, waited: float) -> None:
        self._waits.observe(waited)

    def batch_ran(
        self, size: int, tokens: int, padding: int, seconds: float, exits: collections.Counter[int]
    ) -> None:
        self._sizes.observe(size)
        self._runs.observe(seconds)
        self._tokens.inc(tokens)
        self._padding.inc(padding)
        for block, windows in exits.items():
            self._exits(block).inc(windows)

    def out_of_memory(self) -> None:
        self._out_of_memory.inc()

    def shed(self) -> None:
        self._shed.inc()


_SOURCES = {source: source.name.lower() for source in Source}
