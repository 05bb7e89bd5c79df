"""Many callers, a full queue and short memory."""

import pytest
from google.rpc import error_details_pb2, status_pb2
from grpc import StatusCode

from glyphgate_client.v1 import classifier_pb2 as pb
from tests.support.models import topic_rows
from tests.support.serving import eventually, failure, send, stall

TEXTS = [row.text for row in topic_rows(200)]


def test_concurrent_calls_are_batched_and_each_gets_what_it_gets_alone(faulty):
    server, set_fault = faulty("--threads", 1)
    first = stall(server, set_fault)
    calls = [send(server, text) for text in TEXTS]
    eventually(lambda: server.metric("queue_tokens") == sum(len(text) + 1 for text in TEXTS))
    set_fault("")
    answers = [call.result().prediction for call in [*calls, first]]
    assert server.metric("batch_size_sum") == 201 > 5 * server.metric("batch_size_count")
    for text, answer in zip(TEXTS, answers, strict=False):
        assert dict(answer.scores) == pytest.approx(dict(server.classify(text).scores), abs=1e-5)


def test_cancelled_and_expired_calls_never_run_and_strand_nobody(faulty):
    server, set_fault = faulty("--threads", 1)
    first = stall(server, set_fault)
    calls = [send(server, "足球") for _ in range(200)]
    eventually(lambda: server.metric("queue_tokens") == 600)
    for call in calls[::2]:
        call.cancel()
    assert send(server, "足球", timeout=0.3).code() == StatusCode.DEADLINE_EXCEEDED
    eventually(lambda: server.metric("queue_tokens") == 300)
    set_fault("")
    assert {call.code() for call in [first, *calls[1::2], send(server, "雪")]} == {StatusCode.OK}
    assert server.metric("batch_size_sum") == 102
    assert server.metric("requests_total", code="CANCELLED") >= 100


def test_a_full_queue_refuses_documents_with_a_hint_and_still_takes_short_calls(faulty):
    server, set_fault = faulty("--threads", 1, "--queue-tokens", 5000)
    held = [stall(server, set_fault), send(server, "雨" * 3000)]
    eventually(lambda: server.metric("queue_tokens"))
    status = failure(server.classify, "雪" * 1000)
    assert status.code() == StatusCode.RESOURCE_EXHAUSTED and "queue is full" in status.details()
    trailers, hint = dict(status.trailing_metadata()), error_details_pb2.RetryInfo()
    assert status_pb2.Status.FromString(trailers["grpc-status-details-bin"]).details[0].Unpack(hint)
    assert hint.retry_delay.ToMilliseconds() == int(trailers["grpc-retry-pushback-ms"]) > 0
    assert server.metric("shed_total") == 1
    held.append(send(server, "风"))
    eventually(lambda: server.metric("queue_tokens") == 4096 + 2)
    set_fault("")
    assert {call.code() for call in held} == {StatusCode.OK}


@pytest.mark.long
def test_a_stream_that_is_not_read_stops_being_served_and_may_be_cancelled(serve, small_bundle):
    server, total = serve("--model", small_bundle), 1500

    def stalled_stream():
        # Long ids come back in the answers, and so fill the transport's buffers soon.
        requests = (pb.StreamClassifyRequest(id=f"{n:50000}", text="晴") for n in range(total))
        stream, counts = server.stub.StreamClassify(requests, timeout=120), [-1]
        before = server.metric("predictions_total", model="topics")

        def has_stalled():
            """Other calls are answered meanwhile, so a pause is not the server's slowness."""
            for _ in range(20):
                server.stub.ListModels(pb.ListModelsRequest())
            counts.append(server.metric("predictions_total") - before)
            return counts[-1] == counts[-2] > 0

        eventually(has_stalled)
        assert counts[-1] < total / 2
        return stream

    assert sorted(int(answer.id) for answer in stalled_stream()) == list(range(total))
    for _ in range(3):
        stalled_stream().cancel()
    eventually(lambda: server.metric("requests_total", method="StreamClassify") == 4)
    assert (
        server.metric("requests_total", code="INTERNAL") == 0
        and server.events()[-1]["event"] == "ready"
    )


def test_real_memory_pressure_lowers_the_limit_and_its_end_raises_it(faulty):
    # At rest it is far under the low mark, and with the ballast far over the high one.
    server, set_fault = faulty("--memory-limit", "2GB", "--memory-low", 0.2, "--memory-high", 0.22)
    assert server.metric("batch_size_limit") == 32
    set_fault("hoard")
    eventually(lambda: server.classify("雨") and server.metric("batch_size_limit") < 32)
    set_fault("")
    eventually(lambda: server.classify("雨") and server.metric("batch_size_limit") == 48)


def test_a_server_over_its_memory_limit_still_answers_one_by_one(serve, small_bundle):
    server = serve("--model", small_bundle, "--memory-limit", "1MiB")
    results = server.stub.BatchClassify(pb.BatchClassifyRequest(texts=TEXTS)).results
    assert all(result.HasField("prediction") for result in results)
    assert server.metric("batch_size_limit") == 1 < server.metric("memory_utilization_ratio")


def test_a_real_out_of_memory_error_fails_no_call(serve):
    server = serve("--arena-limit", "40MiB", "--no-early-exit", "--threads", 2)
    calls = [send(server, f"{number}房间很干净" + "，很满意" * 220) for number in range(4)]
    assert [call.result().prediction.label for call in calls] == ["positive"] * 4
    assert server.metric("oom_total") > 0 and server.http("/readyz")[0] == 200
