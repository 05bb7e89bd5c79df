"""OpenTelemetry spans for each call. OpenTelemetry is imported only if an endpoint is set."""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import grpc

from glyphgate import __version__
from glyphgate.engine.runner import Timing
from glyphgate.errors import SettingsError
from glyphgate.server.access import PROBES

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

LAST_SPANS_SECONDS = 2.0
_SERVER_FAULTS = {"INTERNAL", "UNAVAILABLE", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED"}

_tracer: "Tracer | None" = None
_current: "ContextVar[_Trace | None]" = ContextVar("trace", default=None)


@contextmanager
def exporting() -> Iterator[None]:
    """Traces calls if the standard variables ask for it. Leaving sends the spans still held."""
    global _tracer
    if not _is_wanted():
        yield
        return
    try:
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError as error:
        raise SettingsError(
            "an OTLP endpoint is set, but OpenTelemetry is not installed; install glyphgate with "
            "its `otel` extra, or set OTEL_SDK_DISABLED=true"
        ) from error
    defaults = Resource.create({"service.name": "glyphgate", "service.version": __version__})
    resource = defaults.merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    _tracer = provider.get_tracer("glyphgate", __version__)
    try:
        yield
    finally:
        _tracer = None
        # A collector that does not answer would hold the server for half a minute.
        sending = threading.Thread(target=provider.shutdown, name="spans", daemon=True)
        sending.start()
        sending.join(LAST_SPANS_SECONDS)


def is_on() -> bool:
    return _tracer is not None


def call_began(
    service: str, method: str, headers: Iterable[tuple[str, Any]], system: str = "grpc"
) -> None:
    """Each call has its own context, so the tasks that it starts find its trace and no other."""
    if _tracer and method not in PROBES:
        named = {name.lower(): value for name, value in headers}
        _current.set(_Trace(_tracer, service, method, named, system))


def new_timing() -> Timing | None:
    """What to fill in for `texts_ran`, if this call is traced."""
    return Timing() if _current.get() else None


def texts_ran(timing: Timing, model: str, texts: int) -> None:
    if trace := _current.get():
        trace.add_stages(timing, {"glyphgate.model": model, "glyphgate.texts": texts})


def call_ended(code: str) -> None:
    if trace := _current.get():
        trace.end(code)
        _current.set(None)


class _Trace:
    """A span holds names, counts and the status code: never a text, nor an error's message."""

    def __init__(
        self, tracer: "Tracer", service: str, method: str, headers: dict[str, Any], system: str
    ) -> None:
        from opentelemetry import propagate, trace

        self._tracer = tracer
        # One offset for all of the call's spans, so that they nest even if the clock is set.
        self._epoch = time.time_ns() - time.monotonic_ns()
        self._span = tracer.start_span(
            f"{service}/{method}",
            propagate.extract(headers),
            trace.SpanKind.SERVER,
            {
                "rpc.system.name": system,
                "rpc.method": f"{service}/{method}" if _wants_whole_method() else method,
                "rpc.system": system,  # deprecated, like `rpc.service` and `rpc.grpc.status_code`
                "rpc.service": service,
            },
            start_time=self._stamp(time.monotonic()),
        )
        self._inside = trace.set_span_in_context(self._span)

    def add_stages(self, timing: Timing, attributes: dict[str, str | int]) -> None:
        """Made afterwards, since the stages run on other threads, in batches with other calls."""
        if not self._span.is_recording():
            return
        now = time.monotonic()
        stages = {
            "queue": (timing.queued, timing.started),
            "inference": (timing.started, timing.finished),
            "gate": (timing.finished, now),
        }
        for name, (start, end) in stages.items():
            if start:  # the stage was reached; a cached answer reaches none
                span = self._tracer.start_span(
                    name, self._inside, attributes=attributes, start_time=self._stamp(start)
                )
                span.end(self._stamp(end or now))

    def end(self, code: str) -> None:
        from opentelemetry.trace import StatusCode

        self._span.set_attribute("rpc.grpc.status_code", grpc.StatusCode[code].value[0])
        self._span.set_attribute("rpc.response.status_code", code)
        if code in _SERVER_FAULTS:
            self._span.set_attribute("error.type", code)
            self._span.set_status(StatusCode.ERROR)
        self._span.end(self._stamp(time.monotonic()))

    def _stamp(self, monotonic: float) -> int:
        return self._epoch + int(monotonic * 1e9)


def _wants_whole_method() -> bool:
    """The current conventions put the service in `rpc.method`, but only on an opt-in."""
    options = os.getenv("OTEL_SEMCONV_STABILITY_OPT_IN", "").replace(" ", "").split(",")
    return "rpc" in options or "rpc/dup" in options


def _is_wanted() -> bool:
    disabled = os.getenv("OTEL_SDK_DISABLED", "").lower() == "true"
    if disabled or os.getenv("OTEL_TRACES_EXPORTER") == "none" or not _otlp("ENDPOINT"):
        return False
    if (protocol := _otlp("PROTOCOL")) not in ("", "grpc"):
        raise SettingsError(
            f"traces go out by gRPC, not {protocol}; set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=grpc "
            "and name the collector's gRPC port, usually 4317"
        )
    return True


def _otlp(name: str) -> str:
    general = os.getenv(f"OTEL_EXPORTER_OTLP_{name}", "")
    return os.getenv(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or general
