"""Requests and outcomes as plain values, which pickle faster than arrays do."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from glyphgate.backends.backend import Output
from glyphgate.engine.runner import Outcome, Request, Timing
from glyphgate.text.ragged import Ragged

Packed = tuple[Any, ...]


def pack_request(request: Request) -> Packed:
    windows = _pack(request.windows.values), _pack(request.windows.starts)
    rest = request.size_class, request.deadlines, request.calls, request.block, request.max_wait
    return windows, rest


def unpack_request(packed: Packed) -> Request:
    (ids, starts), rest = packed
    return Request(Ragged(np.ndarray(*ids), np.ndarray(*starts)), *rest)


def pack_outcome(outcome: Outcome) -> Packed:
    columns = [_pack(column) for column in outcome.output or () if column is not None]
    timing = outcome.timing
    return columns, outcome.errors, (timing.queued, timing.started, timing.finished)


def unpack_outcome(packed: Packed) -> Outcome:
    columns, errors, timing = packed
    output = Output(*[np.ndarray(*column) for column in columns]) if columns else None
    return Outcome(output, errors, Timing(*timing))


def _pack(array: NDArray[Any]) -> Packed:
    return array.shape, array.dtype.char, array.tobytes()
