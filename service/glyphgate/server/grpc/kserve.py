"""`inference.GRPCInferenceService`: the gRPC form of the Open Inference Protocol."""

import math
from collections.abc import Mapping
from typing import Any

from google.protobuf.message import Message

from glyphgate.errors import InvalidInput
from glyphgate.server import kserve
from glyphgate.server.calls import Calls, Deadline
from glyphgate.server.grpc.inference import open_inference_pb2 as pb

DESCRIPTOR = pb.DESCRIPTOR.services_by_name["GRPCInferenceService"]
_CONTENTS = {"BYTES": "bytes_contents", "FP32": "fp32_contents", "BOOL": "bool_contents"}


class InferenceService:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    async def ServerLive(self, *_: object) -> pb.ServerLiveResponse:
        return pb.ServerLiveResponse(live=self._calls.live)

    async def ServerReady(self, *_: object) -> pb.ServerReadyResponse:
        return pb.ServerReadyResponse(ready=self._calls.ready)

    async def ServerMetadata(self, *_: object) -> pb.ServerMetadataResponse:
        return pb.ServerMetadataResponse(**kserve.SERVER_METADATA, extensions=kserve.EXTENSIONS)

    async def ModelReady(self, request: pb.ModelReadyRequest, _: object) -> pb.ModelReadyResponse:
        is_loaded = kserve.is_loaded(self._calls, request.name, request.version)
        return pb.ModelReadyResponse(ready=is_loaded and self._calls.ready)

    async def ModelMetadata(self, request: pb.ModelMetadataRequest, _: object) -> Message:
        fields = kserve.model_metadata(self._calls, request.name, request.version)
        return pb.ModelMetadataResponse(**fields)

    async def ModelInfer(self, request: pb.ModelInferRequest, deadline: Deadline) -> Message:
        """The outputs are raw if the input is."""
        served = kserve.find(self._calls, request.model_name, request.model_version)
        kserve.check_inputs([tensor.datatype for tensor in request.inputs])
        [tensor], raw = request.inputs, request.raw_input_contents
        shape, elements = list(tensor.shape), tensor.contents.bytes_contents
        if len(raw) + bool(elements) > 1:
            raise InvalidInput("send the texts once: in contents, or in one raw_input_contents")
        texts = kserve.read_texts(shape, kserve.unpack(raw[0]) if raw else elements)
        wanted = {output.name: _values(output.parameters) for output in request.outputs}
        parameters = _values(request.parameters)
        fields = await kserve.infer(self._calls, served, texts, shape, parameters, wanted, deadline)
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
