"""From an answer to a reviewer and back, on real processes."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing, suppress
from itertools import cycle

import grpc
import pytest

from glyphgate.bundle.loading import read_manifest
from glyphgate.errors import DataError
from glyphgate.files import Example
from glyphgate.review import receipt as receipts
from glyphgate_client import Client, InvalidInput, ReviewReason, Unavailable, UnknownModel
from glyphgate_client.v1 import classifier_pb2 as pb
from tests.review.loop import SURE, mislabelled, reviewed, standing_once
from tests.support.commands import invoke
from tests.support.models import mixed_rows, save_rows, topic_rows
from tests.support.postgres import running_postgres
from tests.support.serving import eventually, failure, steady_load


def export_again(bundle):
    """The same weights under another fitted gate."""
    manifest = json.loads((path := bundle / "manifest.json").read_bytes())
    manifest["gate"]["promise"] += " "
    path.write_text(json.dumps(manifest))


@pytest.mark.long
def test_a_broken_promise_tightens_every_replica_until_a_refit(serve, learnt_bundle, tmp_path):
    live, queue = shutil.copytree(learnt_bundle, tmp_path / "live"), tmp_path / "queue.csv"
    journal, ledger = tmp_path / "journal", ("--ledger", f"sqlite:///{tmp_path}/audits.db")
    flags = "--model", live, "--journal", journal, "--audit-share", 1, *ledger
    first, second = serve(*flags, "--workers", 2), serve(*flags)
    rows = mislabelled(topic_rows(300, seed=7), lambda at: at % 5 == 0) + mixed_rows(60, seed=7)
    with Client(first.address) as client, Client(second.address) as other:
        assert client.list_models()[0].promised_error == 0.03
        answers = client.classify_many(row.text for row in rows)
        assert all(answer.audit != answer.needs_review for answer in answers)
        reviewed(first, journal, queue, rows)
        with pytest.raises(DataError, match="reviewer's work"):
            invoke("review", journal, "--out", queue)
        invoke("feedback", queue, "--server", first.address)
        assert "already had 360" in invoke("feedback", queue, "--server", second.address)

        right = [a.label == row.label for a, row in zip(answers, rows, strict=True) if a.audit]
        found = standing_once(other, lambda found: found.breach)
        assert (found.audits, found.checked) == (len(right), len(right))
        assert found.wrong == first.metric("audits_total", result="wrong") == right.count(False)
        assert standing_once(client, lambda found: found.breach) == found
        [old] = client.list_models()
        assert old.promised_error is None and old.promise == found.breach
        assert old.threshold == found.raised_threshold == second.metric("raised_threshold") == 2
        assert (second.metric("promise_stands"), second.metric("promise_broken")) == (0, 1)
        assert [event["cause"] for event in second.events() if "cause" in event] == [found.breach]
        said = invoke("status", "--server", first.address)
        assert f"{found.error:.1%} (" in said and "closed" in said and "tightened" in said

    restarted = serve("--model", live, *ledger)
    assert restarted.classify(SURE).review_reason == pb.REVIEW_REASON_TIGHTENED
    assert "already had 360" in invoke("feedback", queue, "--server", restarted.address)
    with Client(first.address) as client:
        (live / "rules.yaml").write_text("version: 2\nrules: []")
        eventually(lambda: first.metric("reloads_total", result="ok"))
        answer = client.classify(SURE)
        assert answer.review_reason is ReviewReason.TIGHTENED and answer.audit
        assert client.list_models()[0].standing.wrong == found.wrong

        invoke("export", live, "--dev", queue, "--out", live, "--target-error", 0.3)
        eventually(lambda: client.list_models()[0].promised_error == 0.3)
        assert not client.classify(SURE).needs_review
        eventually(lambda: first.metric("promise_stands") == 1)
        # A receipt outlives its version, but says nothing of the new one's promise.
        assert client.feedback(answer, "sport").counted
        assert standing_once(client, lambda found: found.audits).wrong == 0


@pytest.mark.long
def test_a_limited_queue_gives_the_true_error_of_the_live_version(
    serve, learnt_bundle, tmp_path, monkeypatch
):
    monkeypatch.setattr("glyphgate.review.sheets._RECEIPTS_IN_A_CELL", 100)
    live, journal = shutil.copytree(learnt_bundle, tmp_path / "live"), tmp_path / "journal"
    server = serve("--model", live, "--journal", journal, "--audit-share", 1, "--no-tighten")
    with Client(server.address) as client:
        # The first answers are right, and reviewers send back only the mistakes.
        rows = mislabelled(topic_rows(2000, seed=7), lambda at: at >= 1700)
        client.classify_many(row.text for row in rows + mixed_rows(200))
        queue, keep = tmp_path / "first.csv", lambda row: row["label"] != row["answer"]
        filled = reviewed(server, journal, queue, rows, "--limit", 500, keep=keep)
        assert len(filled) == 500 and {row["split"] for row in filled} == {"dev"}
        invoke("feedback", queue, "--server", server.address)
        wrong = server.metric("audits_total", result="wrong")
        found = standing_once(client, lambda found: found.wrong == wrong and found.breach)
        assert found.audits == sum(row["reason"] == "audit" for row in filled)
        assert 0.08 < found.error < 0.22
        assert "--no-tighten" in found.breach and not client.classify(SURE).needs_review

        export_again(live)
        standing_once(client, lambda found: not found.breach)
        # One text is half of the traffic, and has more receipts than a cell holds.
        rows = [Example(SURE, "sport")] * 510 + topic_rows(490, seed=8)
        answers = {answer.receipt for answer in client.classify_many(row.text for row in rows)}
        filled = reviewed(server, journal, queue := tmp_path / "second.csv", rows, "--limit", 200)
        handed_out = {one for row in filled for one in row["receipts"].split()}
        assert handed_out <= answers and any(row["receipts 2"] for row in filled)
        invoke("feedback", queue, "--server", server.address)
        found = standing_once(client, lambda found: 0 < found.checked == found.audits)
        assert 0.42 < found.error < 0.6


@pytest.mark.long
def test_a_refit_takes_only_the_uniform_sample_of_a_queue(serve, learnt_bundle, tmp_path):
    journal, queue = tmp_path / "journal", tmp_path / "queue.csv"
    server = serve("--model", learnt_bundle, "--journal", journal, "--audit-share", 0.3)
    rows = topic_rows(1500, seed=7) + [Example(f"text {at}", "food") for at in range(500)]
    with Client(server.address) as client:
        client.classify_many(row.text for row in rows)
    server.process.stop()
    invoke("review", journal, "--out", queue)
    with queue.open(encoding="utf-8-sig", newline="") as stream:
        header, *cells = csv.reader(stream)
    labels, split = {row.text: row.label for row in rows}, header.index("split")
    with queue.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([header, *([t, labels[t], *rest] for t, _, *rest in cells)])
    dev = [row[0].startswith("text") for row in cells if row[split] == "dev"]
    assert sum(row[0].startswith("text") for row in cells) == 500
    assert 0.17 < sum(dev) / len(dev) < 0.33
    said = invoke("export", learnt_bundle, "--dev", queue, "--out", tmp_path / "refit")
    assert f"takes the {len(dev)} dev rows" in said
    assert read_manifest(tmp_path / "refit").gate.promised_error == 0.03
    new_rows = save_rows(tmp_path / "rows.jsonl", topic_rows(300, seed=11))
    invoke("compare", new_rows, "--model", learnt_bundle, "--model", tmp_path / "refit")


def forged(answer):
    """A receipt that is whole, and says that the answer was an audit."""
    head = receipts.head(answer.model, answer.model_version, (answer.label,), True)
    return head + answer.receipt[-receipts.SERIAL_LENGTH :]


@pytest.mark.long
def test_only_audits_that_were_drawn_count_and_silence_counts_as_right(
    serve, learnt_bundle, server, tmp_path
):
    flags = "--model", learnt_bundle, "--ledger", f"sqlite:///{tmp_path}/audits.db"
    first, second = serve(*flags, "--audit-share", 0.5), serve(*flags)
    with Client(first.address) as asking, Client(second.address) as telling:
        answers = asking.classify_many([SURE] * 4000)
        audits, others = ([a for a in answers if a.audit is flag] for flag in (True, False))
        assert len({answer.receipt for answer in answers}) == 4000 and 1800 < len(audits) < 2200
        mistakes = audits[::38]  # 2.65%
        assert all(telling.feedback(answer, "sport").counted for answer in mistakes)
        assert not asking.feedback(mistakes[0], "sport").counted
        assert all(telling.feedback(answer, "sport").counted for answer in others[:20])
        told = telling.feedback(forged(others[-1]), "sport")
        assert told.unknown_audit and not told.counted
        for receipt, labels in [
            ("", "food"),
            ("B" + audits[1].receipt[1:], "food"),
            (audits[1], " "),
            (audits[1], "long" * 26),
            (audits[1], ["food", "sport"]),
        ]:
            with pytest.raises(InvalidInput):
                telling.feedback(receipt, labels)
        with pytest.raises(UnknownModel):
            telling.feedback(server.classify("很好").receipt, "food")
        assert second.metric("audits_total") == len(mistakes)

        with closing(sqlite3.connect(tmp_path / "audits.db", isolation_level=None)) as other:
            other.execute("begin exclusive")
            late = asking.classify_many([SURE] * 100)
            request = pb.FeedbackRequest(receipt=audits[1].receipt, labels=["food"])
            assert failure(first.stub.Feedback, request).code() == grpc.StatusCode.UNAVAILABLE
            assert asking.list_models() and asking.classify(SURE)
        asking.feedback(audits[1], "food")
        least = len(audits) + sum(answer.audit for answer in late)
        found = standing_once(telling, lambda s: s.audits >= least and s.checked > len(mistakes))
        assert found.wrong == len(mistakes) and not found.breach
    assert SURE.encode() not in (tmp_path / "audits.db").read_bytes()


def test_a_server_without_audits_has_no_ledger(server):
    with Client(server.address) as client:
        answer = client.classify("很好")
        assert [client.feedback(answer, "negative").counted for _ in range(2)] == [True, False]
        assert not client.feedback(forged(answer), "negative").counted
        assert not client.feedback(client.classify("还行"), "neutral").right
    [model] = json.loads(invoke("status", "--server", server.address, "--json"))["models"]
    assert (model["standing"]["ledger"], model["promised_error"]) == ("none", 0.03)
    assert model["new_labels"]["neutral"] == 1


@pytest.mark.tools
def test_replicas_on_postgres_lose_no_verdict_when_it_and_one_of_them_are_killed(
    serve, learnt_bundle
):
    with running_postgres() as postgres:
        flags = "--model", learnt_bundle, "--ledger", postgres.url, "--audit-share", 1
        first, second = serve(*flags), serve(*flags)
        rows, verdicts, counted = cycle(mislabelled(topic_rows(300), lambda at: at % 5)), {}, []
        with Client(f"ipv4:{first.address},{second.address}") as client:

            def classify_and_tell():
                answer = client.classify((row := next(rows)).text)
                for _ in range(2 * answer.audit):
                    with suppress(Unavailable):
                        told = client.feedback(answer, row.label, timeout=30)
                        counted.extend([answer.receipt] * told.counted)
                        if not told.unknown_audit:
                            verdicts[answer.receipt] = not told.right

            def after_more_verdicts():
                wanted = len(verdicts) + 50
                eventually(lambda: len(verdicts) > wanted)

            with steady_load(lambda: client.classify(SURE), 1), steady_load(classify_and_tell):
                after_more_verdicts()
                postgres.kill()
                eventually(lambda: first.metric("ledger_failing"))
                postgres.start()
                after_more_verdicts()
                first.process.popen.kill()
                after_more_verdicts()
            # The audits of SURE have no verdicts and count as right, so the breach may need more.
            with steady_load(classify_and_tell):
                standing_once(client, lambda found: found.breach and found.ledger == "up")
        joined = "glyphgate_verdicts join glyphgate_audits using (receipt)"
        stored = dict(postgres.query(f"select receipt, wrong from {joined}"))
    assert verdicts.items() <= stored.items() and len(counted) == len(set(counted))
    assert "a-secret" not in second.process.log()
