"""`/v2/…`: the REST form of the Open Inference Protocol, with Triton's binary tensors."""

from collections.abc import Iterator
from operator import index
from typing import Any

from aiohttp import web

from glyphgate.errors import InvalidInput, Unavailable, UnknownModel
from glyphgate.server import kserve
from glyphgate.server.calls import Calls
from glyphgate.server.http.route import Request, Route, as_json, json_object, reply

_JSON_LENGTH = "Inference-Header-Content-Length"
_OBJECT = {"type": "object", "description": "As in the Open Inference Protocol."}


def routes() -> Iterator[Route]:
    table: list[tuple[str, str, str, Any, str]] = [
        ("GET", "/v2", "ServerMetadata", _server, "The server's name and version"),
        ("GET", "/v2/health/live", "ServerLive", _live, "Whether the server is live"),
        ("GET", "/v2/health/ready", "ServerReady", _ready, "Whether the server is ready"),
    ]
    for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        table += [
            ("GET", model, "ModelMetadata", _metadata, "A model's inputs and outputs"),
            ("GET", f"{model}/ready", "ModelReady", _model_ready, "Whether a model is ready"),
            ("POST", f"{model}/infer", "ModelInfer", _infer, "Classify a BYTES tensor of texts"),
        ]
    for verb, path, method, handle, summary in table:
        yield Route(verb, path, kserve.SERVICE, method, handle, summary, (_OBJECT, _OBJECT))


async def _server(*_: object) -> web.Response:
    extensions = ["binary_tensor_data", *kserve.EXTENSIONS]
    return reply({**kserve.SERVER_METADATA, "extensions": extensions})


async def _live(calls: Calls, _: Request) -> web.Response:
    return reply({"live": calls.live}, 200 if calls.live else 503)


async def _ready(calls: Calls, _: Request) -> web.Response:
    return reply({"ready": calls.ready}, 200 if calls.ready else 503)


async def _model_ready(calls: Calls, request: Request) -> web.Response:
    if not calls.ready:
        raise Unavailable("the server is not ready")
    if not kserve.is_loaded(calls, **request.path):
        raise UnknownModel("no such model or version")
    return reply({"name": request.path["name"], "ready": True})


async def _metadata(calls: Calls, request: Request) -> web.Response:
    return reply(kserve.model_metadata(calls, **request.path))


async def _infer(calls: Calls, request: Request) -> web.Response:
    served = kserve.find(calls, **request.path)
    try:
        end = int(request.headers.get(_JSON_LENGTH, len(request.body)))
        fields = json_object(request.body[:end])
        kserve.check_inputs([tensor["datatype"] for tensor in fields["inputs"]])
        [tensor], parameters = fields["inputs"], _parameters(fields)
        shape, size = list(map(index, tensor["shape"])), _parameters(tensor).get("binary_data_size")
        raw = request.body[end:][:size]
        texts = kserve.read_texts(
            shape, _flat(tensor["data"]) if size is None else kserve.unpack(raw)
        )
        wanted = {output["name"]: _parameters(output) for output in fields.get("outputs") or ()}
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InvalidInput(
            f"the body is no inference request ({type(error).__name__}); send "
            '{"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1], "data": ["…"]}]}'
        ) from None
    if not isinstance(request_id := fields.get("id") or "", str):
        raise InvalidInput("the request's id must be a string")
    response, packed = await kserve.infer(calls, served, texts, shape, parameters, wanted), []
    for output in response["outputs"]:
        if wanted.get(output["name"], {}).get("binary_data", parameters.get("binary_data_output")):
            packed.append(kserve.pack(output["datatype"], output.pop("data")))
            output["parameters"] = {"binary_data_size": len(packed[-1])}
    head = as_json(response | ({"id": request_id} if request_id else {}))
    if not packed:
        return reply(head)
    headers = {_JSON_LENGTH: str(len(head)), "Content-Type": "application/octet-stream"}
    return web.Response(body=b"".join([head, *packed]), headers=headers)


def _parameters(fields: dict[str, Any]) -> dict[str, Any]:
    """KServe's own client sends null where there are none."""
    return {**(fields.get("parameters") or {})}


def _flat(data: Any) -> Iterator[bytes]:
    if isinstance(data, list):
        for part in data:
            yield from _flat(part)
    else:
        yield data.encode()
