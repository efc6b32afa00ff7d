"""The three places where an attempt can run: a thread, the handlers' event loop, or a process of its own."""

import asyncio
import contextvars
import logging
import os
import signal
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import uvloop

from passoff.context import context_for
from passoff.definition import Definition
from passoff.model.record import ClaimedJob
from passoff.runtime.attempt import Attempt
from passoff.runtime.branches import track_task
from passoff.runtime.fork import ForkAttempt
from passoff.runtime.journal import Journal
from passoff.runtime.sync_bridge import drive
from passoff.store import Store, attempts
from passoff.store.attempts import Writer
from passoff.store.connection import plain_client
from passoff.store.limits import Limits
from passoff.store.results import cause_of
from passoff.worker.ipc import Child, describe_exit
from passoff.worker.parking import Parking

log = logging.getLogger("passoff.worker")

RESUME, REVOKE = signal.SIGUSR1, signal.SIGUSR2
"""To the process of an isolated attempt."""

_FLUSH_EVERY = 0.02


class Executor(Protocol):
    job: ClaimedJob
    is_ending: bool
    """None of its code is running, and its last write is on its way."""

    @property
    def may_have_files(self) -> bool: ...

    @property
    def is_closing(self) -> bool:
        """Its job has ended, and it has good reason to be running still."""

    async def wait(self) -> bool:
        """Returns once none of the attempt's code is running, and says whether the attempt let go of its job."""

    def drain(self) -> None: ...

    def resume(self) -> None:
        """For one that is parked."""

    def revoke(self, *, for_good: bool) -> None:
        """Unless `for_good`, the job may have ended in a way that lets the attempt close it."""


class Host:
    """What the attempts in one process share. Redis is served by the loop that makes it, and handlers by others."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.client = plain_client(store.settings.redis_url)
        self.link, self.limits, self.backlog = store.connection, Limits(store.connection), store.settings.backlog
        self.is_full: Callable[[], bool] = lambda: False
        self.on_abandoned: Callable[[], object] = lambda: None
        self.parking = Parking(1, lambda: None)
        self.files = store.files.backend
        self.loop = asyncio.get_running_loop()
        # Claims bound the number of attempts, and a thread is made only when none is idle.
        self.threads = ThreadPoolExecutor(100_000, "passoff-job")
        self._tasks: set[asyncio.Task[None]] = set()
        self._dirty: set[Journal] = set()
        self._flush_is_due = False
        self._unanswered = 0

    @cached_property
    def handler_loop(self) -> asyncio.AbstractEventLoop:
        """Apart from Redis's loop, so that an `async def` handler that blocks cannot stop steps being recorded."""
        loop = uvloop.new_event_loop()
        loop.set_default_executor(self.threads)
        loop.set_task_factory(track_task)
        threading.Thread(target=_run_for_ever, args=[loop], name="passoff-async", daemon=True).start()
        return loop

    def start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self.handler_loop.call_soon_threadsafe(self._start_task, coroutine, context=contextvars.Context())

    def _start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        # The loop keeps only a weak reference.
        self._tasks.add(task := asyncio.Task(coroutine))
        task.add_done_callback(self._tasks.discard)

    def flush_soon(self, journal: Journal) -> None:
        """From any thread. One round of writes is out at a time, however fast handlers report."""
        self._dirty.add(journal)
        if not self._flush_is_due:
            self._flush_is_due = True
            self.loop.call_soon_threadsafe(self.loop.call_later, _FLUSH_EVERY, self._flush)

    def _flush(self) -> None:
        if self._unanswered:
            self.loop.call_later(_FLUSH_EVERY, self._flush)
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


class SharedExecutor:
    """An attempt in this process."""

    def __init__(self, host: Host, definition: Definition, job: ClaimedJob) -> None:
        self.job = job
        self._host = host
        self._attempt = (
            ForkAttempt(definition, job, host) if job.fork else Attempt(definition, job, host, self, context_for)
        )
        self._task: asyncio.Task[None] | None = None
        self.is_async = self._attempt.is_async
        self.is_ending = False

    @property
    def may_have_files(self) -> bool:
        return self._attempt.storage.has_files

    @property
    def is_closing(self) -> bool:
        return self._attempt.is_closing

    @property
    def is_lost(self) -> bool:
        return self._attempt.journal.lost

    async def wait(self) -> bool:
        host = self._host
        self._ended: asyncio.Future[Any] = host.loop.create_future()
        if self.is_async:
            host.start_task(self._in_task())
        else:
            host.threads.submit(contextvars.Context().run, drive, self._run())
        if isinstance(reply := await self._ended, BaseException):
            raise reply
        return reply is True

    def drain(self) -> None:
        self._attempt.draining = True

    def resume(self) -> None:
        self._attempt.resume()

    def revoke(self, *, for_good: bool) -> None:
        if for_good or self.job.fork:
            self._attempt.journal.lose()
        else:
            self._attempt.journal.ask_if_held()

    def blocks_the_loop(self) -> bool:
        running = self._task and asyncio.current_task(self._host.handler_loop)
        steps = getattr(self._attempt, "steps", None)
        return running is not None and (running is self._task or running in getattr(steps, "tasks", ()))

    def reserve_place(self, *, needed: bool) -> bool:
        return self._host.parking.reserve(self, needed=needed)

    def set_parked(self, parked: bool) -> None:
        self._host.parking.set_parked(self, parked)

    def set_protected(self, protected: bool) -> None:
        """A thread is never killed."""

    def abandon(self) -> None:
        self._host.loop.call_soon_threadsafe(self._host.on_abandoned)
        self._end(self._attempt.journal.has_let_go and not self._attempt.journal.ended)

    async def _in_task(self) -> None:
        self._task = asyncio.current_task()
        await self._run()

    async def _run(self) -> None:
        try:
            await self._attempt.run(self._end)
            self.is_ending = True
            self._attempt.forget()
        except BaseException as error:
            self._end(error)

    def _end(self, reply: object) -> None:
        if asyncio._get_running_loop() is not self._host.loop:
            self._host.loop.call_soon_threadsafe(self._end, reply)
        elif not self._ended.done():
            self._ended.set_result(reply)


class IsolatedExecutor:
    """An attempt in a process of its own, which can be killed, and whose crash is its own doing."""

    may_have_files = True
    is_ending = is_closing = _is_protected = False

    def __init__(self, host: Host, folder: Path, job: ClaimedJob) -> None:
        self.job = job
        self._host = host
        self._folder = folder
        self._child: Child | None = None
        self._signal: int | None = None

    async def wait(self) -> bool:
        orders = {"folder": str(self._folder), "job": asdict(self.job)}
        self._child = child = await Child.start("passoff.worker.isolated", orders, own_group=True)
        if self._signal:
            child.signal(self._signal)
        listening = asyncio.create_task(self._listen(child))
        code = await child.wait()
        listening.cancel()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.process.pid, signal.SIGKILL)

        # If the process let go of its job, Redis ignores this.
        writer = Writer(self._host.store.connection, self.job)
        cause = f"The process running this job {describe_exit(code)}."
        stopped = code == -signal.SIGTERM
        answer: asyncio.Future[Any] = self._host.loop.create_future()
        ending = attempts.hand_back("restart", None) if stopped else attempts.crash(cause_of(cause))
        writer.send(ending, None, answer.set_result)
        if await answer is True and not stopped and self not in self._host.parking.parked:
            log.warning(cause, extra={"job_id": self.job.job_id})
        return False

    def drain(self) -> None:
        self._send(signal.SIGTERM)

    def resume(self) -> None:
        self._send(RESUME)

    def revoke(self, *, for_good: bool) -> None:
        may_close = not for_good and (self._is_protected or self in self._host.parking.parked)
        self._send(REVOKE if may_close else signal.SIGKILL)

    async def _listen(self, child: Child) -> None:
        async for message in child.messages():
            match message:
                case {"parked": parked}:
                    self._host.parking.set_parked(self, parked)
                case {"protected": protected}:
                    self._is_protected = protected
                case {"closing": closing}:
                    self.is_closing = closing

    def _send(self, signum: int) -> None:
        self._signal = signum
        if self._child:
            self._child.signal(signum)
