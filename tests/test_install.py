"""The ways in which people get glyphgate, each from the last commit into an empty environment.

`.ci/run` also installs a wheel, with the newest of every dependency.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.serving import running_server

pytestmark = pytest.mark.tools
ROOT = Path(__file__).parent.parent
PINS = ROOT / "constraints" / "py{}.{}.txt".format(*sys.version_info)


def run(*command, **options):
    return subprocess.check_output([str(part) for part in command], text=True, **options)


def assert_serves(server, environment):
    installed = run(environment / "bin/python", "-m", "pip", "list", "--format=json")
    assert not {"torch", "onnx"} & {package["name"] for package in json.loads(installed)}
    call = (
        '{"text": "太难吃了，再也不点了"}',
        server.address,
        "glyphgate.v1.ClassifierService/Classify",
    )
    assert (
        json.loads(run("grpcurl", "-plaintext", "-d", *call))["prediction"]["label"] == "negative"
    )


def test_an_install_outside_the_checkout_answers_grpcurl_and_locust(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(sys.executable, "-m", "venv", "env")
    source = f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}"
    run("env/bin/pip", "install", "--quiet", "--no-compile", "-c", PINS, source)
    with running_server(command=("env/bin/glyphgate", "serve")) as server:
        assert_serves(server, tmp_path / "env")
        load = "--headless", "-H", server.address, "-u", 4, "-r", 4, "-t", "3s"
        run(sys.executable, "-m", "locust", "-f", ROOT / "loadtest/locustfile.py", *load)
        assert server.metric("predictions_total") > 10


def test_make_run_serves_from_a_fresh_clone(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("MAKE")]:
        monkeypatch.delenv(name)
    run("git", "clone", "--quiet", ROOT, tmp_path)
    make = "make", "-C", str(tmp_path), f"PYTHON={sys.executable}", "VENV=.venv"
    run(*make, "install")
    with running_server(
        command=("sh", "-c", f'exec {" ".join(make)} run ARGS="$*"', "sh")
    ) as server:
        assert_serves(server, tmp_path / ".venv")
