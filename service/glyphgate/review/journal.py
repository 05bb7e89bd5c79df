"""Keeps doubtful and sampled answers, and feedback. No call ever waits for the disk."""

import asyncio
import json
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from glyphgate.pipeline.answers import Answers, ModelIdentity
from glyphgate.pipeline.delivery import Observer
from glyphgate.review.records import Record, answer_records, feedback_record, model_record
from glyphgate.review.segments import Segments
from glyphgate.text.ragged import Indexes

log = logging.getLogger(__name__)

WAITING_CHARACTERS = 1_000_000
FLUSH_SECONDS, LAST_FLUSH_SECONDS = 0.2, 1.0
_ENTRY_SIZE = 200  # an entry's memory apart from its texts, counted in characters
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class _Entry(NamedTuple):
    records: Iterable[Record]
    """Lazy, so that they are made off the event loop."""
    length: int
    model: ModelIdentity | None = None


class Journal(Observer):
    def __init__(self, segments: Segments, count: Callable[[str, int], None]) -> None:
        """`count` is called with "written" or "dropped" and a number."""
        self._segments, self._count = segments, count
        self._waiting: list[_Entry] = []
        self._waiting_size, self._is_failing, self._is_closing = 0, False, False
        self._heading = lru_cache(lambda model: _line(model_record(model, time.time())))
        self._writer = asyncio.create_task(self._keep_writing())
        count("written", 0)
        count("dropped", 0)

    def answered(self, answers: Answers, rows: Indexes) -> None:
        wanted = answers.decisions.needs_review | answers.sampled
        if kept := rows[wanted[rows]].tolist():
            records = answer_records(answers, kept, time.time())
            size = int(answers.readings.texts.sent_starts[-1])
            self._add(_Entry(records, len(kept), answers.model), size)

    def feedback(self, model: str, receipt: str, labels: Sequence[str]) -> None:
        self._add(_Entry([feedback_record(model, receipt, labels, time.time())], 1))

    async def close(self) -> None:
        self._is_closing = True
        await asyncio.wait([self._writer], timeout=LAST_FLUSH_SECONDS)

    def _add(self, entry: _Entry, characters: int = 0) -> None:
        if self._waiting_size > WAITING_CHARACTERS:
            self._count("dropped", entry.length)
        else:
            self._waiting_size += characters + _ENTRY_SIZE
            self._waiting.append(entry)

    async def _keep_writing(self) -> None:
        while self._waiting or not self._is_closing:
            await asyncio.sleep(FLUSH_SECONDS)
            entries, self._waiting, self._waiting_size = self._waiting, [], 0
            if entries:
                try:
                    written = await asyncio.to_thread(sum, map(self._write, entries))
                except Exception:  # a fault of ours must not end the journal without a word
                    log.exception("the journal cannot be written")
                    written = 0
                self._count("written", written)
                self._count("dropped", sum(entry.length for entry in entries) - written)

    def _write(self, entry: _Entry) -> int:
        """Gives how many of its records were written."""
        lines, written = list(map(_line, entry.records)), 0
        step = len(lines) if sum(map(len, lines)) < self._segments.size / 4 else 1
        heading = self._heading(entry.model) if entry.model else b""
        try:
            while written < len(lines):
                self._segments.append(b"".join(lines[written : written + step]), heading)
                written += step
        except OSError as error:
            if not self._is_failing:
                log.error("the journal cannot be written", extra={"cause": error.strerror})
        self._is_failing = written < len(lines)
        return written


def _line(record: Record) -> bytes:
    return f"{_encode(record)}\n".encode()
