"""The steps from readings to answers. No I/O."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from glyphgate.bundle.task import Choices, Scores, Task, highest
from glyphgate.gate.evidence import PhraseEvidence, rule_evidence
from glyphgate.gate.lexicon.lexicon import Lexicon, Phrases
from glyphgate.gate.parameters import CLOSED, GateParameters, PassageBar
from glyphgate.gate.reading import Readings, Unmarked
from glyphgate.gate.reliability import blended, confidence, regressed_reliability
from glyphgate.gate.rules.rule_set import Match, RuleSet
from glyphgate.gate.scripts import Readability
from glyphgate.prediction import Evidence, GateStep, ReviewReason, Source
from glyphgate.settings import GateMode
from glyphgate.text.ragged import Indexes

STEPS = tuple(GateStep)
ALWAYS_RULE, ACCEPTED, RULE, LEXICON, UNDECIDED, EXPERT, CORRECTION = range(len(STEPS))
SOURCES = tuple(
    Source[name] for name in ("RULE", "MODEL", "RULE", "LEXICON", "MODEL", "MODEL", "CORRECTION")
)
"""For each step, who chose the label."""
REASONS = tuple(ReviewReason)
NO_REVIEW, DOUBTFUL, UNFAMILIAR, UNREADABLE, BY_RULE, TIGHTENED = range(len(REASONS))


@dataclass(slots=True)
class Decisions:
    """Columns, with a row for each text. One whose reading has an error holds filler."""

    labels: Choices
    confidence: NDArray[np.float64]
    """The probability that `labels` is right."""
    final: Scores
    """The final distribution. `labels` and `confidence` come from it, unless a rule decides."""
    probabilities: Scores
    model_labels: Choices
    """These two are the readings', but where the expert read a text they are the pair's."""
    reliability: NDArray[np.float64]
    """The probability that `model_labels` is right; 0 for a text that the model cannot read."""
    gate_score: NDArray[np.float64]
    """What a calibrated threshold applies to: the confidence before any rule, or the reliability
    where the gate judges the model alone."""
    thresholds: NDArray[np.float64]
    """The threshold that applied."""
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
    sorts_by_model: bool = False
    """A gate that judges the model alone sorts a text's several labels by the model's scores."""

    @property
    def order(self) -> Scores:
        """What sorts a text's labels, so that its most probable is the first."""
        return self.probabilities + self.labels if self.sorts_by_model else self.final

    def ranking(self, most: int = 0) -> tuple[Indexes, Scores]:
        """Each row's `most` best labels, or all, the best first; and their probabilities."""
        labels = highest(self.order, most)
        return labels, self.final[np.arange(len(labels))[:, None], labels]

    @property
    def needs_review(self) -> NDArray[np.bool_]:
        return np.asarray(self.reasons != NO_REVIEW)

    @property
    def accepted(self) -> NDArray[np.bool_]:
        """The answers that the promise is about."""
        return np.asarray(~self.doubtful & (self.steps != ALWAYS_RULE) & (self.steps != CORRECTION))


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
        self.raised_threshold = 0.0
        """May be set at any time. An answer whose `gate_score` is under it is not accepted."""
        self.judges_final = mode == "calibrated" and parameters.coefficients is None
        """Otherwise the gate judges the model's own answer, and asks the lexicon only in doubt."""
        self._label_thresholds, self._expert_thresholds = (
            np.array(parameters.thresholds(task.labels, with_expert))
            if mode == "calibrated"
            else np.full(len(task.labels) + 1, self.threshold)
            for with_expert in (False, True)
        )
        self._least_familiarity = parameters.familiarity_by_length()
        self.usual_marks = parameters.marks if mode == "calibrated" else None
        """A text with other marks must also be read without them. With None, no text need be."""

    def passage_bar(self, label: int) -> PassageBar:
        return self._parameters.passages.get(self.task.labels[label]) or PassageBar()

    def reliability(self, readings: Readings) -> NDArray[np.float64]:
        found = self._lexicon.find(readings.focused)
        final = blended(self.task, self._parameters.blend, readings.probabilities, found.scores)
        return self._reliability(readings, found, final)

    def decide(self, readings: Readings) -> Decisions:
        task, blend = self.task, self._parameters.blend
        found, readable = self._lexicon.find(readings.focused), self.readability.readable(readings)
        final = blended(task, blend, readings.probabilities, found.scores)
        if unmarked := None if self.usual_marks is None else readings.unmarked:
            bare = self.decide(unmarked.readings) if unmarked.readings else None
            said = task.choose(final) if self.judges_final else readings.labels
            swayed = self._unconfirmed(unmarked, bare, said)
            if bare:
                final[unmarked.rows] = (final[unmarked.rows] + bare.final) / 2
        labels = task.choose(final)
        confidences = confidence(task, blend, final, labels) * readable
        reliability = self._reliability(readings, found, final) * readable
        score, judged, order = (
            (confidences.copy(), labels, final)
            if self.judges_final
            else (reliability.copy(), readings.labels, readings.probabilities)
        )
        thresholds = self._label_thresholds.take(task.top(judged, order))
        if readings.passages:
            self._ask_passages(readings, np.arange(len(readings)), judged, thresholds)
        reasons = self._reasons(readings, found, score, thresholds, readable)
        if unmarked:
            # An expert would read the marks too, so no text with marks stays merely doubtful.
            swayed = np.union1d(swayed, unmarked.rows[reasons[unmarked.rows] == DOUBTFUL])
            reasons[swayed[readable[swayed]]] = UNFAMILIAR
        doubtful = reasons != NO_REVIEW
        decisions = Decisions(
            labels=labels,
            confidence=confidences,
            final=final,
            probabilities=readings.probabilities,
            model_labels=readings.labels,
            reliability=reliability,
            gate_score=score,
            thresholds=thresholds,
            steps=np.where(doubtful, UNDECIDED, ACCEPTED),
            doubtful=doubtful,
            reasons=reasons,
            rules={},
            phrases=PhraseEvidence.none(),
            lexicon_scores=found.scores,
            sorts_by_model=task.multi_label and not self.judges_final,
        )
        by_lexicon, ruled = doubtful & (found.counts > 0), self._ruled(readings, doubtful)
        if self.judges_final:
            by_lexicon |= ~task.right(labels, readings.labels)
        else:
            own = ~by_lexicon
            labels[own], confidences[own] = readings.labels[own], reliability[own]
            decisions.final = np.where(own[:, None], readings.probabilities, final)
        if ruled:
            for row, matches in ruled.items():
                self._follow(decisions, row, readings.texts.originals[row], matches)
            rows = list(ruled)
            by_lexicon[rows] = False
            confidences[rows] = confidence(task, blend, final[rows], labels[rows]) * readable[rows]
        if unmarked and ruled:  # a fallback rule may have matched inside a mark
            swayed = self._unconfirmed(unmarked, bare, labels, by_rule=True)
            is_settled = (decisions.steps == RULE) & (reasons == NO_REVIEW)
            reasons[swayed[is_settled[swayed]]] = UNFAMILIAR
        if len(shown := by_lexicon.nonzero()[0]):
            decisions.steps[shown] = LEXICON
            shown = shown[found.counts[shown] > 0]  # the biases alone can change a label
            decisions.phrases = PhraseEvidence.of(self._lexicon, found, readings, shown)
        return decisions

    def escalating(self, readings: Readings, decisions: Decisions) -> Indexes:
        """The rows that the expert should read: the most doubtful of those that no rule took."""
        if not (escalation := self._parameters.escalation):
            return np.zeros(0, np.intp)
        wanted = (decisions.reasons == DOUBTFUL) & (decisions.gate_score < escalation.below)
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
        confidences = confidence(task, blend, pair, chosen)
        thresholds = self._expert_thresholds.take(task.top(chosen, pair))
        self._ask_passages(readings, rows, chosen, thresholds)
        reasons = self._doubts(confidences, thresholds) if self.mode == "calibrated" else DOUBTFUL
        for row in rows.tolist():
            decisions.phrases.rows.pop(row, None)
        if decisions.probabilities is readings.probabilities:
            decisions.probabilities = readings.probabilities.copy()
            decisions.model_labels = readings.labels.copy()
        decisions.final[rows] = decisions.probabilities[rows] = pair
        decisions.labels[rows] = decisions.model_labels[rows] = chosen
        decisions.confidence[rows] = decisions.reliability[rows] = confidences
        decisions.gate_score[rows], decisions.thresholds[rows] = confidences, thresholds
        decisions.steps[rows], decisions.reasons[rows] = EXPERT, reasons
        decisions.doubtful[rows] = reasons != NO_REVIEW

    def matches(self, readings: Readings, row: int) -> list[Evidence]:
        """What the rules and the lexicon find, whether or not it decides."""
        text, found = readings.texts.originals[row], self._lexicon.find(readings.focused)
        phrases = PhraseEvidence.of(self._lexicon, found, readings, np.array([row]))
        spans = rule_evidence(text, self._rules.matches(text))
        return [*spans, *phrases.of_row(row, text, self.task.labels)]

    def _reliability(
        self, readings: Readings, found: Phrases, final: Scores
    ) -> NDArray[np.float64]:
        if coefficients := self._parameters.coefficients:
            return regressed_reliability(self.task, coefficients, readings, found.scores)
        return confidence(self.task, self._parameters.blend, final, readings.labels)

    def _unconfirmed(
        self, unmarked: Unmarked, own: Decisions | None, labels: Choices, by_rule: bool = False
    ) -> Indexes:
        """The rows with marks whose own words do not give these labels surely."""
        if not own:
            return unmarked.wordless
        said, unsure = (
            (own.labels, own.needs_review)
            if by_rule
            else (self.task.choose(own.final), own.doubtful)
        )
        differs = unsure | ~self.task.right(said, labels[unmarked.rows])
        return np.concatenate([unmarked.rows[differs], unmarked.wordless])

    def _ask_passages(
        self, readings: Readings, rows: Indexes, chosen: Choices, thresholds: Scores
    ) -> None:
        """Raises the thresholds of those rows in which one passage speaks for a long text."""
        for at, row in enumerate(rows.tolist() if self.mode == "calibrated" else ()):
            if passage := readings.passages.get(row):
                # That one passage is harmless after all says nothing of the rest of the text.
                needed = passage[1] if chosen[at] == readings.labels[row] else CLOSED
                thresholds[at] = max(thresholds[at], needed)

    def _doubts(self, score: Scores, thresholds: Scores) -> Indexes:
        reasons = (score < thresholds) * DOUBTFUL
        if raised := self.raised_threshold:
            reasons[(reasons == NO_REVIEW) & (score < raised)] = TIGHTENED
        return np.asarray(reasons)

    def _reasons(
        self,
        readings: Readings,
        found: Phrases,
        score: Scores,
        thresholds: Scores,
        readable: NDArray[np.bool_],
    ) -> Indexes:
        if self.mode == "calibrated":
            reasons = self._doubts(score, thresholds)
            least = self._least_familiarity.take(found.lengths, mode="clip")
            reasons[found.familiarity < least] = UNFAMILIAR
        else:
            reasons = (readings.attention < thresholds) * DOUBTFUL
        if self.mode != "off":
            reasons[~readable] = UNREADABLE
        return reasons

    def _ruled(self, readings: Readings, doubtful: NDArray[np.bool_]) -> dict[int, list[Match]]:
        """With one label to a text the first rule decides. With several, each adds its own."""
        texts, most = readings.texts.originals, None if self.task.multi_label else 1
        ruled = self._rules.always(texts, most)
        if rows := [row for row in doubtful.nonzero()[0].tolist() if not (most and row in ruled)]:
            for at, matches in self._rules.fallback([texts[row] for row in rows], most).items():
                ruled.setdefault(rows[at], []).extend(matches)
        return ruled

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
