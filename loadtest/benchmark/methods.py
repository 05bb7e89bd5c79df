"""How texts go to each of glyphgate's interfaces, and how their labels come back."""

import json
from collections.abc import Sequence

from glyphgate.server import kserve
from glyphgate.server.grpc.inference import open_inference_pb2 as inference
from glyphgate_client.v1 import classifier_pb2 as api
from loadtest import http2, http_generator
from loadtest.benchmark.rival import Method
from loadtest.calls import (
    BATCH_CLASSIFY,
    CLASSIFY,
    STREAM_CLASSIFY,
    batch_request,
    classify_request,
)
from loadtest.processes import LoadTestError


def _labels(results: Sequence[api.Result | api.StreamClassifyResponse]) -> list[str]:
    if errors := [result.error.message for result in results if result.HasField("error")]:
        raise LoadTestError(f"a text got an error: {errors[0]}")
    return [result.prediction.label for result in results]


def _stream_request(texts: Sequence[str]) -> bytes:
    messages = (api.StreamClassifyRequest(id=str(at), text=text) for at, text in enumerate(texts))
    return b"".join(http2.framed(message.SerializeToString()) for message in messages)


def _stream_labels(response: bytes) -> list[str]:
    answers = map(api.StreamClassifyResponse.FromString, http2.unframed(response))
    return _labels(sorted(answers, key=lambda answer: int(answer.id)))


def infer_request(texts: Sequence[str], model: str = "") -> bytes:
    request = inference.ModelInferRequest(model_name=model)
    request.inputs.add(name="text", datatype="BYTES", shape=[len(texts), 1])
    request.raw_input_contents.append(kserve.pack("BYTES", texts))
    return request.SerializeToString()


def _infer_labels(response: bytes) -> list[str]:
    raw = inference.ModelInferResponse.FromString(response).raw_output_contents[0]
    return [label.decode() for label in kserve.unpack(raw)]


def _json(**fields: object) -> bytes:
    return json.dumps(fields, ensure_ascii=False).encode()


GRPC = Method(
    CLASSIFY,
    lambda texts: classify_request(*texts),
    lambda response: [api.ClassifyResponse.FromString(response).prediction.label],
)
GRPC_BATCH = Method(
    BATCH_CLASSIFY,
    batch_request,
    lambda response: _labels(api.BatchClassifyResponse.FromString(response).results),
)
STREAM = Method(STREAM_CLASSIFY, _stream_request, _stream_labels)
KSERVE = Method(f"/{kserve.SERVICE}/ModelInfer", infer_request, _infer_labels)
HTTP = Method(
    "/v1/classify",
    lambda texts: _json(text=texts[0]),
    lambda response: [json.loads(response)["prediction"]["label"]],
    http_generator.closed_loop,
)
HTTP_BATCH = Method(
    "/v1/batch-classify",
    lambda texts: _json(texts=texts),
    lambda response: [one["prediction"]["label"] for one in json.loads(response)["results"]],
    http_generator.closed_loop,
)
