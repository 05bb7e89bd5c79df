"""gRPC's standard services: health and reflection."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from glyphgate.batching.replies import Cancel, Reply
from glyphgate.errors import UnknownModel
from glyphgate.server.calls import Deadline

HEALTH = health_pb2.DESCRIPTOR.services_by_name["Health"]
REFLECTION = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]
_Health = health_pb2.HealthCheckResponse


class HealthService:
    """The server as a whole, under the empty name, and each of its services have one status."""

    def __init__(self, services: Sequence[str]) -> None:
        self._names, self._status = {"", *services}, _Health(status=_Health.NOT_SERVING)
        self._watchers: set[Reply] = set()

    def publish(self, is_serving: bool) -> None:
        self._status = _Health(status=_Health.SERVING if is_serving else _Health.NOT_SERVING)
        for send in [*self._watchers]:
            send(self._status)

    async def Check(self, request: Any, _: Deadline) -> Any:
        if request.service not in self._names:
            raise UnknownModel("no such service")
        return self._status

    def Watch(self, request: Any, _: Deadline, send: Reply) -> Cancel:
        if request.service in self._names:
            self._watchers.add(send)
            send(self._status)
        else:
            send(_Health(status=_Health.SERVICE_UNKNOWN))
        return partial(self._watchers.discard, send)


class ReflectionService:
    def __init__(self, services: Sequence[str]) -> None:
        self._servicer = reflection.ReflectionServicer(services)

    async def ServerReflectionInfo(self, request: Any, _: Deadline) -> Any:
        [response] = self._servicer.ServerReflectionInfo([request], None)
        return response
