"""The gRPC listener: its limits and TLS."""

import asyncio
import sys
from typing import Any

import grpc

from glyphgate.errors import SettingsError
from glyphgate.server.access import Certificate
from glyphgate.server.calls import MAX_MESSAGE_BYTES, Calls
from glyphgate.server.grpc.methods import Methods
from glyphgate.server.grpc.transport import Events, Listener
from glyphgate.server.listen import listen

REVOCATION_SECONDS = 2.0  # for the open calls on connections that were made before a revocation


class GrpcServer:
    def __init__(self, calls: Calls) -> None:
        self._settings, self.methods, self._events = calls.settings, Methods(calls), Events()
        self._certificate: Certificate | None = None
        self._server: Listener | None = None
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
                self._listen()
            finally:
                self._retiring.add(task := asyncio.create_task(old.stop(REVOCATION_SECONDS)))
                task.add_done_callback(self._retiring.discard)

    async def start(self, port: int) -> int:
        if self._settings.workers == 1:  # gRPC's own failure names no cause
            with listen(self._settings.host, port, "--port") as trial:
                port = trial.getsockname()[1]
        self._port = port
        self._listen()
        return port

    async def stop(self, grace: float) -> None:
        if self._server:
            await asyncio.gather(self._server.stop(grace), *self._retiring)

    def _listen(self) -> None:
        listener = Listener(self._events, self._options(), self.methods.dispatch)
        host = self._settings.host
        address = f"[{host.strip('[]')}]:{self._port}" if ":" in host else f"{host}:{self._port}"
        credentials = self._credentials(self._certificate) if self._certificate else None
        if not listener.listen(address, credentials):
            raise SettingsError(f"cannot listen on {address}; check --port and the TLS files")
        self._server = listener

    def _options(self) -> dict[str, int]:
        options = {
            "grpc.enable_channelz": 0,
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
