"""Which audits are a fair sample, when people have checked only some of them. No I/O."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glyphgate.review.receipt import Draw

_SOME_CONFIRMATIONS, _UNLIKELY = 10, 0.001


class Audits(NamedTuple):
    """Columns, in the order drawn."""

    labels: NDArray[np.object_]
    scores: NDArray[np.float64]
    checked: NDArray[np.bool_]
    wrong: NDArray[np.bool_]
    """False until a verdict says otherwise."""
    texts: NDArray[np.int64]
    """The same number for the same text."""
    times: NDArray[np.float64]
    rules: NDArray[np.object_]
    """The rule that settled it. Empty for the gate's answers, which the promise is about."""
    versions: NDArray[np.object_]
    lots: NDArray[np.int64]
    draws: NDArray[np.object_]
    """Of the queue that gave its verdict. Empty for a caller's own verdict, or none."""
    reported: NDArray[np.bool_]
    """It came as a mistake even if it is right: its verdict was mended, or its label is wrong and
    its branch right. So it does not show that reviewers label right answers."""

    def take(self, rows: NDArray[Any]) -> "Audits":
        return Audits(*(column[rows] for column in self))


class Samples(NamedTuple):
    """Apart, because many audits that nobody read would hide the errors among the others."""

    reviewed: Audits
    """The part of `queued` that reviewers read."""
    queued: Audits
    others: Audits
    """Those that only callers have seen."""

    @classmethod
    def of(cls, queued: Audits, others: Audits) -> "Samples":
        reviewed, told = np.zeros(len(queued.lots), bool), queued.draws != ""
        for draw, version in set(zip(queued.draws[told], queued.versions[told], strict=True)):
            reviewed |= _reviewed(queued, draw, version)
        return cls(queued.take(reviewed), queued, others)

    def of_rule(self, rule: str) -> "Samples":
        return Samples(*(audits.take(audits.rules == rule) for audits in self))

    @property
    def best(self) -> Audits:
        """For an estimate: the sample with the most verdicts."""
        from_queues = self.reviewed if len(self.reviewed.lots) else self.queued
        return max(from_queues, self.others, key=lambda one: (one.checked.sum(), len(one.lots)))


def _reviewed(audits: Audits, name: str, version: str) -> NDArray[np.bool_]:
    """Which audits of one returned queue were read.

    A queue lists each text at its lowest lot, so its first rows are a uniform sample too.
    """
    draw, lots = Draw.read(name), audits.lots
    held: NDArray[np.bool_] = (audits.versions == version) & (lots <= draw.last_lot)
    held &= (draw.since <= audits.times) & (audits.times <= draw.until)
    own: NDArray[np.bool_] = held & (audits.draws == name)
    if not own.any():
        return own
    by_lot = np.flatnonzero(own)[lots[own].argsort()]
    rows = by_lot[np.unique(audits.texts[by_lot], return_index=True)[1]]
    blank, last = held & ~audits.checked, lots[rows].max()
    reach = lots[blank & (lots > last)].min(initial=draw.last_lot + 1)

    confirmed = np.count_nonzero(~audits.wrong[rows] & ~audits.reported[rows])
    if confirmed > len(rows) / 2 or confirmed >= max(len(rows) / 4, _SOME_CONFIRMATIONS):
        # The reviewers label right answers too, so a blank row was not read. Verdicts that came
        # earlier may be mistakes only, so they are thinned to the share of the rows that was read.
        own &= lots < reach
        share = own.sum() / (own.sum() + (blank & (lots < reach)).sum())
        return np.asarray(own | (held & audits.checked & (lots < reach) & (lots <= share * reach)))
    # They label only mistakes. They read it all, unless those are bunched at the top.
    read_all = (last / max(draw.last_lot, 1)) ** len(rows) > _UNLIKELY
    return held if read_all else held & (lots < reach)
