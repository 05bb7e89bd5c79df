"""Answers a long text once, however many batches of a part repeat it."""

import hashlib
from collections.abc import Callable
from concurrent.futures import Executor, Future

import pyarrow as pa
import pyarrow.compute as pc
from cachetools import LRUCache

_LONG = 1024  # bytes. A batch holds so many shorter texts that it finds their repeats itself.
_Answers = Future[pa.RecordBatch]


class Repeats:
    def __init__(self, pool: Executor, classify: Callable[[pa.Array], pa.RecordBatch]) -> None:
        """The pool runs its jobs in order, so one may wait for an earlier one."""
        self._pool, self._classify = pool, classify
        self._asked = LRUCache[tuple[str, bytes], tuple[_Answers, int]](4096)

    def start(self, part: str, texts: pa.Array) -> _Answers:
        """Nothing carries over between parts, so a resumed run answers as an unbroken one does."""
        raw = texts.cast(pa.large_binary())
        if raw.nbytes <= _LONG * len(raw) or not len(raw):
            return self._pool.submit(self._classify, raw)
        distinct = raw.unique()
        keys = [
            (part, b"" if text is None else hashlib.sha256(text).digest())
            for text in distinct.to_pylist()
        ]
        places = [self._asked.get(key) for key in keys]
        if new := [at for at, place in enumerate(places) if place is None]:
            answers = self._pool.submit(self._classify, distinct.take(new))
            for row, at in enumerate(new):
                places[at] = self._asked[keys[at]] = answers, row
        positions = pc.index_in(raw, distinct)

        def gather() -> pa.RecordBatch:
            rows = [own.result().slice(row, 1) for own, row in filter(None, places)]
            return pa.concat_batches(rows).take(positions)

        return self._pool.submit(gather)
