"""`make test-gpu` sets REQUIRE_GPU, so that a missing GPU fails there and does not skip."""

import os

import pytest

from glyphgate.backends import cuda
from glyphgate.classifier import Classifier
from glyphgate.engine.memory import MemoryGauge
from glyphgate.errors import DeviceError
from glyphgate.settings import Settings
from glyphgate_client.v1 import classifier_pb2 as pb

pytestmark = pytest.mark.gpu
TEXTS = ["房间很干净，前台也热情", "等了两个小时，饭都凉了", "好", "包装结实，物流也快。" * 120]


@pytest.fixture(autouse=True)
def gpu():
    try:
        cuda.find_gpu(0)
    except DeviceError as error:
        (pytest.fail if os.environ.get("REQUIRE_GPU") else pytest.skip)(str(error))


def test_cuda_agrees_with_the_cpu(classifier):
    with Classifier.open(settings=Settings(device="cuda")) as on_gpu:
        found = on_gpu.classify_many(TEXTS)
    assert [p.model_label for p in found] == [
        p.model_label for p in classifier.classify_many(TEXTS)
    ]


def test_nvml_reads_the_device():
    assert 0 < MemoryGauge.of_gpu(0)() < 1


def test_a_capped_arena_fails_no_text(serve):
    server = serve("--device", "cuda", "--arena-limit", "128MiB")
    request = pb.BatchClassifyRequest(texts=[f"{TEXTS[-1]}{number}" for number in range(64)])
    assert not any(
        result.HasField("error") for result in server.stub.BatchClassify(request).results
    )
    assert server.metric("oom_total") > 0
