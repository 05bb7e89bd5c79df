import asyncio
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from glyphgate.errors import SettingsError, Unavailable
from glyphgate.gate.parameters import CLOSED
from glyphgate.review import ledger as module
from glyphgate.review.carry_over import carry_over
from glyphgate.review.clock import DAY, PATIENCE
from glyphgate.review.judge import Judge
from glyphgate.review.ledger import Ledger
from glyphgate.review.receipt import Audit, Draw, Verdict, lot_of
from glyphgate.review.samples import Samples
from glyphgate.review.standing import GateState
from glyphgate.server.auditing import ledger_auditor
from glyphgate.server.settings import ServerSettings
from glyphgate.server.telemetry.counting import CallCounts
from tests.support.postgres import running_postgres

VERSION, FIT, NOW, MONTH = ("topics", "v1"), "fit", time.time(), 30 * DAY
OLD_LEDGER = Path(__file__).parents[1] / "formats/v3/journal/ledger.sqlite"


def audits(count, first=0, version=VERSION, start=NOW):
    numbers = range(first, first + count)
    return [Audit(f"head{at:015x}0", *version, "food", 0.9, start + at, at) for at in numbers]


AUDITS = audits(10)


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.tools)])
def open_ledger(request, tmp_path):
    with ExitStack() as stack:
        address = tmp_path / "ledger.sqlite"
        if request.param == "postgres":
            (database := request.getfixturevalue("postgres")).empty()
            address = database.url

        def opened(*gate):
            ledger = stack.enter_context(closing(Ledger(address, *gate)))
            ledger.add_versions({VERSION: FIT})
            return ledger

        yield opened


def sizes(ledger, fit=FIT):
    samples = ledger.audits(fit, queued=True), ledger.audits(fit, queued=False)
    return [(len(one.wrong), one.wrong.sum()) for one in samples]


def tell(ledger, some, wrong):
    return ledger.add_verdicts([Verdict(one.receipt, wrong) for one in some])


def judged(ledger):
    """The gate's threshold after one more round."""
    Judge(ledger, -1).judge(FIT, {None: 0.03}, ledger.gates().get(FIT, GateState()))
    return ledger.gates().get(FIT, GateState()).threshold


def test_replicas_count_each_audit_once_until_it_expires(open_ledger, monkeypatch):
    with ThreadPoolExecutor() as pool:  # they make the tables at the same time
        first, second = pool.map(open_ledger, ["calibrated"] * 2)
    assert tell(second, AUDITS[1:2], True) == [True]  # before its audit
    made_up = Verdict("made up", True, "topics", "", ("退款\0", "b"))
    assert second.add_verdicts([made_up]) == [True] and not second.has_audit("made up")
    for ledger in first, first, second:
        ledger.add_audits(AUDITS)
    told = [made_up, Verdict(AUDITS[2].receipt, True), Verdict(AUDITS[2].receipt, False)]
    assert first.add_verdicts(told) == [False, True, False]
    assert sizes(first) == [(0, 0), (10, 1)] and first.mends(FIT) == [(AUDITS[2].time, 1)]
    assert first.audits(FIT, False).checked.tolist() == [False, True, True, *[False] * 7]
    assert sizes(first, "another") == sizes(open_ledger("off")) == [(0, 0), (0, 0)]
    assert first.new_labels() == {"topics": {"退款\0": 1, "b": 1}}

    first.hand_out(Draw(NOW + 0.5, NOW + 99, lot_of(AUDITS[4].receipt)), AUDITS[1].receipt)
    assert sizes(second) == [(4, 1), (6, 0)]

    assert first.set_gate(FIT, GateState(0.95, "why")) and not second.set_gate(FIT, GateState(0.93))
    monkeypatch.setattr(module, "MOST_AUDITS", 1)
    monkeypatch.setattr(module, "_DELETED_AT_ONCE", 2)
    first.expire(MONTH, NOW, 0)
    assert sizes(first) == [(4, 1), (1, 0)]
    first.expire(MONTH, NOW + MONTH + DAY, MONTH + DAY)
    assert sizes(first) == [(0, 0), (1, 0)] and first.add_verdicts([made_up]) == [True]
    assert first.gates()[FIT][:2] == (0.95, "why")


def test_the_versions_of_one_fit_give_one_sample_of_the_newest_audits(open_ledger, monkeypatch):
    ledger, other = open_ledger(), ("renamed", "v2")
    ledger.add_versions({other: FIT})
    ledger.add_audits([*audits(12)[::2], *audits(12, version=other)[1::2]])
    monkeypatch.setattr(module, "NEWEST_AUDITS", 5)
    assert ledger.audits(FIT, False).texts.tolist() == [7, 8, 9, 10, 11]


def test_one_wrong_clock_loses_nothing_and_a_long_pause_only_delays_expiry(open_ledger):
    right, wrong = open_ledger(), open_ledger()
    right.add_audits(AUDITS)
    tell(right, AUDITS[:1], True)
    for day in range(10):  # the first look of all is the wrong clock's
        wrong.expire(MONTH, NOW + (day + 40) * DAY, DAY * bool(day))
        right.expire(MONTH, NOW + day * DAY, DAY * bool(day))
    wrong.expire(MONTH, NOW - 40 * DAY, 0)
    wrong.add_audits(audits(5, first=10, start=NOW - 40 * DAY))
    right.expire(MONTH, NOW + 9 * DAY, 0)
    assert sizes(right)[1] == (15, 1)
    right.expire(MONTH, NOW + 99 * DAY, 0)
    assert sizes(right)[1] == (15, 1)
    right.expire(MONTH, NOW + 99 * DAY + PATIENCE, PATIENCE)
    assert sizes(right)[1] == (1, 0)


def test_a_gate_opens_when_its_verdicts_are_mended_and_not_when_they_age(open_ledger, monkeypatch):
    ledger = open_ledger()
    ledger.add_audits(AUDITS)
    tell(ledger, AUDITS, True)
    assert judged(ledger) == CLOSED
    ledger.add_audits(later := audits(40, first=10))
    tell(ledger, later, False)
    monkeypatch.setattr(module, "NEWEST_AUDITS", 20)
    tell(ledger, AUDITS[:1], False)
    assert judged(ledger) == CLOSED and "9 of the last 9" in ledger.gates()[FIT].cause
    tell(ledger, AUDITS, False)
    assert judged(ledger) == 0

    tell(ledger, later[-20:], True)
    assert judged(ledger) == CLOSED
    ledger.expire(0, NOW + 44.5, 0)
    tell(ledger, later[-1:], False)
    assert judged(ledger) == CLOSED and sizes(ledger)[1] == (5, 4)


def test_corrections_within_a_branch_do_not_make_a_queue_of_mistakes_a_sample(open_ledger):
    ledger, drawn, draw = open_ledger(), audits(1000), Draw(NOW - 1, NOW + 1000, 999)
    ledger.add_audits(drawn)
    ledger.hand_out(draw, drawn[0].receipt)
    told = [Verdict(one.receipt, False, "", str(draw), (), True) for one in drawn[::10]]
    told[::5] = [one._replace(wrong=True, only_branch_right=False) for one in told[::5]]
    for _ in range(2):
        ledger.add_verdicts(told)
        read = Samples.of(ledger.audits(FIT, True), ledger.audits(FIT, False)).reviewed
        assert (len(read.wrong), read.wrong.sum(), judged(ledger)) == (1000, 20, 0)
    assert not ledger.mends(FIT)


def test_a_reopened_gate_is_judged_by_later_audits_only(open_ledger):
    ledger, other = open_ledger(), open_ledger()
    ledger.add_audits(AUDITS)
    tell(ledger, AUDITS, True)
    assert Judge(ledger, 0).reopen([FIT]) == [] and judged(ledger) == CLOSED
    stale = other.gates()[FIT]
    assert Judge(ledger, 0).reopen([FIT]) == [FIT]
    assert not other.set_gate(FIT, stale) and judged(other) == 0
    ledger.expire(0, NOW + 99, 0)
    ledger.add_audits(later := audits(10, first=10, start=NOW - DAY))
    tell(ledger, later, True)
    assert judged(other) == CLOSED


def test_a_ledger_of_schema_1_is_carried_over_whole_and_once(open_ledger, tmp_path):
    ledger, old = open_ledger(), shutil.copy(OLD_LEDGER, tmp_path / "old.sqlite")
    assert carry_over(old, ledger.database) and not carry_over(old, ledger.database)
    assert old.read_bytes() == OLD_LEDGER.read_bytes()
    ledger.add_versions({("topics", "6d43fbaef0d9"): FIT})
    assert sizes(ledger) == [(30, 14), (0, 0)] and judged(ledger) == CLOSED
    Judge(ledger, 0).reopen([FIT])
    old.touch()
    carry_over(old, ledger.database)
    ledger.add_versions({("topics", "6d43fbaef0d9"): FIT})
    assert judged(ledger) == 0 and list(ledger.gates()) == [FIT]


def test_a_verdict_of_schema_1_belongs_only_to_a_queue_from_before_it(open_ledger, tmp_path):
    carry_over(shutil.copy(OLD_LEDGER, tmp_path / "old.sqlite"), (ledger := open_ledger()).database)
    ledger.add_versions({("topics", "6d43fbaef0d9"): FIT})
    with closing(sqlite3.connect(tmp_path / "old.sqlite")) as old:
        joined = "glyphgate_verdicts v join glyphgate_audits using (receipt)"
        told = old.execute(f"select receipt, v.time from {joined} limit 2").fetchall()
    draws = [str(Draw(0, told[0][1] - 1, 1)), str(Draw(0, told[1][1] + 1, 1))]
    for own in draws, draws[::-1]:
        ledger.add_verdicts([Verdict(told[at][0], True, draw=own[at]) for at in (0, 1)])
        assert list(filter(None, ledger.audits(FIT, True).draws)) == draws[:1]


async def test_a_server_that_stops_during_a_write_waits_for_it(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger_auditor, "AUDITS_AT_ONCE", 5)
    monkeypatch.setattr(ledger_auditor, "RETRY_SECONDS", 30)
    url = f"sqlite:///{tmp_path}/ledger.sqlite"
    auditor = ledger_auditor.LedgerAuditor(ServerSettings(ledger=url), CallCounts())
    auditor.record(AUDITS)
    writing = asyncio.create_task(auditor._write())
    await asyncio.sleep(0)
    await auditor.close()
    with closing(Ledger(url)) as ledger:
        assert ledger.has_audit(AUDITS[-1].receipt)
    await writing


def test_a_later_schema_and_a_damaged_file_are_refused_unchanged(tmp_path):
    with closing(Ledger(path := tmp_path / "ledger.sqlite")) as ledger:
        ledger.add_audits(AUDITS)
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("insert into glyphgate_schema values (99)")
    with closing(Ledger(path)) as ledger, pytest.raises(SettingsError, match="later release"):
        ledger.gates()
    path.write_text("text,label\n" * 100)
    with pytest.raises(Unavailable, match="not a database"):
        Ledger(path).gates()
    with closing(Ledger(tmp_path / "new")) as new, pytest.raises(SettingsError, match="restore"):
        carry_over(path, new.database)
    assert path.read_text() == "text,label\n" * 100


@pytest.mark.parametrize(
    "url", ["a-secret.db", "mysql://me:a-secret@db/x", "postgresql://me:a-secret@db:port/x"]
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(SettingsError, match="sqlite:///FILE") as caught:
        Ledger(url)
    assert "a-secret" not in str(caught.value)
