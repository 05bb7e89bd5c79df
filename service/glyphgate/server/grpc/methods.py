"""The table of methods, and the way of each new call to its method."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakSet

from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor

from glyphgate.batching.replies import Cancel, Reply, reply_with
from glyphgate.server.calls import Calls, Deadline
from glyphgate.server.grpc import kserve, service, standard
from glyphgate.server.grpc.receiving import Receiver
from glyphgate.server.grpc.rpc import Method, Rpc
from glyphgate.server.grpc.streaming import Stream
from glyphgate.server.grpc.transport import Call

_BATCH_METHODS = ("BatchClassify", "ModelInfer")


class Methods:
    """A service has a coroutine for each method, which takes a request and its deadline and returns
    the response or its bytes. A method that cannot afford a task is a `Handler` instead."""

    def __init__(self, calls: Calls) -> None:
        self._calls, self._needs_key = calls, bool(calls.settings.api_keys_file)
        self._table: dict[bytes, Method] = {}
        self._with_keys: WeakSet[Rpc] = WeakSet()
        ours = {
            service.DESCRIPTOR: service.ClassifierService(calls),
            kserve.DESCRIPTOR: kserve.InferenceService(calls),
        }
        self.health = standard.HealthService([one.full_name for one in ours])
        listed = [one.full_name for one in (*ours, standard.HEALTH, standard.REFLECTION)]
        usual = {
            standard.HEALTH: self.health,
            standard.REFLECTION: standard.ReflectionService(listed),
        }
        for descriptor, servicer in (ours | usual).items():
            for method in descriptor.methods:
                if function := getattr(servicer, method.name, None):
                    self._add(method, function, is_observed=descriptor in ours)

    def dispatch(self, call: Call) -> None:
        if not (method := self._table.get(call.method)):
            call.finish("UNIMPLEMENTED", None, "no such method")
            return
        rpc = Rpc(call, method, self._calls)
        if self._needs_key:
            if refusal := rpc.key_refusal():
                rpc.end(refusal)
                return
            self._with_keys.add(rpc)
        rpc.begin()

    def end_revoked_calls(self) -> None:
        for rpc in [*self._with_keys]:
            if refusal := rpc.key_refusal():
                rpc.end(refusal)

    def _add(self, method: MethodDescriptor, function: Any, is_observed: bool) -> None:
        begin: Callable[[Rpc], object] = Rpc.answer_one
        if method.client_streaming:
            begin = partial(Stream, refuse=service.refused_message if is_observed else None)
        elif method.server_streaming:
            begin = Rpc.subscribe
        elif method.name in _BATCH_METHODS:
            begin = Receiver().begin
        handler = partial(_as_task, function) if inspect.iscoroutinefunction(function) else function
        owner, request_type = (
            method.containing_service,
            message_factory.GetMessageClass(method.input_type),
        )
        self._table[f"/{owner.full_name}/{method.name}".encode()] = Method(
            owner.full_name, method.name, request_type, handler, begin, is_observed
        )
        if is_observed:
            self._calls.counts.expect_method(method.name)


def _as_task(function: Any, request: object, deadline: Deadline, reply: Reply) -> Cancel:
    return reply_with(function(request, deadline), reply)
