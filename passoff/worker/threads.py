"""The threads on which handlers run."""

import contextvars
import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from passoff.process.children import uptime
from passoff.running import running_attempt

log = logging.getLogger("passoff.worker")

R = TypeVar("R")

IDLE = 5.0


class Threads(ThreadPoolExecutor):
    """Has one for all work that waits, and ends one that stays idle. asyncio takes no other class of executor.

    Each that is woken wakes the next if work is left, so a burst of quick jobs needs only a few.
    """

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._work: deque[tuple[Callable[[], object], object]] = deque()
        self._idle: dict[threading.Lock, None] = {}
        self._is_one_waking = False
        self.busy: dict[int, tuple[object, float]] = {}
        """By native id: the attempt that each works for, and since when."""

    def start(self, work: Callable[[], object], attempt: object) -> None:
        self._work.append((work, attempt))
        self._wake_one()

    def submit(self, fn: Callable[..., R], /, *args: Any, **kwargs: Any) -> Future[R]:
        future: Future[R] = Future()
        self.start(partial(_fulfil, future, partial(fn, *args, **kwargs)), running_attempt.get())
        return future

    def _wake_one(self) -> None:
        with self._lock:
            if self._is_one_waking or not self._work:
                return
            self._is_one_waking = True
            if self._idle:
                # The latest, so that the others get to end.
                self._idle.popitem()[0].release()
                return
        try:
            threading.Thread(target=self._serve, name="passoff-job", daemon=True).start()
        except RuntimeError as error:
            log.warning("Work is waiting for a thread: %s", error)
            self._is_one_waking = False

    def _serve(self) -> None:
        thread_id, bell = threading.get_native_id(), threading.Lock()
        bell.acquire()
        while True:
            with self._lock:
                self._is_one_waking = False
            while taken := self._take(bell):
                self._wake_one()
                self.busy[thread_id] = taken[1], uptime()
                contextvars.Context().run(taken[0])
                del self.busy[thread_id], taken
            if not bell.acquire(timeout=IDLE):
                with self._lock:
                    if self._idle.pop(bell, True) is None:
                        return
                bell.acquire()

    def _take(self, bell: "threading.Lock") -> tuple[Callable[[], object], object] | None:
        with self._lock:
            if self._work:
                return self._work.popleft()
            self._idle[bell] = None
            return None


def _fulfil(future: Future[R], call: Callable[[], R]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
