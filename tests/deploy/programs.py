"""Runs the programs that these tests need, on loopback."""

import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(*command, timeout=120, **options):
    """Its output. A failure shows all that the program said."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def free_ports(count):
    """All different, since they are held together."""
    with ExitStack() as stack:
        listeners = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]


def once_up(process, read):
    """The first true result of `read`, which raises OSError until the process serves."""

    def probe():
        with suppress(OSError):
            return read()

    return process.wait_for(probe, "it served")
