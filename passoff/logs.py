"""Logging for Passoff's own processes."""

import logging
from contextvars import ContextVar

from passoff.settings import Settings

job_id: ContextVar[str | None] = ContextVar("job_id", default=None)
"""The job that the running code belongs to."""


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        job = job_id.get()
        return f"{self.formatTime(record)} {record.levelname:<7} {f'[{job}] ' if job else ''}{record.message}"


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Text())
    # Libraries stay at warnings: at INFO, HTTP clients log whole URLs.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("passoff").setLevel(logging.INFO)
