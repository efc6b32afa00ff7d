"""Logging for Passoff's own processes."""

import json
import logging
from collections.abc import Callable
from contextvars import ContextVar

from passoff.model.settings import Settings
from passoff.model.times import iso

job_id: ContextVar[str | None] = ContextVar("job_id", default=None)
"""The job that the running code belongs to."""
hide: ContextVar[Callable[[str], str]] = ContextVar("hide", default=str)
"""Takes that job's secrets out of a text."""


def _job_of(record: logging.LogRecord) -> str | None:
    """Code that runs outside a job names one with `extra={"job_id": …}`."""
    return getattr(record, "job_id", None) or job_id.get()


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        job = _job_of(record)
        # Further lines are indented, so that a posted value cannot pass for a line of its own.
        text = "\n  ".join(hide.get()(super().format(record)).splitlines()).replace("\x1b", "\\x1b")
        return f"{iso(record.created)} {record.levelname:<7} {f'[{job}] ' if job else ''}{text}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": iso(record.created), "level": record.levelname, "logger": record.name}
        line["message"] = hide.get()(record.getMessage())
        if job := _job_of(record):
            line["job_id"] = job
        if record.exc_info:
            line["traceback"] = hide.get()(self.formatException(record.exc_info))
        return json.dumps(line)


class _NeverDisabled(logging.Logger):
    """By default, `dictConfig` disables every logger that it does not name."""

    disabled = property(lambda _: False, lambda _, value: None)


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if settings.log_format == "json" else _Text())
    # Libraries stay at warnings: at INFO, HTTP clients log whole URLs.
    for_libraries = logging.StreamHandler()
    for_libraries.setFormatter(handler.formatter)
    for_libraries.setLevel(logging.WARNING)
    logging.basicConfig(level=logging.WARNING, handlers=[for_libraries], force=True)
    logging.captureWarnings(True)
    # Apart from the root, whose handlers an app's `dictConfig` replaces.
    own = logging.getLogger("passoff")
    own.handlers, own.propagate = [handler], False
    own.setLevel(logging.INFO)
    for name in ("passoff", "passoff.worker", "passoff.job", "passoff.store"):
        logging.getLogger(name).__class__ = _NeverDisabled
