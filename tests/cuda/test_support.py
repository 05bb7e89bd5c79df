"""Drivers and GPUs that the installed ONNX Runtime cannot use."""

import re
from importlib.util import find_spec
from pathlib import Path

import onnxruntime
import pytest

from glyphgate.backends.cuda_runtime import CUDA_MAJOR, GPUS, has_kernels
from tests.cuda.programs import GLYPHGATE, run_on, server_on

pytestmark = pytest.mark.tools
ROOT = Path(__file__).parents[2]
SERVE = GLYPHGATE, "serve", "--port=0", "--metrics-port=0", "--device=cuda"


def test_an_old_driver_stops_the_server_with_one_line_and_auto_takes_the_cpu(new_card):
    card = new_card()
    card.driver = (CUDA_MAJOR - 1) * 1000 + 40
    cause = f"runs CUDA {CUDA_MAJOR - 1}.4 at most"
    done = run_on(card, *SERVE)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and cause in line and "upgrade the driver to" in line
    assert ("--build-arg CUDA=12" in line) == (CUDA_MAJOR == 13)
    with server_on(card, "--device", "auto") as server:
        [ready] = [event for event in server.events() if event["event"] == "ready"]
        assert ready["device"] == "cpu" and cause in ready["device_note"]
        assert server.classify("房间很干净，服务也很好。").label == "positive"


@pytest.mark.parametrize(
    "command", [SERVE, (GLYPHGATE, "doctor", "--device=cuda")], ids=["serve", "doctor"]
)
def test_a_gpu_without_kernels_is_named_beside_those_that_work(new_card, command):
    card = new_card()
    card.capability = 52
    done = run_on(card, *command)
    assert done.returncode == 1
    assert re.search(r"compute capability 5\.2, .* T4 \(7\.5\), A100", done.stdout + done.stderr)


@pytest.mark.skipif(bool(find_spec("nvidia")), reason="NVIDIA's own libraries may be installed")
def test_a_missing_library_is_named(new_card, tmp_path):
    card = new_card().without("cudnn", tmp_path)
    [line] = run_on(card, *SERVE).stderr.splitlines()
    assert 'no libcudnn.so.9; in a clone, run pip install ".[gpu]"' in line


def test_weights_over_the_arena_limit_stop_the_server_with_the_way_out(new_card):
    done = run_on(new_card(), *SERVE, "--arena-limit=16MiB")
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and "raise --arena-limit" in line


def test_the_manual_lists_the_gpus_that_this_runtime_has_kernels_for(new_card):
    manual = (ROOT / "docs/gpu.md").read_text(encoding="utf-8")
    [row] = re.findall(rf"(?m)^\| {CUDA_MAJOR} \| {onnxruntime.__version__} .*", manual)
    working = [name for each, name in GPUS.items() if has_kernels(each)]
    assert row.endswith(f"| {', '.join(working)} |")


@pytest.mark.parametrize("pins", sorted(ROOT.glob("constraints/*.txt")), ids=lambda path: path.stem)
def test_pins_hold_one_cudnn_since_all_install_to_one_path(pins):
    assert len(re.findall(r"(?m)^nvidia-cudnn", pins.read_text())) == 1
