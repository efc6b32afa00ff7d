"""What an attempt at a job has in common with an attempt at a fork."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from passoff.errors import Interrupt, Misuse
from passoff.files import Files
from passoff.integrations.rq import RunningJob, current_job
from passoff.model.record import ClaimedJob, read_meta
from passoff.model.spec import FunctionSpec
from passoff.process import logs
from passoff.running import running_attempt
from passoff.runtime.journal import Journal
from passoff.runtime.progress import Progress
from passoff.runtime.storage import Storage
from passoff.runtime.sync_bridge import Awaiting, Blocking
from passoff.store.attempts import Link
from passoff.store.operation import Reply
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
        progress = Progress(read_meta(job.meta, job.config.get("steps")), None if job.fork else spec.steps)
        self.journal = Journal(job, progress, host.link, Awaiting() if is_async else Blocking(), host.flush_soon)
        self.storage = Storage(job.uid, host.files, self.journal)

    async def run(self, done: Reply) -> None:
        """Unless `is_async`, run this with `drive`. It returns once none of the handler's code is running.

        It does not wait for its last write. `done` gets that reply, which is False if the job was taken away.
        """
        journal = self.journal
        logs.job_id.set(self.job.job_id)
        try:
            journal.check()
            await self._work()
        except Interrupt:
            pass
        except BaseException as error:
            if not journal.lost and not journal.exit:
                self.exception = error
                self._end_with(error)
        await self._wait_for_steps()
        if journal.lost:
            return done(False)
        journal.exit = journal.exit or journal.failure({"message": UNEXPECTED}, "The handler raised Interrupt.")
        journal.send(journal.exit() if callable(journal.exit) else journal.exit, done)

    async def _work(self) -> None:
        """Sets `journal.exit`, or raises."""
        raise NotImplementedError

    def _fail(self, error: BaseException) -> None:
        raise NotImplementedError

    async def _wait_for_steps(self) -> None:
        """Those that are still running beside the one that ended the attempt."""

    def _end_with(self, error: BaseException) -> None:
        try:
            if isinstance(error, Misuse):
                self.journal.refuse(error)
            self._fail(error)
        except Interrupt:
            pass

    def _become_current(self, form: Any) -> None:
        journal = self.journal
        current_job.set(RunningJob(self.job, form, self.host.client, journal.progress.meta, journal.save_meta))
        running_attempt.set(self)
        open_job_file.set(partial(self.host.files.open, self.job.uid))
