"""Needs root, and 30 GB of disk for the gpu target. With -s it prints the sizes."""

import json
import subprocess

import psutil
import pytest

from glyphgate_client import Client
from loadtest.processes import free_ports, start
from tests.deploy.images import base_files, buildah_with_base
from tests.deploy.programs import run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def root():
    with base_files() as root:
        yield root


@pytest.fixture
def buildah(root):
    with buildah_with_base(root) as buildah:
        yield buildah


class Container:
    def __init__(self, buildah, target):
        buildah.build(target, target)
        for image in json.loads(buildah("images", "--json")):
            print(image["names"], image["size"])
        self.config = json.loads(buildah("inspect", target))["Docker"]["config"]
        self.port, metrics_port = free_ports(2)
        self.run = buildah.runner(
            target,
            "--env=GLYPHGATE_HOST=127.0.0.1",
            f"--env=GLYPHGATE_PORT={self.port}",
            f"--env=GLYPHGATE_METRICS_PORT={metrics_port}",
        )
        self.default_command = *self.run, *self.config["Entrypoint"], *self.config["Cmd"]

    def packages(self):
        script = "import importlib.metadata as m; print(*(d.name for d in m.distributions()))"
        return set(run(*self.run, "python3", "-c", script).split())

    def is_healthy(self):
        check = self.config["Healthcheck"]["Test"][1:]
        return subprocess.run([*self.run, *check], capture_output=True).returncode == 0


def test_the_cpu_image_answers_as_its_own_user(buildah):
    container = Container(buildah, "cpu")
    packages = container.packages()
    assert "onnxruntime" in packages
    assert not packages & {"onnxruntime-gpu", "torch", "pip"}
    assert not container.is_healthy()
    with start(container.default_command) as process:
        process.wait_for(container.is_healthy, "it was healthy")
        with Client(f"127.0.0.1:{container.port}") as client:
            assert client.classify("房间很干净，服务也很好。").label == "positive"
            assert client.list_models()[0].rule_count > 0
        server = psutil.Process(process.popen.pid).children(recursive=True)[-1]
        assert "serve" in server.cmdline()
        assert set(server.uids()) == {10001}
        server.terminate()
        assert process.popen.wait(timeout=60) == 0


def test_the_gpu_image_lacks_only_a_device(buildah):
    container = Container(buildah, "gpu")
    packages = container.packages()
    assert "onnxruntime-gpu" in packages
    assert not packages & {"onnxruntime", "torch", "pip"}
    doctor = subprocess.run([*container.run, "glyphgate", "doctor"], capture_output=True, text=True)
    print(doctor.stdout)
    verdicts = {line[8:24].strip(): line[:8].strip() for line in doctor.stdout.splitlines()}
    assert verdicts.pop("GPU") == "missing"
    assert verdicts["CUDA libraries"] == "ok"
    assert set(verdicts.values()) == {"ok"}
    server = subprocess.run(container.default_command, capture_output=True, text=True, timeout=120)
    assert server.returncode == 1
    assert "no NVIDIA driver" in server.stderr
