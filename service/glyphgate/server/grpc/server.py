"""The gRPC listener: its services, limits, keys and TLS."""

import asyncio
import sys
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from glyphgate.errors import SettingsError
from glyphgate.server.access import Certificate
from glyphgate.server.calls import MAX_MESSAGE_BYTES, Calls
from glyphgate.server.grpc import kserve, service
from glyphgate.server.grpc.key_check import KeyCheck
from glyphgate.server.grpc.rpc import add_service
from glyphgate.server.listen import listen

REVOCATION_SECONDS = 2.0  # for the open calls on connections that were made before a revocation
_SERVICES = [service.DESCRIPTOR.full_name, kserve.DESCRIPTOR.full_name]
_Status = health_pb2.HealthCheckResponse


class GrpcServer:
    def __init__(self, calls: Calls) -> None:
        self._calls, self._settings = calls, calls.settings
        self.key_check, self._health = KeyCheck(calls), health.aio.HealthServicer()
        self._certificate: Certificate | None = None
        self._server: grpc.aio.Server | None = None
        self._retiring: set[asyncio.Task[None]] = set()
        # SO_REUSEPORT is off unless needed, as it lets a second server take the port unnoticed.
        needs_sharing = self._settings.workers > 1 or bool(self._settings.tls_client_ca)
        self._shares_port = sys.platform == "linux" and needs_sharing

    async def set_certificate(self, certificate: Certificate) -> None:
        """gRPC cannot check an open connection again, or close one. So after a revocation a new
        server takes over the port, and the old one sends its clients there."""
        before, self._certificate, old = self._certificate, certificate, self._server
        if old and certificate.revokes(before):
            if not self._shares_port:
                await old.stop(0)
            try:
                await self._listen()
            finally:
                self._retiring.add(task := asyncio.create_task(old.stop(REVOCATION_SECONDS)))
                task.add_done_callback(self._retiring.discard)

    async def publish_health(self) -> None:
        status = _Status.SERVING if self._calls.ready else _Status.NOT_SERVING
        for name in ("", *_SERVICES):
            await self._health.set(name, status)

    async def start(self, port: int) -> int:
        if self._settings.workers == 1:  # gRPC's own failure names no cause
            with listen(self._settings.host, port, "--port") as trial:
                port = trial.getsockname()[1]
        self._port = port
        await self.publish_health()
        await self._listen()
        return port

    async def stop(self, grace: float) -> None:
        if self._server:
            await asyncio.gather(self._server.stop(grace), *self._retiring)

    async def _listen(self) -> None:
        interceptors = [self.key_check] if self._settings.api_keys_file else None
        server = grpc.aio.server(interceptors=interceptors, options=list(self._options().items()))
        add_service(server, service.DESCRIPTOR, service.ClassifierService(self._calls), self._calls)
        add_service(server, kserve.DESCRIPTOR, kserve.InferenceService(self._calls), self._calls)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        listed = [*_SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(listed, server)
        host = self._settings.host
        address = f"[{host.strip('[]')}]:{self._port}" if ":" in host else f"{host}:{self._port}"
        try:
            if self._certificate:
                server.add_secure_port(address, self._credentials(self._certificate))
            else:
                server.add_insecure_port(address)
        except RuntimeError as error:
            raise SettingsError(
                f"cannot listen on {address}; check --port and the TLS files"
            ) from error
        await server.start()
        self._server = server

    def _options(self) -> dict[str, int]:
        options = {
            "grpc.so_reuseport": int(self._shares_port),
            "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
            # The most that a call can send before it is read. Probing would raise it to megabytes.
            "grpc.http2.lookahead_bytes": 256 * 1024,
            "grpc.http2.bdp_probe": 0,
            # Clients may ping an idle connection every 5 seconds.
            "grpc.keepalive_permit_without_calls": 1,
            "grpc.http2.min_ping_interval_without_data_ms": 4000,
            # Past these gRPC cancels calls unread; a burst should get the queue's retry hint.
            "grpc.server.max_pending_requests": 20_000,
            "grpc.server.max_pending_requests_hard_limit": 30_000,
        }
        if age := self._settings.max_connection_age:
            options["grpc.max_connection_age_ms"] = int(age * 1000)
        return options

    def _credentials(self, in_use: Certificate) -> grpc.ServerCredentials:
        def renewed() -> Any:
            """gRPC asks before each handshake. None keeps the certificate."""
            nonlocal in_use
            if not self._certificate or self._certificate is in_use:
                return None
            in_use = self._certificate
            return _configuration(in_use)

        needs_certificate = bool(in_use.client_authority)
        return grpc.dynamic_ssl_server_credentials(
            _configuration(in_use), renewed, needs_certificate
        )


def _configuration(certificate: Certificate) -> grpc.ServerCertificateConfiguration:
    pair = certificate.key, certificate.chain
    return grpc.ssl_server_certificate_configuration([pair], certificate.client_authority)
