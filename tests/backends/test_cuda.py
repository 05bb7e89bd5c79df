"""`make test-gpu` sets REQUIRE_GPU, so that a missing GPU fails there and does not skip."""

import os
import shutil

import numpy as np
import pytest

from glyphgate.backends import cuda
from glyphgate.backends.lstm_kernel import LstmKernel
from glyphgate.backends.packed_backend import PackedBackend, layout
from glyphgate.backends.selftest import self_test
from glyphgate.backends.sessions import open_sessions
from glyphgate.bundle.loading import Bundle
from glyphgate.classifier import Classifier
from glyphgate.engine.memory import MemoryGauge
from glyphgate.errors import DeviceError
from glyphgate.settings import Settings
from glyphgate.text.ragged import Ragged
from glyphgate_client.v1 import classifier_pb2 as pb
from tests.cuda.programs import fallbacks
from tests.support.packed import assert_agrees, random_windows
from tests.support.pretrained import STORED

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


@pytest.fixture(params=["example", "pretrained"])
def bundle(request, tmp_path):
    if request.param == "example":
        return Bundle.open()
    from glyphgate_export.exporting.packing import with_packed_graph

    folder = shutil.copytree(STORED / "bundle", tmp_path / "bundle")
    return with_packed_graph(Bundle.open(folder), pytest.fail)


def test_the_packed_graph_gives_the_fp32_answers_alone_and_in_a_mixed_batch(bundle):
    backend, longest = PackedBackend(bundle, "cuda", Settings()), bundle.manifest.windows.length
    assert self_test(backend, bundle, "cuda") < 0.01
    lengths = [1, longest, 2, *range(3, longest, 7), longest - 1]
    assert_agrees(backend, bundle, random_windows(bundle, lengths), tolerance=0.01)


def test_the_kernel_gives_the_states_of_a_plain_lstm():
    from glyphgate_export.graphs.twin import plain_lstm

    bundle = Bundle.open()
    [lookup] = open_sessions(bundle, [bundle.manifest.packed.lstm_inputs], "cuda", Settings())
    inputs = layout(Ragged.of(random_windows(bundle, [1, 512, *range(2, 300, 3)])), [])
    with lookup.outputs_on_device({name: inputs[name] for name in lookup.inputs}) as values:
        expected = plain_lstm(values)
        found = LstmKernel(0, bundle.manifest.encoder["lstm_size"])(values).numpy()
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_server_takes_the_packed_graph(serve):
    server = serve("--device", "cuda")
    assert server.classify(TEXTS[0]).label == "positive" and fallbacks(server) == []


def test_nvml_reads_the_device():
    assert 0 < MemoryGauge.of_gpu(0)() < 1


def test_a_capped_arena_fails_no_text(serve):
    server = serve("--device", "cuda", "--arena-limit", "128MiB")
    request = pb.BatchClassifyRequest(texts=[f"{TEXTS[-1]}{number}" for number in range(64)])
    assert not any(
        result.HasField("error") for result in server.stub.BatchClassify(request).results
    )
    assert server.metric("oom_total") > 0
