"""The ledger's tables. A later schema only adds tables, indexes and columns that may be null."""

import sqlalchemy as sql
from sqlalchemy.schema import CreateColumn

SCHEMA_VERSION = 2
_TABLES = sql.MetaData()

SCHEMA = sql.Table(
    "glyphgate_schema", _TABLES, sql.Column("version", sql.Integer, primary_key=True)
)
AUDITS = sql.Table(
    "glyphgate_audits",
    _TABLES,
    sql.Column("id", sql.BigInteger().with_variant(sql.Integer, "sqlite"), primary_key=True),
    sql.Column("receipt", sql.Text, unique=True),
    *(sql.Column(name, sql.Text) for name in ("model", "version", "gate", "label")),
    sql.Column("score", sql.Double),
    sql.Column("time", sql.Double, index=True),
    sql.Column("lot", sql.BigInteger),
    sql.Column("queued", sql.Boolean),
    sql.Column("text_key", sql.Integer),
    sql.Column("rule", sql.Text),
    # By the ledger's own clock, since `time` may be from one that is behind.
    sql.Column("stored", sql.Double),
    sql.Index("glyphgate_audits_sample", "model", "version", "gate", "queued", "time"),
)
# Apart from the audits, because a verdict can reach one replica before another has written its
# audit. A verdict on a receipt that no server drew never meets an audit, and so never counts.
VERDICTS = sql.Table(
    "glyphgate_verdicts",
    _TABLES,
    sql.Column("receipt", sql.Text, primary_key=True),
    sql.Column("wrong", sql.Boolean),
    sql.Column("time", sql.Double, index=True),
    sql.Column("model", sql.Text),
    # Of the queue that first gave it. It is empty for a caller's own, and null in schema 1.
    sql.Column("draw", sql.Text),
    # How often it went from wrong to right. Mostly null, and 0 where only the branch was right.
    sql.Column("mends", sql.Integer),
    # A JSON list, and mostly null.
    sql.Column("new_labels", sql.Text),
)
for _rare in VERDICTS.c.mends, VERDICTS.c.new_labels:
    _set = _rare.is_not(None)
    sql.Index(
        f"glyphgate_verdicts_{_rare.name}",
        VERDICTS.c.receipt,
        sqlite_where=_set,
        postgresql_where=_set,
    )
# A bundle's version changes with its lexicon and its name, and its fit does not.
VERSIONS = sql.Table(
    "glyphgate_versions",
    _TABLES,
    *(sql.Column(name, sql.Text, primary_key=True) for name in ("model", "version", "fit")),
)
GATES = sql.Table(
    "glyphgate_gates",
    _TABLES,
    *(sql.Column(name, sql.Text, primary_key=True) for name in ("fit", "gate")),
    *(sql.Column(name, sql.Double) for name in ("threshold", "since", "until", "reopened_at")),
    sql.Column("cause", sql.Text),
    *(sql.Column(name, sql.BigInteger) for name in ("mends", "reopened_after", "revision")),
)
# Schema 1 knows only versions. Each row is adopted by its fit once a server loads that version.
TIGHTENINGS = sql.Table(
    "glyphgate_tightenings",
    _TABLES,
    *(sql.Column(name, sql.Text, primary_key=True) for name in ("model", "version", "gate")),
    sql.Column("threshold", sql.Double, primary_key=True),
    sql.Column("cause", sql.Text),
    sql.Column("time", sql.Double),
    sql.Column("adopted", sql.Boolean),
)
CLOCK = sql.Table(
    "glyphgate_clock",
    _TABLES,
    sql.Column("id", sql.Integer, primary_key=True),
    *(sql.Column(name, sql.Double) for name in ("now", "doubted")),
)
CARRIED_OVER = sql.Table(
    "glyphgate_carried_over", _TABLES, sql.Column("file", sql.Text, primary_key=True)
)


def stored_version(connection: sql.Connection) -> int:
    """0 for an empty database."""
    has_schema = sql.inspect(connection).has_table(SCHEMA.name)
    return (has_schema and connection.scalar(sql.func.max(SCHEMA.c.version))) or 0


def migrate(connection: sql.Connection) -> None:
    """Adds what the database lacks."""
    for table in _TABLES.sorted_tables:
        table.create(connection, checkfirst=True)
        stored = {column["name"] for column in sql.inspect(connection).get_columns(table.name)}
        for column in table.columns:
            if column.name not in stored:
                definition = CreateColumn(column).compile(connection)
                connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {definition}")
        for index in table.indexes:
            index.create(connection, checkfirst=True)
    connection.execute(SCHEMA.insert(), {"version": SCHEMA_VERSION})
