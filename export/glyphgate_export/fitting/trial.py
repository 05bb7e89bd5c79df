"""The floors of a frozen model's gate, chosen on its left-out scores before the export."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glyphgate.files import Example
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.parameters import CLOSED
from glyphgate_export.calibration.bare import fit_on_opinions
from glyphgate_export.calibration.fit import Floors, GateFit
from glyphgate_export.calibration.opinions import Opinions
from glyphgate_export.calibration.promise import Targets
from glyphgate_export.calibration.scoring import Scoring
from glyphgate_export.fitting.cross_validation import truth_of
from glyphgate_export.pretrained.kernel_head import NEW_LABELS_ACCEPTED, Solved

UNFAMILIAR_SHARE = 0.01
"""A frozen model is itself unsure of text that is unlike its rows, so this veto can be narrow."""
_MOST_HELD_BACK = 0.21
"""Of the texts, in order to keep those of new labels out."""
_MOST_LEAVING_EARLY = 0.3
"""Of the texts, where those of new labels are kept out. The lexicon is often sure of them."""
_MOST_LOST = 0.03
"""Of the texts, to review, in order that others can leave at the lexicon."""


@dataclass
class Trial:
    solved: Solved
    rows: Sequence[Example]
    opinions: Opinions
    """Of these rows, with the frozen model as `model`."""
    lexicon: Lexicon

    def floors(self, targets: Targets, has_encoder: bool = False) -> Floors:
        """With an encoder, the frozen model is the expert."""
        floors = self._against_new_labels()
        if has_encoder:
            return Floors(floors.lexicon, model=floors.lexicon, expert=floors.model)
        if self.opinions.lexicon is None:
            return floors
        # Where the bound is tight, a few errors of the lexicon can cost a third of the share.
        closed = replace(floors, lexicon=CLOSED)
        with_rung, without = (
            fit.accepted(fit.pledges(targets)) for fit in map(self.fit, (floors, closed))
        )
        return floors if without - with_rung <= _MOST_LOST else closed

    def fit(self, floors: Floors) -> GateFit:
        return GateFit(self._scoring, floors)

    def _against_new_labels(self) -> Floors:
        """Rows that were scored with their whole label left out stand in for such texts."""
        if (strangers := self.solved.label_left_out) is None:
            return Floors()
        bar = np.quantile(strangers.max(axis=1), 1 - NEW_LABELS_ACCEPTED)
        held_back = min(float((self.solved.left_out.max(axis=1) <= bar).mean()), _MOST_HELD_BACK)
        way = self._scoring.ways[0]
        # Without left-out opinions of its own, the lexicon is taken to be as sure as the model.
        low = way.lexicon if way.lexicon and self.opinions.lexicon is not None else way.model
        model = max(float(np.quantile(way.model.score, held_back)), 0.0)
        return Floors(max(float(np.quantile(low.score, 1 - _MOST_LEAVING_EARLY)), model), model)

    @cached_property
    def _scoring(self) -> Scoring:
        task, texts = self.solved.head.task, [row.text for row in self.rows]
        return fit_on_opinions(
            task,
            texts,
            truth_of(self.rows, task),
            self.opinions,
            lexicon=self.lexicon,
            unfamiliar_share=UNFAMILIAR_SHARE,
        ).scoring
