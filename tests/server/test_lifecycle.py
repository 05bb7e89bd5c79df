import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from grpc import StatusCode

from glyphgate.backends import cuda
from glyphgate.errors import DeviceError
from glyphgate.server.settings import ServerSettings
from loadtest.processes import SERVE
from tests.support.serving import eventually, last_values, stall, steady_load


def refusal(*flags):
    """The one line with which a start fails."""
    command = [*SERVE, *last_values("--port", 0, "--metrics-port", 0, *flags)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    [line] = ended.stderr.splitlines()
    assert ended.returncode == 1
    return line


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.long
def test_sigterm_turns_unready_keeps_answering_finishes_its_calls_and_exits_0(faulty, workers):
    server, set_fault = faulty("--drain-delay", 600, "--threads", 1, "--workers", workers)
    with steady_load(lambda: server.classify("足球")) as answers:
        os.killpg(server.process.popen.pid, signal.SIGTERM)
        eventually(lambda: server.http("/readyz")[0] == 503 and not server.is_serving())
        before = len(answers)
        eventually(lambda: len(answers) > before + 20)
    assert server.http("/livez")[0] == 200
    held = stall(server, set_fault)
    server.process.popen.send_signal(signal.SIGINT)  # ends the delay
    eventually(lambda: not server.is_listening())
    set_fault("")
    assert held.result(30).prediction.label and server.process.popen.wait(30) == 0


@pytest.mark.parametrize("workers", [1, 2])
def test_work_that_outlasts_the_drain_is_left_behind_and_the_exit_code_is_0(faulty, workers):
    server, set_fault = faulty("--drain-timeout", 0.1, "--threads", 1, "--workers", workers)
    held = stall(server, set_fault)  # and the device never lets go
    assert server.process.stop() == 0 and held.code() == StatusCode.UNAVAILABLE
    said = [event["event"] for event in server.events()]
    assert said == ["the model makes no promise", "ready", "draining", "stopped"]


@pytest.mark.parametrize("flag", ["--port", "--http-port", "--metrics-port"])
def test_a_taken_port_stops_the_start(server, learnt_bundle, flag):
    port = server.address.split(":")[1]
    line = refusal("--model", learnt_bundle, flag, port)
    assert port in line and "already in use" in line and line.endswith(f" {flag}")


def wrong_expectation(content):
    manifest = json.loads(content)
    manifest["probes"][0]["expected"]["stage2.int8.onnx"][0] += 0.2
    return json.dumps(manifest).encode()


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("weights.int8.safetensors", lambda content: content[:-1], "cut short"),
        ("model.fp16.onnx", lambda content: b"", "cut short"),
        ("manifest.json", lambda content: content[:99], "not whole JSON"),
        ("manifest.json", lambda content: b'{"format_version": 99}', "later release"),
        ("manifest.json", wrong_expectation, "self-test failed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_bundle_stops_the_start(small_bundle, tmp_path, file, damage, cause):
    path = shutil.copytree(small_bundle, tmp_path / "broken") / file
    path.write_bytes(damage(path.read_bytes()))
    line = refusal("--model", path.parent)
    assert str(path.parent) in line and cause in line


def test_without_a_gpu_auto_says_why_and_cuda_stops_with_the_cure(serve, small_bundle):
    try:
        cuda.find_gpu(0)
        pytest.skip("this machine has a GPU")
    except DeviceError:
        ready = serve("--model", small_bundle).events()[-1]
    assert ready["device"] == "cpu" and "NVIDIA driver" in ready["device_note"]
    assert "--device cpu" in refusal("--device", "cuda")
    doctor = [sys.executable, "-m", "glyphgate", "doctor", "--model", small_bundle]
    report = subprocess.run(doctor, capture_output=True, text=True, check=True).stdout
    assert "ok      self-test, cpu" in report and "missing GPU" in report
    assert subprocess.run([*doctor, "--device", "cuda"], capture_output=True).returncode == 1


def test_a_bad_setting_is_named_as_it_was_given(monkeypatch):
    assert refusal("--memory-limit", "much").startswith("error: --memory-limit: ")
    assert "--tls-key" in refusal("--tls-cert", "cert.pem")
    monkeypatch.setenv("GLYPHGATE_THREADS", "0")
    assert refusal().startswith("error: GLYPHGATE_THREADS: ")


def test_variables_set_flags_and_those_that_kubernetes_adds_do_no_harm(monkeypatch):
    variables = {
        "PORT": "tcp://10.0.0.1:50051",
        "SERVICE_HOST": "10.0.0.1",
        "MODEL": "a, b",
        "NO_EARLY_EXIT": "true",
        "NO_PACKED": "1",
        "MEMORY_LIMIT": "2GiB",
        "GATE": "off",
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"GLYPHGATE_{name}", value)
    settings = ServerSettings(gate="attention")
    assert (settings.host, settings.port, settings.gate) == ("127.0.0.1", 50051, "attention")
    assert [path.name for path in settings.model] == ["a", "b"]
    assert (settings.early_exit, settings.packed, settings.memory_limit) == (False, False, 2**31)


def test_serving_imports_nothing_of_the_export_extra():
    code = "import sys, glyphgate.cli.main, glyphgate.server.app; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "grpc" in modules and not {"torch", "onnx", "sklearn", "scipy"} & set(modules)
