"""`glyphgate serve`. Its flags are made from the settings, so the two cannot drift apart."""

import logging
import os
import sys
from typing import Any

from pydantic import ValidationError

from glyphgate.cli.flags import only_given, setting_flag, spelt, takes
from glyphgate.errors import SettingsError
from glyphgate.server.settings import ServerSettings
from glyphgate.settings import Settings

log = logging.getLogger(__name__)

# Each of these fields starts a panel of --help, which holds the fields up to the next one.
_PANELS = {
    "model": "Models and ports",
    "canary": "The review loop",
    "tls_cert": "Who may call",
    "drain_delay": "Running",
    "device": "Device",
    "rules": "Gate",
    "queue_tokens": "Queue and memory",
}
_FIELDS = ServerSettings.model_fields
_NAMES = sorted(_FIELDS, key=lambda name: name in Settings.model_fields)


def _panel(name: str) -> str:
    if name == "audit_share":
        return _PANELS["canary"]
    return next(_PANELS[own] for own in _NAMES[_NAMES.index(name) :: -1] if own in _PANELS)


@takes("given", only_given, [setting_flag(name, _FIELDS[name], _panel(name)) for name in _NAMES])
def serve(given: dict[str, Any]) -> None:
    """Serve models over gRPC and HTTP. Each flag is also the variable GLYPHGATE_<FLAG>."""
    try:
        settings = ServerSettings(**given)
    except ValidationError as error:
        found = error.errors()[0]
        name, cause = "".join(map(str, found["loc"][:1])), found["msg"]
        origin = spelt(name) if name in given else f"GLYPHGATE_{name.upper()}"
        raise SettingsError(
            f"{origin}: " * bool(name) + cause.removeprefix("Value error, ")
        ) from error
    from glyphgate.backends.opening import FallbackFailed
    from glyphgate.server import app
    from glyphgate.server.workers.count import with_default_workers

    try:
        app.serve(with_default_workers(settings))
    except FallbackFailed as error:
        if "packed" in given or sys.platform == "win32":
            raise
        log.warning("starting again with --no-packed", extra={"cause": str(error)})
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:], "--no-packed"])
