"""A count that all of a worker's processes share. The kernel frees the slots of one that dies."""

import fcntl
import os
import tempfile
import threading
import zlib
from contextlib import suppress
from functools import cached_property

_MOST = 1001
_LOOK_AGAIN = 0.01


class Slots:
    """Each is a locked byte of one empty file. Such a lock belongs to a process, so its threads keep count too.

    There is one to spare, for work that the holders of all the others may be waiting for.
    """

    def __init__(self, worker: str, count: int) -> None:
        first = zlib.crc32(worker.encode()) * _MOST
        self._free, self._spare = set(range(first, first + count + 1)), first + count
        self._lines = {may_take_spare: threading.Lock() for may_take_spare in (False, True)}
        self._looking, self._given_back = threading.Lock(), threading.Event()

    @cached_property
    def _file(self) -> int:
        return os.open(
            f"{tempfile.gettempdir()}/passoff-{os.getuid()}.slots", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600
        )

    def take(self, *, may_take_spare: bool) -> int:
        with self._lines[may_take_spare]:
            while True:
                self._given_back.clear()
                with self._looking:
                    for slot in (each for each in [*self._free] if may_take_spare or each != self._spare):
                        with suppress(BlockingIOError, PermissionError):
                            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, slot)
                            self._free.remove(slot)
                            return slot
                self._given_back.wait(_LOOK_AGAIN)

    def give_back(self, slot: int) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1, slot)
        self._free.add(slot)
        self._given_back.set()
