"""The threads on which handlers run."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from passoff.process.children import uptime
from passoff.running import running_attempt

R = TypeVar("R")

IDLE = 5.0

_Work = tuple[Callable[[], object], object]


class Threads(ThreadPoolExecutor):
    """Makes one whenever none is idle, and ends one that stays idle. asyncio takes no other class of executor."""

    def __init__(self) -> None:
        super().__init__()
        self._idle: dict[SimpleQueue[_Work], None] = {}
        self.busy: dict[int, tuple[object, float]] = {}
        """By native id: the attempt that each works for, and since when."""

    def start(self, work: Callable[[], object], attempt: object) -> None:
        try:
            # The latest, so that the others get to end.
            self._idle.popitem()[0].put((work, attempt))
        except KeyError:
            inbox: SimpleQueue[_Work] = SimpleQueue()
            inbox.put((work, attempt))
            threading.Thread(target=self._serve, args=[inbox], name="passoff-job", daemon=True).start()

    def submit(self, fn: Callable[..., R], /, *args: Any, **kwargs: Any) -> Future[R]:
        future: Future[R] = Future()
        self.start(partial(_fulfil, future, partial(fn, *args, **kwargs)), running_attempt.get())
        return future

    def _serve(self, inbox: SimpleQueue[_Work]) -> None:
        thread_id = threading.get_native_id()
        while True:
            try:
                work, attempt = inbox.get(timeout=IDLE)
            except Empty:
                if self._idle.pop(inbox, True) is None:
                    return
                continue
            self.busy[thread_id] = attempt, uptime()
            contextvars.Context().run(work)
            del self.busy[thread_id], work, attempt
            self._idle[inbox] = None


def _fulfil(future: Future[R], call: Callable[[], R]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
