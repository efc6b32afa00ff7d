"""What an attempt at a job has in common with an attempt at a fork."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from passoff.errors import Interrupt, Misuse
from passoff.files import Files
from passoff.model.spec import FunctionSpec
from passoff.process import logs
from passoff.running import running_attempt
from passoff.runtime.journal import Journal
from passoff.runtime.progress import Progress
from passoff.runtime.sync_bridge import Awaiting, Blocking
from passoff.store.connection import Reply
from passoff.store.holder import ClaimedJob
from passoff.store.rq_classes import RunningJob, current_job
from passoff.store.writer import Link
from passoff.upload import open_job_file

log = logging.getLogger("passoff.job")

UNEXPECTED = "Something went wrong on our side, and the job could not be finished."


class Turn(Protocol):
    def enter(self, is_lost: Callable[[], bool], reply: Reply) -> None: ...

    def leave(self) -> None: ...


class Limits(Protocol):
    def turn(self, job: ClaimedJob, name: str, per_second: float | None, at_once: int | None) -> Turn: ...


class Host(Protocol):
    """What an attempt needs of the process that runs it."""

    @property
    def link(self) -> Link: ...
    @property
    def files(self) -> Files: ...
    @property
    def limits(self) -> Limits: ...
    @property
    def client(self) -> Any: ...
    @property
    def backlog(self) -> int: ...
    @property
    def is_full(self) -> Callable[[], bool]: ...

    def flush_soon(self, journal: Journal) -> None: ...


class BaseAttempt:
    def __init__(self, spec: FunctionSpec, job: ClaimedJob, host: Host, *, is_async: bool) -> None:
        self.spec, self.job, self.host, self.is_async = spec, job, host, is_async
        self.exception: BaseException | None = None
        self.draining = False
        """Hand the job back at the next step boundary."""
        progress = Progress(job.meta, None if job.fork else spec.steps)
        self.journal = Journal(job, progress, host.link, Awaiting() if is_async else Blocking(), host.flush_soon)

    async def run(self) -> None:
        """Unless `is_async`, run this with `drive`. Afterwards `journal.lost` says if the job was taken away."""
        journal = self.journal
        self._become_current()
        try:
            journal.check()
            await self._work()
        except Interrupt:
            pass
        except BaseException as error:
            if not journal.lost and not journal.exit:
                self.exception = error
                self._end_with(error)
        await self._settle()
        if journal.lost:
            return
        journal.exit = journal.exit or journal.writer.fail({"message": UNEXPECTED}, "The handler raised Interrupt.")
        try:
            await journal.write(journal.exit)
        except (Interrupt, asyncio.CancelledError):
            journal.lost = True

    async def _work(self) -> None:
        """Sets `journal.exit`, or raises."""
        raise NotImplementedError

    def _fail(self, error: BaseException) -> None:
        raise NotImplementedError

    async def _settle(self) -> None:
        """Waits for what is still running."""

    def _end_with(self, error: BaseException) -> None:
        try:
            if isinstance(error, Misuse):
                self.journal.refuse(error)
            self._fail(error)
        except Interrupt:
            pass

    def _become_current(self) -> None:
        journal, job_id = self.journal, self.job.job_id
        current_job.set(RunningJob(self.job, self.host.client, journal.progress.meta, journal.save_meta))
        running_attempt.set(self)
        logs.job_id.set(job_id)
        open_job_file.set(partial(self.host.files.open, job_id))
