"""Which characters mattered: hide each from the model in turn, and see how the answer moves."""

import math
from collections.abc import Sequence

import numpy as np

from glyphgate.engine.backend import WindowResult
from glyphgate.gate.reading import Reading
from glyphgate.prediction import Head, Influence
from glyphgate.reader import Passage
from glyphgate.text.vocabulary import UNKNOWN
from glyphgate.text.windows import holder

MOST_SPANS = 64  # each costs a run, so a longer window is hidden several characters at a time


class Occlusion:
    """Looks at the one window or excerpt that speaks most for the model's label."""

    def __init__(self, passage: Passage, results: Sequence[WindowResult], reading: Reading) -> None:
        self.reading = reading
        if reading.focus in passage.parts:
            part = passage.parts.index(reading.focus)
        else:
            support = [
                found.probabilities[reading.label] for found in results[: len(passage.spans)]
            ]
            part = support.index(max(support))
        self._start, self._end = passage.parts[part]
        self.window = holder(passage.spans, passage.parts[part])
        self.block = results[part].blocks
        ids = passage.ids[self._start : self._end]
        step = math.ceil(len(ids) / MOST_SPANS)
        self._hidden = [(at, min(at + step, len(ids))) for at in range(0, len(ids), step)]
        self.variants = [ids.copy() for _ in range(len(self._hidden) + 1)]
        """The window as it is, then with each span hidden."""
        for variant, (start, end) in zip(self.variants[1:], self._hidden, strict=True):
            variant[start:end] = UNKNOWN

    def influences(self, results: Sequence[WindowResult]) -> list[Influence]:
        shares = np.clip(
            [found.probabilities[self.reading.label] for found in results], 1e-6, 1 - 1e-6
        )
        whole, *without = np.log(shares / (1 - shares)).tolist()
        return [
            Influence(*self.reading.text.span(self._start + start, self._start + end), whole - odds)
            for (start, end), odds in zip(self._hidden, without, strict=True)
        ]

    def offsets(self) -> list[int]:
        return [self.reading.text.span(at, at + 1)[0] for at in range(self._start, self._end)]

    def heads(self, result: WindowResult) -> list[Head]:
        if result.heads is None:
            return []
        rows = result.heads[:, : self._end - self._start + 1]
        entropy = -(rows * np.log(np.maximum(rows, 1e-12))).sum(axis=1) / math.log(rows.shape[1])
        return [
            Head(max(0.0, 1 - spread), row[1:])
            for spread, row in zip(entropy.tolist(), rows.tolist(), strict=True)
        ]
