"""The locust suite, in a process of its own, since importing locust patches the interpreter."""

import csv
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
import trustme

from loadtest.local import LOCUST
from loadtest.processes import HOST, REPOSITORY, free_port, start

CALLS = {"Classify", "Classify (document)", "BatchClassify", "StreamClassify"}
EACH_USER = "-u 10 -r 10 --pause 1 --batch-texts 3 --document-characters 600"


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def locust(address, flags):
    return start([*LOCUST, "--headless", "--csv", "run", "-H", address, *flags.split()])


def reported():
    report = Path("run_stats.csv")
    lines = report.read_text().splitlines() if report.exists() else []
    return {row["Name"] for row in csv.DictReader(lines)}


def finish(process, calls):
    """Ends the run once each call is in its report, however slow the machine. Gives the log."""
    process.wait_for(lambda: calls <= reported(), "each kind of call had ended")
    return process.stop(timeout=60), process.log()


@pytest.mark.long
def test_every_user_gets_right_answers_over_mutual_tls_with_a_key(serve):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    for name in ("server", "client"):
        issued = authority.issue_cert(HOST)
        issued.cert_chain_pems[0].write_to_path(f"{name}.pem")
        issued.private_key_pem.write_to_path(f"{name}.key")
    key = "a-key-for-the-load-test"
    Path("keys").write_text(f"{key}\n")
    access = (
        "--tls-cert server.pem --tls-key server.key --tls-client-ca ca.pem --api-keys-file keys"
    )
    server = serve(*access.split())
    ours = f"--server-ca ca.pem --client-cert client.pem --client-key client.key --api-key {key}"
    with locust(server.address, f"{EACH_USER} {ours}") as process:
        code, log = finish(process, CALLS)
    assert code == 0, log


def test_fifty_users_call_at_once_and_a_bad_answer_fails_the_run():
    everyone = threading.Barrier(50)
    met = threading.Event()

    def answer_when_all_have_called(request, context):
        if not met.is_set():
            everyone.wait(timeout=60)
            met.set()
        return b""

    handlers = {"Classify": grpc.unary_unary_rpc_method_handler(answer_when_all_have_called)}
    service = grpc.method_handlers_generic_handler("glyphgate.v1.ClassifierService", handlers)
    server = grpc.server(ThreadPoolExecutor(50), [service])
    address = f"{HOST}:{server.add_insecure_port(f'{HOST}:0')}"
    server.start()
    try:
        with locust(address, "-u 50 -r 50 --pause 1 UnaryUser") as process:
            code, log = finish(process, {"Classify"})
    finally:
        everyone.abort()
        server.stop(0).wait()
    assert met.is_set()
    assert code == 1
    assert "100.00% of the calls failed" in log
    assert "the label is not among the scores" in log


@pytest.mark.long
def test_a_worker_sends_own_texts_and_the_master_holds_the_p99_budget(serve, small_bundle):
    server, port = serve("--model", small_bundle), free_port()
    Path("own.txt").write_text("今天的饺子很好\n我们跑步\n", encoding="utf-8")
    master = f"--master --master-bind-host {HOST} --master-bind-port {port}"
    worker = [*LOCUST, "--worker", "--master-host", HOST, "--master-port", str(port)]
    flags = f"{master} {EACH_USER} --texts own.txt --max-p99-ms 0.001"
    with locust(server.address, flags) as process, start(worker):
        code, log = finish(process, CALLS)
    assert code == 1
    assert [
        line for line in log.splitlines() if "Budget broken" in line and "p99" not in line
    ] == []
    assert "over 0.001 ms" in log


@pytest.mark.long
def test_the_local_run_starts_a_server_and_follows_a_shape(small_bundle, monkeypatch):
    monkeypatch.setenv("GLYPHGATE_MODEL", str(small_bundle))
    flags = "--shape spike -u 10 -t 2s --pause 0.2 --stop-timeout 60 --max-p99-ms 0 UnaryUser"
    command = [sys.executable, "-m", "loadtest.local", *flags.split()]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "Shape test updating to 1 users" in done.stderr


def test_a_missing_file_stops_the_run_with_its_name():
    with locust(f"{HOST}:{free_port()}", "--texts absent.csv") as process:
        assert process.popen.wait(timeout=120) == 2
        assert "absent.csv" in process.log()
        assert "Traceback" not in process.log()
