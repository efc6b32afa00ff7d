"""What the attempts in one job process share."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import uvloop

from passoff.process import children
from passoff.running import running_attempt
from passoff.runtime.base import BaseAttempt, log
from passoff.runtime.branches import track_task
from passoff.runtime.journal import Journal
from passoff.store import Store
from passoff.store.connection import plain_client
from passoff.store.limits import Limits
from passoff.worker.parking import Parking
from passoff.worker.threads import Threads

FLUSH_EVERY = 0.02


class _HandlerLoop(uvloop.Loop):
    """It knows which attempt has started which subprocess."""

    def __init__(self) -> None:
        super().__init__()
        self.subprocesses: dict[asyncio.SubprocessTransport, object] = {}

    async def subprocess_exec(self, *args: Any, **kwargs: Any) -> Any:
        return self._note(await super().subprocess_exec(*args, **kwargs))

    async def subprocess_shell(self, *args: Any, **kwargs: Any) -> Any:
        return self._note(await super().subprocess_shell(*args, **kwargs))

    def _note(self, started: Any) -> Any:
        running = {each: owner for each, owner in self.subprocesses.items() if each.get_returncode() is None}
        self.subprocesses = running | {started[0]: running_attempt.get()}
        return started


class Host:
    """Redis is served by the loop that makes it, and handlers by others."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.client = plain_client(store.settings.redis_url)
        self.link, self.limits, self.backlog = store.connection, Limits(store.connection), store.settings.backlog
        self.public_url = str(store.settings.public_url or "")
        self.is_full: Callable[[], bool] = lambda: False
        self.on_abandoned: Callable[[], object] = lambda: None
        self.parking = Parking(1, lambda: None)
        self.files = store.files.backend
        self.loop = asyncio.get_running_loop()
        self.threads = Threads()
        self._tasks: set[asyncio.Task[None]] = set()
        self._dirty: set[Journal] = set()
        self._flush_is_due = False
        self._unanswered = 0

    @cached_property
    def handler_loop(self) -> _HandlerLoop:
        """Apart from Redis's loop, so that an `async def` handler that blocks cannot stop steps being recorded."""
        loop = _HandlerLoop()
        loop.set_default_executor(self.threads)
        loop.set_task_factory(track_task)
        self.threads.start(partial(_run_for_ever, loop), None)
        return loop

    @property
    def has_loop(self) -> bool:
        return "handler_loop" in vars(self)

    def end_subprocesses(self, attempt: BaseAttempt) -> None:
        """From any thread."""
        with attempt.journal.lock:
            if not attempt.is_cut_off:
                return
            threads = [
                (thread, since) for thread, (owner, since) in list(self.threads.busy.items()) if owner is attempt
            ]
            pids = [pid for thread, since in threads for pid in children.started_by(thread, since)]
            for each, owner in self.handler_loop.subprocesses.items() if attempt.is_async else ():
                pids += [each.get_pid()] if owner is attempt and each.get_returncode() is None else []
            attempt.journal.has_killed |= bool(pids)
            for pid in pids:
                children.kill_tree(pid)
                log.info("Killed the subprocess %s, which this job started", pid, extra={"job_id": attempt.job.job_id})

    def start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self.handler_loop.call_soon_threadsafe(self._start_task, coroutine, context=contextvars.Context())

    def _start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        # The loop keeps only a weak reference.
        self._tasks.add(task := asyncio.Task(coroutine))
        task.add_done_callback(self._tasks.discard)

    def note_finished(self, function: str) -> None:
        log.info("%s finished", function)

    def flush_soon(self, journal: Journal) -> None:
        """From any thread. One round of writes is out at a time, however fast handlers report."""
        self._dirty.add(journal)
        if not self._flush_is_due:
            self._flush_is_due = True
            self.loop.call_soon_threadsafe(self.loop.call_later, FLUSH_EVERY, self._flush)

    def _flush(self) -> None:
        if self._unanswered:
            self.loop.call_later(FLUSH_EVERY, self._flush)
            return
        self._flush_is_due = False
        for _ in range(len(self._dirty)):
            self._unanswered += self._dirty.pop().flush(self._answered)

    def _answered(self, _: object) -> None:
        self._unanswered -= 1


def _run_for_ever(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # sys.exit() in a handler's own task leaves run_forever, and must not strand the other handlers.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
