"""Transactions on the ledger's database, SQLite or PostgreSQL. None waits without end."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from glyphgate.errors import SettingsError, Unavailable
from glyphgate.review.tables import SCHEMA_VERSION, migrate, stored_version

LOCK_SECONDS = 2
# Without these, a database that has vanished from the network holds a connection for minutes.
_POSTGRES_TIMEOUTS = {"connect_timeout": "5", "tcp_user_timeout": "10000", "keepalives_idle": "5"}
# For each transaction, since PgBouncer refuses options and shares a session between its clients.
_POSTGRES_LIMITS = (
    f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'; SET LOCAL statement_timeout = '60s'; "
    "SET LOCAL idle_in_transaction_session_timeout = '60s'"
)
_MIGRATION_LOCK = 0x676C797068
_LASTING_FAULTS = "not a database", "malformed", "unable to open", "readonly"


class UnusableFile(Unavailable):
    """A SQLite file is damaged or out of reach, which waiting does not mend."""


class Database:
    def __init__(self, address: str | Path) -> None:
        """`address` is a URL or a SQLite file."""
        url = _url(address)
        # SQLite keeps its rollback journal, since WAL fails on a volume that machines share.
        self.is_file = url.drivername == "sqlite"
        # Behind PgBouncer, a prepared statement would be missing from the next session.
        options = {"timeout": LOCK_SECONDS} if self.is_file else {"prepare_threshold": None}
        try:
            self._engine = sql.create_engine(
                url, connect_args=options, pool_pre_ping=not self.is_file, hide_parameters=True
            )
        except ImportError as error:
            raise SettingsError(
                '--ledger: PostgreSQL needs its driver; pip install "glyphgate[postgres]"'
            ) from error
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self._is_migrated = False

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        """On the newest schema. It raises `Unavailable` while the database fails."""
        if not self._is_migrated:
            self._migrate()
        with self.as_stored() as connection:
            yield connection

    @contextmanager
    def as_stored(self) -> Iterator[sql.Connection]:
        """A transaction on whatever schema the database has."""
        try:
            with self._engine.begin() as connection:
                if not self.is_file:
                    connection.exec_driver_sql(_POSTGRES_LIMITS)
                yield connection
        except SQLAlchemyError as error:
            self._is_migrated = False  # what comes back may be a new, empty database
            self._engine.dispose()
            cause = " ".join(str(error.orig if isinstance(error, DBAPIError) else error).split())
            is_lasting = self.is_file and any(fault in cause for fault in _LASTING_FAULTS)
            raise (UnusableFile if is_lasting else Unavailable)(cause) from error

    def insert(self, table: sql.Table) -> sql.Insert:
        """It passes over the rows that the table has."""
        if self.is_file:
            return sqlite.insert(table).on_conflict_do_nothing()
        return postgresql.insert(table).on_conflict_do_nothing()

    def close(self) -> None:
        self._engine.dispose()

    def _migrate(self) -> None:
        with self.as_stored() as connection:
            version = stored_version(connection)
        if version > SCHEMA_VERSION:
            raise SettingsError(f"{self.name}: is from a later release; upgrade glyphgate")
        if version < SCHEMA_VERSION:
            with self.as_stored() as connection:  # replicas that start together take turns
                lock = f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
                connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_file else lock)
                if stored_version(connection) < SCHEMA_VERSION:
                    migrate(connection)
        self._is_migrated = True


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
