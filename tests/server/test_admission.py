"""Large calls are bounded by their bytes, before they are parsed."""

import gzip
import json
import socket
import threading
from collections import Counter
from contextlib import ExitStack

import psutil
import pytest
from grpc import StatusCode
from hypothesis import given
from hypothesis import strategies as st

from glyphgate.errors import Overloaded
from glyphgate.server.admission import SMALL_BYTES, Admission
from glyphgate.server.grpc.receiving import SHORT_SLOTS, SLOTS
from glyphgate_client.v1 import classifier_pb2 as pb
from loadtest import large_calls
from tests.support.serving import call, eventually, stall

LIMIT = 2**24


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 2**22))))
def test_growing_requests_stay_in_the_limit_and_leave_room_for_smaller_ones(steps):
    admission, shares = Admission(LIMIT), [0] * 6
    for request, size in steps:
        try:
            before, shares[request] = shares[request], admission.take(size, shares[request])
        except Overloaded:
            assert size > SMALL_BYTES
        else:
            assert shares[request] == before or LIMIT - admission.used >= size
        assert admission.used == sum(shares) <= LIMIT
    for share in shares:
        admission.release(share)
    assert admission.take(2 * LIMIT) == admission.used == 2 * LIMIT


def test_both_ports_share_the_bound_and_short_calls_pass_it(faulty):
    server, set_fault = faulty("--http-port", 0, "--threads", 1, "--inflight-bytes", "100kB")
    texts, path = ["雨" * 100] * 150, "/v1/batch-classify"
    request, body = pb.BatchClassifyRequest(texts=texts), json.dumps({"texts": texts}).encode()
    held = [stall(server, set_fault), server.stub.BatchClassify.future(request)]
    eventually(lambda: server.metric("queue_tokens"))
    refused = server.stub.BatchClassify.future(request)
    assert refused.code() == StatusCode.RESOURCE_EXHAUSTED and "large calls" in refused.details()
    assert dict(refused.trailing_metadata())["grpc-retry-pushback-ms"] == "1000"
    for content, headers in [(body, {}), (gzip.compress(body), {"Content-Encoding": "gzip"})]:
        status, _, answer = call(server, path, content, headers=headers)
        assert (status, answer["Retry-After"]) == (429, "1")
    with socket.create_connection(server.http_address.split(":"), 30) as unsent:
        unsent.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 90000\r\n\r\n")
        assert unsent.recv(1000)[9:12] == b"429"
    held.append(server.stub.BatchClassify.future(pb.BatchClassifyRequest(texts=["雪"])))
    set_fault("")
    assert {one.code() for one in held} == {StatusCode.OK}
    assert call(server, path, body)[0] == 200 and server.stub.BatchClassify(request).results


def test_a_caller_that_hangs_up_with_its_last_bytes_is_dropped(faulty):
    server, set_fault = faulty("--http-port", 0, "--threads", 1)
    held, process = stall(server, set_fault), psutil.Process(server.process.popen.pid)
    body = json.dumps({"texts": ["雨" * 100] * 50}).encode()
    head = b"POST /v1/batch-classify HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % len(body)
    with socket.create_connection(server.http_address.split(":"), 30) as connection:
        connection.sendall(head)
        assert call(server, "/health")[0] == 200  # so the server waits for the body by now
        process.suspend()
        connection.sendall(body)
    process.resume()
    eventually(lambda: server.metric("requests_total", method="BatchClassify", code="CANCELLED"))
    set_fault("")
    assert held.result()


def test_slow_senders_are_bounded_and_hold_up_no_short_batch(server):
    method = "/glyphgate.v1.ClassifierService/BatchClassify"
    with ExitStack() as stack:
        stack.callback((may_send := threading.Event()).set)

        def late():
            may_send.wait()
            yield pb.BatchClassifyRequest(texts=["好"]).SerializeToString()

        send = server.channel.stream_unary(method)
        slow = [send.future(late(), timeout=60) for _ in range(SLOTS + SHORT_SLOTS)]
        eventually(lambda: sum(one.done() for one in slow) == SHORT_SLOTS)
        assert server.stub.BatchClassify(pb.BatchClassifyRequest(texts=["好"]), timeout=30).results
    ended = Counter(one.code() for one in slow)
    assert ended == {StatusCode.OK: SLOTS, StatusCode.RESOURCE_EXHAUSTED: SHORT_SLOTS}


@pytest.mark.long
@pytest.mark.parametrize("over", [large_calls.over_http, large_calls.over_grpc])
def test_a_flood_of_large_calls_is_answered_or_told_to_retry_in_little_memory(
    serve, small_bundle, over
):
    server = serve("--model", small_bundle, "--http-port", 0)
    large, short = (over(server, texts, 200) for texts in (["雨" * 1267] * 1000, ["雪"]))
    before = server.process.peak_megabytes()
    larges, shorts, _ = large_calls.flood(large, short, 100)
    assert larges.keys() == {large_calls.ANSWERED, large_calls.TOLD_TO_RETRY}
    assert shorts[large_calls.ANSWERED] and server.process.peak_megabytes() < before + 300
