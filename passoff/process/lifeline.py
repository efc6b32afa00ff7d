"""Keeps a child process from outliving its parent."""

import ctypes
import fcntl
import os
import signal
import sys
from contextlib import suppress

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def die_with_parent(signum: int = signal.SIGKILL) -> None:
    """Has Linux signal this process when its parent dies, which works even while a handler holds the GIL."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, int(signum))


def lead_group(lifeline: str) -> None:
    """Starts a process group, which Linux kills once the pipe at that path has no writer. So no subprocess is left."""
    # A mere group would be stopped as a whole if a subprocess touched the worker's terminal.
    os.setsid()
    if sys.platform == "linux":
        with suppress(OSError):
            pipe = os.open(lifeline, os.O_RDONLY | os.O_NONBLOCK)
            fcntl.fcntl(pipe, fcntl.F_SETOWN, -os.getpid())
            fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_NONBLOCK | os.O_ASYNC)
            # That signal could come first, and end this process alone.
            die_with_parent(0)
