"""Takes a port, or says why it cannot."""

import errno
import os
import socket

from glyphgate.errors import SettingsError


def listen(host: str, port: int, flag: str, shared: bool = False) -> socket.socket:
    host, is_v6 = host.strip("[]"), ":" in host
    family = socket.AF_INET6 if is_v6 else socket.AF_INET
    try:
        return socket.create_server(
            (host, port), family=family, dualstack_ipv6=host == "::", reuse_port=shared
        )
    except (OSError, ValueError) as error:
        code = getattr(error, "errno", None) or 0
        cause = os.strerror(code) if code > 0 else "no such address"
        remedy = flag if code in (errno.EADDRINUSE, errno.EACCES) else "--host"
        raise SettingsError(
            f"cannot listen on {host} port {port}: {cause}; choose another {remedy}"
        ) from error


def hold_shared(host: str, port: int, flag: str) -> socket.socket:
    """Takes a free port for workers to share, and keeps it from others while none listens."""
    with listen(host, port, flag) as trial:
        held, address = socket.socket(trial.family), trial.getsockname()
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # past an earlier run's connections
    held.bind(address)
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    return held
