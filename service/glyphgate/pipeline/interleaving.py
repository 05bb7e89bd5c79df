"""Runs a second set of windows for some texts, so that the queue sees one range for each text."""

import numpy as np

from glyphgate.engine.runner import Outcome
from glyphgate.text.ragged import Indexes, Ragged, starts_of


class Interleaving:
    """A text's second windows follow its first ones, and share their deadline and cancellation."""

    def __init__(
        self,
        first: Ragged,
        offsets: Indexes,
        second: Ragged,
        second_offsets: Indexes,
        rows: Indexes,
    ) -> None:
        """`rows` are the texts that have second windows, in ascending order."""
        counts, extra = np.diff(offsets), np.diff(second_offsets)
        owners = np.concatenate([np.arange(len(counts)).repeat(counts), rows.repeat(extra)])
        order = owners.argsort(kind="stable")
        lengths = np.concatenate([first.lengths, second.lengths])
        both = Ragged(np.concatenate([first.values, second.values]), starts_of(lengths))
        self.windows = both.take(order)
        self.offsets = starts_of(np.bincount(owners, minlength=len(counts)))
        self._places = np.split(order.argsort(), [len(first)])
        self._blamed = np.concatenate([np.arange(len(first)), offsets[rows].repeat(extra)])[order]

    def split(self, outcome: Outcome) -> tuple[Outcome, Outcome]:
        """The outcomes of both sets. The first has all the errors, each under its own text."""
        first, second = (outcome.output and outcome.output.take(own) for own in self._places)
        errors = {int(self._blamed[window]): error for window, error in outcome.errors.items()}
        return Outcome(first, errors), Outcome(second)
