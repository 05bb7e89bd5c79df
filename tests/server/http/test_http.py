import math
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
from google.protobuf.json_format import MessageToDict

from glyphgate.server.calls import MAX_MESSAGE_BYTES
from glyphgate_client.v1 import classifier_pb2 as pb
from tests.server.test_access import write_pair
from tests.support.serving import call, eventually, stall

TEXT = "𠮷😀送餐很快，味道也好"
INFER = "/v2/models/reviews/infer"


def tensor(*texts):
    return {"inputs": [{"name": "text", "datatype": "BYTES", "shape": [len(texts)], "data": texts}]}


def classes(name, count):
    return {"name": name, "parameters": {"classification": count}}


def test_there_is_no_http_port_unless_asked(serve, small_bundle):
    assert not serve("--model", small_bundle).http_address


def test_our_routes_give_what_grpc_gives(server):
    expected = MessageToDict(server.classify(TEXT), preserving_proto_field_name=True)
    del expected["receipt"]
    counted = server.metric("requests_total", method="Classify", code="OK")
    one = call(server, "/v1/classify", {"text": TEXT})[1]["prediction"]
    assert server.metric("requests_total", method="Classify", code="OK") == counted + 1
    good, bad = call(server, "/v1/batch-classify", {"texts": [TEXT, ""]})[1]["results"]
    explained = call(server, "/v1/explain", {"text": TEXT})[1]
    for found in one, good["prediction"], explained["prediction"]:
        assert (found["label"], found["needs_review"]) == (
            expected["label"],
            "needs_review" in expected,
        )
        assert found["scores"] == pytest.approx(expected["scores"], abs=1e-5)
    assert bad["error"]["code"] == 3 and explained["influences"]
    assert call(server, "/v1/models")[1]["models"][0]["name"] == "reviews"
    told = call(server, "/v1/feedback", {"receipt": one["receipt"], "labels": ["negative"]})[1]
    assert told == {"right": False, "counted": True}
    best = call(server, "/v1/classify", {"text": TEXT, "top_scores": 1})[1]["prediction"]
    assert list(best["scores"]) == ["positive"]


def test_json_answers_are_what_protobuf_would_write(server):
    texts = [TEXT, "一般般，菜凉了", "hello there", "房间很小，隔音也差。" * 60]
    for options in ({}, {"top_scores": 1, "aggregation": "any:negative"}):
        response = server.stub.BatchClassify(pb.BatchClassifyRequest(texts=[*texts, ""], **options))
        expected = MessageToDict(response, True, preserving_proto_field_name=True)["results"]
        found = call(server, "/v1/batch-classify", {"texts": [*texts, ""]} | options)[1]["results"]
        for result in [*expected[:-1], *found[:-1]]:
            assert result["prediction"].pop("receipt")
        assert found == expected and any(one["prediction"]["evidence"] for one in found[:-1])


def test_predict_has_the_shapes_of_text_embeddings_inference(server):
    one = call(server, "/predict", {"inputs": TEXT, "truncate": True})[1]
    assert [entry["label"] for entry in one] == ["positive", "negative"]
    assert one[0]["score"] == pytest.approx(server.classify(TEXT).ranking[0].probability, abs=1e-5)
    batch = call(server, "/predict", {"inputs": [[TEXT], ["太难吃了"]]})[1]
    assert [scores[0]["label"] for scores in batch] == ["positive", "negative"]
    status, body, _ = call(server, "/predict", {"inputs": ["a pair", "of texts"]})
    assert (status, body["error_type"]) == (422, "validation")


def test_the_other_routes_of_text_embeddings_inference(server):
    scores = call(server, "/predict", {"inputs": TEXT})[1]
    assert call(server, "/", {"inputs": TEXT})[1] == scores
    high, low = call(server, "/predict", {"inputs": TEXT, "raw_scores": True})[1]
    assert high["score"] == pytest.approx(-low["score"], abs=1e-5)
    assert 1 / (1 + math.exp(low["score"] - high["score"])) == pytest.approx(scores[0]["score"])
    assert call(server, "/health")[:2] == (200, None)
    info = call(server, "/info")[1]
    assert info["model_type"]["classifier"]["id2label"] == {"0": "negative", "1": "positive"}
    assert (info["model_id"], info["max_client_batch_size"]) == ("reviews", 1024)


def test_hugging_faces_client_works_unchanged(server):
    hub = pytest.importorskip("huggingface_hub")
    client = hub.InferenceClient(f"http://{server.http_address}", token="none")
    expected = [one.probability for one in server.classify(TEXT).ranking]
    found = client.text_classification(TEXT)
    assert [one.label for one in found] == ["positive", "negative"]
    assert [one.score for one in found] == pytest.approx(expected, abs=1e-5)
    [best] = client.text_classification(TEXT, top_k=1, function_to_apply="softmax")
    assert best.score == pytest.approx(found[0].score, abs=1e-5)
    assert client.text_classification(TEXT, function_to_apply="none")[1].score < 0
    client.provider = "hf-inference"  # it makes these two calls for no other
    assert client.health_check() and client.get_endpoint_info()["model_id"] == "reviews"


def test_kserve_gives_the_highest_scores_as_classes(server):
    request = tensor(TEXT, "太难吃了") | {"outputs": [classes("scores", 5)]}
    [found] = call(server, INFER, request)[1]["outputs"]
    assert (found["datatype"], found["shape"]) == ("BYTES", [2, 2])
    scores, names = zip(*(one.split(":", 1) for one in found["data"]), strict=True)
    assert names == ("1:positive", "0:negative", "0:negative", "1:positive")
    assert float(scores[0]) == pytest.approx(server.classify(TEXT).scores["positive"], abs=1e-5)


def test_kserve_takes_plain_json_and_null_parameters(server):
    request, none = tensor(TEXT, "太难吃了"), {"parameters": None}
    request["inputs"][0] |= none
    found = call(
        server, INFER, request | none | {"id": None, "outputs": [{"name": "label"} | none]}
    )[1]
    assert found["outputs"] == [
        {"name": "label", "datatype": "BYTES", "shape": [2], "data": ["positive", "negative"]}
    ]


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/classify", b"{", 400, "not JSON"),
        ("/v1/classify", b"[" * 100_000, 400, "not JSON"),
        ("/v1/classify", '{"text": "好"}'.encode("gbk"), 400, "not UTF-8"),
        ("/v1/classify", [], 400, "JSON object"),
        ("/v1/classify", {"txt": "好"}, 400, "txt"),
        ("/v1/classify", {"text": "\ud800"}, 400, "ClassifyRequest"),
        ("/v1/classify", {"text": "好" * 100_001}, 400, "100,000"),
        ("/v1/classify", {"text": "好", "model": "absent"}, 404, "reviews"),
        ("/v1/batch-classify", {"texts": ["好"] * 1025}, 400, "1,024"),
        ("/v1/classify", None, 405, "POST"),
        ("/absent", None, 404, "openapi.json"),
        ("/predict", {"inputs": "\ud800"}, 422, "surrogate"),
        ("/predict", {"inputs": []}, 400, "empty"),
        ("/predict", {"inputs": [["好"], [""]]}, 400, "empty"),
        ("/predict", b"{", 400, "not JSON"),
        ("/predict", [], 422, "JSON object"),
        ("/predict", {"text": "好"}, 422, "inputs"),
        ("/predict", {"inputs": "好", "truncate": "yes"}, 422, "truncate"),
        ("/predict", {"inputs": "好", "raw_scores": 1}, 422, "raw_scores"),
        ("/predict", {"inputs": "好", "truncation_direction": "up"}, 422, "truncation_direction"),
        ("/predict", {"inputs": "好" * 100_001}, 413, "100,000"),
        ("/predict", {"inputs": [["好"]] * 1025}, 413, "1,024"),
        ("/", {"inputs": "好", "parameters": {"top_k": 0}}, 422, "top_k"),
        (INFER, tensor("好") | {"outputs": [classes("label", 1)]}, 400, "output scores"),
        (INFER, tensor("好") | {"outputs": [classes("scores", "1")]}, 400, "an integer"),
        (INFER, {"inputs": 3}, 400, "no inference request"),
        (INFER, tensor(3), 400, "no inference request"),
        ("/v2/models/absent/ready", None, 404, "no such model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_its_status_and_its_cause(server, path, body, status, cause):
    found, reply, _ = call(server, path, body)
    assert found == status and cause in reply["error"]


def test_every_route_but_the_probes_needs_a_key_over_tls(serve, small_bundle, tmp_path):
    (tmp_path / "keys").write_text("sesame\n")
    authority, tls = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(tls)
    flags = "--api-keys-file", tmp_path / "keys", *write_pair(tmp_path, authority)
    server = serve("--model", small_bundle, "--http-port", 0, "--workers", 2, *flags)
    key = {"Authorization": "Bearer sesame"}
    paths = call(server, "/openapi.json", headers=key, tls=tls)[1]["paths"]
    assert {"/v1/classify", "/v1/feedback", "/predict", "/v2/models/{name}/infer"} < paths.keys()
    for path, verbs in (paths | {"/openapi.json": ["get"], "/absent": ["get"]}).items():
        for verb in verbs:
            status = call(
                server, path.format(name="topics", version="1"), {}, verb.upper(), tls=tls
            )[0]
            assert status == (200 if "/health" in path else 401), path
    assert call(server, "/v1/classify", {"text": "雨"}, headers=key, tls=tls)[0] == 200
    with pytest.raises(OSError):
        call(server, "/v2/health/live")


def test_a_large_body_and_a_slow_sender_are_cut_off(serve, small_bundle):
    server = serve("--model", small_bundle, "--http-port", 0, "--http-read-timeout", 0.3)
    host, port = server.http_address.split(":")
    head = "POST /v1/classify HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n{{"
    for sent, status in [
        (head.format(MAX_MESSAGE_BYTES + 1), b"413"),
        (head.format(20), b"408"),
        ("POST /v1/cla", b""),
    ]:
        with socket.create_connection((host, port), timeout=30) as connection:
            connection.sendall(sent.encode())
            assert connection.recv(1000)[9:12] == status


def test_a_full_queue_says_when_to_retry_and_a_drain_finishes_open_calls(faulty):
    server, set_fault = faulty("--http-port", 0, "--threads", 1, "--queue-tokens", 1024)
    stalled = stall(server, set_fault)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(call, server, "/v1/batch-classify", {"texts": ["雨" * 400] * 2})
        eventually(lambda: server.metric("queue_tokens") > 800)
        status, body, headers = call(server, "/v1/batch-classify", {"texts": ["雪" * 400] * 2})
        assert status == 429 and body["retry_after_ms"] > 0 and int(headers["Retry-After"]) >= 1
        server.process.popen.terminate()
        eventually(lambda: "draining" in server.process.log())
        set_fault("")
        assert waiting.result()[0] == 200 and stalled.result()
    assert server.process.popen.wait(30) == 0


def test_a_drain_waits_for_a_request_that_is_still_arriving(serve, small_bundle):
    server, body = serve("--model", small_bundle, "--http-port", 0), b'{"text": "rain"}'
    request = b"POST /v1/classify HTTP/1.1\r\nHost: a\r\nContent-Length: 16\r\n\r\n" + body
    address, cuts = server.http_address.split(":"), (10, len(request) - 5)
    connections = [socket.create_connection(address, 30) for _ in range(3)]  # the last stays idle
    for connection, cut in zip(connections, cuts, strict=False):
        connection.sendall(request[:cut])
    assert call(server, "/health")[0] == 200
    server.process.popen.terminate()
    eventually(lambda: not server.is_listening())
    with pytest.raises(subprocess.TimeoutExpired):
        server.process.popen.wait(0.3)
    for connection, cut in zip(connections, cuts, strict=False):
        connection.sendall(request[cut:])
        assert connection.recv(1000)[9:12] == b"200"
    assert server.process.popen.wait(20) == 0
    for connection in connections:
        connection.close()
