"""What a caller gets back. `classifier.proto` documents each field.

Offsets count code points of the text as sent, so `text[start:end]` is the span.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum


class Source(str, Enum):
    UNSPECIFIED = "SOURCE_UNSPECIFIED"  # or added after this client was released
    MODEL = "SOURCE_MODEL"
    RULE = "SOURCE_RULE"
    LEXICON = "SOURCE_LEXICON"
    CORRECTION = "SOURCE_CORRECTION"


class GateStep(str, Enum):
    UNSPECIFIED = "GATE_STEP_UNSPECIFIED"
    ALWAYS_RULE = "GATE_STEP_ALWAYS_RULE"
    ACCEPTED = "GATE_STEP_ACCEPTED"
    RULE = "GATE_STEP_RULE"
    LEXICON = "GATE_STEP_LEXICON"
    UNDECIDED = "GATE_STEP_UNDECIDED"
    EXPERT = "GATE_STEP_EXPERT"
    CORRECTION = "GATE_STEP_CORRECTION"


class ReviewReason(str, Enum):
    NONE = "REVIEW_REASON_UNSPECIFIED"
    DOUBTFUL = "REVIEW_REASON_DOUBTFUL"
    UNFAMILIAR = "REVIEW_REASON_UNFAMILIAR"
    UNREADABLE = "REVIEW_REASON_UNREADABLE"
    RULE = "REVIEW_REASON_RULE"
    TIGHTENED = "REVIEW_REASON_TIGHTENED"


@dataclass(slots=True)
class Evidence:
    start: int
    end: int
    text: str
    label: str
    weight: float = 0.0
    rule_id: str = ""


@dataclass(slots=True)
class Window:
    start: int
    end: int
    label: str


@dataclass(slots=True)
class LabelProbability:
    label: str
    probability: float


@dataclass(slots=True)
class Prediction:
    label: str
    scores: dict[str, float]
    reliability: float
    attention_reliability: float
    source: Source
    needs_review: bool
    model_label: str
    rule_id: str
    evidence: Sequence[Evidence]
    windows: Sequence[Window]
    model: str
    model_version: str
    rules_version: str = ""
    confidence: float = 0.0
    labels: Sequence[str] = ()
    review_reason: ReviewReason = ReviewReason.NONE
    escalated: bool = False
    # These two are drawn at random, so equal answers may differ in them.
    receipt: str = field(default="", compare=False)
    audit: bool = field(default=False, compare=False)
    ranking: Sequence[LabelProbability] = ()
    branch: str = ""


@dataclass(slots=True)
class Influence:
    start: int
    end: int
    weight: float


@dataclass(slots=True)
class Head:
    reliability: float
    attention: Sequence[float]


@dataclass(slots=True)
class Explanation:
    prediction: Prediction
    step: GateStep
    gate: str
    threshold: float
    matches: Sequence[Evidence]
    window: int
    block: int
    influences: Sequence[Influence]
    offsets: Sequence[int]
    heads: Sequence[Head]
    explained_label: str = ""
    gate_score: float = 0.0


@dataclass(slots=True)
class LabelPromise:
    label: str
    threshold: float
    promised_error: float | None


@dataclass(slots=True)
class Activity:
    seconds: float
    texts: int
    accepted: Mapping[str, int]
    review: Mapping[str, int]
    rules: Mapping[str, int]


@dataclass(slots=True)
class RuleAudits:
    rule_id: str
    audits: int
    checked: int
    wrong: int


@dataclass(slots=True)
class Standing:
    ledger: str
    audits: int
    checked: int
    wrong: int
    error: float
    error_low: float
    error_high: float
    breach: str
    raised_threshold: float
    wrong_texts: int = 0
    too_few_checked: bool = False
    unread: bool = False
    reopened_at: float = 0.0
    rules: Sequence[RuleAudits] = ()


@dataclass(slots=True)
class Model:
    name: str
    version: str
    labels: Sequence[str]
    device: str
    aggregation: str
    gate: str
    threshold: float
    promise: str
    early_exit: bool
    rule_count: int
    multi_label: bool = False
    promised_error: float | None = None
    label_promises: Sequence[LabelPromise] = ()
    expert: bool = False
    canary_version: str = ""
    canary_share: float = 0.0
    shadow_version: str = ""
    standing: Standing | None = None
    canary_standing: Standing | None = None
    activity: Activity | None = field(default=None, compare=False)
    new_labels: Mapping[str, int] = field(default_factory=dict)
    fields: Sequence[str] = ()
    """Send these columns as one text, in this order, with a line break between."""
    level_separator: str = ""
    branch_promised_error: float | None = None
    branch_standing: Standing | None = None


@dataclass(slots=True)
class FeedbackResult:
    right: bool
    counted: bool
    unknown_audit: bool = False
