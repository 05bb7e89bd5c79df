"""A gate closes for the right reasons, stays closed, and opens again, on real processes."""

import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from glyphgate.errors import GlyphgateError, PermissionDenied
from glyphgate.files import Example
from glyphgate.server.access import check_may_judge
from glyphgate.server.settings import ServerSettings
from glyphgate_client import Client, ReviewReason, Unavailable
from glyphgate_client.v1 import classifier_pb2 as pb
from tests.review.loop import SURE, mislabelled, reviewed, serve_after, standing_once
from tests.support.commands import invoke
from tests.support.models import topic_rows
from tests.support.postgres import running_pgbouncer, running_postgres
from tests.support.serving import call, eventually, failure

pytestmark = pytest.mark.long
STORED = Path(__file__).parents[1] / "formats/v3"
CLOCK_AHEAD = "import time; now = time.time; time.time = lambda: now() + 40 * 24 * 3600"


@pytest.fixture
def in_state_folder(tmp_path):
    """The command of servers that share a user's state folder."""

    def command(statement=""):
        folder = str(tmp_path / "state")
        return serve_after(f"import os; os.environ['XDG_STATE_HOME'] = {folder!r}\n{statement}")

    return command


def close_gate(client, seed=3):
    """Gives the answers that it said were wrong."""
    rows = mislabelled(topic_rows(12, seed=seed), lambda _: True)
    answers = client.classify_many(row.text for row in rows)
    for answer, row in zip(answers, rows, strict=True):
        client.feedback(answer, row.label)
    standing_once(client, lambda found: found.breach)
    return answers


def is_held_back(server, text=SURE):
    with Client(server.address) as client:
        return client.classify(text).review_reason is ReviewReason.TIGHTENED


def test_a_closed_gate_outlasts_edits_a_purged_journal_and_a_wrong_clock(
    serve, learnt_bundle, tmp_path, in_state_folder
):
    live, journal = shutil.copytree(learnt_bundle, tmp_path / "live"), tmp_path / "journal"
    flags = "--model", live, "--audit-share", 1
    first = serve(*flags, "--journal", journal, command=in_state_folder())
    with Client(first.address) as client:
        version = close_gate(client)[0].model_version
        with (live / "lexicon.tsv").open("a") as lexicon:
            lexicon.write("\n")
        manifest = json.loads((live / "manifest.json").read_bytes())
        (live / "manifest.json").write_text(json.dumps(manifest | {"name": "renamed"}))
        eventually(lambda: client.list_models()[0].name == "renamed")
        assert client.list_models()[0].version != version and is_held_back(first)
    first.process.stop()

    texts = list(journal.glob("journal-*"))
    ahead = serve(*flags, "--journal", journal, command=in_state_folder(CLOCK_AHEAD))
    ahead.process.stop()
    assert texts and all(file.exists() for file in texts)

    shutil.rmtree(journal)
    restarted = serve(*flags, command=in_state_folder())
    with Client(restarted.address) as client:
        assert client.list_models()[0].standing.wrong == 12 and is_held_back(restarted)
    restarted.process.stop()

    (ledger := tmp_path / "state/glyphgate/ledger.sqlite").write_bytes(b"damaged" * 999)
    assert not is_held_back(serve("--model", live, command=in_state_folder()))
    assert ledger.read_bytes() == b"damaged" * 999


def test_a_ledger_in_the_journals_folder_is_carried_over(serve, tmp_path, in_state_folder):
    journal = shutil.copytree(STORED / "journal", tmp_path / "journal")
    flags = "--model", STORED / "bundle", "--audit-share", 1, "--keep-days", 36500
    serve(*flags, "--journal", journal, command=in_state_folder()).process.stop()
    shutil.rmtree(journal)
    with Client(serve(*flags, command=in_state_folder()).address) as client:
        found = client.list_models()[0].standing
    assert (found.audits, found.checked, found.wrong, found.raised_threshold) == (30, 29, 14, 2)


def test_a_server_holds_its_answers_back_until_it_has_read_its_ledger(
    serve, learnt_bundle, tmp_path
):
    with closing(sqlite3.connect(tmp_path / "audits.db", isolation_level=None)) as other:
        other.execute("begin exclusive")
        server = serve("--model", learnt_bundle, "--ledger", f"sqlite:///{tmp_path}/audits.db")
        assert is_held_back(server) and server.metric("promise_stands") == 0
        assert "until the ledger is read" in invoke("status", "--server", server.address)
        [told] = [event for event in server.events() if "effect" in event]
        assert "locked" in told["cause"] and "accepts nothing" in told["effect"]
    eventually(lambda: not is_held_back(server))


def test_a_slip_closes_nothing_and_mended_verdicts_open_the_gate(serve, learnt_bundle):
    server = serve("--model", learnt_bundle, "--audit-share", 1)
    with Client(server.address) as client:
        # The same text, as different callers type it.
        for answer in client.classify_many(SURE + " " * spaces for spaces in range(21)):
            client.feedback(answer, "退款")
        standing_once(client, lambda found: found.wrong == 21)
        said = invoke("status", "--server", server.address)
        assert "different texts among those: 1" in said and "退款 (21)" in said
        assert "退款" not in server.http("/metrics")[1]

        answers = close_gate(client)
        assert " 13 of the last" in client.list_models()[0].standing.breach
        for answer in answers:
            client.feedback(answer, answer.label)
        standing_once(client, lambda found: not found.breach)
        assert not is_held_back(server) and client.list_models()[0].promised_error == 0.03


def test_reopen_needs_a_feedback_key_reaches_every_replica_and_starts_the_test_afresh(
    serve, learnt_bundle, tmp_path
):
    (keys := tmp_path / "keys").write_text("reviewer\napp classify\n")
    flags = "--model", learnt_bundle, "--audit-share", 1, "--ledger", f"sqlite:///{tmp_path}/a.db"
    first, second = serve(*flags, "--api-keys-file", keys, "--workers", 2), serve(*flags)
    reopen = "reopen", "--server", first.address, "--model-name", "topics", "--api-key"
    with Client(second.address) as client:
        assert "nothing has changed" in invoke(*reopen, "reviewer")
        version = close_gate(client)[0].model_version
        with pytest.raises(GlyphgateError, match="may only classify"):
            invoke(*reopen, "app")
        assert version in invoke(*reopen, "reviewer")
        found = standing_once(client, lambda found: not (found.breach or found.audits))
        assert found.reopened_at and not is_held_back(second)
        assert all("the gate is reopened" in one.process.log() for one in (first, second))
        assert "Reopened" in invoke("status", "--server", second.address)
        close_gate(client, seed=4)
        assert "12 of the last" in client.list_models()[0].standing.breach
    with closing(sqlite3.connect(tmp_path / "a.db")) as ledger:  # as from an earlier backup
        ledger.executescript("delete from glyphgate_verdicts; delete from glyphgate_gates")
    eventually(lambda: "has lost a tightening" in second.process.log())


def test_reopen_reaches_the_canary_of_a_renamed_model(serve, small_bundle, learnt_bundle, tmp_path):
    live = shutil.copytree(small_bundle, tmp_path / "live")
    server = serve("--model", live, "--canary", f"topics={learnt_bundle}:1", "--audit-share", 1)
    with Client(server.address) as client:
        rows = mislabelled(topic_rows(12, seed=3), lambda _: True)
        for row in rows:
            client.feedback(client.classify(row.text), row.label)
        eventually(lambda: is_held_back(server))
        manifest = json.loads((live / "manifest.json").read_bytes())
        (live / "manifest.json").write_text(json.dumps(manifest | {"name": "renamed"}))
        eventually(lambda: client.list_models()[0].name == "renamed")
        assert list(client.reopen(model="renamed")) == [client.list_models()[0].canary_version]
        assert not is_held_back(server)


def test_off_loopback_a_verdict_needs_a_key_or_a_certificate(serve, small_bundle):
    for host in "127.0.0.1", "127.8.0.1", "::1", "[::1]", "LocalHost":
        check_may_judge(ServerSettings(host=host))
    tls = {"tls_cert": "cert", "tls_key": "key"}
    for host in "0.0.0.0", "::", "10.0.0.7", "localhost.example":
        with pytest.raises(PermissionDenied):
            check_may_judge(ServerSettings(host=host, **tls))
        check_may_judge(ServerSettings(host=host, api_keys_file="keys"))
        check_may_judge(ServerSettings(host=host, tls_client_ca="ca", **tls))

    # It listens on loopback all the same.
    exposed = serve_after("from glyphgate.server import access; access.is_loopback = lambda _: 0")
    server = serve("--model", small_bundle, "--http-port", 0, command=exposed)
    told = {"receipt": server.classify(SURE).receipt, "labels": ["food"]}
    for method, request in ("Feedback", pb.FeedbackRequest(**told)), ("Reopen", pb.ReopenRequest()):
        refusal = failure(getattr(server.stub, method), request)
        assert refusal.code().name == "PERMISSION_DENIED" and "--api-keys-file" in refusal.details()
    assert call(server, "/v1/feedback", told)[0] == call(server, "/v1/reopen", {})[0] == 403


def test_a_returned_queue_is_judged_by_the_rows_that_were_checked(serve, learnt_bundle, tmp_path):
    journal, rows = tmp_path / "journal", topic_rows(2000, seed=7)
    server = serve("--model", learnt_bundle, "--journal", journal, "--audit-share", 1)
    with Client(server.address) as client:
        client.classify_many(row.text for row in rows)
        blank = reviewed(server, journal, tmp_path / "blank.csv", [])
        checked = [Example(row["text"], row["answer"]) for row in blank if row["draw"]][::20][:88]

        def send(name, told):
            reviewed(server, journal, tmp_path / name, told)
            invoke("feedback", tmp_path / name, "--server", server.address)

        send("few.csv", checked[:5])
        standing_once(client, lambda found: found.checked == found.audits == 5)
        assert "Too few audits are checked" in invoke("status", "--server", server.address)
        send("more.csv", mislabelled(checked[5:], lambda at: at % 2 and at < 74))
        found = standing_once(client, lambda found: found.breach and found.wrong == 37)
        assert found.checked == found.audits == 88 and not found.too_few_checked


def test_rows_that_earlier_feedback_filled_in_do_not_make_mistakes_look_like_a_sample(
    serve, learnt_bundle, tmp_path
):
    journal, queue = tmp_path / "journal", tmp_path / "queue.csv"
    server = serve("--model", learnt_bundle, "--journal", journal, "--audit-share", 1)
    rows = topic_rows(1000, seed=7)
    with Client(server.address) as client:
        for answer in client.classify_many(row.text for row in rows[:30]):
            client.feedback(answer, answer.label)
        client.classify_many(row.text for row in rows)
        reviewed(server, journal, queue, mislabelled(rows[50::50], lambda _: True))
        invoke("feedback", queue, "--server", server.address)
        found = standing_once(client, lambda found: found.checked == server.metric("audits_total"))
    assert 0.01 < found.error < 0.03 and not found.breach


@pytest.mark.tools
def test_behind_pgbouncer_no_write_fails_and_an_open_transaction_blocks_nothing_for_good(
    serve, learnt_bundle
):
    with running_postgres() as postgres, running_pgbouncer(postgres) as url:
        flags = "--model", learnt_bundle, "--ledger", url, "--audit-share", 1
        first, second = serve(*flags), serve(*flags)
        with Client(first.address, retry=False) as client, Client(second.address) as other:

            def tell(turn):
                own = (client, other)[turn % 2]
                return own.feedback(answer := own.classify(SURE), "food").counted and answer

            with ThreadPoolExecutor(4) as pool:
                answers = list(pool.map(tell, range(80)))
            assert all(answers)
            assert "does not answer" not in first.process.log() + second.process.log()

            with psycopg.connect(postgres.url) as elsewhere:
                elsewhere.execute("update glyphgate_verdicts set time = time")
                with pytest.raises(Unavailable):
                    client.feedback(answers[0], "sport")
                close_gate(client)
                eventually(lambda: is_held_back(second))
            assert not client.feedback(answers[0], "sport").counted


def test_status_shows_the_days_work_and_each_rules_share_and_error(serve, learnt_bundle, tmp_path):
    (rules := tmp_path / "rules.yaml").write_text(
        "version: 2\nrules:\n- {id: greeting, label: sport, any: hello}\n"
        "- {id: snow, label: weather, any: 雪, always: true}\n"
        "- {id: ask, label: food, any: 跑, always: true, review: true}",
        "utf-8",
    )
    flags = "--rules", rules, "--audit-share", 1, "--workers", 2
    server = serve("--model", learnt_bundle, *flags)
    texts = [SURE] * 10 + [f"hello {at}" for at in range(20)] + ["雪"] * 5 + ["跑"] * 3 + ["x"] * 2
    with Client(server.address, connections=4) as client:
        answers = list(map(client.classify, texts))
        assert [answer.audit for answer in answers] == [True] * 35 + [False] * 5
        for at, answer in enumerate(answers[:30]):
            client.feedback(answer, "sport" if at >= 25 else "food")
        found = standing_once(client, lambda found: found.rules and found.rules[0].checked == 20)
        assert (found.audits, found.wrong, found.breach) == (10, 0, "")
        day = eventually(lambda: (day := client.list_models()[0].activity).texts == 40 and day)
    assert day.rules == {"greeting": 20, "snow": 5} and day.review == {"rule": 3, "unreadable": 2}
    assert day.accepted == {"rule": 25, "lexicon": 10}
    said = invoke("status", "--server", server.address)
    assert "87.5%: rule 62.5%, lexicon 25.0%" in said
    assert "greeting: settled 50.0% of the texts; error 75.0%, with 15 of 20" in said
    assert "snow: settled 12.5% of the texts; no audit of it is checked" in said


def test_no_fallback_rule_takes_a_text_that_a_closed_gate_holds_back(serve, tmp_path):
    text, journal = "东西非常好，很喜欢，还支持七天退货，好评", tmp_path / "journal"
    server = serve("--audit-share", 1, "--journal", journal, "--device", "cpu")
    with Client(server.address) as client:
        before = client.classify(text)
        for answer in client.classify_many(f"非常满意，很喜欢，好评{at}" for at in range(12)):
            client.feedback(answer, "negative")
        standing_once(client, lambda found: found.breach)
        after = client.classify(text)
        assert any(span.rule_id for span in client.explain(text).matches)
    assert (before.label, before.needs_review) == ("positive", False)
    assert (after.label, after.review_reason) == ("positive", ReviewReason.TIGHTENED)
    assert after.audit and not after.rule_id
