"""`glyphgate.v1.ClassifierService`"""

import asyncio
from contextlib import suppress
from functools import lru_cache, partial

from glyphgate.batching.group import Options
from glyphgate.batching.replies import Cancel, Reply
from glyphgate.errors import GlyphgateError
from glyphgate.review.records import LONGEST_ID, TextWithId
from glyphgate.server.access import check_may_judge
from glyphgate.server.calls import Calls, Deadline
from glyphgate.server.feedback import read_feedback
from glyphgate.server.grpc import messages, wire
from glyphgate_client.v1 import classifier_pb2 as pb

DESCRIPTOR = pb.DESCRIPTOR.services_by_name["ClassifierService"]
_UNARY_FIELD = pb.ClassifyResponse.PREDICTION_FIELD_NUMBER
_STREAM_FIELD = pb.StreamClassifyResponse.PREDICTION_FIELD_NUMBER
_ID_FIELD = pb.StreamClassifyResponse.ID_FIELD_NUMBER
_RESULTS_FIELD = pb.BatchClassifyResponse.RESULTS_FIELD_NUMBER


class ClassifierService:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    def Classify(self, request: pb.ClassifyRequest, deadline: Deadline, reply: Reply) -> Cancel:
        text = request.text
        if request.id:
            [text] = self._calls.with_ids([text], [request.id])
        return self._calls.submit(request, text, wire.predictions, deadline, partial(_unary, reply))

    async def BatchClassify(self, request: pb.BatchClassifyRequest, deadline: Deadline) -> bytes:
        texts = self._calls.with_ids(request.texts[:], request.ids)
        answers = await self._calls.answer(request, texts, wire.predictions, deadline)
        results = [
            _result_head(len(one)) + one if isinstance(one, bytes) else _failed_result(one)
            for one in answers
        ]
        return b"".join(results)

    def StreamClassify(
        self, request: pb.StreamClassifyRequest, deadline: Deadline, reply: Reply
    ) -> Cancel:
        """For one message."""
        own, text = partial(_streamed, reply, request.id), request.text
        if self._calls.journal:  # this id may be of any length
            text = TextWithId.of(text, request.id[:LONGEST_ID])
        try:
            return self._calls.submit(request, text, wire.predictions, deadline, own)
        except GlyphgateError as error:
            return asyncio.get_running_loop().call_soon(own, error).cancel

    async def Explain(self, request: pb.ExplainRequest, deadline: Deadline) -> pb.ExplainResponse:
        model = self._calls.models.find(request.model)
        pipeline = model.pipeline_for(request.text, request.aggregation)
        options = Options(request.aggregation, deadline, skip_expert=request.skip_expert)
        return messages.explain_response(await pipeline.explain(request.text, options))

    async def ListModels(self, *_: object) -> pb.ListModelsResponse:
        models, day = self._calls.models, None
        with suppress(asyncio.TimeoutError):  # a worker answers even while its engine is stuck
            day = await asyncio.wait_for(self._calls.auditor.activity(), 1)
        described = [messages.describe_model(one, models.standings, day) for one in models.served]
        return pb.ListModelsResponse(models=described)

    async def Feedback(self, request: pb.FeedbackRequest, _: object) -> pb.FeedbackResponse:
        check_may_judge(self._calls.settings)
        labels = list(dict.fromkeys(request.labels))
        feedback = read_feedback(self._calls.models, request.receipt, labels, request.draw)
        counted, unknown = await self._calls.auditor.add_feedback(feedback)
        if self._calls.journal:  # a repeat too, since it may correct a reviewer's slip
            self._calls.journal.feedback(feedback.model, feedback.receipt, labels)
        response = pb.FeedbackResponse(right=feedback.right, counted=counted)
        if unknown:  # the field is optional, and absent otherwise
            response.unknown_audit = True
        return response

    async def Reopen(self, request: pb.ReopenRequest, _: object) -> pb.ReopenResponse:
        check_may_judge(self._calls.settings)
        name = self._calls.models.find(request.model).model.name
        return pb.ReopenResponse(versions=await self._calls.auditor.reopen(name))


def refused_message(error: GlyphgateError, id: str = "") -> pb.StreamClassifyResponse:
    return pb.StreamClassifyResponse(id=id, error=messages.error_message(error))


def _unary(reply: Reply, results: list[bytes | GlyphgateError] | Exception) -> None:
    result = results[0] if isinstance(results, list) else results
    reply(wire.field(_UNARY_FIELD, result) if isinstance(result, bytes) else result)


def _streamed(reply: Reply, id: str, results: list[bytes | GlyphgateError] | Exception) -> None:
    result = results[0] if isinstance(results, list) else results
    if isinstance(result, bytes):
        reply(wire.field(_ID_FIELD, id.encode()) + wire.field(_STREAM_FIELD, result))
    else:
        reply(refused_message(result, id) if isinstance(result, GlyphgateError) else result)


@lru_cache(4096)
def _result_head(length: int) -> bytes:
    """What stands before a prediction of this length in a batch's response."""
    inner = wire.header(pb.Result.PREDICTION_FIELD_NUMBER, length)
    return wire.header(_RESULTS_FIELD, len(inner) + length) + inner


def _failed_result(error: GlyphgateError) -> bytes:
    result = pb.Result(error=messages.error_message(error))
    return wire.field(_RESULTS_FIELD, result.SerializeToString())
