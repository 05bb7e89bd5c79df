"""`/v2/…`: the REST form of the Open Inference Protocol, with Triton's binary tensors."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from glyphgate.errors import InvalidInput, Unavailable, UnknownModel
from glyphgate.server.calls import Calls, Handler
from glyphgate.server.grpc import kserve, tensors
from glyphgate.server.grpc.inference import open_inference_pb2 as pb
from glyphgate.server.http.route import Call, Reply, Route, as_json, json_object
from glyphgate.settings import MAX_TEXTS

_JSON_LENGTH = "Inference-Header-Content-Length"
_OBJECT = {"type": "object", "description": "As in the Open Inference Protocol."}


def routes(calls: Calls) -> list[Route]:
    handlers = kserve.handlers(calls)

    def route(verb: str, path: str, method: str, handle: Any, summary: str) -> Route:
        schemas = _OBJECT if verb == "POST" else None, _OBJECT
        own, is_probe = partial(handle, handlers[method]), path.startswith("/v2/health")
        return Route(
            verb,
            path,
            kserve.DESCRIPTOR.full_name,
            method,
            own,
            summary,
            schemas,
            is_probe=is_probe,
        )

    found = [
        route("GET", "/v2", "ServerMetadata", _server, "The server's name and version"),
        route(
            "GET",
            "/v2/health/live",
            "ServerLive",
            partial(_health, "live"),
            "Whether the server is live",
        ),
        route(
            "GET",
            "/v2/health/ready",
            "ServerReady",
            partial(_health, "ready"),
            "Whether the server is ready",
        ),
    ]
    for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        found += [
            route("GET", model, "ModelMetadata", _metadata, "A model's inputs and outputs"),
            route(
                "GET",
                f"{model}/ready",
                "ModelReady",
                partial(_ready, calls),
                "Whether a model is ready",
            ),
            route(
                "POST",
                f"{model}/infer",
                "ModelInfer",
                _infer,
                "Classify the texts of a BYTES tensor",
            ),
        ]
    return found


async def _server(handler: Handler, _: Call) -> Reply:
    found = await handler(None, None)
    return Reply(
        as_json(
            {"name": found.name, "version": found.version, "extensions": ["binary_tensor_data"]}
        )
    )


async def _health(state: str, handler: Handler, _: Call) -> Reply:
    is_good = getattr(await handler(None, None), state)
    return Reply(as_json({state: is_good}), 200 if is_good else 503)


async def _ready(calls: Calls, handler: Handler, call: Call) -> Reply:
    if (await handler(pb.ModelReadyRequest(**call.path), None)).ready:
        return Reply(as_json({"name": call.path["name"], "ready": True}))
    raise (
        UnknownModel("no such model or version")
        if calls.ready
        else Unavailable("the server is not ready")
    )


async def _metadata(handler: Handler, call: Call) -> Reply:
    found = await handler(pb.ModelMetadataRequest(**call.path), None)
    fields = {"name": found.name, "versions": list(found.versions), "platform": found.platform}
    described = {side: list(map(_describe, getattr(found, side))) for side in ("inputs", "outputs")}
    return Reply(as_json(fields | described))


async def _infer(handler: Handler, call: Call) -> Reply:
    try:
        end = int(call.headers.get(_JSON_LENGTH, len(call.body)))
        fields = json_object(call.body[:end])
        request = _request(fields, call.body[end:])
        usual = bool(fields.get("parameters", {}).get("binary_data_output"))
        binary = {
            one["name"]: one.get("parameters", {}).get("binary_data", usual)
            for one in fields.get("outputs") or ()
        }
    except (
        AttributeError,
        LookupError,
        OverflowError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise InvalidInput(
            f"the body is no inference request ({type(error).__name__}); send "
            '{"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1], "data": ["…"]}]}'
        ) from None
    request.model_name, request.model_version = call.path["name"], call.path.get("version", "")
    response = await handler(request, None)
    outputs, tail = [], b""
    for output in response.outputs:
        values = getattr(output.contents, tensors.FIELDS[output.datatype])[:]
        if binary.get(output.name, usual):
            packed = tensors.pack(output.datatype, values)
            outputs.append(_describe(output) | {"parameters": {"binary_data_size": len(packed)}})
            tail += packed
        else:
            data = [value.decode() for value in values] if output.datatype == "BYTES" else values
            outputs.append(_describe(output) | {"data": data})
    names = {"model_name": response.model_name, "model_version": response.model_version}
    head = as_json(names | ({"id": response.id} if response.id else {}) | {"outputs": outputs})
    if not any("parameters" in output for output in outputs):
        return Reply(head)
    return Reply(
        head + tail, headers={_JSON_LENGTH: str(len(head))}, content_type="application/octet-stream"
    )


def _request(fields: dict[str, Any], tail: bytes) -> pb.ModelInferRequest:
    request = pb.ModelInferRequest(id=fields.get("id"))
    for name, value in fields.get("parameters", {}).items():
        if isinstance(value, bool):
            request.parameters[name].bool_param = value
        elif isinstance(value, str):
            request.parameters[name].string_param = value
        else:
            request.parameters[name].SetInParent()
    for one in fields["inputs"][:2]:  # a second is refused, so there is no need to read on
        tensor = request.inputs.add(name=one["name"], datatype=one["datatype"], shape=one["shape"])
        if tensor.datatype == "BYTES":
            size = one.get("parameters", {}).get("binary_data_size")
            texts = _flat(one["data"]) if size is None else tensors.unpack(tail[:size])
            tensor.contents.bytes_contents.extend(islice(texts, MAX_TEXTS + 1))
    for one in fields.get("outputs") or ():
        request.outputs.add(name=one["name"])
    return request


def _flat(data: Any) -> Iterator[bytes]:
    if isinstance(data, list):
        for part in data:
            yield from _flat(part)
    else:
        yield data.encode()


def _describe(tensor: Any) -> dict[str, Any]:
    return {"name": tensor.name, "datatype": tensor.datatype, "shape": list(tensor.shape)}
