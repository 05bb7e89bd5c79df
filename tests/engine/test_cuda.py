"""`make test-gpu` sets REQUIRE_GPU, so that a missing GPU fails there and does not skip."""

import json
import os
from pathlib import Path

import onnxruntime
import pytest

from glyphgate.bundle import EXAMPLE_BUNDLE
from glyphgate.classifier import Classifier
from glyphgate.engine import cuda
from glyphgate.engine.memory import MemoryGauge
from glyphgate.engine.sessions import CUDA, load_cuda_libraries
from glyphgate.errors import DeviceError
from glyphgate.settings import Settings
from glyphgate.text.vocabulary import pad_batch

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


def test_a_capped_arena_fails_no_text():
    with Classifier.open(settings=Settings(device="cuda", arena_limit="128MiB")) as on_gpu:
        assert len({p.label for p in on_gpu.classify_many([TEXTS[-1]] * 64)}) == 1


def test_only_shape_and_length_nodes_stay_on_the_host(classifier, tmp_path):
    load_cuda_libraries()
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    graph = EXAMPLE_BUNDLE / classifier.bundle.manifest.graphs["fp16"]
    session = onnxruntime.InferenceSession(graph, options, providers=[CUDA])
    ids, lengths = pad_batch(classifier.reader.prepare(TEXTS[0]).windows)
    session.run(None, {"ids": ids, "lengths": lengths})
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if "provider" in event.get("args", {})]
    assert nodes and {node["op_name"] for node in nodes if node["provider"] != CUDA} <= {"Shape"}
