"""Spans as a real OTLP receiver gets them."""

import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import pytest
from opentelemetry import propagate
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON

from glyphgate.errors import SettingsError
from glyphgate.server.telemetry import tracing
from glyphgate_client import Client, InvalidInput
from loadtest.processes import HOST, free_port
from tests.support import serving

TEXT = "我的订单号是一二三四，太慢了"
ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
SERVICE = "glyphgate.v1.ClassifierService"


class Receiver(otlp_grpc.TraceServiceServicer):
    def __init__(self):
        self.received, self.callers = otlp.ExportTraceServiceRequest(), {}

    def Export(self, request, context):
        self.received.MergeFrom(request)
        return otlp.ExportTraceServiceResponse()

    def spans(self, caller):
        """Those of the caller's trace, earliest first."""
        trace_id = self.callers[caller].trace_id.to_bytes(16, "big")
        scopes = [scope for part in self.received.resource_spans for scope in part.scope_spans]
        found = [span for scope in scopes for span in scope.spans if span.trace_id == trace_id]
        return sorted(found, key=lambda span: span.start_time_unix_nano)


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    """Spans are sent only as the server stops, so every test also needs that flush."""
    receiver, collector = Receiver(), grpc.server(ThreadPoolExecutor(1))
    otlp_grpc.add_TraceServiceServicer_to_server(receiver, collector)
    port = collector.add_insecure_port(f"{HOST}:0")
    collector.start()

    def traced(name, call, sampler=ALWAYS_ON):
        tracer = TracerProvider(sampler).get_tracer("app")
        with tracer.start_as_current_span(name) as span, suppress(InvalidInput):
            receiver.callers[name] = span.get_span_context()
            call()

    def over_http(path, body=None, key="k"):
        propagate.inject(headers := {"Authorization": f"Bearer {key}"})
        serving.call(server, path, body, headers=headers)

    (keys := tmp_path_factory.mktemp("keys") / "keys").write_text("k")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(ENDPOINT, f"http://{HOST}:{port}")
        patch.setenv("OTEL_BSP_SCHEDULE_DELAY", "600000")
        flags = "--http-port", 0, "--api-keys-file", keys, "--no-early-exit"
        with serving.running_server(*flags) as server:
            with Client(server.address, api_key="k", add_headers=propagate.inject) as client:
                traced("first", lambda: client.classify(TEXT))
                traced("cached", lambda: client.classify(TEXT))
                traced("refused", lambda: client.classify(TEXT, aggregation=TEXT))
                traced("stream", lambda: list(client.stream([TEXT + "甲", TEXT + "乙"])))
                traced("unsampled", lambda: client.classify(TEXT + "丙"), ALWAYS_OFF)
            traced("http", lambda: over_http("/v1/classify", {"text": TEXT}))
            traced("wrong key", lambda: over_http("/v1/classify", {"text": TEXT}, "wrong"))
            traced("health", lambda: over_http("/health"))
            garbled = Client(
                server.address, api_key="k", add_headers=lambda h: h.update(traceparent="garbled")
            )
            with garbled:
                garbled.list_models()
    collector.stop(None).wait()
    return receiver


def attributes(span):
    return {pair.key: pair.value.ListFields()[0][1] for pair in span.attributes}


def test_callers_trace_continues_through_queue_inference_and_gate(traces):
    call, *stages = traces.spans("first")
    assert (call.name, call.kind) == (f"{SERVICE}/Classify", call.SPAN_KIND_SERVER)
    assert call.parent_span_id == traces.callers["first"].span_id.to_bytes(8, "big")
    assert [stage.name for stage in stages] == ["queue", "inference", "gate"]
    assert {stage.parent_span_id for stage in stages} == {call.span_id}
    assert attributes(stages[1]) == {"glyphgate.model": "reviews", "glyphgate.texts": 1}
    moments = [time for s in stages for time in (s.start_time_unix_nano, s.end_time_unix_nano)]
    moments = [call.start_time_unix_nano, *moments, call.end_time_unix_nano]
    assert moments == sorted(moments)
    assert attributes(traces.received.resource_spans[0].resource)["service.name"] == "glyphgate"


@pytest.mark.parametrize(
    ("caller", "code", "name"), [("cached", 0, "OK"), ("refused", 3, "INVALID_ARGUMENT")]
)
def test_call_that_ran_no_model_has_its_status_and_no_stages(traces, caller, code, name):
    [call] = traces.spans(caller)
    assert attributes(call) == {
        "rpc.system.name": "grpc",
        "rpc.method": "Classify",
        "rpc.response.status_code": name,
        "rpc.system": "grpc",
        "rpc.service": SERVICE,
        "rpc.grpc.status_code": code,
    }


def test_over_http_only_health_checks_and_calls_with_a_wrong_key_have_no_span(traces):
    [call] = traces.spans("http")
    assert attributes(call)["rpc.system"] == "http"
    assert traces.spans("wrong key") == traces.spans("health") == []


def test_a_silent_collector_does_not_hold_up_the_stop(small_bundle, monkeypatch):
    with socket.create_server((HOST, 0)) as silent:
        monkeypatch.setenv(ENDPOINT, f"http://{HOST}:{silent.getsockname()[1]}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600")
        with serving.running_server("--model", small_bundle) as server:
            assert server.classify("雨").label and server.process.stop() == 0


def test_each_message_of_a_stream_has_its_stages(traces):
    call, *stages = traces.spans("stream")
    assert call.name == f"{SERVICE}/StreamClassify"
    assert sorted(stage.name for stage in stages) == sorted(["queue", "inference", "gate"] * 2)


def test_callers_choice_not_to_sample_is_kept(traces):
    assert traces.spans("unsampled") == []


def test_garbled_traceparent_starts_a_new_trace(traces):
    assert f"{SERVICE}/ListModels".encode() in traces.received.SerializeToString()


def test_no_span_holds_a_callers_text(traces):
    assert TEXT[:3].encode() not in traces.received.SerializeToString()


@pytest.fixture
def without_the_extra(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("opentelemetry")]:
        monkeypatch.setitem(sys.modules, name, None)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({ENDPOINT: "http://127.0.0.1:1"}, "`otel` extra"),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:1"}, "`otel` extra"),
        ({ENDPOINT: "http://127.0.0.1:1", "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}, "gRPC"),
    ],
)
def test_tracing_that_cannot_work_stops_the_start(without_the_extra, monkeypatch, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SettingsError, match=cause), tracing.exporting():
        pass


@pytest.mark.parametrize(
    "off", [(ENDPOINT, ""), ("OTEL_SDK_DISABLED", "true"), ("OTEL_TRACES_EXPORTER", "none")]
)
def test_tracing_that_is_off_needs_no_extra(without_the_extra, monkeypatch, off):
    monkeypatch.setenv(ENDPOINT, "http://127.0.0.1:1")
    monkeypatch.setenv(*off)
    with tracing.exporting():
        assert tracing._tracer is None


def test_absent_collector_fails_neither_a_call_nor_the_exit(serve, monkeypatch):
    monkeypatch.setenv(ENDPOINT, f"http://{HOST}:{free_port()}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1")
    server = serve()
    assert server.classify(TEXT).label
    assert server.process.stop(60) == 0
