"""One attempt at a job: the handler from the top, to one last write."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from passoff.definition import Definition
from passoff.errors import Fail
from passoff.model.checkup import FieldError, JobError, pointer
from passoff.model.record import ClaimedJob, read_form
from passoff.model.storage import LARGEST_INLINE
from passoff.runtime.async_steps import AsyncSteps
from passoff.runtime.base import UNEXPECTED, BaseAttempt, Host, log
from passoff.runtime.failures import find, printable, text_of, trace_of
from passoff.runtime.maps import Maps
from passoff.runtime.outputs import Outputs
from passoff.runtime.steps import Steps
from passoff.runtime.submits import submit
from passoff.runtime.values import MAX_RESULT, as_json
from passoff.store import attempts
from passoff.store.results import placeholder, write_value

_LONGEST_ERROR = 500


class Attempt(BaseAttempt):
    def __init__(
        self, definition: Definition, job: ClaimedJob, host: Host, make_context: Callable[["Attempt"], object]
    ) -> None:
        super().__init__(definition.spec, job, host, is_async=definition.is_async)
        self.definition = definition
        self._make_context = make_context
        retries = job.config.get("retries", 0) if "uid" in job.config else self.spec.retries
        kind = AsyncSteps if self.is_async else Steps
        self.steps = kind(job, retries, self.journal, self.storage, self._yield_if_asked)

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.job.id, self.storage, self.journal)

    @property
    def maps(self) -> Maps:
        return Maps(self.definition.handler, self.job, self.journal, self.storage, self.steps)

    async def submit(self, name: str, function: Any, form: Any, options: dict[str, Any]) -> str:
        return await submit(self, self.steps, name, function, form, options)

    async def _wait_for_steps(self) -> None:
        await self.steps.wait_for_running()
        if self.exception:
            # Only now, since a step that was still running may have failed too.
            self.journal.culprits = self.steps.culprits(self.exception)

    async def _work(self) -> None:
        journal, definition, job = self.journal, self.definition, self.job
        if job.attempt > 1:
            await journal.load()
        self.steps.resume()
        file = job.config.get("form")
        form = from_json(await self.storage.get(file)) if file else read_form(job.call)
        self._become_current(form)
        arguments = [self._validate(form)]
        if definition.takes_context:
            arguments.append(self._make_context(self))
        result = definition.handler(*arguments)
        if self.is_async and inspect.isawaitable(result):
            result = await result
        journal.check()
        await self._finish(as_json("The job's result", result, MAX_RESULT))

    async def _finish(self, result_json: bytes) -> None:
        journal, file = self.journal, None
        if len(result_json) > LARGEST_INLINE:
            file = await self.storage.write("result", result_json)
            result_json = placeholder(self.job.uid, file)
        with journal.lock:
            journal.complete()
            journal.exit = attempts.finish(write_value(result_json), str(file) if file else None)
        log.info("%s finished", self.spec.name)

    def _validate(self, form: Any) -> Any:
        try:
            return self.definition.form.validate_json(to_json(form))
        except ValidationError as invalid:
            errors = _field_errors(invalid)
            # Pydantic's own text would put the posted values in the traceback.
            lines = ["The form was refused.", *(f"{error['pointer']}: {error['detail']}" for error in errors)]
            job_error: JobError = {"message": "Some fields need another look.", "errors": errors}
            self.journal.leave(self.journal.failure(job_error, "\n".join(lines)))

    def _fail(self, error: BaseException) -> None:
        journal, culprits = self.journal, self.steps.culprits(error)
        if isinstance(error, Exception) and not culprits:
            self.steps.retry_if_allowed(error)
        if fail := find(Fail, error):
            message = text_of(fail) or "The job failed."
            log.info("%s failed by its own decision", self.spec.name)
        else:
            message = UNEXPECTED
            log.error("%s failed", self.spec.name, exc_info=error)
        journal.exit = journal.failure({"message": message}, trace_of(error))

    def _yield_if_asked(self) -> None:
        if self.draining:
            self.journal.leave(attempts.hand_back("restart", "Handed back by a worker that is stopping."))
        if self.job.state.get("alone") and self.steps.recorded:
            self.journal.leave(attempts.hand_back(None, "Got past the step at which its worker had crashed."))


def _field_errors(invalid: ValidationError) -> list[FieldError]:
    """A key or a message may quote a posted value of any length."""
    return [
        {
            "pointer": pointer([part[:_LONGEST_ERROR] if isinstance(part, str) else part for part in found["loc"]]),
            "detail": printable(
                found["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")[:_LONGEST_ERROR]
            ),
        }
        for found in invalid.errors()[:100]
    ]
