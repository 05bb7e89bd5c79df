"""What the scheduler needs of whatever runs the model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from glyphgate.text.vocabulary import TokenIds

Floats = NDArray[np.float32]


class Output(NamedTuple):
    """A row for each window of the batch."""

    probabilities: Floats
    attention: Floats
    """The attention reliability."""
    blocks: NDArray[np.int64]
    """The block after which the window left."""
    heads: Floats | None = None
    """`[batch, head, token]`: the `[CLS]` row's attention, where it was asked for."""


class WindowResult(NamedTuple):
    probabilities: Sequence[float]
    attention: float
    blocks: int
    heads: Floats | None = None


class Backend(Protocol):
    def run(self, ids: TokenIds, lengths: TokenIds, shrink: bool) -> Output:
        """Runs a batch from `pad_batch`; several threads may call at once.

        With `shrink` it gives back the memory that it can. It raises `OutOfMemory` where a
        smaller batch may fit.
        """
        ...
