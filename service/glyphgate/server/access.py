"""Who may call: API keys, TLS and client certificates, each reloadable."""

import hashlib
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import grpc

from glyphgate.errors import SettingsError, Unauthenticated
from glyphgate.server.telemetry.counting import CallCounts

PROBES = {"Check", "Watch", "List", "ServerLive", "ServerReady"}
"""The methods that need no key: those of `grpc.health.v1`, and KServe's two for health."""


@dataclass(frozen=True)
class ApiKeys:
    digests: frozenset[bytes] = frozenset()
    """The time of a lookup tells a caller about a digest, and so nothing about a key."""

    @classmethod
    def read(cls, path: Path) -> "ApiKeys":
        try:
            lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
        except UnicodeError as error:
            raise SettingsError(f"{path}: not UTF-8 text; save it as UTF-8") from error
        keys = {number: key for number, key in enumerate(lines, 1) if key and key[0] != "#"}
        if not keys:
            raise SettingsError(f"{path}: holds no key; write one to a line")
        for number, key in keys.items():
            if not (key.isascii() and key.isprintable()) or " " in key:
                raise SettingsError(
                    f"{path}: line {number}: a key is printable ASCII with no spaces"
                )
        return cls(frozenset(map(_digest, keys.values())))

    def refusal(self, header: str) -> Unauthenticated | None:
        """Why a call with this `authorization` header may not pass."""
        scheme, _, key = header.partition(" ")
        if scheme.lower() == "bearer" and _digest(key.strip()) in self.digests:
            return None
        cause = "the API key is wrong" if header else "the call has no API key"
        return Unauthenticated(f"{cause}; send the header `authorization: Bearer KEY`")


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()


class KeyCheck(grpc.aio.ServerInterceptor):
    """An interceptor, so that a service added later is closed too. It runs as a call begins."""

    def __init__(self, counts: CallCounts) -> None:
        self.keys, self._counts = ApiKeys(), counts

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        handler = await continuation(handler_call_details)
        method = handler_call_details.method.rpartition("/")[2]
        header = dict(handler_call_details.invocation_metadata).get("authorization", "")
        if handler is None or method in PROBES or not (error := self.keys.refusal(header)):
            return handler

        async def refuse(_: object, context: Any) -> None:
            self._counts.call_ended(method, Unauthenticated.status, 0.0)
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, str(error))

        # As a stream it fits every kind of method, and reads no request.
        return grpc.stream_stream_rpc_method_handler(refuse)


@dataclass(frozen=True)
class Certificate:
    chain: bytes
    key: bytes = field(repr=False)
    client_authority: bytes | None

    @classmethod
    def read(cls, cert: Path, key: Path, client_ca: Path | None = None) -> "Certificate":
        """Tried with `ssl` first: gRPC finds a bad pair only at a handshake, and names no cause."""

        def refuse_password() -> NoReturn:
            raise SettingsError(f"{key}: the key has a password; store it without one")

        authority = client_ca.read_bytes() if client_ca else None
        found = cls(cert.read_bytes(), key.read_bytes(), authority)
        trial = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            trial.load_cert_chain(cert, key, password=refuse_password)
        except ssl.SSLError as error:
            raise SettingsError(
                f"{cert} and {key}: not a PEM certificate and its own key"
            ) from error
        try:
            if client_ca:
                trial.load_verify_locations(client_ca)
        except ssl.SSLError as error:
            raise SettingsError(f"{client_ca}: holds no PEM certificate") from error
        return found


class Tls:
    """New connections get the newest certificate; open ones keep theirs."""

    def __init__(self, first: Certificate) -> None:
        self._next: grpc.ServerCertificateConfiguration | None = None
        self.credentials = grpc.dynamic_ssl_server_credentials(
            _configuration(first),
            self._take_next,
            require_client_authentication=bool(first.client_authority),
        )

    def renew(self, certificate: Certificate) -> None:
        self._next = _configuration(certificate)

    def _take_next(self) -> Any:
        update, self._next = self._next, None
        return update


def _configuration(certificate: Certificate) -> grpc.ServerCertificateConfiguration:
    pair = certificate.key, certificate.chain
    return grpc.ssl_server_certificate_configuration([pair], certificate.client_authority)
