"""What an attempt at a job has in common with an attempt at a fork."""

import gc
import logging
import traceback
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, NoReturn, Protocol, TypeVar

from passoff import hooks
from passoff.errors import Interrupt, Misuse
from passoff.files import Files
from passoff.integrations.rq import RunningJob, current_job
from passoff.model.checkup import UNEXPECTED
from passoff.model.record import ClaimedJob, read_meta
from passoff.model.secrets import Secrets
from passoff.model.spec import FunctionSpec
from passoff.process import logs
from passoff.running import running_attempt
from passoff.runtime.journal import Journal
from passoff.runtime.progress import Progress
from passoff.runtime.storage import Storage
from passoff.runtime.sync_bridge import Awaiting, Blocking
from passoff.runtime.turns import Turn
from passoff.store.attempts import Link
from passoff.store.operation import Reply
from passoff.upload import open_job_file

log = logging.getLogger("passoff.job")

R = TypeVar("R")


class Limits(Protocol):
    def turn(self, job_id: str, execution: str, name: str, per_second: float | None, at_once: int | None) -> Turn: ...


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
    def public_url(self) -> str: ...
    @property
    def is_full(self) -> Callable[[], bool]: ...

    def note_finished(self, function: str) -> None: ...

    def flush_soon(self, journal: Journal) -> None: ...


class BaseAttempt:
    exception: BaseException | None = None
    is_ending = False
    """None of its code is running, and its last write is on its way."""
    draining = False
    """Hand the job back at the next step boundary."""

    def __init__(self, spec: FunctionSpec, job: ClaimedJob, host: Host, *, is_async: bool) -> None:
        self.spec, self.job, self.host, self.is_async = spec, job, host, is_async
        progress = Progress(read_meta(job.meta, job.config.get("steps")), None if job.fork else spec.steps)
        self.journal = Journal(job, progress, host.link, Awaiting() if is_async else Blocking(), host.flush_soon)
        self.storage = Storage(job.uid, host.files, self.journal)

    @property
    def is_closing(self) -> bool:
        """Its job has ended, and it has good reason to be running still."""
        return False

    @property
    def is_cut_off(self) -> bool:
        """Its job has been taken from it or ended from outside, and no step is running that has to finish."""
        journal = self.journal
        return (journal.lost and not journal.has_let_go) or bool(journal.ended and not journal.exit)

    async def run(self, done: Reply) -> None:
        """Unless `is_async`, run this with `drive`. It returns once none of the handler's code is running.

        It does not wait for its last write. `done` gets that reply, which is True if the job was let go.
        """
        journal = self.journal
        logs.job_id.set(self.job.job_id)
        logs.hide.set(journal.hide)
        journal.bridge.start()
        running_attempt.set(self)
        try:
            if hooks.attempt_hooks:
                with hooks.entered(hooks.attempt_hooks, hooks.run_of(self.job)):
                    await self._work()
            else:
                await self._work()
        except Interrupt:
            pass
        except BaseException as error:
            await self._end_with(error)
        journal.log.end_line()
        if not journal.is_over:
            journal.end_with(journal.failure({"message": UNEXPECTED}, "The handler raised Interrupt."))
        await self._conclude(done)

    def forget(self) -> None:
        """Call after `run`. An exception keeps the handler's variables alive, such as a connection with a lock."""
        if error := self.exception:
            traceback.clear_frames(error.__traceback__)
        self.exception = None
        if isinstance(error, Misuse):
            # It may have left a transaction open, on a connection that only a cycle holds.
            del error
            gc.collect()

    def resume(self) -> None:
        """Its parked job has been started."""

    async def call(self, operation: Coroutine[Any, Any, R]) -> R:
        """Runs what the handler's code has asked of Passoff."""
        try:
            return await operation
        except Misuse as misuse:
            self._refuse(misuse)

    def report(self, change: Callable[..., None], *arguments: object) -> None:
        """As `call`, for a change to the job's progress or data, which never waits."""
        # A step that is in flight beside a failure may still report, as it will be recorded.
        if self.journal.lost or self.journal.ended:
            self._stop_if_due()
        try:
            change(*arguments)
        except Misuse as misuse:
            self._refuse(misuse)

    async def _work(self) -> None:
        """Sets `journal.exit`, or raises."""
        raise NotImplementedError

    async def _fail(self, error: BaseException) -> None:
        raise NotImplementedError

    async def _conclude(self, done: Reply) -> None:
        self.is_ending = True
        if not self.journal.send_exit(done):
            done(self.journal.has_let_go)

    def _stop_if_due(self) -> None:
        raise Interrupt

    def _refuse(self, misuse: Misuse) -> NoReturn:
        self.exception = self.exception or misuse
        if not self.journal.is_over:
            hooks.report_failure(hooks.run_of(self.job), misuse)
        self.journal.refuse(misuse)

    async def _end_with(self, error: BaseException) -> None:
        try:
            if isinstance(error, Misuse):
                self._refuse(error)
            await self._fail(error)
        except Interrupt:
            pass

    async def _load_secrets(self) -> None:
        if file := self.job.config.get("secrets"):
            self.journal.learn(Secrets.from_file(await self.storage.get(file)))

    def _become_current(self, form: Any) -> None:
        save_meta = partial(self.report, self.journal.save_meta)
        current_job.set(RunningJob(self.job, form, self.host.client, self.journal.progress.meta, save_meta))
        open_job_file.set(partial(self.host.files.open, self.job.uid))
