"""`glyphgate.v1.ClassifierService`"""

import grpc

from glyphgate.classifier import INLINE_TEXTS, answered
from glyphgate.errors import GlyphgateError
from glyphgate.offload import compute
from glyphgate.server import messages
from glyphgate.server.calls import Calls, Context, deadline_of
from glyphgate.server.rpc import Handler, add_service, parse
from glyphgate.server.streaming import answer_stream
from glyphgate_client.v1 import classifier_pb2 as pb


def register(server: grpc.aio.Server, calls: Calls) -> str:
    service = _ClassifierService(calls)
    handlers: dict[str, Handler] = {
        "Classify": service.classify,
        "BatchClassify": service.batch_classify,
        "StreamClassify": service.stream_classify,
        "Explain": service.explain,
        "ListModels": service.list_models,
    }
    descriptor = pb.DESCRIPTOR.services_by_name["ClassifierService"]
    return add_service(server, descriptor, handlers, calls.metrics)


class _ClassifierService:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    async def classify(self, request: pb.ClassifyRequest, context: Context) -> pb.ClassifyResponse:
        [answer] = await self._calls.classify(
            [request.text], request.model, request.aggregation, context
        )
        response = pb.ClassifyResponse()
        messages.fill_prediction(response.prediction, answered(answer))
        return response

    async def batch_classify(
        self, request: pb.BatchClassifyRequest, context: Context
    ) -> pb.BatchClassifyResponse:
        answers = await self._calls.classify(
            request.texts, request.model, request.aggregation, context
        )
        return await compute(lambda: messages.batch_response(answers), len(answers) <= INLINE_TEXTS)

    async def stream_classify(self, _: None, context: Context) -> None:
        async def answer(raw: bytes) -> pb.StreamClassifyResponse:
            response = pb.StreamClassifyResponse()
            try:
                request = parse(pb.StreamClassifyRequest, raw)
                response.id = request.id
                [outcome] = await self._calls.classify(
                    [request.text], request.model, request.aggregation, context
                )
            except GlyphgateError as error:
                outcome = error
            messages.fill_outcome(response, outcome)
            return response

        await answer_stream(context, answer)

    async def explain(self, request: pb.ExplainRequest, context: Context) -> pb.ExplainResponse:
        classifier = self._calls.models.find(request.model).classifier
        return messages.explain_response(
            await classifier.explain_async(request.text, request.aggregation, deadline_of(context))
        )

    async def list_models(self, _: pb.ListModelsRequest, __: Context) -> pb.ListModelsResponse:
        return pb.ListModelsResponse(
            models=[messages.describe_model(model) for model in self._calls.models.classifiers]
        )
