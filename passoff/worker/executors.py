"""Running one attempt in this process: on a thread, or on the handlers' event loop."""

import asyncio
from functools import partial
from typing import Any, Protocol

from passoff.context import context_for
from passoff.definition import Definition
from passoff.model.record import ClaimedJob
from passoff.process.driving import drive
from passoff.runtime.attempt import Attempt
from passoff.runtime.fork import ForkAttempt
from passoff.worker.host import Host


class Executor(Protocol):
    job: ClaimedJob

    @property
    def is_ending(self) -> bool:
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
        self._is_asking = False

    @property
    def may_have_files(self) -> bool:
        return self._attempt.storage.has_files

    @property
    def is_ending(self) -> bool:
        return self._attempt.is_ending

    @property
    def is_closing(self) -> bool:
        return self._is_asking or self._attempt.is_closing

    async def wait(self) -> bool:
        host = self._host
        self._ended: asyncio.Future[Any] = host.loop.create_future()
        if self.is_async:
            host.start_task(self._in_task())
        else:
            host.threads.start(partial(drive, self._run()), self._attempt)
        if isinstance(reply := await self._ended, BaseException):
            raise RuntimeError("An attempt failed outside its handler.") from reply
        return reply is True

    def drain(self) -> None:
        self._attempt.draining = True

    def resume(self) -> None:
        self._attempt.resume()

    def revoke(self, *, for_good: bool) -> None:
        if for_good or self.job.fork:
            self._attempt.journal.lose()
            self.end_subprocesses()
        else:
            self._is_asking = True
            self._attempt.journal.ask_if_held(self._answered)

    def end_subprocesses(self) -> None:
        self._host.end_subprocesses(self._attempt)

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
        self.end_subprocesses()
        self._host.loop.call_soon_threadsafe(self._host.on_abandoned)
        self._end(self._attempt.journal.has_let_go and not self._attempt.journal.ended)

    def _answered(self, _: object) -> None:
        self._is_asking = False
        self.end_subprocesses()

    async def _in_task(self) -> None:
        self._task = asyncio.current_task()
        await self._run()

    async def _run(self) -> None:
        try:
            await self._attempt.run(self._end)
            if self._attempt.journal.lost or self._attempt.journal.ended:
                self.end_subprocesses()
            self._attempt.forget()
        except BaseException as error:
            self._end(error)

    def _end(self, reply: object) -> None:
        if asyncio._get_running_loop() is not self._host.loop:
            self._host.loop.call_soon_threadsafe(self._end, reply)
        elif not self._ended.done():
            self._ended.set_result(reply)
