"""`inference.GRPCInferenceService`: the gRPC form of the Open Inference Protocol."""

import math
from collections.abc import Mapping
from typing import Any

from glyphgate.errors import InvalidInput
from glyphgate.server import kserve
from glyphgate.server.calls import Calls, Handler
from glyphgate.server.grpc.inference import open_inference_pb2 as pb

DESCRIPTOR = pb.DESCRIPTOR.services_by_name["GRPCInferenceService"]
_CONTENTS = {"BYTES": "bytes_contents", "FP32": "fp32_contents", "BOOL": "bool_contents"}


def handlers(calls: Calls) -> dict[str, Handler]:
    async def server_live(*_: object) -> pb.ServerLiveResponse:
        return pb.ServerLiveResponse(live=calls.live)

    async def server_ready(*_: object) -> pb.ServerReadyResponse:
        return pb.ServerReadyResponse(ready=calls.ready)

    async def server_metadata(*_: object) -> pb.ServerMetadataResponse:
        return pb.ServerMetadataResponse(**kserve.SERVER_METADATA, extensions=kserve.EXTENSIONS)

    async def model_ready(request: pb.ModelReadyRequest, _: object) -> pb.ModelReadyResponse:
        is_loaded = kserve.is_loaded(calls, request.name, request.version)
        return pb.ModelReadyResponse(ready=is_loaded and calls.ready)

    async def metadata(request: pb.ModelMetadataRequest, _: object) -> pb.ModelMetadataResponse:
        fields = kserve.model_metadata(calls, request.name, request.version)
        return pb.ModelMetadataResponse(**fields)

    return {
        "ServerLive": server_live,
        "ServerReady": server_ready,
        "ServerMetadata": server_metadata,
        "ModelReady": model_ready,
        "ModelMetadata": metadata,
        "ModelInfer": lambda request, deadline: _infer(calls, request, deadline),
    }


async def _infer(
    calls: Calls, request: pb.ModelInferRequest, deadline: float | None
) -> pb.ModelInferResponse:
    """The outputs are raw if the input is."""
    served = kserve.find(calls, request.model_name, request.model_version)
    kserve.check_inputs([tensor.datatype for tensor in request.inputs])
    [tensor], raw = request.inputs, request.raw_input_contents
    shape, elements = list(tensor.shape), tensor.contents.bytes_contents
    if len(raw) + bool(elements) > 1:
        raise InvalidInput("send the texts once: in contents, or in one raw_input_contents")
    texts = kserve.read_texts(shape, kserve.unpack(raw[0]) if raw else elements)
    wanted = {output.name: _values(output.parameters) for output in request.outputs}
    parameters = _values(request.parameters)
    fields = await kserve.infer(calls, served, texts, shape, parameters, wanted, deadline)
    packed = []
    for output in fields["outputs"]:
        datatype, data = output["datatype"], output.pop("data")
        if raw:
            packed.append(kserve.pack(datatype, data))
        else:
            data = map(str.encode, data) if datatype == "BYTES" else data
            output["contents"] = {_CONTENTS[datatype]: data}
    return pb.ModelInferResponse(**fields, id=request.id, raw_output_contents=packed)


def _values(parameters: Mapping[str, pb.InferParameter]) -> dict[str, Any]:
    """A value of a type that our messages lack, such as Triton's double, gives NaN."""
    return {
        name: next((value for _, value in parameter.ListFields()), math.nan)
        for name, parameter in parameters.items()
    }
