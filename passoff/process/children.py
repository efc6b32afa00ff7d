"""Finding and ending the processes that a handler has started. Only Linux says which thread started which."""

import os
import signal
import sys
import time
from contextlib import suppress
from glob import glob
from pathlib import Path

MARK = "_PASSOFF_JOB_PROCESS"
"""A variable that a job process passes on, by which its descendants are known when they have lost their parents."""

_TICKS = os.sysconf("SC_CLK_TCK")


def uptime() -> float:
    """On the clock by which processes' starts are known."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if sys.platform == "linux" else 0


def started_by(thread_id: int, since: float) -> list[int]:
    """Without `multiprocessing`'s, whose pools start a process on the thread of whichever job needs one first."""
    multiprocessing = sys.modules.get("multiprocessing.process")
    pooled = {child.pid for child in list(getattr(multiprocessing, "_children", ()))}
    found = []
    for pid in _children(f"/proc/self/task/{thread_id}/children"):
        with suppress(OSError):
            state, *facts = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            if int(facts[18]) >= int(since * _TICKS) and state != "Z" and pid not in pooled and not _is_tracker(pid):
                found.append(pid)
    return found


def kill_tree(pid: int) -> None:
    """Each is stopped first, so that it starts no other meanwhile."""
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGSTOP)
        for child in [child for path in glob(f"/proc/{pid}/task/*/children") for child in _children(path)]:
            kill_tree(child)
        os.kill(pid, signal.SIGKILL)


def kill_marked(mark: str) -> None:
    for path in glob("/proc/[0-9]*/environ"):
        with suppress(OSError):
            if f"{MARK}={mark}".encode() in Path(path).read_bytes():
                kill_tree(int(Path(path).parent.name))


def _children(path: str) -> list[int]:
    try:
        return [*map(int, Path(path).read_text().split())]
    except OSError:
        return []


def _is_tracker(pid: int) -> bool:
    """`multiprocessing`'s resource tracker and fork server serve the whole process too."""
    return b"from multiprocessing." in Path(f"/proc/{pid}/cmdline").read_bytes()
