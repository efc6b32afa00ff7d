"""One attempt at a job: the handler from the top, to one last write."""

import inspect
from functools import cached_property
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from passoff.context import AsyncContext, Context
from passoff.definition import Definition
from passoff.errors import Fail
from passoff.model.checkup import FieldError, JobError, pointer
from passoff.runtime.async_steps import AsyncSteps
from passoff.runtime.base import UNEXPECTED, BaseAttempt, Host, log
from passoff.runtime.failures import find, printable, text_of, trace_of
from passoff.runtime.maps import Maps
from passoff.runtime.outputs import Outputs
from passoff.runtime.steps import Steps
from passoff.runtime.submits import submit
from passoff.runtime.values import MAX_RESULT, as_json
from passoff.store.holder import ClaimedJob


class Attempt(BaseAttempt):
    def __init__(self, definition: Definition, job: ClaimedJob, host: Host) -> None:
        super().__init__(definition.spec, job, host, is_async=definition.is_async)
        self.definition = definition
        self.steps = (AsyncSteps if self.is_async else Steps)(
            job, self.spec.retries, self.journal, self._yield_if_asked
        )

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.job, self.host.files, self.journal)

    @property
    def maps(self) -> Maps:
        return Maps(self.spec, self.definition.handler, self.job, self.journal, self.steps)

    async def submit(self, name: str, function: Any, form: Any, options: dict[str, Any]) -> str:
        return await submit(self, self.steps, name, function, form, options)

    async def _settle(self) -> None:
        await self.steps.settle()
        if self.exception and (ending := self.journal.exit):
            # Only now, since a step that was still running may have failed too.
            ending["culprits"] = self.steps.culprits(self.exception)

    async def _work(self) -> None:
        journal, definition = self.journal, self.definition
        arguments = [self._form()]
        if definition.takes_context:
            arguments.append(AsyncContext(self) if self.is_async else Context(self))
        result = definition.handler(*arguments)
        if self.is_async and inspect.isawaitable(result):
            result = await result
        journal.check()
        raw = as_json("The job's result", result, MAX_RESULT)
        with journal.lock:
            journal.progress.complete()
            journal.exit = journal.writer.finish(raw)
        journal.moved()
        log.info("%s finished", self.job.function)

    def _form(self) -> Any:
        try:
            return self.definition.form.validate_json(to_json(self.job.form))
        except ValidationError as invalid:
            errors = _field_errors(invalid)
            # Pydantic's own text would put the posted values in the traceback.
            lines = ["The form was refused.", *(f"{error['pointer']}: {error['detail']}" for error in errors)]
            problem: JobError = {"message": "Some fields need another look.", "errors": errors}
            self.journal.leave(self.journal.writer.fail(problem, "\n".join(lines)))

    def _fail(self, error: BaseException) -> None:
        journal, culprits = self.journal, self.steps.culprits(error)
        if isinstance(error, Exception) and not culprits:
            self.steps.retry_if_allowed(error)
        if fail := find(Fail, error):
            message = text_of(fail) or "The job failed."
            log.info("%s failed by its own decision", self.job.function)
        else:
            message = UNEXPECTED
            log.error("%s failed", self.job.function, exc_info=error)
        journal.exit = journal.writer.fail({"message": message}, trace_of(error))

    def _yield_if_asked(self) -> None:
        writer = self.journal.writer
        if self.draining:
            self.journal.leave(writer.hand_back("restart", "Handed back by a worker that is stopping."))
        if self.job.alone and self.steps.recorded:
            self.journal.leave(writer.hand_back(None, "Got past the step at which its worker had crashed."))


def _field_errors(invalid: ValidationError) -> list[FieldError]:
    return [
        {
            "pointer": pointer(problem["loc"]),
            "detail": printable(problem["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")),
        }
        for problem in invalid.errors()[:100]
    ]
