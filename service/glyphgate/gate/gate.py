"""The steps from readings to answers. No I/O, and no state that changes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Choices, Scores, Task
from glyphgate.gate.evidence import PhraseEvidence, rule_evidence
from glyphgate.gate.lexicon.lexicon import Lexicon, Phrases
from glyphgate.gate.parameters import GateParameters, PassageBar
from glyphgate.gate.reading import Readings
from glyphgate.gate.reliability import blended, confidence, reliability, signals
from glyphgate.gate.rules.rule_set import Match, RuleSet
from glyphgate.gate.scripts import Readability
from glyphgate.prediction import Evidence, GateStep, ReviewReason, Source
from glyphgate.settings import GateMode
from glyphgate.text.ragged import Indexes

STEPS = tuple(GateStep)
ALWAYS_RULE, ACCEPTED, RULE, LEXICON, UNDECIDED, EXPERT = range(len(STEPS))
SOURCES = (Source.RULE, Source.MODEL, Source.RULE, Source.LEXICON, Source.MODEL, Source.MODEL)
"""For each step, who chose the label."""
REASONS = tuple(ReviewReason)
NO_REVIEW, DOUBTFUL, UNFAMILIAR, UNREADABLE, BY_RULE = range(len(REASONS))


@dataclass(slots=True)
class Decisions:
    """Columns, with a row for each text. One whose reading has an error holds filler."""

    labels: Choices
    confidence: NDArray[np.float64]
    """The probability that `labels` is right."""
    probabilities: Scores
    model_labels: Choices
    """These two are the readings', but where the expert read a text they are the pair's."""
    reliability: NDArray[np.float64]
    """The probability that `model_labels` is right; 0 for a text that the model cannot read."""
    steps: Indexes
    """Positions in `STEPS`."""
    doubtful: NDArray[np.bool_]
    """Not accepted by the gate, whether or not a rule decided."""
    reasons: Indexes
    """Positions in `REASONS`."""
    rules: dict[int, tuple[str, list[Evidence]]]
    """Where rules chose a label, the first one's id, and what they matched."""
    phrases: PhraseEvidence
    """Where the lexicon chose it."""
    lexicon_scores: Scores

    @property
    def needs_review(self) -> NDArray[np.bool_]:
        return np.asarray(self.reasons != NO_REVIEW)

    @property
    def accepted(self) -> NDArray[np.bool_]:
        """The answers that the promise is about."""
        return np.asarray(~self.doubtful & (self.steps != ALWAYS_RULE))


class Gate:
    def __init__(
        self,
        task: Task,
        parameters: GateParameters,
        lexicon: Lexicon,
        rules: RuleSet,
        mode: GateMode = "calibrated",
        attention_threshold: float = 0.3,
    ) -> None:
        self.task, self._parameters, self.mode = task, parameters, mode
        self._lexicon, self._rules = lexicon, rules
        self.readability = Readability(parameters.scripts)
        thresholds = {"calibrated": parameters.threshold, "attention": attention_threshold}
        self.threshold = thresholds.get(mode, 0.0)
        own = parameters.by_label if mode == "calibrated" else {}
        self._thresholds = np.array(  # the last is for an answer with no label
            [own[label].threshold if label in own else self.threshold for label in task.labels]
            + [self.threshold]
        )

    def thresholds(self, chosen: Choices, probabilities: Scores) -> NDArray[np.float64]:
        return self._thresholds.take(self.task.top(chosen, probabilities))

    def passage_bar(self, label: int) -> PassageBar:
        return self._parameters.passages.get(self.task.labels[label]) or PassageBar()

    def reliability(self, readings: Readings, found: Phrases | None = None) -> NDArray[np.float64]:
        found = found or self._lexicon.find(readings.focused)
        signs = signals(self.task, readings, found.scores)
        return reliability(signs, self._parameters.coefficients)

    def decide(self, readings: Readings) -> Decisions:
        found, readable = self._lexicon.find(readings.focused), self.readability.readable(readings)
        trust = self.reliability(readings, found) * readable
        reasons = self._reasons(readings, found, trust, readable)
        doubtful = reasons != NO_REVIEW
        decisions = Decisions(
            labels=readings.labels.copy(),
            confidence=trust.copy(),
            probabilities=readings.probabilities,
            model_labels=readings.labels,
            reliability=trust,
            steps=np.where(doubtful, UNDECIDED, ACCEPTED),
            doubtful=doubtful,
            reasons=reasons,
            rules={},
            phrases=PhraseEvidence.none(),
            lexicon_scores=found.scores,
        )
        ruled = self._ruled(readings, decisions)
        if ruled or np.count_nonzero(doubtful):
            self._fall_back(readings, decisions, found, ruled, readable)
        return decisions

    def escalating(self, readings: Readings, decisions: Decisions) -> Indexes:
        """The rows that the expert should read: the most doubtful of those that no rule took."""
        if not (escalation := self._parameters.escalation):
            return np.zeros(0, np.intp)
        wanted = (decisions.reasons == DOUBTFUL) & (decisions.reliability < escalation.below)
        wanted[[*decisions.rules, *readings.errors]] = False
        return np.flatnonzero(wanted)

    def reconsider(
        self, readings: Readings, decisions: Decisions, rows: Indexes, expert: Scores
    ) -> None:
        """Decides some of `escalating` anew, with the expert's probabilities for them."""
        assert self._parameters.escalation
        task, blend = self.task, self._parameters.escalation.blend
        pair = blended(
            task, blend, readings.probabilities[rows], decisions.lexicon_scores[rows], expert
        )
        chosen = task.choose(pair)
        trust = confidence(task, blend, pair, chosen)
        passes = (trust >= self.thresholds(chosen, pair)) & (self.mode == "calibrated")
        for at, row in enumerate(rows.tolist()):
            decisions.phrases.rows.pop(row, None)
            if passage := readings.passages.get(row):  # clearing one passage clears no other
                passes[at] &= chosen[at] == readings.labels[row] and trust[at] >= passage[1]
        if decisions.probabilities is readings.probabilities:
            decisions.probabilities = readings.probabilities.copy()
            decisions.model_labels = readings.labels.copy()
        decisions.probabilities[rows], decisions.steps[rows] = pair, EXPERT
        decisions.labels[rows] = decisions.model_labels[rows] = chosen
        decisions.confidence[rows] = decisions.reliability[rows] = trust
        decisions.doubtful[rows] = ~passes
        decisions.reasons[rows] = np.where(passes, NO_REVIEW, DOUBTFUL)

    def matches(self, readings: Readings, row: int) -> list[Evidence]:
        """What the rules and the lexicon find, whether or not it decides."""
        text, found = readings.texts.originals[row], self._lexicon.find(readings.focused)
        phrases = PhraseEvidence.of(self._lexicon, found, readings, np.array([row]))
        spans = rule_evidence(text, self._rules.matches(text))
        return [*spans, *phrases.of_row(row, text, self.task.labels)]

    def _reasons(
        self, readings: Readings, found: Phrases, trust: Scores, readable: NDArray[np.bool_]
    ) -> Indexes:
        score = readings.attention if self.mode == "attention" else trust
        reasons = (score < self.thresholds(readings.labels, readings.probabilities)) * DOUBTFUL
        if self.mode == "calibrated":
            for row, (_, needed) in readings.passages.items():
                reasons[row] = DOUBTFUL if trust[row] < needed else reasons[row]
            reasons[found.familiarity < self._parameters.least_familiarity] = UNFAMILIAR
        if self.mode != "off":
            reasons[~readable] = UNREADABLE
        return np.asarray(reasons)

    def _ruled(self, readings: Readings, decisions: Decisions) -> dict[int, list[Match]]:
        """With one label to a text the first rule decides. With several, each adds its own."""
        texts, most = readings.texts.originals, None if self.task.multi_label else 1
        ruled = self._rules.always(texts, most)
        rows = [
            row for row in decisions.doubtful.nonzero()[0].tolist() if not (most and row in ruled)
        ]
        if rows:
            for at, matches in self._rules.fallback([texts[row] for row in rows], most).items():
                ruled.setdefault(rows[at], []).extend(matches)
        return ruled

    def _fall_back(
        self,
        readings: Readings,
        decisions: Decisions,
        found: Phrases,
        ruled: dict[int, list[Match]],
        readable: NDArray[np.bool_],
    ) -> None:
        task, blend = self.task, self._parameters.blend
        changing = decisions.doubtful & (found.counts > 0)
        weighed = changing.copy()
        changing[list(ruled)] = True
        rows = changing.nonzero()[0]
        probabilities = blended(task, blend, readings.probabilities[rows], found.scores[rows])
        decisions.labels[weighed] = task.choose(probabilities)[weighed[rows]]
        decisions.steps[weighed] = LEXICON
        for row, matches in ruled.items():
            self._follow(decisions, row, readings.texts.originals[row], matches)
        trust = confidence(task, blend, probabilities, decisions.labels[rows])
        decisions.confidence[rows] = trust * readable[rows]
        shown = (decisions.steps == LEXICON).nonzero()[0]
        decisions.phrases = PhraseEvidence.of(self._lexicon, found, readings, shown)

    def _follow(self, decisions: Decisions, row: int, text: str, matches: list[Match]) -> None:
        evidence = sorted(rule_evidence(text, matches), key=lambda e: e.start)
        decisions.rules[row] = matches[0].rule.id, evidence
        decisions.steps[row] = ALWAYS_RULE if matches[0].rule.always else RULE
        for match in matches:
            self.task.include(decisions.labels, row, self.task.labels.index(match.rule.label))
        if any(match.rule.review for match in matches):
            decisions.reasons[row] = BY_RULE
        elif not self.task.multi_label:  # where it only adds a label, doubt of the rest remains
            decisions.reasons[row] = NO_REVIEW
