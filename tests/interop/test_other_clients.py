"""Clients that we did not write get the answer that ours gets. `install.sh` installs two."""

import json
import subprocess
from dataclasses import asdict
from pathlib import Path

import pytest

from glyphgate_client import Client

pytestmark = pytest.mark.tools

HERE = Path(__file__).parent
PROTO = HERE.parents[1] / "protos/glyphgate/v1/classifier.proto"
TEXTS = ["送餐很快，味道也好", "𠮷😀一般般，我要退款", "房间很小，隔音也差。" * 60]


@pytest.fixture(scope="module")
def expected(server):
    with Client(server.address) as client:
        return [asdict(one) | {"receipt": ""} for one in client.classify_many(TEXTS)]


def printed(*command):
    return json.loads(subprocess.check_output(command, timeout=120))


def assert_same(found, expected):
    """Floats are 32 bits wide, and each tool prints them its own way."""
    assert found == json.loads(
        json.dumps(expected), parse_float=lambda number: pytest.approx(float(number), abs=1e-6)
    )


def test_grpcurl_gets_the_same_answer_by_reflection_alone(server, expected):
    grpcurl = "grpcurl", "-plaintext", "-emit-defaults", "-d"
    for text, prediction in zip(TEXTS, expected, strict=True):
        call = json.dumps({"text": text}), server.address, "glyphgate.v1.ClassifierService/Classify"
        assert_same(printed(*grpcurl, *call)["prediction"] | {"receipt": ""}, prediction)
    assert printed(
        *grpcurl, "{}", server.address, "inference.GRPCInferenceService/ServerReady"
    ) == {"ready": True}


def test_node_client_built_from_our_proto_gets_the_same_answer(server, expected):
    for text, prediction in zip(TEXTS, expected, strict=True):
        found = printed("node", HERE / "node/classify.js", PROTO, server.address, text)
        assert_same(found | {"receipt": ""}, prediction)


def test_curl_gets_the_same_answer(server, expected):
    for text, prediction in zip(TEXTS, expected, strict=True):
        body = json.dumps({"text": text}, ensure_ascii=False)
        found = printed(
            "curl", "-sf", "--noproxy", "*", f"{server.http_address}/v1/classify", "-d", body
        )
        assert_same(found["prediction"] | {"receipt": ""}, prediction)


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_unchanged_tritonclient_gets_the_same_answer(server, expected, protocol):
    address = server.address if protocol == "grpc" else server.http_address
    python = HERE / ".venv/bin/python", "-E"  # PYTHONPATH may hold another grpcio for the server
    seen = printed(*python, HERE / "triton_call.py", protocol, address, *TEXTS)
    assert seen["health"] == [True, True, True]
    assert (seen["server"], seen["chosen"]) == ("glyphgate", ["label"])
    assert seen["version"] == expected[0]["model_version"]
    for [best], prediction in zip(seen["classes"], expected, strict=True):
        score, _, label = best.split(":")
        assert_same(float(score), prediction["scores"][label])
        assert label == prediction["model_label"]
    outputs = seen["outputs"]
    labels = outputs.pop("score_labels")
    outputs["scores"] = [dict(zip(labels, row, strict=True)) for row in outputs["scores"]]
    for name in "labels", "ranking":
        outputs[name] = list(map(json.loads, outputs[name]))
    assert len(set(outputs.pop("receipt"))) == len(TEXTS)
    for name, column in outputs.items():
        assert_same(column, [prediction[name] for prediction in expected])
