"""Who may call: API keys, TLS and client certificates, each reloadable."""

import hashlib
import hmac
import ssl
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NoReturn

import grpc

from glyphgate.errors import SettingsError, Unauthenticated
from glyphgate.server.metrics import Metrics
from glyphgate.server.reload import Commit, Watch

# Probes carry no key.
_HEALTH = (
    "/grpc.health.v1.Health/",
    "/inference.GRPCInferenceService/ServerLive",
    "/inference.GRPCInferenceService/ServerReady",
)


class ApiKeys(grpc.aio.ServerInterceptor):
    """An interceptor, so that a service added later is closed too. It runs as a call begins."""

    def __init__(self, path: Path, metrics: Metrics) -> None:
        self._path, self._metrics = path, metrics
        self._digests: list[bytes] = []
        self.watch = Watch(lambda: {"keys": [path]}, self._load)
        self._load(set())()

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        method, handler = handler_call_details.method, await continuation(handler_call_details)
        header = dict(handler_call_details.invocation_metadata).get("authorization", "")
        if handler is None or method.startswith(_HEALTH) or self._admits(header):
            return handler

        async def refuse(_: object, context: Any) -> None:
            self._metrics.call_ended(method.rpartition("/")[2], Unauthenticated.status, 0.0)
            cause = "the API key is wrong" if header else "the call has no API key"
            message = f"{cause}; send the header `authorization: Bearer KEY`"
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, message)

        # As a stream it fits every kind of method, and reads no request.
        return grpc.stream_stream_rpc_method_handler(refuse)

    def _admits(self, header: str) -> bool:
        scheme, _, key = header.partition(" ")
        offered = _digest(key.strip())
        matches = [hmac.compare_digest(offered, digest) for digest in self._digests]
        return scheme.lower() == "bearer" and any(matches)

    def _load(self, _: set[str]) -> Commit:
        try:
            lines = [line.strip() for line in self._path.read_text("utf-8-sig").splitlines()]
        except UnicodeError as error:
            raise SettingsError(f"{self._path}: not UTF-8 text; save it as UTF-8") from error
        keys = {number: key for number, key in enumerate(lines, 1) if key and key[0] != "#"}
        if not keys:
            raise SettingsError(f"{self._path}: holds no key; write one to a line")
        for number, key in keys.items():
            if not (key.isascii() and key.isprintable()) or " " in key:
                raise SettingsError(
                    f"{self._path}: line {number}: a key is printable ASCII with no spaces"
                )
        return lambda: setattr(self, "_digests", [_digest(key) for key in keys.values()])


def _digest(key: str) -> bytes:
    """Digests are of one length, so comparing them does not give a key's length away."""
    return hashlib.sha256(key.encode()).digest()


class Certificates:
    """New connections get the newest certificate; open ones keep theirs."""

    def __init__(self, cert: Path, key: Path, client_ca: Path | None) -> None:
        self._cert, self._key, self._client_ca = cert, key, client_ca
        files = [cert, key, *([client_ca] if client_ca else [])]
        self.watch = Watch(lambda: {"tls": files}, self._load)
        self._update: grpc.ServerCertificateConfiguration | None = None
        self.credentials = grpc.dynamic_ssl_server_credentials(
            self._read(), self._take_update, require_client_authentication=bool(client_ca)
        )

    def _take_update(self) -> Any:
        update, self._update = self._update, None
        return update

    def _load(self, _: set[str]) -> Commit:
        configuration = self._read()
        return lambda: setattr(self, "_update", configuration)

    def _read(self) -> grpc.ServerCertificateConfiguration:
        """Tried with `ssl` first: gRPC finds a bad pair only at a handshake, and names no cause."""
        pair = self._key.read_bytes(), self._cert.read_bytes()
        authority = self._client_ca.read_bytes() if self._client_ca else None
        trial = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            trial.load_cert_chain(self._cert, self._key, password=self._refuse_password)
        except ssl.SSLError as error:
            raise SettingsError(
                f"{self._cert} and {self._key}: not a PEM certificate and its own key"
            ) from error
        try:
            if self._client_ca:
                trial.load_verify_locations(self._client_ca)
        except ssl.SSLError as error:
            raise SettingsError(f"{self._client_ca}: holds no PEM certificate") from error
        return grpc.ssl_server_certificate_configuration([pair], authority)

    def _refuse_password(self) -> NoReturn:
        raise SettingsError(f"{self._key}: the key has a password; store it without one")
