"""Copies a ledger of schema 1 from a journal's folder, where it lay by default."""

from contextlib import closing
from pathlib import Path

import sqlalchemy as sql

from glyphgate.errors import SettingsError
from glyphgate.review.database import Database, UnusableFile
from glyphgate.review.tables import AUDITS, CARRIED_OVER, TIGHTENINGS, VERDICTS, stored_version

_ROWS = 2000


def carry_over(path: Path, ledger: Database) -> bool:
    """Whether there was anything to copy.

    The file stays as it is, since the new ledger may be lost with its container.
    """
    if not path.exists():
        return False
    status = path.stat()
    stamp = {"file": f"{status.st_size} {status.st_mtime_ns}"}
    with ledger.transaction() as connection:
        if connection.scalar(sql.select(CARRIED_OVER.c.file).filter_by(**stamp)):
            return False
    with closing(Database(path)) as old:
        try:
            with old.as_stored() as connection:
                if stored_version(connection) != 1:
                    return False
        except UnusableFile as error:
            raise SettingsError(f"{path}: {error}; restore this ledger, or delete it") from error
        for table in TIGHTENINGS, VERDICTS, AUDITS:
            _copy(table, old, ledger)
    with ledger.transaction() as connection:
        connection.execute(ledger.insert(CARRIED_OVER), stamp)
    return True


def _copy(table: sql.Table, old: Database, ledger: Database) -> None:
    with old.as_stored() as source:
        stored = {column["name"] for column in sql.inspect(source).get_columns(table.name)}
        columns = [column for column in table.columns if column.name in stored - {"id"}]
        rows = source.execute(sql.select(*columns).order_by(sql.text("rowid")))
        for part in rows.mappings().partitions(_ROWS):
            with ledger.transaction() as connection:
                connection.execute(ledger.insert(table), list(map(dict, part)))
