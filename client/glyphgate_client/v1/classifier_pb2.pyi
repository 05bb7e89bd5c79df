from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Source(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SOURCE_UNSPECIFIED: _ClassVar[Source]
    SOURCE_MODEL: _ClassVar[Source]
    SOURCE_RULE: _ClassVar[Source]
    SOURCE_LEXICON: _ClassVar[Source]
    SOURCE_CORRECTION: _ClassVar[Source]

class ReviewReason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REVIEW_REASON_UNSPECIFIED: _ClassVar[ReviewReason]
    REVIEW_REASON_DOUBTFUL: _ClassVar[ReviewReason]
    REVIEW_REASON_UNFAMILIAR: _ClassVar[ReviewReason]
    REVIEW_REASON_UNREADABLE: _ClassVar[ReviewReason]
    REVIEW_REASON_RULE: _ClassVar[ReviewReason]
    REVIEW_REASON_TIGHTENED: _ClassVar[ReviewReason]

class GateStep(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    GATE_STEP_UNSPECIFIED: _ClassVar[GateStep]
    GATE_STEP_ALWAYS_RULE: _ClassVar[GateStep]
    GATE_STEP_ACCEPTED: _ClassVar[GateStep]
    GATE_STEP_RULE: _ClassVar[GateStep]
    GATE_STEP_LEXICON: _ClassVar[GateStep]
    GATE_STEP_UNDECIDED: _ClassVar[GateStep]
    GATE_STEP_EXPERT: _ClassVar[GateStep]
    GATE_STEP_CORRECTION: _ClassVar[GateStep]
SOURCE_UNSPECIFIED: Source
SOURCE_MODEL: Source
SOURCE_RULE: Source
SOURCE_LEXICON: Source
SOURCE_CORRECTION: Source
REVIEW_REASON_UNSPECIFIED: ReviewReason
REVIEW_REASON_DOUBTFUL: ReviewReason
REVIEW_REASON_UNFAMILIAR: ReviewReason
REVIEW_REASON_UNREADABLE: ReviewReason
REVIEW_REASON_RULE: ReviewReason
REVIEW_REASON_TIGHTENED: ReviewReason
GATE_STEP_UNSPECIFIED: GateStep
GATE_STEP_ALWAYS_RULE: GateStep
GATE_STEP_ACCEPTED: GateStep
GATE_STEP_RULE: GateStep
GATE_STEP_LEXICON: GateStep
GATE_STEP_UNDECIDED: GateStep
GATE_STEP_EXPERT: GateStep
GATE_STEP_CORRECTION: GateStep

class ClassifyRequest(_message.Message):
    __slots__ = ("text", "model", "aggregation", "skip_expert", "top_scores", "id")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    AGGREGATION_FIELD_NUMBER: _ClassVar[int]
    SKIP_EXPERT_FIELD_NUMBER: _ClassVar[int]
    TOP_SCORES_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    text: str
    model: str
    aggregation: str
    skip_expert: bool
    top_scores: int
    id: str
    def __init__(self, text: _Optional[str] = ..., model: _Optional[str] = ..., aggregation: _Optional[str] = ..., skip_expert: bool = ..., top_scores: _Optional[int] = ..., id: _Optional[str] = ...) -> None: ...

class ClassifyResponse(_message.Message):
    __slots__ = ("prediction",)
    PREDICTION_FIELD_NUMBER: _ClassVar[int]
    prediction: Prediction
    def __init__(self, prediction: _Optional[_Union[Prediction, _Mapping]] = ...) -> None: ...

class BatchClassifyRequest(_message.Message):
    __slots__ = ("texts", "model", "aggregation", "skip_expert", "top_scores", "ids")
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    AGGREGATION_FIELD_NUMBER: _ClassVar[int]
    SKIP_EXPERT_FIELD_NUMBER: _ClassVar[int]
    TOP_SCORES_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    texts: _containers.RepeatedScalarFieldContainer[str]
    model: str
    aggregation: str
    skip_expert: bool
    top_scores: int
    ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, texts: _Optional[_Iterable[str]] = ..., model: _Optional[str] = ..., aggregation: _Optional[str] = ..., skip_expert: bool = ..., top_scores: _Optional[int] = ..., ids: _Optional[_Iterable[str]] = ...) -> None: ...

class BatchClassifyResponse(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[Result]
    def __init__(self, results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("prediction", "error")
    PREDICTION_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    prediction: Prediction
    error: Error
    def __init__(self, prediction: _Optional[_Union[Prediction, _Mapping]] = ..., error: _Optional[_Union[Error, _Mapping]] = ...) -> None: ...

class StreamClassifyRequest(_message.Message):
    __slots__ = ("id", "text", "model", "aggregation", "skip_expert", "top_scores")
    ID_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    AGGREGATION_FIELD_NUMBER: _ClassVar[int]
    SKIP_EXPERT_FIELD_NUMBER: _ClassVar[int]
    TOP_SCORES_FIELD_NUMBER: _ClassVar[int]
    id: str
    text: str
    model: str
    aggregation: str
    skip_expert: bool
    top_scores: int
    def __init__(self, id: _Optional[str] = ..., text: _Optional[str] = ..., model: _Optional[str] = ..., aggregation: _Optional[str] = ..., skip_expert: bool = ..., top_scores: _Optional[int] = ...) -> None: ...

class StreamClassifyResponse(_message.Message):
    __slots__ = ("id", "prediction", "error")
    ID_FIELD_NUMBER: _ClassVar[int]
    PREDICTION_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    id: str
    prediction: Prediction
    error: Error
    def __init__(self, id: _Optional[str] = ..., prediction: _Optional[_Union[Prediction, _Mapping]] = ..., error: _Optional[_Union[Error, _Mapping]] = ...) -> None: ...

class Error(_message.Message):
    __slots__ = ("code", "message", "retry_after_ms")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_MS_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    retry_after_ms: int
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., retry_after_ms: _Optional[int] = ...) -> None: ...

class Prediction(_message.Message):
    __slots__ = ("label", "scores", "reliability", "attention_reliability", "source", "needs_review", "model_label", "rule_id", "evidence", "windows", "model", "model_version", "rules_version", "confidence", "labels", "review_reason", "escalated", "receipt", "audit", "ranking", "branch")
    class ScoresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    LABEL_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    RELIABILITY_FIELD_NUMBER: _ClassVar[int]
    ATTENTION_RELIABILITY_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    NEEDS_REVIEW_FIELD_NUMBER: _ClassVar[int]
    MODEL_LABEL_FIELD_NUMBER: _ClassVar[int]
    RULE_ID_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    WINDOWS_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    RULES_VERSION_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    REVIEW_REASON_FIELD_NUMBER: _ClassVar[int]
    ESCALATED_FIELD_NUMBER: _ClassVar[int]
    RECEIPT_FIELD_NUMBER: _ClassVar[int]
    AUDIT_FIELD_NUMBER: _ClassVar[int]
    RANKING_FIELD_NUMBER: _ClassVar[int]
    BRANCH_FIELD_NUMBER: _ClassVar[int]
    label: str
    scores: _containers.ScalarMap[str, float]
    reliability: float
    attention_reliability: float
    source: Source
    needs_review: bool
    model_label: str
    rule_id: str
    evidence: _containers.RepeatedCompositeFieldContainer[Evidence]
    windows: _containers.RepeatedCompositeFieldContainer[Window]
    model: str
    model_version: str
    rules_version: str
    confidence: float
    labels: _containers.RepeatedScalarFieldContainer[str]
    review_reason: ReviewReason
    escalated: bool
    receipt: str
    audit: bool
    ranking: _containers.RepeatedCompositeFieldContainer[LabelProbability]
    branch: str
    def __init__(self, label: _Optional[str] = ..., scores: _Optional[_Mapping[str, float]] = ..., reliability: _Optional[float] = ..., attention_reliability: _Optional[float] = ..., source: _Optional[_Union[Source, str]] = ..., needs_review: bool = ..., model_label: _Optional[str] = ..., rule_id: _Optional[str] = ..., evidence: _Optional[_Iterable[_Union[Evidence, _Mapping]]] = ..., windows: _Optional[_Iterable[_Union[Window, _Mapping]]] = ..., model: _Optional[str] = ..., model_version: _Optional[str] = ..., rules_version: _Optional[str] = ..., confidence: _Optional[float] = ..., labels: _Optional[_Iterable[str]] = ..., review_reason: _Optional[_Union[ReviewReason, str]] = ..., escalated: bool = ..., receipt: _Optional[str] = ..., audit: bool = ..., ranking: _Optional[_Iterable[_Union[LabelProbability, _Mapping]]] = ..., branch: _Optional[str] = ...) -> None: ...

class LabelProbability(_message.Message):
    __slots__ = ("label", "probability")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    label: str
    probability: float
    def __init__(self, label: _Optional[str] = ..., probability: _Optional[float] = ...) -> None: ...

class Evidence(_message.Message):
    __slots__ = ("start", "end", "text", "label", "weight", "rule_id")
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    RULE_ID_FIELD_NUMBER: _ClassVar[int]
    start: int
    end: int
    text: str
    label: str
    weight: float
    rule_id: str
    def __init__(self, start: _Optional[int] = ..., end: _Optional[int] = ..., text: _Optional[str] = ..., label: _Optional[str] = ..., weight: _Optional[float] = ..., rule_id: _Optional[str] = ...) -> None: ...

class Window(_message.Message):
    __slots__ = ("start", "end", "label")
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    start: int
    end: int
    label: str
    def __init__(self, start: _Optional[int] = ..., end: _Optional[int] = ..., label: _Optional[str] = ...) -> None: ...

class ExplainRequest(_message.Message):
    __slots__ = ("text", "model", "aggregation", "skip_expert")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    AGGREGATION_FIELD_NUMBER: _ClassVar[int]
    SKIP_EXPERT_FIELD_NUMBER: _ClassVar[int]
    text: str
    model: str
    aggregation: str
    skip_expert: bool
    def __init__(self, text: _Optional[str] = ..., model: _Optional[str] = ..., aggregation: _Optional[str] = ..., skip_expert: bool = ...) -> None: ...

class ExplainResponse(_message.Message):
    __slots__ = ("prediction", "step", "gate", "threshold", "matches", "window", "block", "influences", "offsets", "heads", "explained_label", "gate_score")
    PREDICTION_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    GATE_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    MATCHES_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    INFLUENCES_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    HEADS_FIELD_NUMBER: _ClassVar[int]
    EXPLAINED_LABEL_FIELD_NUMBER: _ClassVar[int]
    GATE_SCORE_FIELD_NUMBER: _ClassVar[int]
    prediction: Prediction
    step: GateStep
    gate: str
    threshold: float
    matches: _containers.RepeatedCompositeFieldContainer[Evidence]
    window: int
    block: int
    influences: _containers.RepeatedCompositeFieldContainer[Influence]
    offsets: _containers.RepeatedScalarFieldContainer[int]
    heads: _containers.RepeatedCompositeFieldContainer[Head]
    explained_label: str
    gate_score: float
    def __init__(self, prediction: _Optional[_Union[Prediction, _Mapping]] = ..., step: _Optional[_Union[GateStep, str]] = ..., gate: _Optional[str] = ..., threshold: _Optional[float] = ..., matches: _Optional[_Iterable[_Union[Evidence, _Mapping]]] = ..., window: _Optional[int] = ..., block: _Optional[int] = ..., influences: _Optional[_Iterable[_Union[Influence, _Mapping]]] = ..., offsets: _Optional[_Iterable[int]] = ..., heads: _Optional[_Iterable[_Union[Head, _Mapping]]] = ..., explained_label: _Optional[str] = ..., gate_score: _Optional[float] = ...) -> None: ...

class Influence(_message.Message):
    __slots__ = ("start", "end", "weight")
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    start: int
    end: int
    weight: float
    def __init__(self, start: _Optional[int] = ..., end: _Optional[int] = ..., weight: _Optional[float] = ...) -> None: ...

class Head(_message.Message):
    __slots__ = ("reliability", "attention")
    RELIABILITY_FIELD_NUMBER: _ClassVar[int]
    ATTENTION_FIELD_NUMBER: _ClassVar[int]
    reliability: float
    attention: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, reliability: _Optional[float] = ..., attention: _Optional[_Iterable[float]] = ...) -> None: ...

class ListModelsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListModelsResponse(_message.Message):
    __slots__ = ("models",)
    MODELS_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[Model]
    def __init__(self, models: _Optional[_Iterable[_Union[Model, _Mapping]]] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("name", "version", "labels", "device", "aggregation", "gate", "threshold", "promise", "early_exit", "rule_count", "multi_label", "promised_error", "label_promises", "expert", "canary_version", "canary_share", "shadow_version", "standing", "canary_standing", "activity", "new_labels", "fields", "level_separator", "branch_promised_error", "branch_standing")
    class NewLabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    AGGREGATION_FIELD_NUMBER: _ClassVar[int]
    GATE_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    PROMISE_FIELD_NUMBER: _ClassVar[int]
    EARLY_EXIT_FIELD_NUMBER: _ClassVar[int]
    RULE_COUNT_FIELD_NUMBER: _ClassVar[int]
    MULTI_LABEL_FIELD_NUMBER: _ClassVar[int]
    PROMISED_ERROR_FIELD_NUMBER: _ClassVar[int]
    LABEL_PROMISES_FIELD_NUMBER: _ClassVar[int]
    EXPERT_FIELD_NUMBER: _ClassVar[int]
    CANARY_VERSION_FIELD_NUMBER: _ClassVar[int]
    CANARY_SHARE_FIELD_NUMBER: _ClassVar[int]
    SHADOW_VERSION_FIELD_NUMBER: _ClassVar[int]
    STANDING_FIELD_NUMBER: _ClassVar[int]
    CANARY_STANDING_FIELD_NUMBER: _ClassVar[int]
    ACTIVITY_FIELD_NUMBER: _ClassVar[int]
    NEW_LABELS_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    LEVEL_SEPARATOR_FIELD_NUMBER: _ClassVar[int]
    BRANCH_PROMISED_ERROR_FIELD_NUMBER: _ClassVar[int]
    BRANCH_STANDING_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: str
    labels: _containers.RepeatedScalarFieldContainer[str]
    device: str
    aggregation: str
    gate: str
    threshold: float
    promise: str
    early_exit: bool
    rule_count: int
    multi_label: bool
    promised_error: float
    label_promises: _containers.RepeatedCompositeFieldContainer[LabelPromise]
    expert: bool
    canary_version: str
    canary_share: float
    shadow_version: str
    standing: Standing
    canary_standing: Standing
    activity: Activity
    new_labels: _containers.ScalarMap[str, int]
    fields: _containers.RepeatedScalarFieldContainer[str]
    level_separator: str
    branch_promised_error: float
    branch_standing: Standing
    def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ..., labels: _Optional[_Iterable[str]] = ..., device: _Optional[str] = ..., aggregation: _Optional[str] = ..., gate: _Optional[str] = ..., threshold: _Optional[float] = ..., promise: _Optional[str] = ..., early_exit: bool = ..., rule_count: _Optional[int] = ..., multi_label: bool = ..., promised_error: _Optional[float] = ..., label_promises: _Optional[_Iterable[_Union[LabelPromise, _Mapping]]] = ..., expert: bool = ..., canary_version: _Optional[str] = ..., canary_share: _Optional[float] = ..., shadow_version: _Optional[str] = ..., standing: _Optional[_Union[Standing, _Mapping]] = ..., canary_standing: _Optional[_Union[Standing, _Mapping]] = ..., activity: _Optional[_Union[Activity, _Mapping]] = ..., new_labels: _Optional[_Mapping[str, int]] = ..., fields: _Optional[_Iterable[str]] = ..., level_separator: _Optional[str] = ..., branch_promised_error: _Optional[float] = ..., branch_standing: _Optional[_Union[Standing, _Mapping]] = ...) -> None: ...

class Activity(_message.Message):
    __slots__ = ("seconds", "texts", "accepted", "review", "rules")
    class AcceptedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class ReviewEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class RulesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    REVIEW_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    seconds: float
    texts: int
    accepted: _containers.ScalarMap[str, int]
    review: _containers.ScalarMap[str, int]
    rules: _containers.ScalarMap[str, int]
    def __init__(self, seconds: _Optional[float] = ..., texts: _Optional[int] = ..., accepted: _Optional[_Mapping[str, int]] = ..., review: _Optional[_Mapping[str, int]] = ..., rules: _Optional[_Mapping[str, int]] = ...) -> None: ...

class RuleAudits(_message.Message):
    __slots__ = ("rule_id", "audits", "checked", "wrong")
    RULE_ID_FIELD_NUMBER: _ClassVar[int]
    AUDITS_FIELD_NUMBER: _ClassVar[int]
    CHECKED_FIELD_NUMBER: _ClassVar[int]
    WRONG_FIELD_NUMBER: _ClassVar[int]
    rule_id: str
    audits: int
    checked: int
    wrong: int
    def __init__(self, rule_id: _Optional[str] = ..., audits: _Optional[int] = ..., checked: _Optional[int] = ..., wrong: _Optional[int] = ...) -> None: ...

class Standing(_message.Message):
    __slots__ = ("ledger", "audits", "checked", "wrong", "error", "error_low", "error_high", "breach", "raised_threshold", "wrong_texts", "too_few_checked", "unread", "reopened_at", "rules")
    LEDGER_FIELD_NUMBER: _ClassVar[int]
    AUDITS_FIELD_NUMBER: _ClassVar[int]
    CHECKED_FIELD_NUMBER: _ClassVar[int]
    WRONG_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    ERROR_LOW_FIELD_NUMBER: _ClassVar[int]
    ERROR_HIGH_FIELD_NUMBER: _ClassVar[int]
    BREACH_FIELD_NUMBER: _ClassVar[int]
    RAISED_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    WRONG_TEXTS_FIELD_NUMBER: _ClassVar[int]
    TOO_FEW_CHECKED_FIELD_NUMBER: _ClassVar[int]
    UNREAD_FIELD_NUMBER: _ClassVar[int]
    REOPENED_AT_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    ledger: str
    audits: int
    checked: int
    wrong: int
    error: float
    error_low: float
    error_high: float
    breach: str
    raised_threshold: float
    wrong_texts: int
    too_few_checked: bool
    unread: bool
    reopened_at: float
    rules: _containers.RepeatedCompositeFieldContainer[RuleAudits]
    def __init__(self, ledger: _Optional[str] = ..., audits: _Optional[int] = ..., checked: _Optional[int] = ..., wrong: _Optional[int] = ..., error: _Optional[float] = ..., error_low: _Optional[float] = ..., error_high: _Optional[float] = ..., breach: _Optional[str] = ..., raised_threshold: _Optional[float] = ..., wrong_texts: _Optional[int] = ..., too_few_checked: bool = ..., unread: bool = ..., reopened_at: _Optional[float] = ..., rules: _Optional[_Iterable[_Union[RuleAudits, _Mapping]]] = ...) -> None: ...

class LabelPromise(_message.Message):
    __slots__ = ("label", "threshold", "promised_error")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    PROMISED_ERROR_FIELD_NUMBER: _ClassVar[int]
    label: str
    threshold: float
    promised_error: float
    def __init__(self, label: _Optional[str] = ..., threshold: _Optional[float] = ..., promised_error: _Optional[float] = ...) -> None: ...

class FeedbackRequest(_message.Message):
    __slots__ = ("receipt", "labels", "draw")
    RECEIPT_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    DRAW_FIELD_NUMBER: _ClassVar[int]
    receipt: str
    labels: _containers.RepeatedScalarFieldContainer[str]
    draw: str
    def __init__(self, receipt: _Optional[str] = ..., labels: _Optional[_Iterable[str]] = ..., draw: _Optional[str] = ...) -> None: ...

class FeedbackResponse(_message.Message):
    __slots__ = ("right", "counted", "unknown_audit")
    RIGHT_FIELD_NUMBER: _ClassVar[int]
    COUNTED_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_AUDIT_FIELD_NUMBER: _ClassVar[int]
    right: bool
    counted: bool
    unknown_audit: bool
    def __init__(self, right: bool = ..., counted: bool = ..., unknown_audit: bool = ...) -> None: ...

class ReopenRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: str
    def __init__(self, model: _Optional[str] = ...) -> None: ...

class ReopenResponse(_message.Message):
    __slots__ = ("versions",)
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    versions: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, versions: _Optional[_Iterable[str]] = ...) -> None: ...
