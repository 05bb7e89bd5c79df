"""The options of the commands that call a server."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from glyphgate.cli.flags import takes
from glyphgate.errors import GlyphgateError, SettingsError
from glyphgate.text.display import visible

if TYPE_CHECKING:
    from glyphgate_client import Client

_TLS_ADVICE = (
    "that it uses TLS with a certificate for this host name or for --tls-server-name, and "
    "whether it needs --tls-ca, or --tls-cert and --tls-key"
)


def server_option(meaning: str, *flags: str, envvar: str | None = None) -> object:
    return typer.Option(*flags, help=meaning, envvar=envvar, rich_help_panel="Server")


@dataclass(frozen=True)
class Access:
    api_key: Annotated[str | None, server_option("Its key.", envvar="GLYPHGATE_API_KEY")] = None
    tls: Annotated[bool, server_option("Use TLS; the options below imply it.", "--tls")] = False
    tls_ca: Annotated[Path | None, server_option("The authority to trust.")] = None
    tls_cert: Annotated[Path | None, server_option("Your certificate, for mutual TLS.")] = None
    tls_key: Annotated[Path | None, server_option("Its private key.")] = None
    tls_server_name: Annotated[
        str | None, server_option("The name on the server's certificate, if it is not HOST.")
    ] = None

    @contextmanager
    def connect(self, server: str, timeout: float) -> Iterator["Client"]:
        """A call that fails in the block ends the command, and names the flags to check."""
        from glyphgate_client import Client, ClientError, Tls, Unauthenticated, Unavailable

        files = self.tls_ca, self.tls_cert, self.tls_key, self.tls_server_name
        tls = Tls(*files) if self.tls or any(files) else None
        try:
            client = Client(server, api_key=self.api_key, tls=tls, timeout=timeout)
        except ValueError as error:
            raise SettingsError(f"{server}: {error}") from error
        try:
            with client:
                yield client
        except ClientError as error:
            cause = visible(str(error))
            if isinstance(error, Unavailable):
                advice = _TLS_ADVICE if tls else "and whether it needs --tls"
                cause = f"no answer; check that it runs, {advice} ({cause})"
            elif isinstance(error, Unauthenticated):
                cause = "it needs a valid key, as --api-key or GLYPHGATE_API_KEY"
            raise GlyphgateError(f"{server}: {cause}") from error


calls_server = takes("access", Access, signature(Access).parameters.values())
