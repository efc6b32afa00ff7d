"""A process that has imported the handlers makes job processes as copies of itself, if that is safe."""

import fcntl
import logging
import os
import select
import signal
import socket
import stat
import sys
import threading
import warnings
from contextlib import suppress
from pathlib import Path

from passoff.worker.ipc import ParentLink, exit_now

log = logging.getLogger("passoff.worker")

_OWN = "/proc/self/"
_HANDLED = (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP)


def open_descriptors() -> set[int]:
    found = set()
    for descriptor in map(int, os.listdir(_OWN + "fd")) if sys.platform == "linux" else ():
        with suppress(OSError):
            os.fstat(descriptor)
            found.add(descriptor)
    return found


def obstacle(opened: set[int]) -> str | None:
    """Copies would share the descriptors that the imports have `opened`, and lack their threads."""
    if sys.platform != "linux":
        return "this is not Linux"
    if shared := [each for each in opened if not _is_harmless(each)]:
        return f"an import has opened {os.readlink(f'{_OWN}fd/{shared[0]}')}"
    if " rw-s " in Path(_OWN + "maps").read_text(errors="replace"):
        return "an import has made shared memory, as a lock of multiprocessing does"
    if threading.active_count() == 1 and len(os.listdir(_OWN + "task")) > 1:
        # Some libraries, as numpy's BLAS, end their threads for a fork and start them again on demand.
        with warnings.catch_warnings(action="ignore"):
            os.waitpid(os.fork() or os._exit(0), 0)
    return "an import has started a thread" if len(os.listdir(_OWN + "task")) > 1 else None


def serve_forks(parent: ParentLink, opened: set[int]) -> ParentLink:
    """Returns only in a copy, with that copy's link. The supervisor sends each link's descriptor."""
    requests = parent.socket
    ended, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
    # A service manager signals the worker's whole group, and the copies would end with this process.
    earlier = {signum: signal.signal(signum, lambda *_: None) for signum in _HANDLED}
    sys.stdout.flush()
    while True:
        ready = select.select([requests, ended], [], [])[0]
        if ended in ready:
            ended.recv(4096)
            _report_ends(parent)
        if requests not in ready:
            continue
        (descriptor,) = socket.recv_fds(requests, 1, 1)[1] or exit_now(0)
        if (pid := _fork()) != 0:
            os.close(descriptor)
            parent.insist(forked=pid)
            continue
        signal.set_wakeup_fd(-1)
        for signum, handler in earlier.items():
            signal.signal(signum, handler)
        for each in (ended, wakeup, requests):
            each.close()
        _part_from_the_others(opened)
        return ParentLink(descriptor)


def _fork() -> int | None:
    try:
        return os.fork()
    except OSError as error:
        log.error("Could not start a job process: %s", error)
        return None


def _report_ends(parent: ParentLink) -> None:
    with suppress(ChildProcessError):
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            parent.insist(exited=found[0], code=os.waitstatus_to_exitcode(found[1]))


def _part_from_the_others(opened: set[int]) -> None:
    for descriptor in filter(_is_read_only, opened):
        # Or all would read from one position.
        own = os.open(f"{_OWN}fd/{descriptor}", os.O_RDONLY)
        os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
        os.dup2(own, descriptor, inheritable=False)
        os.close(own)


def _is_harmless(descriptor: int) -> bool:
    """A file that is only read, or a log."""
    mode, flags = os.fstat(descriptor).st_mode, fcntl.fcntl(descriptor, fcntl.F_GETFL)
    is_device = os.readlink(f"{_OWN}fd/{descriptor}") in ("/dev/null", "/dev/urandom")
    return is_device or _is_read_only(descriptor) or (stat.S_ISREG(mode) and bool(flags & os.O_APPEND))


def _is_read_only(descriptor: int) -> bool:
    is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
    return is_file and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
