"""What grpcio's own servers would do for us, and ours must do on the layer beneath them."""

import queue
from pathlib import Path

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

import glyphgate
from glyphgate.server.calls import MAX_MESSAGE_BYTES
from glyphgate_client.v1 import classifier_pb2 as pb
from tests.support.serving import eventually, failure

PATH = "/glyphgate.v1.ClassifierService/"
METHODS = ["Classify", "BatchClassify", "Explain", "StreamClassify"]


def sent(server, method, messages, **options):
    """Any method can be called as a stream of bytes."""
    return list(server.channel.stream_stream(PATH + method)(iter(messages), timeout=30, **options))


def test_only_the_transport_imports_grpcios_private_layer():
    files = Path(glyphgate.__file__).parent.rglob("*.py")
    assert [one.name for one in files if "grpc._" in one.read_text("utf-8")] == ["transport.py"]


def test_an_unknown_method_is_unimplemented(server):
    assert failure(sent, server, "Guess", [b""]).code() == StatusCode.UNIMPLEMENTED


@pytest.mark.parametrize("method", METHODS[:3])
def test_a_call_with_no_request_is_refused(server, method):
    assert failure(sent, server, method, []).code() == StatusCode.INVALID_ARGUMENT


def test_a_stream_with_no_request_ends_well(server):
    assert sent(server, "StreamClassify", []) == []


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
@pytest.mark.parametrize("method", METHODS)
def test_a_message_over_the_limit_is_refused_however_small_it_travels(server, method, compression):
    huge = pb.ClassifyRequest(text="a" * MAX_MESSAGE_BYTES).SerializeToString()
    status = failure(sent, server, method, [huge], compression=compression)
    assert status.code() == StatusCode.RESOURCE_EXHAUSTED


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_compressed_request_is_read(server, compression):
    request = pb.ClassifyRequest(text="房间很干净，" * 50)
    assert server.stub.Classify(request, compression=compression).prediction.label == "positive"


@pytest.mark.parametrize(("timeout", "code"), [(60, "CANCELLED"), (1, "DEADLINE_EXCEEDED")])
def test_an_idle_stream_that_its_caller_leaves_is_counted_for_the_cause(server, timeout, code):
    def count():
        return server.metric("requests_total", method="StreamClassify", code=code)

    before, requests = count(), queue.SimpleQueue()
    requests.put(pb.StreamClassifyRequest(text="很好"))
    stream = server.stub.StreamClassify(iter(requests.get, None), timeout=timeout)
    if code == "CANCELLED":
        assert next(stream).prediction.label == "positive" and stream.cancel()
    eventually(lambda: count() == before + 1)
    requests.put(None)


def test_a_burst_past_the_calls_that_are_asked_for_is_all_answered(server):
    texts = [f"{'很好' if n % 2 else '太差了'}{n}" for n in range(1500)]
    calls = [server.stub.Classify.future(pb.ClassifyRequest(text=t), timeout=60) for t in texts]
    assert [call.result().prediction.windows[0].end for call in calls] == list(map(len, texts))


def test_health_is_checked_and_watched_by_service(serve, small_bundle):
    server, Status = (
        serve("--model", small_bundle, "--drain-delay", 60),
        health_pb2.HealthCheckResponse,
    )
    health, unknown = (
        health_pb2_grpc.HealthStub(server.channel),
        health_pb2.HealthCheckRequest(service="x"),
    )
    assert failure(health.Check, unknown).code() == StatusCode.NOT_FOUND
    assert next(health.Watch(unknown, timeout=30)).status == Status.SERVICE_UNKNOWN
    watch = health.Watch(health_pb2.HealthCheckRequest(service=PATH.strip("/")), timeout=30)
    assert next(watch).status == Status.SERVING
    server.process.popen.terminate()
    assert next(watch).status == Status.NOT_SERVING
    server.process.popen.kill()
