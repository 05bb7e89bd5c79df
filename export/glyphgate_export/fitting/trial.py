"""Two choices for a frozen model's gate, made on its left-out scores before the export."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glyphgate.files import Example
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate_export.calibration.bare import fit_on_opinions
from glyphgate_export.calibration.fit import GateFit
from glyphgate_export.calibration.opinions import Opinions
from glyphgate_export.calibration.promise import Targets
from glyphgate_export.calibration.scoring import Scoring
from glyphgate_export.fitting.cross_validation import truth_of
from glyphgate_export.pretrained.kernel_head import NEW_LABELS_ACCEPTED, Solved

UNFAMILIAR_SHARE = 0.01
"""A frozen model is itself unsure of text that is unlike its rows, so this veto can be narrow."""
_MOST_HELD_BACK = 0.2
"""Of the texts, in order to keep those of new labels out."""
_MOST_LOST = 0.03
"""Of the texts, to review, in order that others can leave at the lexicon."""


@dataclass
class Trial:
    solved: Solved
    rows: Sequence[Example]
    opinions: Opinions
    """Of these rows, with the frozen model as `model`."""
    lexicon: Lexicon

    @cached_property
    def least_confidence(self) -> float:
        """The floor under which texts of a new label mostly stay, on the scale of the gate.

        Rows that were scored with their whole label left out stand in for those texts.
        """
        if (strangers := self.solved.label_left_out) is None:
            return 0.0
        bar = np.quantile(strangers.max(axis=1), 1 - NEW_LABELS_ACCEPTED)
        held_back = min(float((self.solved.left_out.max(axis=1) <= bar).mean()), _MOST_HELD_BACK)
        return max(float(np.quantile(self._scoring.ways[0].model.score, held_back)), 0.0)

    def lexicon_pays(self, targets: Targets) -> bool:
        """Where the bound is tight, a few errors of the lexicon can cost a third of the share."""
        with_rung, without = (
            fit.accepted(fit.pledges(targets)) for fit in map(self.fit, (True, False))
        )
        return without - with_rung <= _MOST_LOST

    def fit(self, lexicon_rung: bool) -> GateFit:
        return GateFit(self._scoring, self.least_confidence, lexicon_rung)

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
