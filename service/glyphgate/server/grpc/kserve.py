"""`inference.GRPCInferenceService`: the Open Inference Protocol, which Triton and KServe speak."""

from typing import Any

from glyphgate import __version__
from glyphgate.errors import GlyphgateError, InvalidInput, UnknownModel
from glyphgate.pipeline.model import answered
from glyphgate.pipeline.pipeline import Options, Pipeline
from glyphgate.server.calls import Calls, Handler
from glyphgate.server.grpc import tensors
from glyphgate.server.grpc.inference import open_inference_pb2 as pb
from glyphgate.server.models.registry import ServedModel

DESCRIPTOR = pb.DESCRIPTOR.services_by_name["GRPCInferenceService"]


def handlers(calls: Calls) -> dict[str, Handler]:
    service = _InferenceService(calls)
    return {
        "ServerLive": service.server_live,
        "ServerReady": service.server_ready,
        "ServerMetadata": service.server_metadata,
        "ModelReady": service.model_ready,
        "ModelMetadata": service.model_metadata,
        "ModelInfer": service.model_infer,
    }


class _InferenceService:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    async def server_live(self, *_: object) -> pb.ServerLiveResponse:
        return pb.ServerLiveResponse(live=self._calls.live)

    async def server_ready(self, *_: object) -> pb.ServerReadyResponse:
        return pb.ServerReadyResponse(ready=self._calls.ready)

    async def server_metadata(self, *_: object) -> pb.ServerMetadataResponse:
        return pb.ServerMetadataResponse(name="glyphgate", version=__version__)

    async def model_ready(self, request: pb.ModelReadyRequest, _: object) -> pb.ModelReadyResponse:
        try:
            self._find(request.name, request.version)
        except UnknownModel:
            return pb.ModelReadyResponse(ready=False)
        return pb.ModelReadyResponse(ready=self._calls.ready)

    async def model_metadata(
        self, request: pb.ModelMetadataRequest, _: object
    ) -> pb.ModelMetadataResponse:
        model = self._find(request.name, request.version).model
        versions = [
            one.model.bundle.version for one in self._calls.models.find(request.name).answering
        ]
        metadata = pb.ModelMetadataResponse(
            name=model.name, versions=versions, platform="glyphgate"
        )
        tensors.describe(metadata, model.labels)
        return metadata

    async def model_infer(
        self, request: pb.ModelInferRequest, deadline: float | None
    ) -> pb.ModelInferResponse:
        served = self._find(request.model_name, request.model_version)
        model, texts, outputs = (
            served.model,
            tensors.read_texts(request),
            tensors.wanted_outputs(request),
        )
        aggregation, skip_expert = (
            _parameter(request, "aggregation", "string"),
            _parameter(request, "skip_expert", "bool"),
        )
        found = await self._calls.classify(
            texts, served, tensors.rows, Options(aggregation, deadline, None, skip_expert)
        )
        rows = list(map(_checked, range(len(found)), found))
        columns, versions = tensors.columns(rows, model.labels), {row.model.version for row in rows}
        version = versions.pop() if len(versions) == 1 else model.bundle.version
        response = pb.ModelInferResponse(
            model_name=model.name, model_version=version, id=request.id
        )
        for name in outputs:
            tensors.add_output(response, request, name, columns[name], model.labels)
        return response

    def _find(self, name: str, version: str) -> ServedModel | Pipeline:
        served = self._calls.models.find(name)
        if not version:
            return served
        for pipeline in served.answering:
            if pipeline.model.bundle.version == version:
                return pipeline
        model = served.model
        raise UnknownModel(f"no such version; {model.name} is loaded at {model.bundle.version}")


def _parameter(request: pb.ModelInferRequest, name: str, kind: str) -> Any:
    parameter = request.parameters.get(name)
    if parameter is not None and parameter.WhichOneof("parameter_choice") != f"{kind}_param":
        raise InvalidInput(f"the parameter {name} must be a {kind}")
    return getattr(pb.InferParameter() if parameter is None else parameter, f"{kind}_param")


def _checked(position: int, answer: tensors.Row | GlyphgateError) -> tensors.Row:
    """The protocol has no error for one element, so a text that fails ends the call."""
    if isinstance(answer, InvalidInput):
        raise InvalidInput(f"text {position}: {answer}")
    return answered(answer)
