"""What export fits for the gate, and the manifest keeps."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, field_validator

from glyphgate.settings import MAX_CHARACTERS

RungName = Literal["lexicon", "model", "expert"]
RUNGS: tuple[RungName, ...] = "lexicon", "model", "expert"
"""The ladder: opinions in the order of their cost."""
DEFAULT_TARGET_ERROR = 0.03
CLOSED = 2.0
"""A threshold that no probability reaches."""
RELIABILITIES = (0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 1)
"""The buckets of the server's histogram, at which export notes what to expect."""
DOCUMENT_LENGTH = 300
"""Of the texts that export composes to fit a `PassageBar`."""
FAMILIARITY_OFFSET = 0.05
"""Added to a familiarity, which may be 0, before its logarithm is taken."""
_MOST_PHRASES_CHANGED, _MOST_WEIGHT_CHANGED = 0.1, 0.3


class _Fitted(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Blend(_Fitted):
    """How the logits of the model, the lexicon and the expert add up to one for each label."""

    model: float = 1.0
    lexicon: float = 1.0
    expert: float = 0.0
    biases: tuple[float, ...] = ()
    """For each label; empty for none."""
    slope: float = 1.0
    shift: float = 0.0
    """From the log-odds that the blend gives an answer, to those that the answer is right. Export
    fits them where a text has several labels, which the blend takes for independent."""


class Coefficients(_Fitted):
    """Of a logistic regression for whether the model is right, in bundles of formats 1 and 2."""

    bias: float = 0.0
    margin: float = 1.0
    agreement: float = 0.0
    attention: float = 0.0
    length: float = 0.0
    disagreement: float = 0.0


class LabelPromise(_Fitted):
    """For the answers with one label, which has a target of its own."""

    target_error: float = Field(gt=0, lt=1)
    promised_error: float | None = Field(ge=0, le=1)


class FamiliarityBar(_Fitted):
    """The least familiarity of a text on topic. A short text's varies more, so its bar is lower."""

    level: float = Field(le=20)
    slope: float = Field(ge=-100, le=0)
    """The logarithm of the bar plus `FAMILIARITY_OFFSET` is `level + slope / sqrt(length)`."""
    longest: int = Field(ge=2, le=MAX_CHARACTERS)
    """Few dev rows were longer, so the bar rises no further."""


class RankingPromise(_Fitted):
    """The right label is outside the best `k` for at most the share `error` of all texts."""

    k: int = Field(ge=1)
    error: float = Field(ge=0, le=1)


class BranchPromise(_Fitted):
    """The threshold table's row for branches, at every rung that leaves an answer in doubt."""

    separator: str = Field(min_length=1)
    threshold: float = Field(ge=0, le=CLOSED)
    promised_error: float | None = Field(ge=0, le=1)
    """The bound on the error among the branches of answers that need review."""


class PassageBar(_Fitted):
    """Under `any:LABEL`, how reliable one passage must be to speak for a long text."""

    review: float = 0.8
    accept: float = 0.95
    growth: float = 0.0
    """A longer text has more chances of a false alarm, so the log-odds of `accept` rise by this
    much with the logarithm of its length."""
    fragment: float = 0.8971
    """What a few words out of context need for a review."""
    edge: float = CLOSED
    """The same for the start or the end of a sentence, of which a text has far fewer."""
    typical: float = 0.0
    """A passage that is less familiar than this counts for less, in proportion."""
    salience: float = 0.0
    """The sum of the squared saliences in a usual fragment. A fragment or an edge counts in
    proportion to its own sum, since a word or two can seem sure on little evidence."""

    def weighed(
        self,
        reliability: NDArray[np.float64],
        familiarity: NDArray[np.float64],
        norms: NDArray[np.float64],
        is_partial: NDArray[np.bool_],
    ) -> NDArray[np.float64]:
        """`is_partial` marks the edges and fragments, and `norms` are the lexicon's."""
        factor = ((familiarity + FAMILIARITY_OFFSET) / (self.typical + FAMILIARITY_OFFSET)).clip(
            max=1
        )
        if self.salience:
            factor[is_partial] *= norms[is_partial] ** 2 / self.salience
        return np.asarray(reliability * factor / (reliability * factor + 1 - reliability))

    def accept_at(self, length: int) -> float:
        factor = max(length / DOCUMENT_LENGTH, 1) ** self.growth
        return float(self.accept * factor / (self.accept * factor + 1 - self.accept))


class Expected(_Fitted):
    """The answers on the dev rows, which live traffic is compared with."""

    doubtful: float
    accuracy: float | None = None
    labels: dict[str, float] = {}
    """The share of each."""
    reliabilities: tuple[float, ...] = ()
    """The share that is at or under each of `RELIABILITIES`."""
    settled: dict[RungName, float] = {}
    """The share that was accepted at each rung."""
    escalated: float = 0.0
    """The share that the expert read."""


class Rung(_Fitted):
    """How the opinions up to one rung add up, and that rung's row of the threshold table."""

    blend: Blend = Blend()
    threshold: float = Field(default=0.8, ge=0, le=CLOSED)
    by_label: dict[str, float] = {}
    """In place of `threshold`, for some labels."""
    expected: Expected | None = None
    """With this rung as the highest."""

    def threshold_of(self, label: str) -> float:
        return self.by_label.get(label, self.threshold)

    def thresholds(self, labels: Sequence[str]) -> list[float]:
        """For each label, and last for an answer with no label."""
        return [*map(self.threshold_of, labels), self.threshold]


class Escalation(_Fitted):
    """Which of the texts that the model leaves in doubt go to the expert. By default all do."""

    above: float = 0.0
    below: float = CLOSED
    """The range of their `gate_score`."""
    share: float | None = None
    """The cap on its share of all texts that the range was fitted for."""
    plain_only: bool = False
    """None goes that has marks, that the model cannot read, or that any rule matches."""


class FittedRules(_Fitted):
    """The `always` rules that were in place when the promise was fitted."""

    checksum: str = ""
    ids: tuple[str, ...] = ()
    share: float = 0.0
    """Of the dev rows that they took or the gate accepted, those that they took."""
    error_without: float = 0.0
    """The bound that the same thresholds keep without them."""


class LexiconDigest(_Fitted):
    """Enough of a lexicon to tell a few edits from another lexicon."""

    phrases: int
    sketch: str = Field(pattern=r"^-?\d{1,18}( -?\d{1,18})*$")

    def change_from(self, fitted: "LexiconDigest") -> str:
        """Empty unless the change is too large for a promise to outlast it."""
        if abs(self.phrases - fitted.phrases) > _MOST_PHRASES_CHANGED * fitted.phrases + 10:
            return (
                f"it has {self.phrases:,} phrases, and the gate was fitted with {fitted.phrases:,}"
            )
        now, then = ([int(total) for total in one.sketch.split()] for one in (self, fitted))
        distance = math.hypot(*(a - b for a, b in zip(now, then, strict=False)))
        if fitted.phrases and distance > _MOST_WEIGHT_CHANGED * math.hypot(*then):
            return "its weights are far from those that the gate was fitted with"
        return ""


class GateParameters(_Fitted):
    """The defaults are an unfitted gate, which weighs the model and the lexicon equally."""

    rungs: dict[RungName, Rung] = {"model": Rung()}
    escalation: Escalation = Escalation()
    promise: str = "This gate was not calibrated, and makes no promise."
    target_error: float = Field(default=DEFAULT_TARGET_ERROR, gt=0, lt=1)
    """What export was asked for."""
    promised_error: float | None = Field(default=None, ge=0, le=1)
    """The bound on the error among all accepted answers; None where the dev data supported none."""
    by_label: dict[str, LabelPromise] = {}
    """In place of those two, for some labels."""
    ranking: RankingPromise | None = None
    branch: BranchPromise | None = None
    scripts: tuple[str, ...] = ("han",)
    """What the dev texts were written in."""
    marks: tuple[str, ...] = ()
    """The kinds of social media's marks that they often had."""
    least_familiarity: float = Field(default=0.0, ge=0, le=1)
    """For a text of any length."""
    familiarity_bar: FamiliarityBar | None = None
    coefficients: Coefficients | None = None
    """Where a bundle has them, its thresholds apply to the model's answer, not the final one."""
    passages: dict[str, PassageBar] = {}
    rules: FittedRules = FittedRules()
    lexicon: LexiconDigest | None = None
    """Of the one that all this was fitted with."""

    @field_validator("rungs")
    @classmethod
    def _has_a_model(cls, rungs: dict[RungName, Rung]) -> dict[RungName, Rung]:
        if "model" not in rungs:
            raise ValueError('the rung "model" is missing')
        return rungs

    @property
    def threshold(self) -> float:
        return self.rungs["model"].threshold

    @property
    def is_open(self) -> bool:
        """Whether it can accept any answer."""
        return any(min([own.threshold, *own.by_label.values()]) <= 1 for own in self.rungs.values())

    @property
    def expected(self) -> Expected | None:
        """With every rung at hand."""
        return self.rungs.get("expert", self.rungs["model"]).expected

    @property
    def promises(self) -> dict[str | None, float]:
        """The bounds: under None on all accepted answers, and for labels with their own."""
        own = [(label, one.promised_error) for label, one in self.by_label.items()]
        bounds = [(None, self.promised_error), *own]
        return {label: bound for label, bound in bounds if bound is not None}

    def familiarity_by_length(self) -> NDArray[np.float64]:
        """The least for a text of each length. The last entry holds for all longer texts."""
        least = np.full(3, self.least_familiarity)
        if bar := self.familiarity_bar:
            curve = bar.level + bar.slope / np.sqrt(np.arange(bar.longest + 1).clip(1))
            least = np.maximum(np.exp(curve) - FAMILIARITY_OFFSET, self.least_familiarity)
        least[:2] = 0  # a single character holds no phrase to go by
        return least

    def without_promise(self, reason: str) -> "GateParameters":
        none = {"promised_error": None}
        by_label = {label: own.model_copy(update=none) for label, own in self.by_label.items()}
        changes: dict[str, object] = {"promise": reason, "by_label": by_label, "ranking": None}
        changes["branch"] = self.branch and self.branch.model_copy(update=none)
        return self.model_copy(update={**none, **changes})
