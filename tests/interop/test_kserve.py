"""The Open Inference Protocol, against a real server."""

import json
import struct

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glyphgate.errors import InvalidInput
from glyphgate.server.grpc.inference import open_inference_pb2 as pb
from glyphgate.server.kserve import read_texts, unpack
from glyphgate_client.v1 import classifier_pb2 as api

TEXTS = ["送餐很快，味道也好", "𠮷😀太难吃了，我要退款", "一般"]
GOOD = "好".encode()


@pytest.fixture
def stub(server):
    return server.kserve


def packed(elements):
    return b"".join(struct.pack("<I", len(element)) + element for element in elements)


def request(elements=(), shape=None, raw=None, datatype="BYTES", **fields):
    tensor = {
        "name": "text",
        "datatype": datatype,
        "shape": [len(elements)] if shape is None else shape,
        "contents": {"bytes_contents": elements},
    }
    defaults = {"model_name": "reviews", "inputs": [tensor], "raw_input_contents": raw}
    return pb.ModelInferRequest(**defaults | fields)


def failure(method, message):
    with pytest.raises(grpc.RpcError) as failed:
        method(message)
    return failed.value.code().name, failed.value.details()


def test_outputs_are_those_of_classify_and_those_that_the_metadata_lists(server, stub):
    expected = [server.classify(text) for text in TEXTS]
    counted = server.metric("predictions_total")
    response = stub.ModelInfer(request([text.encode() for text in TEXTS], id="7"))
    assert server.metric("predictions_total") == counted + len(TEXTS)
    assert (response.id, response.model_version) == ("7", expected[0].model_version)

    found = {output.name: list(output.contents.ListFields()[0][1]) for output in response.outputs}
    labels = [label.decode() for label in found.pop("score_labels")]
    assert found.pop("scores") == [one.scores[label] for one in expected for label in labels]
    sources = expected[0].DESCRIPTOR.fields_by_name["source"].enum_type.values_by_name
    assert [sources[name.decode()].number for name in found.pop("source")] == [
        one.source for one in expected
    ]
    assert list(map(json.loads, found.pop("labels"))) == [one.labels for one in expected]
    assert [api.ReviewReason.Value(name.decode()) for name in found.pop("review_reason")] == [
        one.review_reason for one in expected
    ]
    assert [
        [api.LabelProbability(**rank) for rank in json.loads(one)] for one in found.pop("ranking")
    ] == [list(one.ranking) for one in expected]
    assert len(set(found.pop("receipt"))) == len(TEXTS)
    for name, values in found.items():
        texts_decoded = [value.decode() if isinstance(value, bytes) else value for value in values]
        assert texts_decoded == [getattr(one, name) for one in expected]

    metadata = stub.ModelMetadata(pb.ModelMetadataRequest(name="reviews"))
    assert metadata.versions == [response.model_version]
    for listed, output in zip(metadata.outputs, response.outputs, strict=True):
        assert (listed.name, listed.datatype) == (output.name, output.datatype)
        assert [len(TEXTS) if size == -1 else size for size in listed.shape] == output.shape


@pytest.mark.parametrize("shape", [[3], [3, 1]])
def test_raw_request_gets_the_outputs_it_names_raw_and_in_its_own_shape(server, stub, shape):
    expected = [server.classify(text) for text in TEXTS]
    outputs = [{"name": name} for name in ("needs_review", "label", "reliability")]
    raw = [packed(text.encode() for text in TEXTS)]
    response = stub.ModelInfer(request(shape=shape, raw=raw, outputs=outputs))
    assert response.raw_output_contents == [
        bytes(one.needs_review for one in expected),
        packed(one.label.encode() for one in expected),
        struct.pack("<3f", *(one.reliability for one in expected)),
    ]
    assert [output.shape for output in response.outputs] == [shape] * 3


def test_empty_tensor_gets_empty_outputs(stub):
    [output] = stub.ModelInfer(request(outputs=[{"name": "label"}])).outputs
    assert output.shape == [0]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (request([GOOD, "好".encode("gbk")]), "text 1: byte 0 is not UTF-8"),
        (request(shape=[1], raw=[packed([b"\xff"])]), "text 0: byte 0 is not UTF-8"),
        (request([GOOD, b" "]), "text 1: "),
        (request([GOOD * 100_001]), "100,000"),
        (request([GOOD] * 1025), "1,024"),
        (request([GOOD], datatype="FP32"), "BYTES"),
        (request(inputs=[]), "exactly one input"),
        (request([GOOD], shape=[]), "[n] or [n, 1]"),
        (request([GOOD], shape=[-1]), "[n] or [n, 1]"),
        (request([GOOD] * 2, shape=[1, 2]), "[n] or [n, 1]"),
        (request([GOOD], shape=[2]), "its shape says 2"),
        (request(shape=[1], raw=[bytes(4_000_000)]), "more texts"),
        (request(shape=[1], raw=[GOOD]), "ends inside a text"),
        (request([GOOD], raw=[packed([GOOD])]), "once"),
        (request([GOOD], outputs=[{"name": "logits"}]), "not one of label"),
        (request([GOOD], parameters={"aggregation": {"string_param": "x"}}), "mean"),
        (request([GOOD], parameters={"aggregation": {"int64_param": 1}}), "must be a string"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_request_is_refused_with_its_cause(stub, message, cause):
    code, details = failure(stub.ModelInfer, message)
    assert code == "INVALID_ARGUMENT"
    assert cause in details


@given(st.lists(st.text(), max_size=5), st.integers(1, 6))
def test_raw_texts_are_read_whole_or_refused(texts, cut):
    raw = packed(text.encode() for text in texts)
    assert read_texts([len(texts)], unpack(raw)) == texts
    with pytest.raises(InvalidInput):
        read_texts([len(texts)], unpack(raw[:-cut] if raw else bytes(cut)))


@pytest.mark.parametrize(("name", "version"), [("absent", ""), ("reviews", "absent")])
def test_unknown_model_or_version_is_not_ready_and_not_found(stub, name, version):
    assert not stub.ModelReady(pb.ModelReadyRequest(name=name, version=version)).ready
    for method, message in [
        (stub.ModelMetadata, pb.ModelMetadataRequest(name=name, version=version)),
        (stub.ModelInfer, request([GOOD], model_name=name, model_version=version)),
    ]:
        code, details = failure(method, message)
        assert code == "NOT_FOUND"
        assert "reviews" in details


def test_only_the_probes_need_no_key_and_they_follow_the_drain(serve, tmp_path):
    (tmp_path / "keys").write_text("sesame\n")
    server = serve("--api-keys-file", tmp_path / "keys", "--drain-delay", 60)
    stub, key = server.kserve, [("authorization", "Bearer sesame")]
    assert stub.ServerReady(pb.ServerReadyRequest()).ready
    assert stub.ModelReady(pb.ModelReadyRequest(name="reviews"), metadata=key).ready
    assert failure(stub.ModelInfer, request([GOOD]))[0] == "UNAUTHENTICATED"
    assert failure(stub.ServerMetadata, pb.ServerMetadataRequest())[0] == "UNAUTHENTICATED"

    server.process.popen.terminate()
    server.process.wait_for(lambda: "draining" in server.process.log(), "the drain")
    assert not stub.ServerReady(pb.ServerReadyRequest()).ready
    assert stub.ServerLive(pb.ServerLiveRequest()).live
    assert stub.ModelInfer(request([GOOD]), metadata=key).outputs
    server.process.popen.kill()
