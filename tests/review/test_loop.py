"""From an answer to a reviewer and back, on real processes."""

import json
import shutil
from dataclasses import replace

import numpy as np
import openpyxl
import pytest

from glyphgate.bundle.loading import read_manifest
from glyphgate.errors import DataError
from glyphgate.files import read_examples
from glyphgate.server.audit import contradicts
from glyphgate_client import Client, InvalidInput, UnknownModel
from tests.support.commands import invoke
from tests.support.models import mixed_rows, topic_rows
from tests.support.serving import eventually


def fill_in(path, labels):
    book = openpyxl.load_workbook(path)
    for text, label in book["review"].iter_rows(min_row=2, max_col=2):
        label.value = labels.get(text.value)
    book.save(path)


def test_audits_break_a_promise_and_a_refit_on_them_replaces_it(serve, learnt_bundle, tmp_path):
    live, queue = shutil.copytree(learnt_bundle, tmp_path / "live"), tmp_path / "queue.xlsx"
    flags = "--journal", tmp_path / "journal", "--audit-share", 1, "--workers", 2
    server = serve("--model", live, *flags)
    # The world has changed: reviewers now call half of the texts about weather "sport".
    rows = [
        replace(row, label="sport") if at % 6 == 2 else row
        for at, row in enumerate(topic_rows(300, seed=7) + mixed_rows(60, seed=7))
    ]
    with Client(server.address) as client:
        assert client.list_models()[0].promised_error == 0.03
        answers = client.classify_many(row.text for row in rows)
        assert all(answer.audit != answer.needs_review for answer in answers)
        eventually(lambda: server.metric("journal_records_total", result="written") == len(rows))

        invoke("review", tmp_path / "journal", "--out", queue)
        fill_in(queue, {row.text: row.label for row in rows[10:]})
        with pytest.raises(DataError, match="reviewer's work"):
            invoke("review", tmp_path / "journal", "--out", queue)
        assert len(read_examples([queue])) == len(rows) - 10
        invoke("feedback", queue, "--server", server.address)
        assert "already had 350" in invoke("feedback", queue, "--server", server.address)

        pairs = [pair for pair in zip(answers[10:], rows[10:], strict=True) if pair[0].audit]
        wrong = sum(answer.label != row.label for answer, row in pairs)
        assert server.metric("audits_total") == len(pairs)
        assert server.metric("audits_total", result="wrong") == wrong
        assert server.metric("promise_stands") == 0
        [old] = client.list_models()
        assert old.promised_error is None and "Audits contradict" in old.promise

        refit = tmp_path / "refit"
        said = invoke("export", live, "--dev", queue, "--out", refit, "--name", "topics")
        assert "does not support" in said
        assert read_manifest(refit).gate.promised_error != 0.03
        invoke("compare", queue, "--model", live, "--model", refit)
        invoke("export", refit, "--dev", queue, "--out", live, "--target-error", 0.3)
        eventually(lambda: client.list_models()[0].promised_error == 0.3)
        assert server.metric("promise_stands") == 1
        # A receipt outlives its version, but says nothing of the new one's promise.
        assert client.feedback(answers[0], rows[0].label).counted
        assert server.metric("feedback_total") == 351
        assert old.version in json.dumps(server.events()[-4:])


def test_any_replica_takes_feedback_and_only_audits_count(serve, learnt_bundle, server):
    first, second = (
        serve("--model", learnt_bundle, "--audit-share", 0.3),
        serve("--model", learnt_bundle),
    )
    with Client(first.address) as asking, Client(second.address) as telling:
        answers = asking.classify_many(["米饭面条饺子汤菜"] * 1000)
        assert len({answer.receipt for answer in answers}) == 1000
        assert 220 < sum(answer.audit for answer in answers) < 380
        audited, other = (next(a for a in answers if a.audit is flag) for flag in (True, False))
        assert telling.feedback(audited, "food").right
        assert not telling.feedback(audited, "sport").counted
        assert not telling.feedback(other, "sport").right
        for receipt, labels in [
            ("", "food"),
            ("B" + other.receipt[1:], "food"),
            (answers[-1], "a caller's own"),
            (answers[-1], ["food", "sport"]),
        ]:
            with pytest.raises(InvalidInput):
                telling.feedback(receipt, labels)
        with pytest.raises(UnknownModel):
            telling.feedback(server.classify("很好").receipt, "food")
    assert second.metric("feedback_total") == 2
    assert second.metric("audits_total") == second.metric("audits_total", result="right") == 1
    assert "a caller's own" not in second.http("/metrics")[1]


@pytest.mark.parametrize("promised", [0.01, 0.03, 0.1])
@pytest.mark.parametrize("per_day", [10, 100, 5000])
def test_a_promise_that_just_holds_raises_a_false_alarm_in_under_5_percent_of_months(
    promised, per_day
):
    """Both of the alert's windows slide in steps of ten minutes."""
    rng, steps, alarms = np.random.default_rng(0), 144, 0
    for _ in range(100):
        audited = rng.poisson(per_day / steps, 30 * steps)
        totals = np.cumsum([rng.binomial(audited, promised), audited], axis=1)
        windows = np.hstack(
            [totals - np.pad(totals, [(0, 0), (n, 0)])[:, :-n] for n in (steps, 7 * steps)]
        )
        alarms += contradicts(*windows, promised).any()
    assert alarms < 5
