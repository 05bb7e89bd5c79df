"""Starts programs on a card of the stand-in."""

import os
import subprocess
import sys

from tests.support.serving import running_server

GLYPHGATE = "tests.cuda.glyphgate_on_standin"


def python_on(card, module, *arguments):
    variables = (f"{name}={value}" for name, value in card.variables.items())
    return "env", *variables, sys.executable, "-m", module, *map(os.fspath, arguments)


def run_on(card, module, *arguments):
    command = python_on(card, module, *arguments)
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def server_on(card, *flags):
    command, usual = python_on(card, GLYPHGATE, "serve"), ("--device=cuda", "--workers=1")
    return running_server(*usual, "--cache-size=0", *flags, command=command)


def fallbacks(server):
    """Why the padded graph serves, for each bundle where it does."""
    return [one["cause"] for one in server.events() if one["event"] == "the padded graph serves"]
