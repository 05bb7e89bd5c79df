"""Keeps doubtful and audited answers, and feedback. No call ever waits for the disk."""

import asyncio
import json
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from glyphgate.pipeline.answers import Answers, ModelIdentity, Rows
from glyphgate.pipeline.pipeline import Observer
from glyphgate.review.records import Record, answer_records, feedback_record, model_record
from glyphgate.review.segments import Segments

log = logging.getLogger(__name__)

WAITING_CHARACTERS = 1_000_000
FLUSH_SECONDS, LAST_FLUSH_SECONDS = 0.2, 1.0
_ENTRY_SIZE = 200  # what an entry holds besides texts, in characters' worth of memory
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class _Entry(NamedTuple):
    records: Callable[[], Iterable[Record]]
    length: int
    size: int
    model: ModelIdentity | None = None


class Journal(Observer):
    def __init__(self, segments: Segments, count: Callable[[str, int], None]) -> None:
        """`count` is called on the event loop, with "written" or "dropped" and a number."""
        self._segments, self._count, self._loop = segments, count, asyncio.get_running_loop()
        self._waiting: deque[_Entry] = deque()
        # Each has one writer, so their difference needs no lock.
        self._size_in = self._size_out = 0
        self._introduced: set[ModelIdentity] = set()
        self._is_failing, self._closing = False, threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, name="journal", daemon=True)
        self._thread.start()
        count("written", 0)
        count("dropped", 0)

    def answered(self, answers: Answers, rows: Rows) -> None:
        wanted = answers.decisions.reasons.astype(np.bool_) | answers.audit
        if kept := np.arange(len(wanted))[rows][wanted[rows]].tolist():
            records = partial(answer_records, answers, kept, time.time())
            size = int(answers.readings.texts.sent_starts[-1]) + _ENTRY_SIZE
            self._add(_Entry(records, len(kept), size, answers.model))

    def feedback(self, model: str, receipt: str, labels: Sequence[str]) -> None:
        record = feedback_record(model, receipt, labels, time.time())
        self._add(_Entry(lambda: [record], 1, _ENTRY_SIZE))

    async def close(self) -> None:
        self._closing.set()
        await asyncio.to_thread(self._thread.join, LAST_FLUSH_SECONDS)

    def _add(self, entry: _Entry) -> None:
        if self._size_in - self._size_out > WAITING_CHARACTERS:
            self._count("dropped", entry.length)
        else:
            self._size_in += entry.size
            self._waiting.append(entry)

    def _keep_writing(self) -> None:
        is_last = False
        while not is_last:
            is_last, counts = self._closing.wait(FLUSH_SECONDS), {"written": 0, "dropped": 0}
            for _ in range(len(self._waiting)):
                entry = self._waiting.popleft()
                written = self._write(entry)
                counts["written"] += written
                counts["dropped"] += entry.length - written
                self._size_out += entry.size
            for result, count in counts.items():
                if count:
                    with suppress(RuntimeError):  # the loop has closed
                        self._loop.call_soon_threadsafe(self._count, result, count)

    def _write(self, entry: _Entry) -> int:
        """Gives how many of its records were written."""
        lines, written = list(map(_line, entry.records())), 0
        try:
            for run in (
                [lines]
                if sum(map(len, lines)) < self._segments.size / 4
                else [[one] for one in lines]
            ):
                self._append(b"".join(run), entry.model)
                written += len(run)
        except OSError as error:
            if not self._is_failing:
                log.error("the journal cannot be written", extra={"cause": error.strerror})
        self._is_failing = written < len(lines)
        return written

    def _append(self, content: bytes, model: ModelIdentity | None) -> None:
        def introduced() -> bytes:
            is_new = model and model not in self._introduced
            return (_line(model_record(model, time.time())) if model and is_new else b"") + content

        if not self._segments.has_room(len(introduced())):
            self._introduced.clear()
            self._segments.start(len(introduced()))
        self._segments.write(introduced())
        self._introduced |= {model} if model else set()


def _line(record: Record) -> bytes:
    return f"{_encode(record)}\n".encode()
