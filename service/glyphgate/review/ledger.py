"""The audits that servers drew, the verdicts on them, and the gates that tightened, in SQL.

It holds no text. Every write is safe to repeat, and every method waits for the database.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError
from sqlalchemy.schema import CreateIndex, CreateTable

from glyphgate.errors import SettingsError, Unavailable
from glyphgate.review.receipt import Audit, Draw, lot_of
from glyphgate.review.standing import Audits, Tightening, Version

SCHEMA_VERSION = 1
KEPT_SECONDS = 30 * 24 * 3600
MOST_AUDITS = 2_000_000
"""Past this, the oldest that no queue has handed out expire early."""
NEWEST_AUDITS = 50_000
"""The estimate and the test read at most this many of a sample's newest audits."""
# Without these, a database that has vanished from the network holds a connection for minutes.
_POSTGRES_TIMEOUTS = {"connect_timeout": "5", "tcp_user_timeout": "10000", "keepalives_idle": "5"}

_TABLES = sql.MetaData()
_SCHEMA = sql.Table(
    "glyphgate_schema", _TABLES, sql.Column("version", sql.Integer, primary_key=True)
)
_AUDITS = sql.Table(
    "glyphgate_audits",
    _TABLES,
    sql.Column("id", sql.BigInteger().with_variant(sql.Integer, "sqlite"), primary_key=True),
    sql.Column("receipt", sql.Text, unique=True),
    *(sql.Column(name, sql.Text) for name in ("model", "version", "gate", "label")),
    sql.Column("score", sql.Double),
    sql.Column("time", sql.Double, index=True),
    sql.Column("lot", sql.BigInteger),
    sql.Column("queued", sql.Boolean),
    sql.Index("glyphgate_audits_sample", "model", "version", "gate", "queued", "time"),
)
# Apart from the audits, because a verdict can reach one replica before another has written its
# audit. A verdict on a receipt that no server drew never meets an audit, and so never counts.
_VERDICTS = sql.Table(
    "glyphgate_verdicts",
    _TABLES,
    sql.Column("receipt", sql.Text, primary_key=True),
    sql.Column("wrong", sql.Boolean),
    sql.Column("time", sql.Double, index=True),
)
_TIGHTENINGS = sql.Table(
    "glyphgate_tightenings",
    _TABLES,
    *(sql.Column(name, sql.Text, primary_key=True) for name in ("model", "version", "gate")),
    sql.Column("threshold", sql.Double, primary_key=True),
    sql.Column("cause", sql.Text),
    sql.Column("time", sql.Double),
)


class Ledger:
    """For one thread. A method raises `Unavailable` while the database fails."""

    def __init__(self, address: str | Path, gate: str = "calibrated") -> None:
        """`address` is a URL or a SQLite file. Each kind of `gate` has audits of its own."""
        url, self._gate = _url(address), gate
        # SQLite keeps its rollback journal, since WAL fails on a volume that machines share.
        self.is_file = url.drivername == "sqlite"
        try:
            self._engine = sql.create_engine(
                url, pool_pre_ping=not self.is_file, hide_parameters=True
            )
        except ImportError as error:
            raise SettingsError(
                '--ledger: PostgreSQL needs its driver; pip install "glyphgate[postgres]"'
            ) from error
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self._has_tables = False
        self._handed_out: tuple[object, ...] = ()

    def add_audits(self, audits: Sequence[Audit]) -> None:
        same = {"gate": self._gate, "queued": False}
        rows = [one._asdict() | same | {"lot": lot_of(one.receipt)} for one in audits]
        with self._transaction() as connection:
            connection.execute(self._insert(_AUDITS), rows)

    def has_audit(self, receipt: str) -> bool:
        with self._transaction() as connection:
            return bool(connection.scalar(sql.select(_AUDITS.c.id).filter_by(receipt=receipt)))

    def add_verdicts(self, verdicts: Sequence[tuple[str, bool]]) -> list[bool]:
        """Takes receipts, each with whether its answer was wrong, and tells which were new.

        A later verdict replaces an earlier one, so that a slip can be mended.
        """
        adding, are_new = self._insert(_VERDICTS).execution_options(preserve_rowcount=True), {}
        with self._transaction() as connection:
            # In one order, so that two replicas never wait for each other's rows.
            for at, (receipt, wrong) in sorted(enumerate(verdicts), key=lambda one: one[1][0]):
                row = {"receipt": receipt, "wrong": wrong, "time": time.time()}
                are_new[at] = bool(connection.execute(adding, row).rowcount)
                if not are_new[at]:
                    connection.execute(_VERDICTS.update().filter_by(receipt=receipt).values(row))
        return [are_new[at] for at in range(len(verdicts))]

    def hand_out(self, draw: Draw, receipt: str) -> None:
        """Notes which audits a queue held, among those of the version that gave this one."""
        own = _AUDITS.c
        with self._transaction() as connection:
            query = sql.select(own.model, own.version, own.gate).filter_by(receipt=receipt)
            if not (found := connection.execute(query).first()):
                return
            if (draw, found) not in self._handed_out:
                connection.execute(
                    _AUDITS.update()
                    .filter_by(**found._asdict(), queued=False)
                    .where(own.time.between(draw.since, draw.until), own.lot <= draw.last_lot)
                    .values(queued=True)
                )
        # Every row of a queue names its draw, and a queue may hold a canary's audits too.
        self._handed_out = (draw, found), *self._handed_out[:15]

    def samples(self, version: Version) -> list[Audits]:
        """The audits that queues have handed out, and those that only callers have seen.

        Apart, because the many that a queue left out would hide the errors among its own.
        """
        own = _AUDITS.c
        query = (
            sql.select(own.label, own.score, _VERDICTS.c.wrong)
            .outerjoin_from(_AUDITS, _VERDICTS, own.receipt == _VERDICTS.c.receipt)
            .where(own.model == version[0], own.version == version[1], own.gate == self._gate)
            .order_by(own.time.desc(), own.id.desc())
            .limit(NEWEST_AUDITS)
        )
        with self._transaction() as connection:
            return [
                _columns(connection.execute(query.where(own.queued == queued)).all()[::-1])
                for queued in (True, False)
            ]

    def add_tightening(self, version: Version, tightening: Tightening) -> None:
        row = {"model": version[0], "version": version[1], "gate": self._gate, "time": time.time()}
        with self._transaction() as connection:
            connection.execute(self._insert(_TIGHTENINGS), row | tightening._asdict())

    def tightenings(self) -> dict[Version, Tightening]:
        """Each version's highest threshold, so that no replica can undo another's tightening."""
        query = _TIGHTENINGS.select().filter_by(gate=self._gate).order_by("threshold")
        with self._transaction() as connection:
            rows = connection.execute(query).all()
        return {(row.model, row.version): Tightening(row.threshold, row.cause) for row in rows}

    def expire(self, now: float) -> None:
        """Tightenings stay, since only a new bundle may loosen a gate."""
        own = _AUDITS.c
        with self._transaction() as connection:
            for table in _AUDITS, _VERDICTS:
                connection.execute(table.delete().where(table.c.time < now - KEPT_SECONDS))
            newest = connection.scalar(sql.func.max(own.id)) or 0
            connection.execute(_AUDITS.delete().where(own.id <= newest - MOST_AUDITS, ~own.queued))

    def close(self) -> None:
        self._engine.dispose()

    def _insert(self, table: sql.Table) -> sql.Insert:
        if self.is_file:
            return sqlite.insert(table).on_conflict_do_nothing()
        return postgresql.insert(table).on_conflict_do_nothing()

    @contextmanager
    def _transaction(self) -> Iterator[sql.Connection]:
        try:
            if not self._has_tables:
                with self._engine.begin() as connection:
                    self._ensure_schema(connection)
                self._has_tables = True
            with self._engine.begin() as connection:
                yield connection
        except SQLAlchemyError as error:
            self._has_tables = False  # what comes back may be a new, empty database
            self._engine.dispose()
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise Unavailable(" ".join(str(cause).split())) from error

    def _ensure_schema(self, connection: sql.Connection) -> None:
        has_schema = sql.inspect(connection).has_table(_SCHEMA.name)
        if stored := has_schema and connection.scalar(sql.func.max(_SCHEMA.c.version)):
            if stored > SCHEMA_VERSION:
                raise SettingsError(f"{self.name}: is from a later release; upgrade glyphgate")
            return
        for table in _TABLES.sorted_tables:  # another replica may be doing the same
            connection.execute(CreateTable(table, if_not_exists=True))
            for index in table.indexes:
                connection.execute(CreateIndex(index, if_not_exists=True))
        connection.execute(self._insert(_SCHEMA), {"version": SCHEMA_VERSION})


def _columns(rows: Sequence[Sequence[object]]) -> Audits:
    labels, scores, verdicts = zip(*rows, strict=True) if rows else ((), (), ())
    checked = np.array([verdict is not None for verdict in verdicts], bool)
    return Audits(
        np.array(labels, object), np.array(scores, float), checked, np.array(verdicts, bool)
    )


def _url(address: str | Path) -> sql.URL:
    """No message quotes `address`, which may hold a password."""
    if isinstance(address, Path):
        return sql.URL.create("sqlite", database=str(address))
    try:
        url = sql.make_url(address.strip())
    except (ArgumentError, ValueError):
        url = sql.URL.create("")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg", query=_POSTGRES_TIMEOUTS | dict(url.query))
    if url.get_backend_name() == "sqlite" and url.database and not url.host:
        return url.set(drivername="sqlite")
    raise SettingsError(
        "--ledger: write sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE"
    )
