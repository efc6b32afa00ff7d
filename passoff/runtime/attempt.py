"""One attempt at a job: the handler from the top, to one last write. It closes a job that ends meanwhile."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NoReturn, TypeVar

from pydantic import ValidationError
from pydantic_core import from_json

from passoff import hooks
from passoff.definition import Definition
from passoff.errors import Fail, Interrupt, Misuse
from passoff.model.checkup import UNEXPECTED
from passoff.model.messages import _
from passoff.model.record import ClaimedJob, read_form, read_readings
from passoff.model.request import Request
from passoff.model.storage import LARGEST_INLINE
from passoff.running import protected, running_attempt, running_step
from passoff.runtime import forms
from passoff.runtime.async_steps import AsyncSteps
from passoff.runtime.base import BaseAttempt, Host, log
from passoff.runtime.branches import AsyncBranches, Branches
from passoff.runtime.closer import Closer
from passoff.runtime.failures import find, text_of, trace_of
from passoff.runtime.maps import Maps
from passoff.runtime.outputs import Outputs
from passoff.runtime.signals import Signals
from passoff.runtime.steps import Steps
from passoff.runtime.stopping import AsyncStopper, Stopper
from passoff.runtime.submits import submit
from passoff.runtime.text import Text, author_of
from passoff.runtime.undos import Undos
from passoff.runtime.validation import validate
from passoff.runtime.values import MAX_RESULT, as_json
from passoff.runtime.waits import Keeper, Pause, Waits
from passoff.store import attempts
from passoff.store.operation import Action, Reply
from passoff.store.results import placeholder, write_value

R = TypeVar("R")


class Attempt(BaseAttempt):
    _form: Any = None
    _is_undoing = False
    _steps: Steps | None = None

    def __init__(
        self,
        definition: Definition,
        job: ClaimedJob,
        host: Host,
        keeper: Keeper,
        make_context: Callable[["Attempt"], object],
    ) -> None:
        is_async = definition.is_async
        super().__init__(definition.spec, job, host, is_async=is_async)
        self.definition = definition
        self._keeper, self._make_context = keeper, make_context
        self.branches = (AsyncBranches if is_async else Branches)(BaseAttempt.run.__code__)
        self.journal.on_change, self.journal.is_closing_code = self._notice, self._is_closing_code

    @property
    def steps(self) -> Steps:
        """Made on first use, so that a job with no steps does not pay for them."""
        return self._steps or self._make_steps()

    @property
    def waits(self) -> Waits:
        return self.steps.waits

    @property
    def stopper(self) -> Stopper:
        return (AsyncStopper if self.is_async else Stopper)(self.steps)

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.job.job_id, self.storage, self.journal)

    @property
    def maps(self) -> Maps:
        return Maps(self.definition.handler, self.job, self.journal, self.storage, self.steps)

    @property
    def signals(self) -> Signals:
        return Signals(self, self.steps)

    @cached_property
    def closer(self) -> Closer:
        return Closer(self.definition, self.steps, self.call)

    @property
    def request(self) -> Request:
        if not (request := self.journal.secrets.request):
            raise Misuse("ctx.request needs @function(raw=True), and a job that was posted over HTTP.")
        return request

    @property
    def is_closing(self) -> bool:
        journal = self.journal
        # An undoable step that has run past the timeout may never return.
        may_finish = self.steps.protected_now > 0 and (journal.ended == "canceled" or journal.duties["reacted"])
        return bool(journal.closer) and not journal.lost and (self._is_undoing or journal.is_paused or may_finish)

    @property
    def is_cut_off(self) -> bool:
        return super().is_cut_off and not (self._steps and self._steps.protected_now)

    def forget(self) -> None:
        super().forget()
        if self._steps:
            self._steps.culprits.forget()

    def resume(self) -> None:
        self.waits.resume()

    async def submit(self, name: str, function: Any, form: Any, options: dict[str, Any]) -> str:
        return await submit(self, self.steps, name, function, form, options)

    async def call_function(self, name: str, function: Any, form: Any, options: dict[str, Any]) -> Any:
        return await self.signals.call(name, function, form, options)

    def stream(self, text: str) -> None:
        # A thread that a step has started knows neither its step nor its attempt.
        steps = [running_step.get()] if running_attempt.get() else [*self.steps.running]
        if len(steps) > 1:
            raise Misuse("With steps side by side, give a thread that streams its step's context, as to_thread does.")
        if not self.journal.ended:
            self.steps.text.add(author_of(steps[0] if steps else None), text)

    def signal_url(self, name: str) -> str:
        try:
            return self.signals.address(name)
        except Misuse as misuse:
            self._refuse(misuse)

    async def call(self, operation: Coroutine[Any, Any, R]) -> R:
        try:
            try:
                await self.waits.enter()
                return await operation
            except Misuse as misuse:
                self._refuse(misuse)
            finally:
                operation.close()
                self.waits.leave()
        except Interrupt:
            pass
        except asyncio.CancelledError:
            if not self.journal.is_over or (protected.get() and not self.journal.lost):
                raise
        await self.stopper.unwind()

    async def _work(self) -> None:
        journal, definition, job = self.journal, self.definition, self.job
        self.branches.start()
        if job.attempt > 1 or job.closes or "inline" in job.state:
            await journal.load()
            self.steps.resume()
            if not job.closes:
                await self.steps.text.load(job.state.get("pieces", 0))
        else:
            journal.progress.end_replay()
        file = job.config.get("form")
        posted = from_json(await self.storage.get(file)) if file else read_form(job.call)
        if "secrets" in job.config:
            await self._load_secrets()
            posted = journal.secrets.put_back(posted)
        self._become_current(posted)
        readings = await self._load_readings() if "readings" in job.config else ()
        try:
            self._form = validate(definition.form, posted, readings)
        except ValidationError as invalid:
            return journal.end_with(forms.refusal(definition.form, invalid, journal))
        arguments = [self._form]
        if definition.takes_context:
            forms.keep_defaults(self._form, journal)
            arguments.append(self._make_context(self))
        if journal.is_over and not (journal.closer and not journal.lost and self.closer.needs_replay()):
            return None
        if job.closes:
            self.stopper.watch_replay()
        self.branches.in_handler = True
        try:
            result = definition.handler(*arguments)
            if self.is_async and inspect.isawaitable(result):
                result = await result
                if self.branches.are_several:
                    # A step in a task that nobody awaits gets to begin, and is then waited for.
                    await asyncio.sleep(0)
        finally:
            self.branches.in_handler = False
        if journal.is_paused:
            await self._come_back()
        if not journal.is_over:
            await self._finish(result)

    async def _load_readings(self) -> Any:
        file = self.job.config["readings"]
        return from_json(await self.storage.get(file)) if file else read_readings(self.job.call)

    async def _finish(self, result: Any) -> None:
        journal, file, result_json = self.journal, None, as_json("The job's result", result, MAX_RESULT)
        if len(result_json) > LARGEST_INLINE:
            file = await self.storage.write("result", result_json)
            result_json = placeholder(self.job.uid, file)
        with journal.lock:
            if self._steps:
                self._steps.text.trim()
            journal.complete()
            journal.end_with(attempts.finish(write_value(result_json), str(file) if file else None))
        self.host.note_finished(self.spec.name)

    async def _fail(self, error: BaseException) -> None:
        journal, culprits = self.journal, self.steps.culprits
        if journal.is_paused:
            await self._come_back()
        if journal.is_over:
            if journal.closer and isinstance(error, Exception) and not culprits.of(error):
                self._note_failed_cleanup(error)
            return
        self.exception = error
        # Steps that answered the failure, such as a refund, would stay done while the rest went ahead.
        is_retriable = not (culprits.of(error) or culprits.was_answered(error))
        if isinstance(error, Exception) and is_retriable and (pause := self.steps.pause_to_retry(error)):
            await self._leave(pause)
        if fail := find(Fail, error):
            message = text_of(fail) or _("The job failed.")
            log.info("%s failed by its own decision", self.spec.name)
        else:
            message = UNEXPECTED
            log.error("%s failed", self.spec.name, exc_info=error)
            hooks.report_failure(hooks.run_of(self.job, culprits.step_of(error)), error)
        journal.end_with(partial(self._failure, message, error))

    def _failure(self, message: str, error: BaseException) -> Action[object]:
        """Made late, since a step that was still running may have failed too."""
        culprits = self.steps.culprits
        if culprits.was_answered(error):
            self.journal.note_duties(reacted=True)
        return self.journal.failure({"message": message}, trace_of(error), culprits.of(error))

    async def _conclude(self, done: Reply) -> None:
        journal = self.journal
        if self._steps:
            await self._steps.wait_for_running()
            if journal.is_paused and not journal.lost:
                with suppress(Interrupt):
                    await self._come_back()
        if journal.exit and journal.duties["cleanup"] and not (journal.closer or self.branches.others()):
            journal.note_duties(cleanup=False)
        if not (journal.ended or journal.duties["cleanup"] or journal.duties["undo"] or "on_end" in self.job.config):
            return await super()._conclude(done)
        reply = await journal.bridge.ask(lambda reply: None if journal.send_exit(reply) else reply(False))
        if journal.lost or not journal.closer:
            return done(journal.has_let_go and not journal.ended if journal.lost else reply)
        try:
            await self.stopper.wind_up()
            self._is_undoing = True
            self._keeper.set_protected(True)
            ending = await self.closer.run(self._form)
        except Interrupt:
            return done(False)
        # The job itself is released apart from its closer.
        journal.send(ending, lambda reply: done(reply if self.job.closes else False))

    def _make_steps(self) -> Steps:
        job, journal = self.job, self.journal
        retries = job.config.get("retries", 0) if "uid" in job.config else self.spec.retries
        waits = Waits(journal, self.branches, self._keeper, lambda: self.draining)
        undos = Undos(self.definition.handler, journal)
        parts = journal, self.storage, waits, self.branches, undos, self._keeper, Text(journal)
        steps = (AsyncSteps if self.is_async else Steps)(job, retries, *parts, self._reason_to_leave)
        with journal.lock:
            self._steps = self._steps or steps
            return self._steps

    def _is_closing_code(self) -> bool:
        return protected.get() or self.branches.is_in_cleanup()

    def _notice(self) -> None:
        if self._steps or self.branches.in_handler:
            self.stopper.notice()

    def _refuse(self, misuse: Misuse) -> NoReturn:
        if self.journal.ended:
            self.closer.problems.append(str(misuse))
        super()._refuse(misuse)

    def _note_failed_cleanup(self, error: Exception) -> None:
        """Any other exception may be what the job failed with, or what the handler would have raised anyway."""
        cause: BaseException | None = error
        while isinstance(cause, Exception):
            cause = cause.__context__
        if cause or self.steps.unseen:
            self.journal.log.logger.error("The handler failed while its job was being closed", exc_info=error)
            if self.journal.duties["cleanup"]:
                self.closer.problems.append(f"Its cleanup was cut short by a {type(error).__name__}. Its log has more.")

    def _stop_if_due(self) -> None:
        self.stopper.stop_if_due()

    def _reason_to_leave(self, name: str) -> Pause | None:
        if self.draining or self.waits.is_leaving:
            return Pause(
                partial(attempts.hand_back, "restart", "Handed back by a worker that is stopping."), leaves=True
            )
        if self.job.state.get("alone") and self.steps.recorded and not self.branches.is_guarded():
            note = "Got past the step at which its worker had crashed."
            return Pause(partial(attempts.hand_back, None, note), leaves=True)
        return None

    async def _leave(self, pause: Pause) -> None:
        await self.waits.enter()
        try:
            await self.waits.wait(pause)
        finally:
            self.waits.leave()

    async def _come_back(self) -> None:
        """The handler has stopped waiting, as after `asyncio.timeout`, while its job is still paused."""
        await self.waits.enter()
        self.waits.leave()
