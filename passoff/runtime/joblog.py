"""The lines that a job keeps."""

import logging
import time
from collections.abc import Callable
from functools import cached_property

from pydantic_core import to_json

from passoff.model.secrets import NO_SECRETS
from passoff.runtime.failures import printable

MAX_LINES = 1000
MAX_LINE = 4000

_worker_log = logging.getLogger("passoff.job")


class _Handler(logging.Handler):
    def __init__(self, job_log: "JobLog") -> None:
        super().__init__()
        self._job_log = job_log

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._job_log.add(record.levelname, self.format(record), record.created)
        except Exception:
            self.handleError(record)


class JobLog:
    is_muted = False
    secrets = NO_SECRETS
    _printed = ""

    def __init__(self, attempt: int, add_line: Callable[[bytes], None]) -> None:
        self._attempt = attempt
        self.lines = 0
        """Over all the job's attempts."""
        self._add_line = add_line

    @cached_property
    def logger(self) -> logging.Logger:
        # Not from getLogger, which would keep one logger per job for ever.
        logger = logging.Logger(_worker_log.name, logging.INFO)
        logger.parent = _worker_log
        logger.addHandler(_Handler(self))
        return logger

    def print(self, text: str) -> None:
        """A line is kept once it has ended, or has grown too long."""
        lines, _, self._printed = (self._printed + text).rpartition("\n")
        if lines.strip():
            self.add("INFO", lines, time.time())
        if len(self._printed) > MAX_LINE:
            self.end_line()

    def end_line(self) -> None:
        if self._printed:
            self.print("\n")

    def add(self, level: str, text: str, at: float) -> None:
        if self.is_muted:
            return
        self.lines += 1
        text = self.secrets.hide(text)
        if self.lines > MAX_LINES + 1:
            return
        if self.lines > MAX_LINES:
            level, text = "ERROR", f"A job keeps {MAX_LINES:,} lines. The rest are in the worker's own log only."
        elif len(text) > MAX_LINE:
            text = f"{text[: MAX_LINE // 2]} [cut to {MAX_LINE:,} characters] {text[-MAX_LINE // 2 :]}"
        self._add_line(to_json({"at": at, "attempt": self._attempt, "level": level, "text": printable(text)}))
