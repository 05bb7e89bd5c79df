"""The one function that decides, for the server, `export` and `evaluate` alike. No I/O.

A text climbs a ladder of opinions, from the lexicon over the model to the expert. At each rung
`Gate.decide` either answers it or sends it on.
"""

import numpy as np

from glyphgate.bundle.task import Scores, Task
from glyphgate.gate.branches import Branches, Tree
from glyphgate.gate.decisions import (
    ACCEPTED,
    ALWAYS_RULE,
    BY_RULE,
    DOUBTFUL,
    EXPERT,
    LEXICON,
    NO_REVIEW,
    RULE,
    TIGHTENED,
    UNDECIDED,
    UNFAMILIAR,
    UNREADABLE,
    Decisions,
    Verdicts,
)
from glyphgate.gate.evidence import MAX_PHRASES, PhraseEvidence, rule_evidence
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.parameters import RUNGS, GateParameters, PassageBar, Rung
from glyphgate.gate.reading import NO_ROWS, Flags, Opinion, Readings
from glyphgate.gate.rules.rule_set import Match, RuleSet
from glyphgate.gate.scorers import (
    EXPERT_RUNG,
    LEXICON_RUNG,
    MODEL_RUNG,
    Floats,
    ModelScorer,
    RegressionScorer,
    Score,
    Scorer,
)
from glyphgate.gate.thresholds import Thresholds
from glyphgate.gate.vetoes import Vetoes
from glyphgate.prediction import Evidence
from glyphgate.settings import MAX_CHARACTERS, GateMode
from glyphgate.text.ragged import Indexes, Ragged
from glyphgate.text.windows import whole_length


class Gate:
    def __init__(
        self,
        task: Task,
        parameters: GateParameters,
        lexicon: Lexicon,
        rules: RuleSet,
        mode: GateMode = "calibrated",
        attention_threshold: float = 0.3,
        room: int = MAX_CHARACTERS,
    ) -> None:
        """`room` is how many of a text's tokens a window of the model holds."""
        self.task, self._parameters, self.mode, self._room = task, parameters, mode, room
        self.lexicon, self._rules = lexicon, rules
        is_calibrated = mode == "calibrated"
        thresholds = {"calibrated": parameters.threshold, "attention": attention_threshold}
        self.threshold = thresholds.get(mode, 0.0)
        self.raised_threshold = 0.0
        """May be set at any time. No rung accepts an answer whose `gate_score` is under it."""
        self.raised_branch_threshold = 0.0
        """The same from the audits of branches, which must pass both."""
        self.usual_marks = parameters.marks if is_calibrated else None
        self.lowest = (
            LEXICON_RUNG if is_calibrated and "lexicon" in parameters.rungs else MODEL_RUNG
        )
        self.highest = EXPERT_RUNG if mode != "off" and "expert" in parameters.rungs else MODEL_RUNG
        self.vetoes = Vetoes(parameters, lexicon, mode)
        self._thresholds = Thresholds(task, parameters)
        branch = parameters.branch if is_calibrated else None
        self._tree = Tree(task, branch.separator) if branch else None
        self._scorers = [self._scorer(rung) for rung in range(len(RUNGS))]

    def decide(self, readings: Readings, rung: int, top: int) -> Decisions:
        """What the opinions up to `rung` make of each text. None climbs past `top`."""
        final, swayed = self._scorers[rung].final(readings), NO_ROWS
        if len(readings.unmarked):
            swayed = self._join_views(readings, final, rung, top)
        decisions, readable = self._judge(readings, final, rung, top, swayed)
        if self._rules:
            self._follow_rules(decisions, final, readable)
        if self._tree and rung != LEXICON_RUNG:  # a doubt of the lexicon's always climbs on
            decisions.branches = self._branches(self._tree, decisions)
        return decisions

    def climb(self, readings: Readings, lowest: int, top: int) -> Verdicts:
        """The whole ladder at once, for texts that every rung has read already."""
        parts, is_on = [], np.ones(len(readings), np.bool_)
        for rung in range(lowest, top + 1):
            decisions = self.decide(readings, rung, top)
            parts.append((decisions, (leaving := decisions.leaving)[is_on[leaving]]))
            is_on &= decisions.climbing
        return Verdicts.of(parts)

    def passage_bar(self, label: int) -> PassageBar:
        return self._parameters.passages.get(self.task.labels[label]) or PassageBar()

    def reliability(
        self, passages: Ragged, model: Opinion, bar: PassageBar, is_partial: Flags
    ) -> Floats:
        """How surely each of these parts of long texts has the model's label."""
        scorer, phrases = self._scorers[MODEL_RUNG], self.lexicon.find(passages)
        final = scorer.blended([phrases.scores, self.task.logits(model.probabilities)])
        reliability = scorer.reliability(model, phrases, final)
        return bar.weighed(reliability, phrases.familiarity, phrases.norms, is_partial)

    def matches(self, readings: Readings, row: int) -> list[Evidence]:
        """What the rules and the lexicon find, whether or not it decides."""
        text, rows = readings.texts.originals[row], np.array([row])
        rows = rows[readings.phrases.counts[rows] > 0]
        phrases = PhraseEvidence.of(self.lexicon, readings, rows, MAX_PHRASES)
        spans = rule_evidence(text, self._rules.matches(text))
        return [*spans, *phrases.of_row(row, text, self.task.labels)]

    def _scorer(self, rung: int) -> Scorer:
        task, blend = self.task, self._parameters.rungs.get(RUNGS[rung], Rung()).blend
        if rung != MODEL_RUNG:
            return Scorer(task, blend, rung)
        if coefficients := self._parameters.coefficients:
            return RegressionScorer(task, blend, rung, coefficients)
        return (Scorer if self.mode == "calibrated" else ModelScorer)(task, blend, rung)

    def _join_views(self, readings: Readings, final: Scores, rung: int, top: int) -> Indexes:
        """Averages the two views of each text with marks.

        Gives the rows whose own words do not surely have the label of the text as sent.
        """
        task, second = self.task, readings.unmarked
        apart, _ = self._judge(readings, final, rung, top, NO_ROWS)
        said = task.choose(apart.final if apart.judges_final else apart.probabilities)
        is_unsure = ~np.isin(apart.reasons[second], (NO_REVIEW, TIGHTENED))
        final[second - 1] = (final[second - 1] + apart.final[second]) / 2
        return second[is_unsure | ~task.right(said[second], said[second - 1])] - 1

    def _judge(
        self, readings: Readings, final: Scores, rung: int, top: int, swayed: Indexes
    ) -> tuple[Decisions, Flags]:
        """Score, threshold, vetoes, and who climbs. With them comes which rows can be read."""
        scorer, readable = self._scorers[rung], self.vetoes.readable(readings, rung)
        score = scorer.score(readings, final, readable)
        thresholds, unsure = self._threshold(readings, score, rung)
        if len(swayed):
            unsure[swayed] = True
        reasons = unsure * DOUBTFUL
        self.vetoes.apply(readings, readable, reasons)
        if self.raised_threshold or readings.held is not None:
            unsure |= self._tighten(readings, score, reasons, rung < top)
        climbing = self._climbing(readings, score, unsure, readable, reasons, rung, top)
        if len(readings.unmarked):  # a doubt about a text with marks is put down to them
            marked = readings.unmarked - 1
            reasons[marked[reasons[marked] == DOUBTFUL]] = UNFAMILIAR
        doubtful = reasons.astype(np.bool_)
        if rung == MODEL_RUNG:
            steps = self._model_steps(readings, score, final, doubtful, readable)
        else:
            steps = np.full(len(reasons), EXPERT if rung == EXPERT_RUNG else LEXICON)
        decisions = Decisions(
            score.final,
            score.labels,
            score.confidence,
            score.probabilities,
            score.model_labels,
            score.reliability,
            score.gate_score,
            readings=readings,
            rung=rung,
            thresholds=thresholds,
            steps=steps,
            doubtful=doubtful,
            reasons=reasons,
            climbing=climbing,
            judges_final=scorer.judges_final,
            lexicon=self.lexicon,
        )
        return decisions, readable

    def _threshold(self, readings: Readings, score: Score, rung: int) -> tuple[Floats, Flags]:
        """Each row's threshold, and whether it falls short of it."""
        if self.mode != "calibrated":
            return np.full(len(readings), self.threshold), readings.attention < self.threshold
        thresholds = self._thresholds.of(readings, score, rung)
        return thresholds, score.gate_score < thresholds

    def _tighten(self, readings: Readings, score: Score, reasons: Indexes, has_next: bool) -> Flags:
        """Holds back what the bundle would accept. Gives the rows that the next rung may free."""
        raised = self.raised_threshold if self.mode == "calibrated" else 0.0
        held: Flags = (reasons == NO_REVIEW) & (score.gate_score < raised)
        if readings.held is not None:
            held |= readings.held & (reasons == DOUBTFUL)
        reasons[held] = TIGHTENED
        return held & (has_next and raised <= 1)

    def _climbing(
        self,
        readings: Readings,
        score: Score,
        unsure: Flags,
        readable: Flags,
        reasons: Indexes,
        rung: int,
        top: int,
    ) -> Flags:
        """The model reads whatever the lexicon is unsure of. The expert costs far more, so it
        reads only what it could have accepted."""
        if rung == top:
            return np.zeros(len(unsure), np.bool_)
        climbing = unsure | ~readable
        if rung == LEXICON_RUNG:
            climbing |= self._is_long(readings)
        else:
            wanted, scores = self._parameters.escalation, score.gate_score
            climbing &= (wanted.above <= scores) & (scores < wanted.below)
            climbing &= self.vetoes.may_lift(readings, reasons)
            if wanted.plain_only:
                climbing &= reasons != UNREADABLE
                climbing[readings.unmarked - 1] = False
        if readings.errors or len(readings.unmarked):
            climbing[[*readings.errors, *readings.unmarked.tolist()]] = False
        return climbing

    def _is_long(self, readings: Readings) -> Flags:
        """Only a model can give the labels of a text's windows and passages."""
        longest = whole_length(self._room, readings.any_label is not None)
        return readings.texts.points.lengths > longest

    def _model_steps(
        self, readings: Readings, score: Score, final: Scores, doubtful: Flags, readable: Flags
    ) -> Indexes:
        """At the model's rung, the lexicon counts as the source where it was needed."""
        by_lexicon = doubtful & (readings.phrases.counts > 0)
        self._scorers[MODEL_RUNG].reconsider(score, final, by_lexicon, readable)
        by_lexicon |= ~self.task.right(score.labels, score.model_labels)
        return np.where(by_lexicon, LEXICON, np.where(doubtful, UNDECIDED, ACCEPTED))

    def _branches(self, tree: Tree, decisions: Decisions) -> Branches:
        tops, rows = (
            self.task.top(decisions.labels, decisions.final),
            decisions.may_branch.nonzero()[0],
        )
        raised = max(self.raised_threshold, self.raised_branch_threshold)
        return tree.decide(decisions.final, tops, rows, self._thresholds.branch, raised)

    def _follow_rules(self, decisions: Decisions, final: Scores, readable: Flags) -> None:
        if not (ruled := self._matching_rules(decisions)):
            return
        task, labels, reasons = self.task, decisions.labels, decisions.reasons
        for row, matches in ruled.items():
            text = decisions.readings.texts.originals[row]
            evidence = sorted(rule_evidence(text, matches), key=lambda span: span.start)
            decisions.rules[row] = matches[0].rule.id, evidence
            decisions.steps[row] = ALWAYS_RULE if matches[0].rule.always else RULE
            for match in matches:
                task.include(labels, row, task.labels.index(match.rule.label))
            if any(match.rule.review for match in matches):
                reasons[row] = BY_RULE
            elif not task.multi_label:  # where a rule only adds a label, doubt of the rest remains
                reasons[row] = NO_REVIEW
        rows, scorer = list(ruled), self._scorers[decisions.rung]
        decisions.confidence[rows] = scorer.confidence(final[rows], labels[rows]) * readable[rows]
        self._check_rules_on_marks(decisions)

    def _matching_rules(self, decisions: Decisions) -> dict[int, list[Match]]:
        """With one label to a text the first rule decides. With several, each adds its own.

        A fallback rule takes a doubt that no rung is left to settle, and never a text that audits
        hold back. A text climbs no further once a rule has decided it.
        """
        readings, climbing = decisions.readings, decisions.climbing
        texts, most = readings.texts.originals, None if self.task.multi_label else 1
        ruled = self._rules.always(texts, most)
        rules_first = decisions.rung == MODEL_RUNG and self._parameters.escalation.plain_only
        waiting = decisions.doubtful if rules_first else decisions.doubtful > climbing
        if rows := [
            row
            for row in waiting.nonzero()[0].tolist()
            if decisions.reasons[row] != TIGHTENED and not (most and row in ruled)
        ]:
            for at, matches in self._rules.fallback([texts[row] for row in rows], most).items():
                ruled.setdefault(rows[at], []).extend(matches)
        if ruled and (most or rules_first):
            rows = list(ruled)
            climbing[rows] &= decisions.rung == LEXICON_RUNG and self._is_long(readings)[rows]
        return ruled

    def _check_rules_on_marks(self, decisions: Decisions) -> None:
        """A fallback rule may have matched inside a mark, so the text's own words must agree."""
        readings, reasons = decisions.readings, decisions.reasons
        second, labels = readings.unmarked, decisions.labels
        differs = (reasons[second] != NO_REVIEW) | ~self.task.right(
            labels[second], labels[second - 1]
        )
        rows = np.append(second[differs] - 1, readings.wordless)
        reasons[rows[(decisions.steps[rows] == RULE) & (reasons[rows] == NO_REVIEW)]] = UNFAMILIAR
