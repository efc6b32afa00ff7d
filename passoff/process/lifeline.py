"""Keeps a child process from outliving its parent."""

import ctypes
import signal
import sys

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def die_with_parent(signum: int = signal.SIGKILL) -> None:
    """Has Linux signal this process when its parent dies, which works even while a handler holds the GIL."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, int(signum))
