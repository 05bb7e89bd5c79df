"""From journals to a queue for reviewers: a uniform sample, then the most useful texts.

The records go into a temporary SQLite file, so memory grows with neither journal nor queue.
"""

import hashlib
import json
import sqlite3
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from glyphgate.errors import DataError
from glyphgate.files.table import listed
from glyphgate.review.reading import AnswerRecord, FeedbackRecord, ModelRecord, read_records
from glyphgate.review.receipt import Draw, lot_of
from glyphgate.text.normalize import LATEST

MOST_IDS = 100
# The ledger reads the clock just before the journal, which rounds its times down.
_EARLIER, _LATER = 1.0, 0.002
_RETIRED, _EVERY_PLACE = 2**60, 2**61
"""An answer's place in the draw is its lot, plus `_RETIRED` if its version no longer answers."""

_SCHEMA = """
PRAGMA journal_mode = OFF; PRAGMA temp_store = FILE; PRAGMA cache_size = -32000;
CREATE TABLE lines (line);
CREATE TABLE answers (text, receipt, time, version, lot, audit, sampled, doubt, unreadable, id);
CREATE TABLE feedback (receipt, time, labels);
CREATE TABLE retired (version PRIMARY KEY);
"""
# With MAX as its only extreme, SQLite takes a group's other columns from the row that has it.
_TEXTS = f"""
CREATE INDEX answers_text ON answers (text);
CREATE INDEX feedback_receipt ON feedback (receipt);
CREATE VIEW drawn AS SELECT *, lot + {_RETIRED} * (version IN retired) AS place
    FROM answers WHERE lot IS NOT NULL;
CREATE TABLE places (text INTEGER PRIMARY KEY, place);
INSERT INTO places SELECT text, MIN(place) FROM drawn GROUP BY text;
CREATE TABLE told (text INTEGER PRIMARY KEY, labels, time);
INSERT INTO told SELECT text, labels, MAX(feedback.time)
    FROM answers JOIN feedback USING (receipt) GROUP BY text;
CREATE TABLE texts AS SELECT latest.*, place, labels FROM (
    SELECT text, MAX(time), rowid AS line, COUNT(DISTINCT receipt) AS times, doubt, unreadable
    FROM answers GROUP BY text
) AS latest LEFT JOIN places USING (text) LEFT JOIN told USING (text);
"""
_QUEUE = """
CREATE TABLE queue AS
SELECT text, line, times, labels FROM (
    SELECT * FROM (SELECT *, 0 AS part, place AS first, 0 AS second FROM texts WHERE place < :end)
    UNION ALL SELECT * FROM (
        SELECT *, 1, unreadable, -times * doubt FROM texts WHERE place IS NULL OR place >= :end
        ORDER BY labels IS NOT NULL, unreadable, -times * doubt, line LIMIT :room
    )
) ORDER BY labels IS NOT NULL, part, first, second, line
"""


@dataclass
class Item:
    latest: AnswerRecord
    times: int
    labels: list[str] | None
    """From feedback that has already come."""
    audits: list[str]
    """The receipts of those that the queue hands out."""
    is_dev: bool
    ids: list[str]
    """Callers' own: those of its audits, and then the newest."""


@dataclass
class Totals:
    to_label: int
    audits: int
    """How many of the texts to label are audits."""
    labelled: int
    dev: int
    most_audits: int
    """Of any one text."""


class Queue:
    """Iterating gives its items, in order."""

    def __init__(self, paths: Sequence[Path], model: str | None, limit: int | None = None) -> None:
        """`limit` is on the texts to label. The sample keeps those that feedback has labelled."""
        # SQLite unlinks a file without a name at once, so no text is left behind.
        self._store = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._store.close)
        self.has_branches = False
        try:
            self._store.executescript(_SCHEMA)
            self.labels, self.multi_label = self._load(paths, model)
            self._store.executemany("INSERT INTO retired VALUES (?)", zip(self._retired()))
            self._store.executescript(_TEXTS)
            self._end = self._choose(limit)
            self.draw, self.totals = self._draw(), self._totals()
        except sqlite3.OperationalError as error:
            raise DataError(
                f"the temporary copy of the journal failed: {error}; set TMPDIR to a folder with "
                "room for twice the journal"
            ) from error

    def __iter__(self) -> Iterator[Item]:
        run, own = self._store.execute, {"end": self._end, "text": 0, "most": MOST_IDS}
        for text, times, labels, line in run(
            "SELECT text, times, labels, (SELECT line FROM lines WHERE rowid = queue.line) "
            "FROM queue ORDER BY rowid"
        ):
            own["text"] = text
            sample = run(
                "SELECT DISTINCT receipt, audit, sampled, id FROM drawn "
                "WHERE text = :text AND place < :end ORDER BY place",
                own,
            ).fetchall()
            newest = run(
                "SELECT id FROM answers WHERE text = :text AND id != '' "
                "ORDER BY time DESC LIMIT :most",
                own,
            )
            audits = [row for row in sample if row[1]]
            ids = dict.fromkeys(filter(None, (row[-1] for row in (*audits, *newest))))
            yield Item(
                latest=AnswerRecord.model_validate_json(line),
                times=times,
                labels=labels and json.loads(labels),
                audits=[row[0] for row in audits],
                is_dev=any(row[2] for row in sample),
                ids=list(ids)[:MOST_IDS],
            )

    def _load(self, paths: Sequence[Path], wanted: str | None) -> tuple[list[str], bool]:
        """Gives the model's labels, and whether a text may have several."""
        run, names, named = self._store.execute, dict[str, None](), set[str]()
        models: dict[str, ModelRecord] = {}
        for record, line in read_records(paths):
            if isinstance(record, FeedbackRecord):
                told = record.receipt, record.time.timestamp(), json.dumps(record.labels)
                run("INSERT INTO feedback VALUES (?, ?, ?)", told)
            elif isinstance(record, ModelRecord):
                if record.time >= models.get(record.model, record).time:
                    models[record.model] = record
            else:
                names[record.model] = None
                if record.model == (wanted or next(iter(names))):
                    named.update(record.best)
                    self.has_branches |= bool(record.branch)
                    run("INSERT INTO lines VALUES (?)", [line])
                    run("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", _row(record))
        known = models.get(_chosen(wanted, list(names)))
        return (known.labels, known.multi_label) if known else (sorted(named), False)

    def _retired(self) -> list[str]:
        """The versions that gave no answer in the second half of the newest version's life.

        In a rollout two versions overlap for a while, and beside a canary they do for good.
        """
        query = "SELECT version, MIN(time), MAX(time) FROM answers GROUP BY version"
        lives = self._store.execute(query).fetchall()
        middle = (max(first for _, first, _ in lives) + max(last for *_, last in lives)) / 2
        return [version for version, _, last in lives if last < middle]

    def _choose(self, limit: int | None) -> int:
        """Takes sampled answers by place until their texts fill the queue, and gives that place.

        Answers are drawn, not texts, so that a text weighs as much as it does in the traffic.
        """
        end, room = _EVERY_PLACE, -1
        if limit:
            waiting = "FROM texts WHERE place IS NOT NULL AND labels IS NULL"
            [count] = self._one(f"SELECT COUNT(*) {waiting}")
            room = max(limit - count, 0)
            if count > limit:
                [end] = self._one(f"SELECT place {waiting} ORDER BY place LIMIT 1 OFFSET ?", limit)
        self._store.execute(_QUEUE, {"end": end, "room": room})
        return end

    def _draw(self) -> Draw | None:
        [lot] = self._one("SELECT MAX(place) FROM drawn WHERE place < ?", min(self._end, _RETIRED))
        since, until = self._one("SELECT MIN(time), MAX(time) FROM answers")
        return None if lot is None else Draw(since - _EARLIER, until + _LATER, lot)

    def _totals(self) -> Totals:
        to_label, labelled = self._one("SELECT COUNT(*) - COUNT(labels), COUNT(labels) FROM queue")
        audits, dev, most = self._one(
            "SELECT TOTAL(audits > 0 AND text NOT IN (SELECT text FROM told)), TOTAL(is_dev), "
            "IFNULL(MAX(audits), 0) FROM (SELECT text, MAX(sampled) AS is_dev, "
            "COUNT(DISTINCT CASE WHEN audit THEN receipt END) AS audits "
            "FROM drawn WHERE place < ? GROUP BY text)",
            self._end,
        )
        return Totals(to_label, int(audits), labelled, int(dev), most)

    def _one(self, query: str, *values: object) -> Any:
        return self._store.execute(query, values).fetchone()


def _row(answer: AnswerRecord) -> tuple[object, ...]:
    digest = hashlib.blake2b(LATEST.apply(answer.text).encode(), digest_size=8).digest()
    is_audit = answer.audit or answer.reason == "audit"
    return (
        int.from_bytes(digest, "big", signed=True),
        answer.receipt,
        answer.time.timestamp(),
        answer.version,
        lot_of(answer.receipt) if is_audit or answer.sampled else None,
        is_audit,
        answer.sampled,
        1 - answer.confidence,
        answer.reason == "unreadable",
        answer.id,
    )


def _chosen(model: str | None, names: list[str]) -> str:
    if not names:
        raise DataError(
            "the journal holds no answers yet; it keeps the doubtful and the audited ones"
        )
    if model in names or (model is None and len(names) == 1):
        return model or names[0]
    raise DataError(f"the journal holds answers of {listed(names)}; choose one with --model-name")
