"""Between the protocol's messages and the client's own types."""

import re
from collections.abc import Iterable, Mapping
from typing import TypedDict

import grpc

from glyphgate_client.errors import ClientError, error_for
from glyphgate_client.results import (
    Activity,
    Evidence,
    Explanation,
    GateStep,
    Head,
    Influence,
    LabelProbability,
    LabelPromise,
    Model,
    Prediction,
    ReviewReason,
    RuleAudits,
    Source,
    Standing,
    Window,
)
from glyphgate_client.v1 import classifier_pb2 as pb

MAX_MESSAGE_BYTES = 4 * 2**20
_MAX_CHARACTERS = 1_000_000  # fit in a message at 4 bytes each
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_CODES = {code.value[0]: code for code in grpc.StatusCode}
_SOURCES = {number: Source(name) for name, number in pb.Source.items()}
_STEPS = {number: GateStep(name) for name, number in pb.GateStep.items()}
_REASONS = {number: ReviewReason(name) for name, number in pb.ReviewReason.items()}

Answer = Prediction | ClientError


class Options(TypedDict):
    """The fields that every request to classify has."""

    model: str
    aggregation: str
    skip_expert: bool
    top_scores: int


def sendable(text: str) -> str:
    """The text, unless it would fail the whole message that held it. The server checks the rest."""
    if not isinstance(text, str):
        problem = f"a text must be a str, not {type(text).__name__}"
    elif len(text) > _MAX_CHARACTERS:
        problem = f"the text has {len(text):,} characters, too many for one message; split it"
    elif surrogate := _SURROGATE.search(text):
        problem = f"the text has a lone surrogate at offset {surrogate.start()}, so it is not UTF-8"
    else:
        return text
    raise error_for(grpc.StatusCode.INVALID_ARGUMENT, problem)


def answer(result: pb.Result | pb.StreamClassifyResponse) -> Answer:
    if result.HasField("prediction"):
        return prediction(result.prediction)
    error = result.error
    code = _CODES.get(error.code, grpc.StatusCode.UNKNOWN)
    return error_for(code, error.message, error.retry_after_ms)


def prediction(found: pb.Prediction) -> Prediction:
    return Prediction(
        label=found.label,
        scores=dict(sorted(found.scores.items())),
        reliability=found.reliability,
        attention_reliability=found.attention_reliability,
        source=_SOURCES.get(found.source, Source.UNSPECIFIED),
        needs_review=found.needs_review,
        model_label=found.model_label,
        rule_id=found.rule_id,
        evidence=[_evidence(span) for span in found.evidence],
        windows=[Window(span.start, span.end, span.label) for span in found.windows],
        model=found.model,
        model_version=found.model_version,
        rules_version=found.rules_version,
        confidence=found.confidence,
        labels=list(found.labels),
        review_reason=_REASONS.get(found.review_reason, ReviewReason.DOUBTFUL),
        escalated=found.escalated,
        receipt=found.receipt,
        audit=found.audit,
        ranking=[LabelProbability(one.label, one.probability) for one in found.ranking],
        branch=found.branch,
    )


def explanation(found: pb.ExplainResponse) -> Explanation:
    return Explanation(
        prediction=prediction(found.prediction),
        step=_STEPS.get(found.step, GateStep.UNSPECIFIED),
        gate=found.gate,
        threshold=found.threshold,
        matches=[_evidence(span) for span in found.matches],
        window=found.window,
        block=found.block,
        influences=[Influence(span.start, span.end, span.weight) for span in found.influences],
        offsets=list(found.offsets),
        heads=[Head(head.reliability, list(head.attention)) for head in found.heads],
        explained_label=found.explained_label,
        gate_score=found.gate_score,
    )


def models(response: pb.ListModelsResponse) -> list[Model]:
    return [
        Model(
            name=found.name,
            version=found.version,
            labels=list(found.labels),
            device=found.device,
            aggregation=found.aggregation,
            gate=found.gate,
            threshold=found.threshold,
            promise=found.promise,
            early_exit=found.early_exit,
            rule_count=found.rule_count,
            multi_label=found.multi_label,
            fields=list(found.fields),
            level_separator=found.level_separator,
            promised_error=_promised_error(found),
            label_promises=[
                LabelPromise(own.label, own.threshold, _promised_error(own))
                for own in found.label_promises
            ],
            expert=found.expert,
            canary_version=found.canary_version,
            canary_share=found.canary_share,
            shadow_version=found.shadow_version,
            standing=_standing(found.standing),
            canary_standing=_standing(found.canary_standing),
            activity=_activity(found.activity) if found.HasField("activity") else None,
            new_labels=_largest_first(found.new_labels),
            branch_promised_error=(
                found.branch_promised_error if found.HasField("branch_promised_error") else None
            ),
            branch_standing=_standing(found.branch_standing),
        )
        for found in response.models
    ]


def feedback_request(
    answer: Prediction | str, labels: Iterable[str] | str, draw: str
) -> pb.FeedbackRequest:
    receipt = answer if isinstance(answer, str) else answer.receipt
    names = [labels] if isinstance(labels, str) else labels
    return pb.FeedbackRequest(
        receipt=sendable(receipt), labels=map(sendable, names), draw=sendable(draw)
    )


def _standing(found: pb.Standing) -> Standing | None:
    values = {field.name: getattr(found, field.name) for field in found.DESCRIPTOR.fields}
    values["rules"] = [RuleAudits(r.rule_id, r.audits, r.checked, r.wrong) for r in found.rules]
    return Standing(**values) if found.ledger else None


def _activity(found: pb.Activity) -> Activity:
    counts = map(_largest_first, (found.accepted, found.review, found.rules))
    return Activity(found.seconds, found.texts, *counts)


def _largest_first(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))


def _promised_error(found: pb.Model | pb.LabelPromise) -> float | None:
    return found.promised_error if found.HasField("promised_error") else None


def _evidence(span: pb.Evidence) -> Evidence:
    return Evidence(span.start, span.end, span.text, span.label, span.weight, span.rule_id)
