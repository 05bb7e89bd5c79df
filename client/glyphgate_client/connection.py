"""How either client reaches the server: balancing, retries, TLS and the key."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import grpc

from glyphgate_client.v1.classifier_pb2_grpc import ClassifierServiceStub
from glyphgate_client.wire import MAX_MESSAGE_BYTES

# gRPC waits for the server's `grpc-retry-pushback-ms` in place of this backoff, when one is sent.
_RETRY_POLICY = {
    "maxAttempts": 5,  # the most that gRPC allows
    "initialBackoff": "0.1s",
    "maxBackoff": "2s",
    "backoffMultiplier": 2,
    # A server that stops ends the calls that it has not yet read as CANCELLED. One that the
    # caller cancels is never retried.
    "retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED", "CANCELLED"],
}
_OPTIONS = {
    # gRPC stops retrying a request that outgrows this buffer, by default 256 KiB.
    "grpc.per_rpc_retry_buffer_size": 2 * MAX_MESSAGE_BYTES,
    "grpc.max_receive_message_length": -1,
    # The defaults, 30 s and 2 minutes, are slow to find a replica that is new or back.
    "grpc.dns_min_time_between_resolutions_ms": 5000,
    "grpc.max_reconnect_backoff_ms": 5000,
    # Notices a replica that vanished without closing its connection.
    "grpc.keepalive_time_ms": 30_000,
    "grpc.keepalive_timeout_ms": 10_000,
}


@dataclass(frozen=True)
class Tls:
    """PEM files. Without `ca`, public authorities are trusted. Mutual TLS needs `cert` and `key`.

    `server_name` is the name on the server's certificate, if that is not the target's host.
    """

    ca: Path | str | None = None
    cert: Path | str | None = None
    key: Path | str | None = None
    server_name: str | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        if bool(self.cert) != bool(self.key):
            raise ValueError("mutual TLS needs both cert and key")
        files = self.ca, self.key, self.cert
        ca, key, cert = (Path(file).read_bytes() if file else None for file in files)
        return grpc.ssl_channel_credentials(ca, key, cert)


class Connection:
    _api: ModuleType = grpc

    def __init__(
        self,
        target: str = "127.0.0.1:50051",
        *,
        api_key: str | None = None,
        tls: Tls | None = None,
        timeout: float = 30.0,
        retry: bool = True,
        add_headers: Callable[[dict[str, str]], object] | None = None,
        options: Mapping[str, int | str] | None = None,
    ) -> None:
        """Connects at the first call, and takes turns among all the addresses of `target`.

        `timeout` is the seconds that a call may take, retries included. `add_headers` may add to
        each call's metadata, as `opentelemetry.propagate.inject` does. `options` are gRPC's
        channel arguments.
        """
        self._target, self._timeout, self._retry = target, timeout, retry
        self._credentials = tls.credentials() if tls else None
        self._add_headers = add_headers
        self._headers = {"authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        if not all(value.isascii() and value.isprintable() for value in self._headers.values()):
            raise ValueError("api_key must be one line of ASCII")

        config: dict[str, object] = {"loadBalancingConfig": [{"round_robin": {}}]}
        if retry:
            config["methodConfig"] = [{"name": [{}], "retryPolicy": _RETRY_POLICY}]
        self._options = {**_OPTIONS, "grpc.service_config": json.dumps(config)}
        if tls and tls.server_name:
            self._options["grpc.ssl_target_name_override"] = tls.server_name
        self._options.update(options or {})
        # Threads would race to open it later. An asyncio channel has to wait for its loop.
        if self._api is grpc:
            _ = self._stub

    @cached_property
    def _channel(self) -> Any:
        options = list(self._options.items())
        if self._credentials:
            return self._api.secure_channel(self._target, self._credentials, options)
        return self._api.insecure_channel(self._target, options)

    @cached_property
    def _stub(self) -> Any:
        return ClassifierServiceStub(self._channel)

    def _send(self, method: Any, request: object, timeout: float | None) -> Any:
        return method(request, timeout=self._seconds(timeout), metadata=self._metadata())

    def _seconds(self, timeout: float | None) -> float:
        return self._timeout if timeout is None else timeout

    def _metadata(self) -> tuple[tuple[str, str], ...]:
        headers = dict(self._headers)
        if self._add_headers:
            self._add_headers(headers)
        return tuple(headers.items())
