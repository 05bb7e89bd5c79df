import sqlite3
import time
from contextlib import ExitStack, closing

import pytest

from glyphgate.errors import SettingsError, Unavailable
from glyphgate.review import ledger as module
from glyphgate.review.ledger import KEPT_SECONDS, Ledger
from glyphgate.review.receipt import Audit, Draw, lot_of
from glyphgate.review.standing import Tightening
from tests.support.postgres import running_postgres

VERSION, NOW = ("topics", "v1"), time.time()
AUDITS = [Audit(f"head{at:015x}0", *VERSION, "food", 0.9, NOW + at) for at in range(10)]


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.tools)])
def open_ledger(request, tmp_path):
    with ExitStack() as stack:
        address = tmp_path / "ledger.sqlite"
        if request.param == "postgres":
            address = stack.enter_context(running_postgres()).url
        yield lambda *gate: stack.enter_context(closing(Ledger(address, *gate)))


def sizes(ledger, version=VERSION):
    return [(len(one.wrong), one.wrong.sum()) for one in ledger.samples(version)]


def test_replicas_count_each_audit_once_until_it_expires(open_ledger, monkeypatch):
    first, second = open_ledger(), open_ledger()
    assert second.add_verdicts([(AUDITS[1].receipt, True)]) == [True]  # before its audit
    assert second.add_verdicts([("made up", True)]) == [True] and not second.has_audit("made up")
    for ledger in first, first, second:
        ledger.add_audits(AUDITS)
    told = [("made up", True), (AUDITS[2].receipt, True), (AUDITS[2].receipt, False)]
    assert first.add_verdicts(told) == [False, True, False]
    assert sizes(first) == [(0, 0), (10, 1)]
    assert first.samples(VERSION)[1].checked.tolist() == [False, True, True, *[False] * 7]
    assert sizes(first, ("topics", "v2")) == sizes(open_ledger("off")) == [(0, 0), (0, 0)]

    first.hand_out(Draw(NOW + 0.5, NOW + 99, lot_of(AUDITS[4].receipt)), AUDITS[1].receipt)
    assert sizes(second) == [(4, 1), (6, 0)]

    for ledger, threshold in (first, 0.95), (second, 0.95), (second, 0.93):
        ledger.add_tightening(VERSION, Tightening(threshold, "why"))
    monkeypatch.setattr(module, "MOST_AUDITS", 0)
    first.expire(NOW)
    assert sizes(first) == [(4, 1), (0, 0)]
    first.expire(NOW + KEPT_SECONDS + 3600)
    assert sizes(first) == [(0, 0), (0, 0)] and first.add_verdicts(told[:1]) == [True]
    assert first.tightenings() == {VERSION: (0.95, "why")}


def test_a_later_schema_and_a_damaged_file_are_refused_unchanged(tmp_path):
    with closing(Ledger(path := tmp_path / "ledger.sqlite")) as ledger:
        ledger.add_audits(AUDITS)
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("insert into glyphgate_schema values (2)")
    with closing(Ledger(path)) as ledger, pytest.raises(SettingsError, match="later release"):
        ledger.tightenings()
    path.write_text("text,label\n" * 100)
    with pytest.raises(Unavailable, match="not a database"):
        Ledger(path).tightenings()
    assert path.read_text() == "text,label\n" * 100


@pytest.mark.parametrize(
    "url", ["a-secret.db", "mysql://me:a-secret@db/x", "postgresql://me:a-secret@db:port/x"]
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(SettingsError, match="sqlite:///FILE") as caught:
        Ledger(url)
    assert "a-secret" not in str(caught.value)
