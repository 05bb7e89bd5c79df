"""The interface between the engine and the runtime that executes a model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from glyphgate.errors import OutOfMemory
from glyphgate.text.ragged import Indexes, Ragged

Floats = NDArray[np.float32]
_AVERAGED_BATCHES = 50  # the batches that a cost is averaged over


class Output(NamedTuple):
    """A row for each window."""

    probabilities: Floats
    attention: Floats
    """The attention reliability."""
    blocks: NDArray[np.int64]
    """The block after which the window left."""
    heads: Floats | None = None
    """`[window, head, token]`: the first token's attention, where it was asked for."""

    @classmethod
    def gathered(cls, parts: Sequence[tuple[Sequence[int], "Output"]], size: int) -> "Output":
        """`size` rows: each part's at its places, which ascend, and zeros elsewhere."""
        if len(parts[0][0]) == size:
            return parts[0][1]
        places = np.fromiter(chain(*(places for places, _ in parts)), np.intp)
        columns = []
        for pieces in zip(*(output for _, output in parts), strict=True):
            if pieces[0] is not None:
                columns.append(np.zeros((size, *pieces[0].shape[1:]), pieces[0].dtype))
                columns[-1][places] = np.concatenate(pieces)
        return cls(*columns)

    def take(self, rows: Indexes | slice) -> "Output":
        heads = None if self.heads is None else self.heads[rows]
        return Output(self.probabilities[rows], self.attention[rows], self.blocks[rows], heads)


@dataclass
class Costs:
    """What a batch of one model costs on its device."""

    efficient_tokens: int
    """Past this a larger batch is no faster per token, and only delays the others. A batch always
    holds one window, so 1 runs each window alone."""
    overhead_tokens: int
    """The price of one more run: padding is worth it up to this much."""
    seconds_per_token: float = 1e-5
    """A guess until the first batch has run."""
    pads: bool = True
    """Whether every window costs as much as the longest of its batch."""
    _batches: int = 0

    def seconds(self, tokens: int) -> float:
        return (tokens + self.overhead_tokens) * self.seconds_per_token

    def record(self, tokens: int, seconds: float) -> None:
        self._batches = min(self._batches + 1, _AVERAGED_BATCHES)
        measured = seconds / (tokens + self.overhead_tokens)
        self.seconds_per_token += (measured - self.seconds_per_token) / self._batches


class Backend(Protocol):
    @property
    def costs(self) -> Costs: ...

    @property
    def exits(self) -> Mapping[int, str]:
        """The blocks after which a window can leave, each with its graph. There may be just one."""
        ...

    def run(self, windows: Ragged, shrink: bool = False, block: int | None = None) -> Output:
        """Runs windows of int32 ids that lie end to end; several threads may call at once.

        With `shrink` it gives back the memory that it can. With `block`, one of `exits`, every
        window leaves there and shows its heads, if the model has any to show. It raises
        `OutOfMemory` where a smaller batch may fit.
        """
        ...


def empty_arena(backend: Backend) -> None:
    """ONNX Runtime shrinks its arena only after a run, so this runs a tiny batch."""
    with suppress(OutOfMemory):
        backend.run(Ragged.of([np.ones(2, np.int32)]), True)
