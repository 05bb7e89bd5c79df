"""From the classifier's results to `glyphgate.v1` messages."""

from collections.abc import Sequence
from dataclasses import asdict

import grpc

from glyphgate.classifier import Answer, Classifier
from glyphgate.errors import GlyphgateError
from glyphgate.prediction import Evidence, Explanation, Prediction, Source
from glyphgate.server.rpc import retry_after_ms
from glyphgate_client.v1 import classifier_pb2 as pb

_SOURCES = {source: pb.Source.Value(source.value) for source in Source}


def fill_prediction(message: pb.Prediction, prediction: Prediction) -> None:
    """In place: a message that is built apart is copied once for each level that holds it."""
    message.label = prediction.label
    scores = message.scores
    for label, score in prediction.scores.items():
        scores[label] = score
    message.reliability = prediction.reliability
    message.attention_reliability = prediction.attention_reliability
    message.source = _SOURCES[prediction.source]  # type: ignore[assignment]
    message.needs_review = prediction.needs_review
    message.model_label = prediction.model_label
    message.rule_id = prediction.rule_id
    if prediction.evidence:
        message.evidence.extend(_evidence(prediction.evidence))
    for window in prediction.windows:
        message.windows.add(start=window.start, end=window.end, label=window.label)
    message.model = prediction.model
    message.model_version = prediction.model_version


def fill_outcome(message: pb.Result | pb.StreamClassifyResponse, answer: Answer) -> None:
    if isinstance(answer, GlyphgateError):
        message.error.code = grpc.StatusCode[answer.status].value[0]
        message.error.message = str(answer)
        message.error.retry_after_ms = retry_after_ms(answer)
    else:
        fill_prediction(message.prediction, answer)


def batch_response(answers: Sequence[Answer]) -> pb.BatchClassifyResponse:
    response = pb.BatchClassifyResponse()
    for answer in answers:
        fill_outcome(response.results.add(), answer)
    return response


def explain_response(explanation: Explanation) -> pb.ExplainResponse:
    response = pb.ExplainResponse(
        step=explanation.step.value,
        gate=explanation.gate,
        threshold=explanation.threshold,
        matches=_evidence(explanation.matches),
        window=explanation.window,
        block=explanation.block,
        influences=[asdict(influence) for influence in explanation.influences],
        offsets=explanation.offsets,
        heads=[
            pb.Head(reliability=h.reliability, attention=h.attention) for h in explanation.heads
        ],
    )
    fill_prediction(response.prediction, explanation.prediction)
    return response


def describe_model(classifier: Classifier) -> pb.Model:
    manifest, engine = classifier.bundle.manifest, classifier.engine
    return pb.Model(
        name=classifier.name,
        version=classifier.bundle.version,
        labels=classifier.labels,
        device=engine.device.kind,
        aggregation=manifest.windows.aggregation,
        gate=engine.settings.gate,
        threshold=classifier.gate.threshold,
        promise=manifest.gate.promise if engine.settings.gate == "calibrated" else "",
        early_exit=len(classifier.backend.stages) > 1,
        rule_count=len(classifier.rules),
    )


def _evidence(spans: Sequence[Evidence]) -> list[pb.Evidence]:
    return [
        pb.Evidence(
            start=s.start, end=s.end, text=s.text, label=s.label, weight=s.weight, rule_id=s.rule_id
        )
        for s in spans
    ]
