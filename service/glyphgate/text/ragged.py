"""Rows of unequal length in one array, which is how a batch goes through every step."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

Indexes = NDArray[np.intp]


def starts_of(lengths: Iterable[int] | Indexes) -> Indexes:
    """Where each of these rows starts when they lie end to end, and where the last one ends."""
    if not isinstance(lengths, np.ndarray):
        return np.array([0, *accumulate(lengths)], np.intp)
    starts = np.zeros(len(lengths) + 1, np.intp)
    np.add.accumulate(lengths, dtype=np.intp, out=starts[1:])
    return starts


def span_sums(values: NDArray[Any], starts: Indexes, ends: Indexes) -> Indexes:
    """The sum of whole numbers over each span. Spans may be empty, and may overlap."""
    totals = starts_of(values)
    return totals[ends] - totals[starts]


@dataclass(slots=True)
class Ragged:
    values: NDArray[Any]
    starts: Indexes
    """One more than there are rows: row `i` is `values[starts[i] : starts[i + 1]]`."""

    @classmethod
    def of(cls, rows: Sequence[NDArray[Any]]) -> "Ragged":
        return cls(np.concatenate(rows), starts_of(map(len, rows)))

    @classmethod
    def cut(cls, values: NDArray[Any], starts: Indexes, lengths: Indexes) -> "Ragged":
        """A row for each span of `values`."""
        rows = starts_of(lengths)
        return cls(values.take(np.arange(rows[-1]) + (starts - rows[:-1]).repeat(lengths)), rows)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> NDArray[Any]:
        return self.values[self.starts[row] : self.starts[row + 1]]

    @property
    def lengths(self) -> Indexes:
        return self.starts[1:] - self.starts[:-1]

    def take(self, rows: Indexes) -> "Ragged":
        return Ragged.cut(self.values, self.starts[rows], self.lengths[rows])

    def as_bytes(self) -> list[bytes]:
        """For joining or hashing rows, where a NumPy call for each would cost more than a copy."""
        bounds = (self.starts * self.values.itemsize).tolist()
        return list(map(self.values.tobytes().__getitem__, map(slice, bounds, bounds[1:])))
