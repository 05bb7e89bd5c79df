"""The audits that servers drew, the verdicts on them, and the state of each gate, in SQL.

It holds no text. Every write is safe to repeat, and every method waits for the database.
"""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sql

from glyphgate.review.clock import Clock
from glyphgate.review.database import Database
from glyphgate.review.receipt import Audit, Draw, Verdict, lot_of
from glyphgate.review.samples import Audits
from glyphgate.review.standing import GateState, Version
from glyphgate.review.tables import AUDITS, CLOCK, GATES, TIGHTENINGS, VERDICTS, VERSIONS

MOST_AUDITS = 2_000_000
"""Past this, the oldest that no queue has handed out expire early."""
NEWEST_AUDITS = 50_000
"""The estimate and the test read at most this many of a sample's newest audits."""
_DELETED_AT_ONCE, _MOST_NEW_LABELS = 20_000, 1000
_AUDIT, _VERDICT = AUDITS.c, VERDICTS.c
_SAMPLE_COLUMNS: dict[str, tuple[sql.ColumnElement[Any], type]] = {
    "labels": (_AUDIT.label, object),
    "scores": (_AUDIT.score, float),
    "checked": (_VERDICT.wrong.is_not(None), bool),
    "wrong": (_VERDICT.wrong, bool),
    "texts": (sql.func.coalesce(_AUDIT.text_key, -_AUDIT.id), np.int64),  # schema 1 has no key
    "times": (_AUDIT.time, float),
    "rules": (sql.func.coalesce(_AUDIT.rule, ""), object),
    "versions": (_AUDIT.version, object),
    "lots": (_AUDIT.lot, np.int64),
    "draws": (sql.func.coalesce(_VERDICT.draw, ""), object),
    "reported": (_VERDICT.mends.is_not(None), bool),
}
_TIME = itemgetter(list(_SAMPLE_COLUMNS).index("times"))


class Ledger:
    """For one thread. A method raises `Unavailable` while the database fails.

    Evidence is kept by `fit`, a bundle's `fit_id`, which several versions can share.
    """

    def __init__(self, address: str | Path, gate: str = "calibrated") -> None:
        """`address` is a URL or a SQLite file. Each kind of `gate` has audits of its own."""
        self.database, self._gate = Database(address), gate
        self._transaction, self._insert = self.database.transaction, self.database.insert
        self._handed_out: tuple[object, ...] = ()
        self._now: float | None = None

    def add_versions(self, fits: Mapping[Version, str]) -> None:
        """Notes each version's fit, which adopts the tightenings that schema 1 has for it."""
        with self._transaction() as connection:
            known = set(map(tuple, connection.execute(VERSIONS.select())))
            waiting = connection.execute(self._not_adopted()).all()
            for (model, version), fit in sorted(fits.items()):
                if (model, version, fit) not in known:
                    row = {"model": model, "version": version, "fit": fit}
                    connection.execute(self._insert(VERSIONS), row)
                for old in waiting:
                    if old.version == version:
                        self._adopt(connection, old, fit)

    def add_audits(self, audits: Sequence[Audit]) -> None:
        same = {"gate": self._gate, "queued": False, "stored": self._now}
        rows = [one._asdict() | same | {"lot": lot_of(one.receipt)} for one in audits]
        with self._transaction() as connection:
            connection.execute(self._insert(AUDITS), rows)

    def has_audit(self, receipt: str) -> bool:
        with self._transaction() as connection:
            return bool(connection.scalar(sql.select(_AUDIT.id).filter_by(receipt=receipt)))

    def add_verdicts(self, verdicts: Sequence[Verdict]) -> list[bool]:
        """Tells which were new. A later verdict replaces an earlier one, to mend a slip."""
        adding, are_new = self._insert(VERDICTS).execution_options(preserve_rowcount=True), {}
        with self._transaction() as connection:
            # In one order, so that two replicas never wait for each other's rows.
            for at, one in sorted(enumerate(verdicts), key=lambda pair: pair[1].receipt):
                labels = json.dumps(one.new_labels) if one.new_labels else None
                row: dict[str, Any] = one._asdict() | {"new_labels": labels, "time": time.time()}
                mends = 0 if row.pop("only_branch_right") else None
                are_new[at] = bool(connection.execute(adding, row | {"mends": mends}).rowcount)
                if not are_new[at]:
                    row["draw"] = _first_draw(one.draw)
                    if not one.wrong:
                        once_more = sql.func.coalesce(_VERDICT.mends, 0) + 1
                        as_before = sql.func.coalesce(_VERDICT.mends, mends)
                        row["mends"] = sql.case((_VERDICT.wrong, once_more), else_=as_before)
                    connection.execute(VERDICTS.update().filter_by(receipt=one.receipt).values(row))
        return [are_new[at] for at in range(len(verdicts))]

    def hand_out(self, draw: Draw, receipt: str) -> None:
        """Notes which audits a queue held, among those of the version that gave this one."""
        with self._transaction() as connection:
            query = sql.select(_AUDIT.model, _AUDIT.version, _AUDIT.gate).filter_by(receipt=receipt)
            if not (found := connection.execute(query).first()):
                return
            if (draw, found) not in self._handed_out:
                connection.execute(
                    AUDITS.update()
                    .filter_by(**found._asdict(), queued=False)
                    .where(_AUDIT.time.between(draw.since, draw.until), _AUDIT.lot <= draw.last_lot)
                    .values(queued=True)
                )
        # Many rows of a queue name its draw, and a queue may hold a canary's audits too.
        self._handed_out = (draw, found), *self._handed_out[:15]

    def audits(self, fit: str, queued: bool, after: int = 0, until: float = np.inf) -> Audits:
        """The newest of those that queues have handed out, or of those that only callers have seen.

        `after` is an audit's id, and `until` a time.
        """
        columns = [column.label(name) for name, (column, _) in _SAMPLE_COLUMNS.items()]
        query = (
            sql.select(*columns)
            .outerjoin_from(AUDITS, VERDICTS, _AUDIT.receipt == _VERDICT.receipt)
            .where(_AUDIT.gate == self._gate, _AUDIT.queued == queued, _AUDIT.id > after)
            .order_by(_AUDIT.time.desc(), _AUDIT.id.desc())
            .limit(NEWEST_AUDITS)
        )
        rows: list[Any] = []
        with self._transaction() as connection:
            # One version at a time, so that the index gives the order.
            for model, version, _ in connection.execute(VERSIONS.select().filter_by(fit=fit)).all():
                since = rows[-1].times if len(rows) == NEWEST_AUDITS else -np.inf
                own = query.where(_AUDIT.model == model, _AUDIT.version == version)
                rows += connection.execute(own.where(_AUDIT.time.between(since, until))).all()
                rows = sorted(rows, key=_TIME, reverse=True)[:NEWEST_AUDITS]
        values = zip(*reversed(rows), strict=True) if rows else [()] * len(columns)
        named = zip(_SAMPLE_COLUMNS.items(), values, strict=True)
        return Audits(**{name: np.array(column, kind) for (name, (_, kind)), column in named})

    def mends(self, fit: str) -> list[tuple[float, int]]:
        """For each audit whose verdict went from wrong to right: its time, and how often."""
        query = sql.select(_VERDICT.receipt).where(_VERDICT.mends > 0)
        versions = sql.select(VERSIONS.c.version).filter_by(fit=fit)
        with self._transaction() as connection:
            rows = connection.execute(
                sql.select(_AUDIT.time, _VERDICT.mends)
                .join_from(AUDITS, VERDICTS, _AUDIT.receipt == _VERDICT.receipt)
                .where(_AUDIT.receipt.in_(query), _AUDIT.version.in_(versions))
            )
            return [(row.time, row.mends) for row in rows]

    def new_labels(self) -> dict[str, Counter[str]]:
        """By model, the labels that it lacked, with the number of verdicts that name each."""
        columns, count = (_VERDICT.model, _VERDICT.new_labels), sql.func.count()
        query = sql.select(*columns, count).where(_VERDICT.new_labels.is_not(None))
        query = query.group_by(*columns).order_by(count.desc()).limit(_MOST_NEW_LABELS)
        found: defaultdict[str, Counter[str]] = defaultdict(Counter)
        with self._transaction() as connection:
            for model, labels, verdicts in connection.execute(query):
                found[model].update(dict.fromkeys(json.loads(labels), verdicts))
        return dict(found)

    def gates(self) -> dict[str, GateState]:
        """By fit, or by version for a tightening that no fit has adopted yet."""
        with self._transaction() as connection:
            waiting = connection.execute(self._not_adopted())
            states = {old.version: GateState(old.threshold, old.cause) for old in waiting}
            return states | self._states(connection)

    def set_gate(self, fit: str, state: GateState) -> bool:
        """False if another replica has changed the gate since `state.revision`."""
        with self._transaction() as connection:
            return self._set_gate(connection, fit, state)

    def newest_audit(self) -> int:
        """Its id. Later audits get higher ones, whatever their servers' clocks say."""
        with self._transaction() as connection:
            return connection.scalar(sql.func.max(_AUDIT.id)) or 0

    def expire(self, kept_seconds: float, wall: float, elapsed: float) -> None:
        """Gates keep their state. `Clock.advanced` explains the last two arguments."""
        self._now = self._advance_clock(wall, elapsed)
        oldest, newest = min(self._now, wall) - kept_seconds, self.newest_audit()
        # The newest stays, or SQLite would give its id again.
        is_old = _AUDIT.time < oldest, sql.func.coalesce(_AUDIT.stored, 0) < oldest
        self._delete(_AUDIT.id, *is_old, _AUDIT.id < newest)
        self._delete(_AUDIT.id, _AUDIT.id <= newest - MOST_AUDITS, ~_AUDIT.queued)
        has_audit = sql.exists().where(_AUDIT.receipt == _VERDICT.receipt)
        self._delete(_VERDICT.receipt, _VERDICT.time < oldest, ~has_audit)

    def close(self) -> None:
        self.database.close()

    def _advance_clock(self, wall: float, elapsed: float) -> float:
        with self._transaction() as connection:
            if not (stored := connection.execute(sql.select(CLOCK.c.now, CLOCK.c.doubted)).first()):
                connection.execute(self._insert(CLOCK), {"id": 1, "now": wall, "doubted": 0})
            start = stored or [connection.scalar(sql.func.max(_AUDIT.time)) or wall]
            clock = Clock(*start).advanced(wall, elapsed)
            connection.execute(CLOCK.update().values(clock._asdict()))
        return clock.now

    def _delete(self, key: sql.Column[Any], *conditions: sql.ColumnElement[bool]) -> None:
        """In short transactions, so that other replicas get their turn."""
        some = sql.select(key).where(*conditions).limit(_DELETED_AT_ONCE).correlate(None)
        deleted = _DELETED_AT_ONCE
        while deleted == _DELETED_AT_ONCE:
            with self._transaction() as connection:
                deleted = connection.execute(key.table.delete().where(key.in_(some))).rowcount

    def _states(self, connection: sql.Connection) -> dict[str, GateState]:
        query = sql.select(GATES.c.fit, *GATES.c[GateState._fields]).filter_by(gate=self._gate)
        return {fit: GateState(*state) for fit, *state in connection.execute(query)}

    def _set_gate(self, connection: sql.Connection, fit: str, state: GateState) -> bool:
        key = {"fit": fit, "gate": self._gate}
        connection.execute(self._insert(GATES), key | GateState()._asdict())
        change = GATES.update().filter_by(**key, revision=state.revision)
        row = state._replace(revision=state.revision + 1)._asdict()
        return bool(connection.execute(change.values(row)).rowcount)

    def _not_adopted(self) -> sql.Select[Any]:
        return TIGHTENINGS.select().filter_by(gate=self._gate, adopted=None).order_by("threshold")

    def _adopt(self, connection: sql.Connection, old: sql.Row[Any], fit: str) -> None:
        state = self._states(connection).get(fit, GateState())
        raised = state._replace(threshold=old.threshold, cause=old.cause, until=old.time)
        if old.threshold <= state.threshold or self._set_gate(connection, fit, raised):
            key = {"version": old.version, "gate": old.gate, "threshold": old.threshold}
            connection.execute(TIGHTENINGS.update().filter_by(**key).values(adopted=True))


def _first_draw(draw: str) -> sql.ColumnElement[str]:
    """A verdict keeps its draw. Schema 1 stored none, so there it takes that of a queue which is
    older than the verdict. A newer queue only repeats it."""
    made_at = Draw.read(draw).until if draw else np.inf
    return sql.func.coalesce(_VERDICT.draw, sql.case((_VERDICT.time > made_at, draw), else_=""))
