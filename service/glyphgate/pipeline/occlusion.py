"""Which characters mattered: hide each token from the model in turn, and see the answer move."""

import math
from itertools import pairwise

import numpy as np

from glyphgate.backends.backend import Output
from glyphgate.engine.runner import Outcome, Request, size_class
from glyphgate.gate.decisions import STEPS
from glyphgate.gate.reading import Readings, focus
from glyphgate.pipeline.answers import Answers
from glyphgate.pipeline.fields import predictions
from glyphgate.pipeline.model import Model
from glyphgate.pipeline.reader import Cuts, Tokenized
from glyphgate.prediction import Explanation, Head, Influence
from glyphgate.text.ragged import Ragged
from glyphgate.text.windows import window_of

MOST_SPANS = 64  # each costs a run, so a longer window is hidden several tokens at a time


class Occlusion:
    """Looks at the one window or passage of a single text that speaks most for its label."""

    def __init__(
        self,
        model: Model,
        readings: Readings,
        batch: Tokenized,
        outcome: Outcome,
        deadline: float | None,
    ) -> None:
        assert readings.model
        self._readings, opinion = readings, readings.model.checked()
        self._model, specials, output = model, model.bundle.tokenizer.specials, _whole(outcome)
        self.label = int(opinion.probabilities[0].argmax())
        tokens = batch.tokens
        cuts = batch.cuts.get(0) or Cuts([(0, len(tokens.ids[0]))])
        part = int(output.probabilities[: len(cuts.windows), self.label].argmax())
        if 0 in opinion.passages:
            starts, ends = batch.characters(0, cuts.parts)
            first, last = focus(batch.texts, opinion.passages)
            is_focus = (starts == first[0]) & (ends == last[0])
            part = int(is_focus.argmax()) if is_focus.any() else part
        own = slice(*cuts.parts[part])
        self.window = window_of(cuts.windows, cuts.parts[part])
        self.block = int(output.blocks[part])
        self.offsets: list[int] = tokens.begins[own].tolist()
        self._ends: list[int] = tokens.ends[own].tolist()
        ids = tokens.ids.values[own]
        # Tokens that share a character are hidden together.
        stops = (tokens.ends[own] > tokens.begins[own]).nonzero()[0] + 1
        step = math.ceil(len(stops) / MOST_SPANS) or 1
        self._hidden = list(pairwise(sorted({0, *stops[step - 1 :: step].tolist(), len(ids)})))
        variants = [ids.copy() for _ in range(len(self._hidden) + 1)]
        for variant, (start, end) in zip(variants[1:], self._hidden, strict=True):
            variant[start:end] = specials.unknown
        windows = specials.frame(Ragged.of(variants))
        deadlines = None if deadline is None else [deadline] * len(windows)
        self.request = Request(windows, size_class(len(windows.values)), deadlines, 1, self.block)
        """The window as it is, then with each span hidden."""

    def explanation(self, outcome: Outcome, answers: Answers) -> Explanation:
        gate, decisions, output = self._model.gate, answers.decisions, _whole(outcome)
        return Explanation(
            prediction=predictions(answers)[0],
            step=STEPS[decisions.steps[0]],
            gate=gate.mode,
            threshold=float(decisions.thresholds[0]),
            matches=gate.matches(self._readings, 0),
            window=self.window,
            block=self.block,
            influences=self._influences(output),
            offsets=self.offsets,
            heads=self._heads(output),
            explained_label=self._model.labels[self.label],
            gate_score=float(decisions.gate_score[0]),
        )

    def _influences(self, output: Output) -> list[Influence]:
        shares = np.clip(output.probabilities[:, self.label].astype(float), 1e-6, 1 - 1e-6)
        whole, *without = np.log(shares / (1 - shares)).tolist()
        return [
            Influence(self.offsets[start], self._ends[end - 1], whole - odds)
            for (start, end), odds in zip(self._hidden, without, strict=True)
        ]

    def _heads(self, output: Output) -> list[Head]:
        if output.heads is None:
            return []
        rows, first = output.heads[0], len(self._model.bundle.tokenizer.specials.prefix)
        entropy = -(rows * np.log(np.maximum(rows, 1e-12))).sum(axis=1) / math.log(rows.shape[1])
        return [
            Head(max(0.0, 1 - spread), row[first : first + len(self.offsets)])
            for spread, row in zip(entropy.tolist(), rows.tolist(), strict=True)
        ]


def _whole(outcome: Outcome) -> Output:
    for error in outcome.errors.values():
        raise error
    assert outcome.output is not None
    return outcome.output
