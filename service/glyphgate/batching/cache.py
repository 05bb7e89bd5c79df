"""What a model made of the windows that it has already read.

It stands before the queue and not behind the gate, so a repeated text is still judged, counted
and observed like any other.
"""

import math
import threading
from dataclasses import dataclass, replace

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from glyphgate.backends.backend import Output
from glyphgate.engine.runner import Outcome, Request
from glyphgate.text.ragged import Indexes

ENTRY_BYTES = 1024  # a longer window counts as several entries, which bounds the memory


@dataclass(slots=True)
class Lookup:
    request: Request
    """The windows that have to run, each once."""
    keys: list[bytes]
    """Of those."""
    sources: Indexes
    """For each window that was asked for, its place in `request`, or -1 if it is known."""
    known: list[bytes]

    def needed_only_by(self, dropped: NDArray[np.bool_]) -> Indexes:
        """The windows of `request` that nobody wants once those asked for are dropped."""
        return np.setdiff1d(np.arange(len(self.keys)), self.sources[~dropped])

    def spared(self) -> NDArray[np.bool_]:
        """For each window that was asked for, whether it costs no run of its own."""
        spared = np.ones(len(self.sources), np.bool_)
        places, firsts = np.unique(self.sources, return_index=True)
        spared[firsts[places >= 0]] = False
        return spared


class WindowCache:
    """For one loaded model; a reload makes a new one, so nothing goes stale."""

    def __init__(self, size: int, label_count: int) -> None:
        self._rows: LRUCache[bytes, tuple[bytes, int]] = LRUCache(size, lambda kept: kept[1])
        self._layout = np.dtype([("p", "f4", (label_count,)), ("a", "f4"), ("b", "i8")])
        self._lock = threading.Lock()

    def look_up(self, request: Request) -> Lookup:
        keys = request.windows.as_bytes()
        with self._lock:
            found = list(map(self._rows.get, keys))
        places: dict[bytes, int] = {}
        numbers = [
            -1 if kept else places.setdefault(key, len(places))
            for key, kept in zip(keys, found, strict=True)
        ]
        sources = np.array(numbers, np.intp)
        if len(places) < len(keys):
            request = _distinct(request, sources, len(places))
        return Lookup(request, list(places), sources, [kept[0] for kept in found if kept])

    def complete(self, lookup: Lookup, outcome: Outcome) -> Outcome:
        """Keeps what ran, and gives an outcome for every window that was asked for."""
        ran = np.zeros(len(lookup.keys), self._layout)
        if output := outcome.output:
            ran["p"], ran["a"], ran["b"] = output.probabilities, output.attention, output.blocks
            self._keep(lookup.keys, ran, outcome)
        if len(ran) == len(lookup.sources):
            return outcome
        rows, missing = np.zeros(len(lookup.sources), self._layout), lookup.sources >= 0
        rows[missing] = ran[lookup.sources[missing]]
        rows[~missing] = np.frombuffer(b"".join(lookup.known), self._layout)
        failed = np.isin(lookup.sources, list(outcome.errors)).nonzero()[0].tolist()
        errors = {window: outcome.errors[lookup.sources[window]] for window in failed}
        return Outcome(Output(rows["p"], rows["a"], rows["b"]), errors, outcome.timing)

    def _keep(self, keys: list[bytes], rows: NDArray[np.void], outcome: Outcome) -> None:
        packed, width = rows.tobytes(), rows.itemsize
        with self._lock:
            for place in rows["b"].nonzero()[0].tolist():  # a dropped window reached no block
                entries = 1 + (len(keys[place]) + width) // ENTRY_BYTES
                if entries <= self._rows.maxsize and place not in outcome.errors:
                    self._rows[keys[place]] = packed[place * width : (place + 1) * width], entries


def _distinct(request: Request, sources: Indexes, count: int) -> Request:
    """A window that several callers want is worth running until the last of their deadlines."""
    missing = (sources >= 0).nonzero()[0]
    windows, deadlines = np.zeros(count, np.intp), None
    windows[sources[missing]] = missing
    if request.deadlines is not None:
        deadlines = [-math.inf] * count
        for source, deadline in zip(sources.tolist(), request.deadlines, strict=True):
            if source >= 0:
                deadlines[source] = max(deadlines[source], deadline)
    return replace(request, windows=request.windows.take(windows), deadlines=deadlines)
