"""An encoder that cannot tell sport from weather, with a model that can as its expert."""

import shutil
import sys
from pathlib import Path

import pytest

from glyphgate.bundle.loading import read_manifest
from glyphgate.classifier import Classifier
from glyphgate.errors import BundleError
from glyphgate.pipeline.expert import LONGEST_WAIT, time_for_expert
from glyphgate.settings import Settings
from glyphgate_client import Client
from tests.support.commands import invoke
from tests.support.models import save_rows, topic_rows
from tests.support.serving import eventually

ROWS = topic_rows(200, seed=8)
TEXTS = [row.text for row in ROWS]
FAULTY = sys.executable, str(Path(__file__).parents[1] / "support" / "faulty_server.py"), "serve"


@pytest.fixture(scope="module")
def answers(pair_bundle):
    with Classifier.open(pair_bundle, Settings(device="cpu")) as classifier:
        return classifier.classify_many(TEXTS)


def test_the_expert_reads_only_doubtful_texts_and_mends_them(pair_bundle, answers):
    with Classifier.open(pair_bundle, Settings(device="cpu", expert=False)) as classifier:
        alone = classifier.classify_many(TEXTS)
    assert not any(answer.escalated for answer in alone)
    sent = [at for at, answer in enumerate(answers) if answer.escalated]
    assert 20 < len(sent) < 150 and all(alone[at].needs_review for at in sent)
    assert sum(answers[at].label == ROWS[at].label for at in sent) > 0.95 * len(sent)
    assert sum(alone[at].label == ROWS[at].label for at in sent) < 0.8 * len(sent)
    assert any(not answers[at].needs_review for at in sent)


def test_a_server_answers_alike_and_a_request_can_skip_the_expert(serve, pair_bundle, answers):
    server = serve("--model", pair_bundle, "--workers", 2, "--expert-wait", 60)
    with Client(server.address) as client:
        assert client.list_models()[0].expert
        assert not any(one.escalated for one in client.classify_many(TEXTS, skip_expert=True))
        served = client.classify_many(TEXTS)
    assert [(a.label, a.escalated) for a in served] == [(a.label, a.escalated) for a in answers]
    escalated = sum(answer.escalated for answer in answers)
    assert server.metric("escalations_total", result="answered") == escalated
    assert server.metric("predictions_total") == 2 * len(TEXTS)


def test_an_expert_that_fails_or_hangs_costs_no_call_and_is_not_cached(
    serve, pair_bundle, answers, tmp_path, monkeypatch
):
    fault = tmp_path / "fault"
    fault.touch()
    monkeypatch.setenv("FAULT_FILE", str(fault))
    server = serve("--model", pair_bundle, "--threads", 2, command=FAULTY)
    hard, easy = (
        next(text for text, one in zip(TEXTS, answers, strict=True) if one.escalated is flag)
        for flag in (True, False)
    )
    fault.write_text("expert raise")
    first = server.classify(hard)
    assert first.needs_review and not first.escalated
    assert server.metric("escalations_total", result="failed") == 1
    assert server.http("/readyz")[0] == 200

    fault.write_text("expert hang")
    assert server.classify(hard).needs_review and not server.classify(easy).escalated
    assert server.metric("escalations_total", result="deadline") == 1
    fault.write_text("")
    eventually(lambda: server.classify(hard).escalated)


def test_the_expert_never_gets_all_the_time_that_a_caller_has_left():
    assert 0.5 < time_for_expert(deadline=11, now=10) < 0.8 and time_for_expert(10.01, 10) < 0
    assert time_for_expert(None, 10) == time_for_expert(10_000, 10) == LONGEST_WAIT


def test_an_expert_that_gains_nothing_is_left_out(learnt_bundle, small_bundle, tmp_path):
    dev = save_rows(tmp_path / "dev.jsonl", topic_rows(300, seed=6))
    said = invoke(
        "export", learnt_bundle, "--dev", dev, "--expert", small_bundle, "--out", tmp_path / "b"
    )
    assert "left out" in said and read_manifest(tmp_path / "b").expert is None
    assert not (tmp_path / "b" / "expert").exists()


def test_a_bundle_refuses_another_expert_than_its_gate_was_fitted_with(
    pair_bundle, small_bundle, tmp_path
):
    copy = shutil.copytree(pair_bundle, tmp_path / "copy", ignore=shutil.ignore_patterns("expert"))
    shutil.copytree(small_bundle, copy / "expert")
    with pytest.raises(BundleError, match="expert"):
        Classifier.open(copy)
