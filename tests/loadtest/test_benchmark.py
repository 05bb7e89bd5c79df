"""The benchmark's own parts, whose faults would pass for figures."""

import random
from contextlib import closing

import pytest

from glyphgate.bundle.loading import EXAMPLE_BUNDLE
from glyphgate.files import Example
from glyphgate_client.v1 import classifier_pb2 as pb
from loadtest.benchmark import methods
from loadtest.benchmark.report import ratio
from loadtest.benchmark.workload import Workload
from loadtest.calls import BATCH_CLASSIFY, CLASSIFY, batch_request, classify_request
from loadtest.generator import closed_loop
from loadtest.http2 import Connections
from loadtest.soak.outcome import Rates, Turn


def test_the_generator_pairs_each_answer_with_its_call_and_counts_refusals(server):
    texts = ["好吃" * count for count in range(1, 40)] + [""]
    run = closed_loop(server.address, CLASSIFY, list(map(classify_request, texts)), 8, 0, 3)
    ends = {
        index: pb.ClassifyResponse.FromString(response).prediction.windows[-1].end
        for index, response in run.answers
    }
    assert ends == {index: len(text) for index, text in enumerate(texts[:-1])}
    assert (run.failed, len(run.latencies)) == (1, 39)


def test_the_generator_carries_messages_of_several_frames_past_the_first_windows(server):
    request = batch_request(["好吃" + " " * 400] * 400)
    run = closed_loop(server.address, BATCH_CLASSIFY, [request] * 4, callers=4)
    answers = [pb.BatchClassifyResponse.FromString(response) for _, response in run.answers]
    assert [len(answer.results) for answer in answers] == [400] * 4


@pytest.mark.parametrize("name", ["GRPC_BATCH", "STREAM", "KSERVE", "HTTP_BATCH"])
def test_each_interface_gives_the_labels_in_the_order_of_the_texts(server, name):
    method, texts = getattr(methods, name), ["很好，很满意", "太差了，再也不来"] * 100
    address = server.http_address if name == "HTTP_BATCH" else server.address
    [(_, response)] = method.loop(address, method.path, [method.request(texts)], 1, 0, 1).answers
    assert method.labels(response) == ["positive", "negative"] * 100


def test_the_turns_share_the_corpus_and_each_costs_about_the_same():
    examples = [Example("好" * length, "positive") for length in range(1, 501)]
    workload = Workload(EXAMPLE_BUNDLE, examples, turns=5, seconds=0)
    turns = [[len(one.text) for one in workload.sample(100, turn)] for turn in range(5)]
    assert sorted(length for turn in turns for length in turn) == list(range(1, 501))
    assert list(map(sum, turns)) == pytest.approx([25_050] * 5, rel=0.01)


def test_a_host_that_slows_down_moves_neither_a_ratio_nor_the_goodput():
    assert ratio([200, 100, 50], [100, 50, 25]) == "2.00× (2.00–2.00)"
    assert Turn(Rates(10, 1000), Rates(20, 720), Rates(6, 600)).goodput == pytest.approx(0.9)


def test_a_connection_tells_each_status_and_goes_on_after_cancelling(server):
    ended, chance = {}, random.Random(0)
    texts = {"好吃": "OK", "": "INVALID_ARGUMENT", "好" * 5000: "CANCELLED"}
    sent = chance.choices(list(texts), k=60)
    with closing(
        Connections(server.address, 1, lambda at, status, _: ended.update({at: status}))
    ) as links:
        [link] = links.each
        for at, text in enumerate(sent):
            stream = link.call(at, CLASSIFY, classify_request(text), chance.choice([0, 60, 90]))
            if chance.random() < 0.5:
                link.flush()
            if texts[text] == "CANCELLED":
                link.cancel(stream, "CANCELLED")
        link.call(-1, "/no.Such/Method", b"")
        while links.have_open_calls:
            assert links.exchange(30)
    assert ended == {-1: "UNIMPLEMENTED"} | {at: texts[text] for at, text in enumerate(sent)}
