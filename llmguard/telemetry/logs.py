"""Logs as JSON lines on standard error, with no user text."""

import json
import logging
from datetime import UTC, datetime

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
        }
        if record.name == "llmguard":
            extra = {key: v for key, v in vars(record).items() if key not in _STANDARD and v is not None}
            return json.dumps(line | {"event": record.getMessage()} | extra, default=str)
        # A library's message may quote a URL, a row or a body, so only its origin is kept.
        line |= {"event": "library message", "logger": record.name, "at": f"{record.module}:{record.lineno}"}
        if record.exc_info and record.exc_info[0]:
            line["error"] = record.exc_info[0].__name__
        return json.dumps(line)


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("llmguard").setLevel(level.upper())
