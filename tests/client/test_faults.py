"""What the clients do about faults that a real server cannot be made to show on cue."""

import asyncio
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from glyphgate_client import (
    AsyncClient,
    DeadlineExceeded,
    InvalidInput,
    Overloaded,
    Source,
    Unavailable,
)
from glyphgate_client.batching import PART_BYTES, PART_TEXTS
from glyphgate_client.v1 import classifier_pb2 as pb
from glyphgate_client.v1 import classifier_pb2_grpc as rpc

HINT_MS = 300  # more than gRPC's own first backoff


class Scripted(rpc.ClassifierServiceServicer):
    """Labels a text with itself. Each call first meets the next of `faults`, if there is one."""

    def __init__(self):
        self.faults, self.refusals, self.calls, self.times = [], {}, [], []
        self.source = pb.SOURCE_MODEL

    def Classify(self, request, context):
        self._receive([request.text], context)
        return pb.ClassifyResponse(prediction=self._result(request.text).prediction)

    def BatchClassify(self, request, context):
        self._receive(list(request.texts), context)
        return pb.BatchClassifyResponse(results=map(self._result, request.texts))

    def StreamClassify(self, requests, context):
        request = next(requests)
        yield pb.StreamClassifyResponse(id=request.id, prediction={"label": request.text})
        self._receive([], context)

    def _receive(self, texts, context):
        self.calls.append(texts)
        self.times.append(time.monotonic())
        if self.faults and (fault := self.faults.pop(0)):
            fault(context)

    def _result(self, text):
        if hints := self.refusals.get(text):
            return pb.Result(error={"code": 8, "message": "full", "retry_after_ms": hints.pop(0)})
        return pb.Result(prediction={"label": text, "source": self.source})


def full(milliseconds):
    def fault(context):
        context.set_trailing_metadata([("grpc-retry-pushback-ms", str(milliseconds))])
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "the queue is full")

    return fault


def down(context):
    context.abort(grpc.StatusCode.UNAVAILABLE, "the device failed")


def stopping(context):
    context.abort(grpc.StatusCode.CANCELLED, "")


def invalid(context):
    context.abort(grpc.StatusCode.INVALID_ARGUMENT, "a bad option")


def hang(context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait(30)


@pytest.fixture
def script():
    script, server = Scripted(), grpc.server(ThreadPoolExecutor(2))
    rpc.add_ClassifierServiceServicer_to_server(script, server)
    script.target = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield script
    server.stop(None).wait()


def labels(answers):
    return [getattr(answer, "label", type(answer)) for answer in answers]


@pytest.mark.parametrize("text", ["好", "好" * 100_000], ids=["short", "longest"])
def test_refused_call_is_sent_again_no_sooner_than_the_hint(script, connect, text):
    script.faults = [full(HINT_MS)]
    assert connect(script.target).classify(text).label == text
    assert script.times[1] - script.times[0] >= HINT_MS / 1000 * 0.95


def test_failing_or_stopping_replica_is_retried_and_a_bad_call_is_not(script, connect):
    script.faults = [down, stopping, invalid]
    with pytest.raises(InvalidInput, match="a bad option"):
        connect(script.target).classify("好")
    assert len(script.calls) == 3


@pytest.mark.parametrize(("retry", "calls"), [(True, 5), (False, 1)])
def test_last_refusal_reaches_the_caller_with_its_hint(script, connect, retry, calls):
    script.faults = [full(2)] * 9
    with pytest.raises(Overloaded) as refused:
        connect(script.target, retry=retry).classify("好")
    assert (refused.value.retry_after, len(script.calls)) == (0.002, calls)


def test_timeout_of_the_client_or_of_the_call_ends_a_hung_call(script, connect):
    script.faults = [hang, hang]
    with pytest.raises(DeadlineExceeded):
        connect(script.target, timeout=0.1).classify("好")
    with pytest.raises(DeadlineExceeded):
        connect(script.target, timeout=3600).classify_many(["好"], timeout=0.1)


def test_only_the_refused_texts_of_a_list_are_sent_again_after_the_hint(script, connect):
    script.refusals = {"乙": [HINT_MS, 1], "丙": [1]}
    assert labels(connect(script.target).classify_many(["甲", "乙", "丙"])) == ["甲", "乙", "丙"]
    assert script.calls == [["甲", "乙", "丙"], ["乙", "丙"], ["乙"]]
    assert script.times[1] - script.times[0] >= HINT_MS / 1000


def test_list_outlasts_more_refusals_than_grpc_retries(script, connect):
    script.faults = [full(1)] * 12
    assert labels(connect(script.target).classify_many(["甲", "乙"])) == ["甲", "乙"]


def test_text_whose_hint_passes_the_deadline_keeps_its_error(script, connect):
    script.refusals = {"乙": [3_600_000]}
    assert labels(connect(script.target).classify_many(["甲", "乙"])) == ["甲", Overloaded]


def test_large_list_is_split_by_count_and_by_bytes_and_keeps_its_order(script, connect):
    texts = [str(number) for number in range(1500)] + [f"{n}" + "好" * 20_000 for n in range(80)]
    assert labels(connect(script.target).classify_many(iter(texts))) == texts
    assert max(map(len, script.calls)) == PART_TEXTS
    assert max(len("".join(call).encode()) for call in script.calls) <= PART_BYTES


def test_failure_in_the_middle_of_a_list_keeps_the_answers_before_it(script, connect):
    script.faults = [None, down]
    answers = connect(script.target, retry=False).classify_many(["好"] * (3 * PART_TEXTS))
    assert labels(answers) == ["好"] * PART_TEXTS + [Unavailable] * (2 * PART_TEXTS)
    assert len(script.calls) == 2


def test_broken_stream_raises_after_the_answers_that_came(script, connect):
    script.faults = [down]
    answers = connect(script.target).stream(["甲", "乙"])
    assert next(answers)[1].label == "甲"
    with pytest.raises(Unavailable):
        next(answers)


@pytest.mark.parametrize("text", ["好", "好" * 20_000], ids=["writing", "blocked"])
@pytest.mark.parametrize(
    ("fault", "timeout", "error", "message"),
    [
        (down, None, Unavailable, "the device failed"),
        (full(5), None, Overloaded, "the queue is full"),
        (hang, 0.02, DeadlineExceeded, "Deadline"),
    ],
    ids=["down", "full", "late"],
)
def test_stream_that_ends_during_a_write_raises_the_true_cause(
    script, connect, text, fault, timeout, error, message
):
    client = connect(script.target)
    for _ in range(10):  # the write races the status
        script.faults = [fault] * 10
        with pytest.raises(error, match=message):
            list(client.stream(itertools.repeat(text), timeout=timeout))


async def test_broken_async_stream_stops_waiting_for_its_source(script):
    released = asyncio.Event()

    async def texts():
        try:
            yield "甲"
            await asyncio.Event().wait()
        finally:
            released.set()

    script.faults = [down]
    async with AsyncClient(script.target) as client:
        with pytest.raises(Unavailable):
            [answer async for answer in client.stream(texts())]
        await asyncio.wait_for(released.wait(), 20)


async def test_cancelled_source_cancels_its_async_stream(script):
    async def texts():
        yield "甲"
        raise asyncio.CancelledError

    script.faults = [hang]
    async with AsyncClient(script.target) as client:
        with pytest.raises(asyncio.CancelledError):
            [answer async for answer in client.stream(texts(), timeout=20)]


def test_leaving_a_stream_early_cancels_it(script, connect):
    waiting, ended = threading.Event(), threading.Event()
    script.faults = [lambda context: (waiting.set(), hang(context), ended.set())]
    answers = connect(script.target).stream(["甲", "乙"])
    next(answers)
    assert waiting.wait(20)
    answers.close()
    assert ended.wait(20)


def test_source_from_a_later_server_does_not_break_the_client(script, connect):
    script.source = 99
    assert connect(script.target).classify("好").source is Source.UNSPECIFIED
