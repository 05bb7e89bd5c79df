"""Who may call: API keys, TLS and client certificates. A reload makes new objects."""

import hashlib
import ipaddress
import os
import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from glyphgate.errors import GlyphgateError, PermissionDenied, SettingsError, Unauthenticated
from glyphgate.server.settings import ServerSettings

PROBES = {"Check", "Watch", "List", "ServerLive", "ServerReady", "Health"}
"""The methods that need no key: those for health, of gRPC, KServe and text-embeddings-inference."""
_KEY_LINE = re.compile(r"([!-~]+)(?:\s+(classify))?")


@dataclass(frozen=True)
class ApiKeys:
    may_give_feedback: Mapping[bytes, bool] = field(default_factory=dict)
    """Indexed by each key's digest, so that a lookup's duration reveals nothing about a key."""

    @classmethod
    def read(cls, path: Path) -> "ApiKeys":
        try:
            lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
        except UnicodeError as error:
            raise SettingsError(f"{path}: not UTF-8 text; save it as UTF-8") from error
        keys: dict[bytes, bool] = {}
        for number, line in enumerate(lines, 1):
            if not line or line[0] == "#":
                continue
            if not (found := _KEY_LINE.fullmatch(line)):
                raise SettingsError(
                    f"{path}: line {number}: a key is printable ASCII with no spaces, and only "
                    'the word "classify" may follow it'
                )
            digest = _digest(found[1])
            keys[digest] = keys.get(digest, True) and not found[2]
        if not keys:
            raise SettingsError(f"{path}: holds no key; write one to a line")
        return cls(keys)

    def refusal(self, header: str, method: str) -> GlyphgateError | None:
        """Why a call with this `authorization` header may not pass."""
        if method in PROBES:
            return None
        scheme, _, key = header.partition(" ")
        may_give_feedback = self.may_give_feedback.get(_digest(key.strip()))
        if scheme.lower() != "bearer" or may_give_feedback is None:
            cause = "the API key is wrong" if header else "the call has no API key"
            return Unauthenticated(f"{cause}; send the header `authorization: Bearer KEY`")
        if method in ("Feedback", "Reopen") and not may_give_feedback:
            return PermissionDenied(
                "this API key may only classify; use one that may give feedback"
            )
        return None


def check_may_judge(settings: ServerSettings) -> None:
    """Verdicts close and open gates, so a server that others can reach must know its callers.

    It goes by the address that it listens on, since a proxy makes every caller look local.
    """
    if not (settings.api_keys_file or settings.tls_client_ca or is_loopback(settings.host)):
        raise PermissionDenied(
            "off loopback, this call needs a key or a client certificate; start the server with "
            "--api-keys-file or --tls-client-ca"
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="backslashreplace")).digest()


@dataclass(frozen=True)
class Certificate:
    """The files' contents, so that a worker that starts later gets what was checked."""

    chain: bytes
    key: bytes = field(repr=False)
    client_authority: bytes | None

    @classmethod
    def read(cls, cert: Path, key: Path, client_ca: Path | None = None) -> "Certificate":
        """Tried with `ssl` first: gRPC finds a bad pair only at a handshake, and names no cause."""
        found = cls(cert.read_bytes(), key.read_bytes(), None)
        fault = f"{cert} and {key}: not a PEM certificate and its own key"
        try:
            found.ssl_context()
            if client_ca:
                fault = f"{client_ca}: holds no PEM certificate"
                found = cls(found.chain, found.key, client_ca.read_bytes())
                found.ssl_context()
        except ssl.SSLError as error:
            raise SettingsError(fault) from error
        except SettingsError as error:
            raise SettingsError(f"{key}: {error}") from None
        return found

    def ssl_context(self) -> ssl.SSLContext:
        """A fresh context, so that no TLS session from before a reload can be resumed."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with _as_file(self.chain) as chain, _as_file(self.key) as key:
            context.load_cert_chain(chain, key, password=_refuse_password)
        if self.client_authority is not None:
            context.verify_mode = ssl.CERT_REQUIRED
            with _as_file(self.client_authority) as authority:
                context.load_verify_locations(authority)
        return context

    def revokes(self, old: "Certificate | None") -> bool:
        """Whether an authority that `old` trusts is gone."""
        return old is not None and not self._authorities() >= old._authorities()

    def _authorities(self) -> set[bytes]:
        pem = b"".join((self.client_authority or b"").split())
        return set(re.findall(rb"-BEGIN[A-Z0-9]*CERTIFICATE-+([^-]+)", pem))


def _refuse_password() -> NoReturn:
    raise SettingsError("the key has a password; store it without one")


@contextmanager
def _as_file(content: bytes) -> Iterator[str | Path]:
    """`ssl` loads a key only from a file. Where it can, that file stays in memory."""
    if hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("pem"), "wb", buffering=0) as file:
            file.write(content)
            yield f"/proc/self/fd/{file.fileno()}"
    else:
        with TemporaryDirectory() as folder:
            (path := Path(folder, "pem")).write_bytes(content)
            yield path
