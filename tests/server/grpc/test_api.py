import time

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from glyphgate_client.v1 import classifier_pb2 as pb
from tests.support.serving import failure

SERVICE = "glyphgate.v1.ClassifierService"
NOT_UTF8 = b"\x02\xff\xfe"  # with its length


def test_an_answer_has_every_field_of_the_classifiers(server, classifier):
    text = "早餐还行😀，\u200b就是隔音一般"
    served, local = server.classify(text), classifier.classify(text)
    assert dict(served.scores) == pytest.approx(local.scores, abs=1e-5)
    assert served.reliability == pytest.approx(local.reliability, abs=1e-5)
    assert served.attention_reliability == pytest.approx(local.attention_reliability, abs=1e-5)
    for field in ("label", "needs_review", "model_label", "rule_id", "model", "model_version"):
        assert getattr(served, field) == getattr(local, field)
    assert pb.Source.Name(served.source) == local.source.value
    assert [(w.start, w.end) for w in served.windows] == [(0, len(text))]
    assert [e.text for e in served.evidence] == [e.text for e in local.evidence]


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({"text": ""}, StatusCode.INVALID_ARGUMENT, "empty"),
        ({"text": " \u3000\u200b\n"}, StatusCode.INVALID_ARGUMENT, "only spaces"),
        ({"text": "好" * 100_001}, StatusCode.INVALID_ARGUMENT, "100,000"),
        ({"text": "好", "aggregation": "max"}, StatusCode.INVALID_ARGUMENT, "any:LABEL"),
        ({"text": "好", "aggregation": "any:bad"}, StatusCode.INVALID_ARGUMENT, "negative"),
        ({"text": "好" * 1_400_000}, StatusCode.RESOURCE_EXHAUSTED, "4194304"),
        ({"text": "好", "model": "other"}, StatusCode.NOT_FOUND, "reviews"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_its_status_and_its_cause(server, fields, code, cause):
    for call, kind in [("Classify", pb.ClassifyRequest), ("Explain", pb.ExplainRequest)]:
        status = failure(getattr(server.stub, call), kind(**fields))
        assert status.code() == code and cause in status.details()


def test_too_many_texts_are_refused(server):
    status = failure(server.stub.BatchClassify, pb.BatchClassifyRequest(texts=["好"] * 1025))
    assert status.code() == StatusCode.INVALID_ARGUMENT and "1,024" in status.details()


def test_bytes_that_are_not_utf8_are_an_invalid_argument(server):
    status = failure(server.channel.unary_unary(f"/{SERVICE}/Classify"), b"\x0a" + NOT_UTF8)
    assert status.code() == StatusCode.INVALID_ARGUMENT and "UTF-8" in status.details()


def test_a_bad_text_in_a_batch_fails_alone(server):
    request = pb.BatchClassifyRequest(
        texts=["很好", "", " ", "\u200b", "好" * 100_001, "太差了"] * 3
    )
    results = server.stub.BatchClassify(request).results
    assert [r.prediction.label or r.error.code for r in results] == [
        "positive", 3, 3, 3, 3, "negative"
    ] * 3  # fmt: skip


def test_a_bad_message_in_a_stream_fails_alone(server):
    sent = [
        pb.StreamClassifyRequest(id="empty").SerializeToString(),
        b"\x12" + NOT_UTF8,
        pb.StreamClassifyRequest(id="lost", text="好", model="other").SerializeToString(),
        pb.StreamClassifyRequest(id="good", text="很好").SerializeToString(),
    ]
    stream = server.channel.stream_stream(f"/{SERVICE}/StreamClassify")
    answers = map(pb.StreamClassifyResponse.FromString, stream(iter(sent), timeout=60))
    assert {a.id: a.prediction.label or a.error.code for a in answers} == {
        "empty": 3, "": 3, "lost": 5, "good": "positive"
    }  # fmt: skip


def test_a_text_at_the_limit_is_read_to_its_end(server):
    windows = server.classify("房间很干净，很满意。" * 10_000).windows
    assert (len(windows), windows[-1].end) == (261, 100_000)


def test_explain_gives_the_answer_with_its_reasons(server):
    text = "味道不错，\u200b分量也足"
    found = server.stub.Explain(pb.ExplainRequest(text=text))
    assert found.prediction.label == server.classify(text).label
    assert found.step == pb.GATE_STEP_ACCEPTED and found.gate == "calibrated"
    assert list(found.offsets) == [0, 1, 2, 3, 4, 6, 7, 8, 9]
    assert [len(head.attention) for head in found.heads] == [9] * 6 and len(found.influences) == 9


def test_list_models_states_the_promise(server):
    [model] = server.stub.ListModels(pb.ListModelsRequest()).models
    assert (model.name, model.labels, model.device) == ("reviews", ["negative", "positive"], "cpu")
    assert model.early_exit and "at most 3%" in model.promise


def test_health_and_reflection(server):
    for service in ("", SERVICE):
        request = health_pb2.HealthCheckRequest(service=service)
        answer = health_pb2_grpc.HealthStub(server.channel).Check(request)
        assert answer.status == answer.SERVING
    assert [server.http(path)[0] for path in ("/livez", "/readyz", "/other")] == [200, 200, 404]
    database = ProtoReflectionDescriptorDatabase(server.channel)
    assert SERVICE in database.get_services()
    assert database.FindFileContainingSymbol(SERVICE).package == "glyphgate.v1"


def test_metrics_count_callers_texts_and_neither_they_nor_the_log_hold_one(serve):
    server, secret = serve("--log-level", "debug", "--no-early-exit"), "机密很好"
    assert server.metric("predictions_total") == server.metric("tokens_total") == 0
    for _ in range(2):
        server.classify(secret)
    for fields in ({"model": secret}, {"aggregation": secret}):
        assert secret not in failure(server.classify, secret, **fields).details()
    assert server.metric("predictions_total", model="reviews", label="positive") == 2
    assert (server.metric("tokens_total"), server.metric("cache_hits_total")) == (5, 1)
    assert server.metric("exits_total") == 1
    for code, count in [("OK", 2), ("NOT_FOUND", 1), ("INVALID_ARGUMENT", 1)]:
        assert server.metric("requests_total", method="Classify", code=code) == count
    assert secret not in server.http("/metrics")[1] + server.process.log()


def test_a_text_that_the_lexicon_settles_is_counted_at_block_0_and_runs_no_token(server):
    def counts():
        return server.metric("exits_total", block="0"), server.metric("tokens_total")

    exits, tokens = counts()
    assert server.classify("送餐很快，味道很好").source == pb.SOURCE_LEXICON
    assert counts() == (exits + 1, tokens)


@pytest.mark.slow
def test_an_idle_client_may_ping_every_ten_seconds(server):
    options = {
        "grpc.keepalive_time_ms": 10_000,
        "grpc.keepalive_permit_without_calls": 1,
        "grpc.http2.max_pings_without_data": 0,
    }
    with grpc.insecure_channel(server.address, list(options.items())) as channel:
        grpc.channel_ready_future(channel).result(30)
        states = []
        channel.subscribe(states.append)
        time.sleep(55)  # gRPC hangs up at the third ping too many
        assert states == [grpc.ChannelConnectivity.READY]
