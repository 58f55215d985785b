"""Structured logging as JSON Lines. No event contains credentials or query text."""

import logging
import traceback
from datetime import UTC, datetime

import msgspec

_logger = logging.getLogger("expander.proxy")
# gunicorn quotes the request after these prefixes, so such a message is truncated to its prefix.
_REDACTED_PREFIXES = ("Invalid request", "Error handling request")


def log_event(name: str, level: int = logging.INFO, /, **fields: object) -> None:
    _logger.log(level, name, extra={"fields": fields})


def describe_exception(error: BaseException) -> dict[str, object]:
    """Return the type and traceback locations of `error`, without its message, which may quote the query."""
    frames = traceback.extract_tb(error.__traceback__)
    return {"error": type(error).__name__, "at": [f"{frame.filename}:{frame.lineno}" for frame in frames]}


class JsonLinesFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "pid": record.process,
            "event": next((prefix for prefix in _REDACTED_PREFIXES if message.startswith(prefix)), message),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            entry.update(describe_exception(record.exc_info[1]))
        return msgspec.json.encode(entry, enc_hook=str).decode()
