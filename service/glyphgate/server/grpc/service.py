"""`glyphgate.v1.ClassifierService`"""

from collections.abc import Sequence
from functools import lru_cache

from glyphgate.batching.group import Options
from glyphgate.errors import GlyphgateError
from glyphgate.pipeline.model import answered
from glyphgate.server.calls import Calls, Context, Handler
from glyphgate.server.feedback import read_feedback
from glyphgate.server.grpc import messages, wire
from glyphgate.server.grpc.rpc import parse
from glyphgate.server.grpc.streaming import answer_stream
from glyphgate_client.v1 import classifier_pb2 as pb

DESCRIPTOR = pb.DESCRIPTOR.services_by_name["ClassifierService"]
_Request = pb.ClassifyRequest | pb.BatchClassifyRequest | pb.StreamClassifyRequest
_UNARY_FIELD = pb.ClassifyResponse.PREDICTION_FIELD_NUMBER
_RESULTS_FIELD = pb.BatchClassifyResponse.RESULTS_FIELD_NUMBER


def handlers(calls: Calls) -> dict[str, Handler]:
    service = _ClassifierService(calls)
    return {
        "Classify": service.classify,
        "BatchClassify": service.batch_classify,
        "StreamClassify": service.stream_classify,
        "Explain": service.explain,
        "ListModels": service.list_models,
        "Feedback": service.feedback,
    }


class _ClassifierService:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    async def classify(self, request: pb.ClassifyRequest, deadline: float | None) -> bytes:
        [answer] = await self._answers([request.text], request, deadline)
        return wire.field(_UNARY_FIELD, answered(answer))

    async def batch_classify(
        self, request: pb.BatchClassifyRequest, deadline: float | None
    ) -> bytes:
        answers = await self._answers(request.texts[:], request, deadline)
        return b"".join(
            [
                _result_head(len(answer)) + answer
                if isinstance(answer, bytes)
                else _failed_result(answer)
                for answer in answers
            ]
        )

    async def stream_classify(self, context: Context, deadline: float | None) -> None:
        async def answer(raw: bytes) -> bytes:
            response = pb.StreamClassifyResponse()
            try:
                request = parse(pb.StreamClassifyRequest, raw)
                response.id = request.id
                [outcome] = await self._answers([request.text], request, deadline)
            except GlyphgateError as error:
                outcome = error
            return response.SerializeToString() + _stream_outcome(outcome)

        await answer_stream(context, answer)

    async def explain(
        self, request: pb.ExplainRequest, deadline: float | None
    ) -> pb.ExplainResponse:
        pipeline = self._calls.models.find(request.model).pipeline_for(
            request.text, request.aggregation
        )
        options = Options(request.aggregation, deadline, skip_expert=request.skip_expert)
        return messages.explain_response(await pipeline.explain(request.text, options))

    async def list_models(self, *_: object) -> pb.ListModelsResponse:
        models = self._calls.models
        described = [messages.describe_model(one, models.standings) for one in models.served]
        return pb.ListModelsResponse(models=described)

    async def feedback(self, request: pb.FeedbackRequest, _: object) -> pb.FeedbackResponse:
        labels = list(dict.fromkeys(request.labels))
        report = read_feedback(self._calls.models, request.receipt, labels, request.draw)
        counted, is_unknown = await self._calls.auditor.take(report)
        if self._calls.journal:  # a repeat too, since it may correct a reviewer's slip
            self._calls.journal.feedback(report.model, report.receipt, labels)
        response = pb.FeedbackResponse(right=report.right, counted=counted)
        if is_unknown:
            response.unknown_audit = True
        return response

    async def _answers(
        self, texts: Sequence[str], request: _Request, deadline: float | None
    ) -> list[bytes | GlyphgateError]:
        model, options = (
            self._calls.models.find(request.model),
            Options(request.aggregation, deadline, None, request.skip_expert),
        )
        return await self._calls.classify(texts, model, wire.renderer(request.top_scores), options)


@lru_cache(4096)
def _result_head(length: int) -> bytes:
    """What stands before a prediction of this length in a batch's response."""
    inner = wire.header(pb.Result.PREDICTION_FIELD_NUMBER, length)
    return wire.header(_RESULTS_FIELD, len(inner) + length) + inner


def _failed_result(error: GlyphgateError) -> bytes:
    result = pb.Result(error=messages.error_message(error))
    return wire.field(_RESULTS_FIELD, result.SerializeToString())


def _stream_outcome(answer: bytes | GlyphgateError) -> bytes:
    if isinstance(answer, bytes):
        return wire.field(pb.StreamClassifyResponse.PREDICTION_FIELD_NUMBER, answer)
    return pb.StreamClassifyResponse(error=messages.error_message(answer)).SerializeToString()
