"""Structured logs. What is passed as `extra` becomes a field."""

import json
import logging
import sys
import traceback
from datetime import datetime, timezone

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, timezone.utc).isoformat("T", "milliseconds")
        level, event = record.levelname.lower(), record.getMessage()
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info and record.exc_info[0]:
            # Without the exception's message, which might quote a caller's text.
            kind, _, frames = record.exc_info
            fields |= {"exception": kind.__name__, "stack": "".join(traceback.format_tb(frames))}
        if self._as_json:
            return _dump({"time": time, "level": level, "event": event, **fields})
        return " ".join([time, level, event, *(f"{k}={_dump(v)}" for k, v in fields.items())])


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def configure_logs(log_format: str, level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    as_json = log_format == "json" or (log_format == "auto" and not sys.stderr.isatty())
    handler.setFormatter(_Formatter(as_json))
    # Libraries stay at warnings: their debug lines may hold requests.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("glyphgate").setLevel(level.upper())
