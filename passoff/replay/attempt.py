"""One attempt at a job: the handler from the top, to one last write."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from passoff import logs
from passoff.checkup import FieldError, JobError, pointer
from passoff.context import AsyncContext, Context
from passoff.definition import Definition
from passoff.errors import Fail, Interrupt, Misuse
from passoff.files import Files
from passoff.replay.failures import printable, text_of, trace_of
from passoff.replay.journal import Journal
from passoff.replay.manner import Awaiting, Blocking
from passoff.replay.outputs import Outputs
from passoff.replay.progress import Progress
from passoff.replay.steps import Steps
from passoff.replay.values import MAX_RESULT, as_json
from passoff.store.holder import Parcel
from passoff.store.rq_classes import RunningJob, current_job
from passoff.store.writer import Link
from passoff.upload import open_job_file

log = logging.getLogger("passoff.job")

_UNEXPECTED = "Something went wrong on our side, and the job could not be finished."


class Attempt:
    def __init__(
        self, definition: Definition, parcel: Parcel, link: Link, files: Files, flush_soon: Callable[[Journal], None]
    ) -> None:
        self.definition = definition
        self.parcel = parcel
        self.is_async = definition.is_async
        self.exception: BaseException | None = None
        self.draining = False
        """Hand the job back at the next step boundary."""
        progress = Progress(parcel.meta, definition.spec.steps)
        self.journal = Journal(parcel, progress, link, Awaiting() if self.is_async else Blocking(), flush_soon)
        self.steps = Steps(parcel, definition.spec.retries, self.journal)
        self._files = files
        self.outputs = Outputs(parcel, files, self.journal)
        self.steps.should_yield = self._yield_if_asked

    def become_current(self, client: Any) -> None:
        """Makes this the job of `rq.get_current_job()`, log lines and uploads, in the calling thread or task."""
        current_job.set(RunningJob(self.parcel, client, self.journal.progress.meta, self.journal.save_meta))
        logs.job_id.set(self.parcel.id)
        open_job_file.set(partial(self._files.open, self.parcel.id))

    async def run(self) -> None:
        """For a `def` handler, run this with `drive`. Afterwards `journal.lost` says if the job was taken away."""
        journal = self.journal
        try:
            await self._work()
        except Interrupt:
            pass
        except BaseException as error:
            self._ended_by(error)
        # Steps that run side by side are recorded before the job is let go.
        while self.steps.in_flight and self.is_async:
            try:
                await asyncio.sleep(0.01)
            except asyncio.CancelledError:
                continue
        if journal.lost:
            return
        journal.exit = journal.exit or journal.writer.fail({"message": _UNEXPECTED}, "The handler raised Interrupt.")
        try:
            await journal.write(journal.exit)
        except (Interrupt, asyncio.CancelledError):
            journal.lost = True

    async def _work(self) -> None:
        journal, definition = self.journal, self.definition
        arguments = [self._form()]
        if definition.takes_context:
            arguments.append(AsyncContext(self) if self.is_async else Context(self))
        result = definition.handler(*arguments)
        if self.is_async:
            result = await result
        journal.check()
        raw = as_json("The job's result", result, MAX_RESULT)
        with journal.lock:
            journal.progress.complete()
            journal.exit = journal.writer.finish(raw)
        journal.moved()
        log.info("%s finished", self.parcel.function)

    def _form(self) -> Any:
        try:
            return self.definition.form.validate_json(to_json(self.parcel.form))
        except ValidationError as invalid:
            errors = _field_errors(invalid)
            # Pydantic's own text would put the posted values in the traceback.
            lines = ["The form was refused.", *(f"{error['pointer']}: {error['detail']}" for error in errors)]
            problem: JobError = {"message": "Some fields need another look.", "errors": errors}
            self.journal.leave(self.journal.writer.fail(problem, "\n".join(lines)))

    def _ended_by(self, error: BaseException) -> None:
        journal = self.journal
        if journal.lost or journal.exit:
            return
        self.exception = error
        culprit = self.steps.culprit(error)
        try:
            if isinstance(error, Misuse):
                journal.refuse(error)
            if isinstance(error, Exception) and not culprit:
                self.steps.retry_if_allowed(error)
        except Interrupt:
            return
        if isinstance(error, Fail):
            message = text_of(error) or "The job failed."
            log.info("%s failed by its own decision", self.parcel.function)
        else:
            message = _UNEXPECTED
            log.error("%s failed", self.parcel.function, exc_info=error)
        journal.exit = journal.writer.fail({"message": message}, trace_of(error), culprit)

    def _yield_if_asked(self) -> None:
        writer = self.journal.writer
        if self.draining:
            self.journal.leave(writer.hand_back("restart", "Handed back by a worker that is stopping."))
        if self.parcel.alone and self.steps.recorded:
            self.journal.leave(writer.hand_back(None, "Got past the step at which its worker had crashed."))


def _field_errors(invalid: ValidationError) -> list[FieldError]:
    return [
        {
            "pointer": pointer(problem["loc"]),
            "detail": printable(problem["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")),
        }
        for problem in invalid.errors()[:100]
    ]
