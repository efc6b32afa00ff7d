"""Puts what a job prints, and what its libraries log, in that job's log too."""

import logging
import sys
from typing import Any, TextIO

from passoff.running import running_attempt
from passoff.worker.imports import PACKAGE


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if attempt := running_attempt.get():
            try:
                source = record.name.removeprefix(PACKAGE + ".")
                attempt.journal.log.add(record.levelname, f"{source}: {self.format(record)}", record.created)
            except Exception:
                self.handleError(record)


class _Tee:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        # A log record is kept as that, and not again as the text that a handler of the app's writes.
        if (attempt := running_attempt.get()) and sys._getframe(1).f_globals.get("__name__") != "logging":
            attempt.journal.log.print(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def before_imports() -> None:
    sys.stdout, sys.stderr = _Tee(sys.stdout), _Tee(sys.stderr)
    logging.root.setLevel(logging.INFO)
    # At INFO it logs whole URLs, with any key that is in them.
    logging.getLogger("httpx").setLevel(logging.WARNING)


def after_imports() -> None:
    """An import may have replaced the root's handlers. A folder's `getLogger(__name__)` is under `passoff`."""
    loggers = [each for each in logging.root.manager.loggerDict.values() if isinstance(each, logging.Logger)]
    apart = [each for each in loggers if not each.propagate and each.name != "passoff"]
    for logger in {logging.root, logging.getLogger(PACKAGE), *apart}:
        logger.addHandler(_Handler(logging.INFO))
