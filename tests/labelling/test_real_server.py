"""The protocol against transformers' own server. Its small model's labels mean nothing."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.labelling.queues import label

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def url(tmp_path):
    program = Path(sys.executable).with_name("transformers")
    command = program, "serve", MODEL, "--host", "127.0.0.1", "--port", "0", "--device", "cpu"
    command += "--dtype", "float32"
    environment = os.environ | {"HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with (log := tmp_path / "server.log").open("w") as stream:
        server = psutil.Popen(command, stdout=stream, stderr=subprocess.STDOUT, env=environment)
    try:
        for _ in range(1200):
            assert server.poll() is None, log.read_text()
            for one in server.net_connections():
                if one.status == psutil.CONN_LISTEN:
                    yield f"http://127.0.0.1:{one.laddr.port}/v1"
                    return
            time.sleep(0.5)
        pytest.fail(log.read_text())
    finally:
        for process in *server.children(recursive=True), server:  # the model has its own
            process.kill()
        server.wait()


@pytest.mark.slow
def test_a_real_server_takes_the_request_and_its_answers_are_kept(url, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    texts = "Rice and noodles for dinner", "Our team won the football match", "明天有大雨"
    flags = "--llm", url, "--llm-model", MODEL, "--llm-concurrency", 1, "--llm-timeout", 600
    flags += "--llm-max-tokens", 24
    rows, said = label(tmp_path, texts, *flags)
    print(said, rows)
    assert not re.search("no reply|no connection|no chat completion|status|broke", said)
    assert re.search(r"Tokens used: [1-9][\d,]+ sent and [1-9][\d,]* received", said)
    assert {row.teacher_labels for row in rows} <= {None, ("food",), ("sport",), ("weather",)}
    answers = (tmp_path / "queue.replies.jsonl").read_text().split()
    assert f"Sending {len(texts) - len(answers)} texts" in label(tmp_path, texts, *flags)[1]
