"""Fits each rung's blend, and scores every dev row by a blend that did not see it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from glyphgate.bundle.task import Choices, Task
from glyphgate.gate.gate import Gate
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.parameters import CLOSED, RUNGS, Blend, GateParameters, Rung
from glyphgate.gate.reading import Flags, Opinion, Readings
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.gate.scorers import EXPERT_RUNG, LEXICON_RUNG, MODEL_RUNG, Scorer, opinion_logits
from glyphgate.settings import MAX_CHARACTERS
from glyphgate.text.ragged import Indexes
from glyphgate_export.calibration import familiarity
from glyphgate_export.calibration.dev import Scored
from glyphgate_export.calibration.folds import folds
from glyphgate_export.calibration.regression import confidence_line, fit_blend


@dataclass
class Way:
    """The dev rows in one way of serving, such as at full depth or in fp16."""

    readings: Readings
    lexicon: Scored | None
    """Only the default way has this rung."""
    model: Scored
    may_escalate: Flags
    """The rows that go to the expert if the model is unsure of them."""
    expert: Scored | None = None


class Scoring:
    def __init__(
        self,
        task: Task,
        served: Sequence[Readings],
        truth: Choices,
        unfitted: GateParameters,
        lexicon: Lexicon,
        rules: RuleSet | None = None,
        room: int = MAX_CHARACTERS,
        unfamiliar_share: float = familiarity.UNFAMILIAR_SHARE,
    ) -> None:
        """`served` holds the same rows as each way of serving read them, the default first."""
        self.task, self.truth = task, truth
        self._lexicon, self.rules, self._room = lexicon, rules or RuleSet(), room
        found = served[0].phrases.take(served[0].sent_rows)
        vetoes = familiarity.fit_veto(found.familiarity, found.lengths, unfamiliar_share)
        self.unfitted = unfitted.model_copy(update={"lexicon": lexicon.digest, **vetoes})
        self.blends: dict[int, Blend] = {}
        """By rung, fitted on all rows."""
        rows, closed = np.arange(len(truth)), self._with_blend(MODEL_RUNG, Blend(), CLOSED)
        self.ways = [
            Way(
                own,
                None,
                scored,
                closed.decide(own, MODEL_RUNG, EXPERT_RUNG).climbing[own.sent_rows],
            )
            for own, scored in zip(served, self._cross_fit(served, MODEL_RUNG, rows), strict=True)
        ]
        [first] = self._cross_fit(served[:1], LEXICON_RUNG, rows)
        self.ways[0].lexicon = first
        self.lowest_pairs = [(first, self.ways[0].model)]
        """The lexicon's and the model's answers to the same texts, labelled or not."""
        self.consulted = np.zeros(len(truth), np.bool_)
        """The rows that the expert has read."""

    @property
    def default(self) -> Readings:
        return self.ways[0].readings

    def gate(self, parameters: GateParameters, with_rules: bool = True) -> Gate:
        rules = self.rules if with_rules else RuleSet()
        return Gate(self.task, parameters, self._lexicon, rules, room=self._room)

    def add_unlabelled(self, readings: Readings) -> None:
        low, high = (
            Scored.of(self._with_blend(rung, self.blends[rung]), readings, rung)
            for rung in (LEXICON_RUNG, MODEL_RUNG)
        )
        self.lowest_pairs.append((low, high))

    def add_expert(self, consulted: Flags, opinions: Sequence[Opinion]) -> None:
        """For each way an opinion of every view, with filler for the rows that it did not read."""
        self.consulted = consulted
        served = [
            replace(way.readings, expert=own) for way, own in zip(self.ways, opinions, strict=True)
        ]
        scored = self._cross_fit(served, EXPERT_RUNG, consulted.nonzero()[0])
        for way, readings, expert in zip(self.ways, served, scored, strict=True):
            way.readings, way.expert = readings, expert

    def _with_blend(self, rung: int, blend: Blend, threshold: float = 0.0) -> Gate:
        rungs = {"model": Rung(), RUNGS[rung]: Rung(blend=blend, threshold=threshold)}
        return self.gate(self.unfitted.model_copy(update={"rungs": rungs}))

    def _cross_fit(self, served: Sequence[Readings], rung: int, rows: Indexes) -> list[Scored]:
        """Fits the rung's blend on these rows, and gives each way's answers to all rows."""
        task, truth, sent = self.task, self.truth, served[0].sent_rows
        logits = [own[sent] for own in opinion_logits(task, served[0], rung)]

        def fitted(own: Indexes) -> Blend:
            return fit_blend(task, [one[own] for one in logits], truth[own])

        parts = [(fitted(seen), np.sort(unseen)) for seen, unseen in folds(rows)]
        line = {}
        if task.multi_label:
            final = np.concatenate(
                [
                    Scorer(task, blend, rung).blended([one[own] for one in logits])
                    for blend, own in parts
                ]
            )
            right = task.right(task.choose(final), truth[np.concatenate([own for _, own in parts])])
            line = confidence_line(task.top_probability(final), right)
        self.blends[rung] = whole = fitted(rows).model_copy(update=line)
        if len(rest := np.delete(np.arange(len(truth)), rows)):
            parts.append((whole, rest))
        gates = [
            (self._with_blend(rung, blend.model_copy(update=line)), own) for blend, own in parts
        ]
        places = np.concatenate([own for _, own in parts])
        return [
            Scored.joined(
                [Scored.of(gate, readings.take(sent[own]), rung) for gate, own in gates], places
            )
            for readings in served
        ]
