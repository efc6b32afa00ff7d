"""The last part of closing a job, once its handler's cleanup has run: each undo, latest first, and then `on_end`."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic_core import from_json

from passoff import hooks
from passoff.closing import Outcome
from passoff.definition import Definition
from passoff.errors import Interrupt, Misuse
from passoff.model.checkup import read_error
from passoff.running import protected
from passoff.runtime import values
from passoff.runtime.failures import printable
from passoff.runtime.steps import Steps, field_of
from passoff.runtime.tasks import find_task
from passoff.runtime.undos import ON_END, REPORTING, Undo, undo_name
from passoff.store import closing
from passoff.store.operation import Action
from passoff.store.results import read_value

_LONGEST_PROBLEM, _MOST_FAILURES = 2000, 1000
_REMEDY = "See to that by hand, or restore the code that it ran with and try again."


@dataclass
class Closer:
    definition: Definition
    steps: Steps
    call: Callable[[Coroutine[Any, Any, Any]], Coroutine[Any, Any, Any]]
    problems: list[str] = field(default_factory=list)
    """For the operator, besides the steps that failed."""

    def needs_replay(self) -> bool:
        """Whether only the handler can find what is left to do."""
        return self.steps.journal.duties["cleanup"] or not all(map(self._find, self.steps.undos.due.values()))

    async def run(self, form: Any) -> Action[object]:
        """Returns the closer's last write."""
        steps, undos = self.steps, self.steps.undos
        protected.set(True)
        if steps.unseen and steps.journal.duties["cleanup"] and not self.problems:
            self.problems.append(
                f"Its handler no longer gets to {_name(min(steps.unseen))}, so its cleanup may not have run. {_REMEDY}"
            )
        if not (self.problems or steps.failed_closing):
            steps.journal.note_duties(cleanup=False)
        has_finished = steps.journal.ended == "finished"
        undone = [await self._undo(step, undo) for step, undo in ([] if has_finished else undos.latest_first())]
        unknown = [] if has_finished else sorted(undos.unknown)
        self.problems += (
            f"The step {_name(step)} was cut off, so it may or may not have done its work, and was not undone."
            for step in unknown
        )
        if "reports" in steps.job.config and steps.journal.ended == "failed":
            await self._report()
        if on_end := self.definition.on_end:
            try:
                await self._call_on_end(on_end, form)
            except Misuse as misuse:
                self.problems.append(str(misuse))
        problem = printable(" ".join([*steps.failed_closing.values(), *self.problems]))[:_LONGEST_PROBLEM]
        return closing.finish(problem or None, [*steps.failed_closing][:_MOST_FAILURES], all(undone) and not unknown)

    async def _undo(self, step: str, undo: Undo) -> bool:
        name, result = undo_name(step), undo.result
        if not self._find(undo) or not undo.functions:
            self.problems.append(f"The step {_name(step)} was not undone: the handler no longer gets to it. {_REMEDY}")
            return False
        try:
            if undo.stored is not None:
                raw = await self.steps.storage.get(undo.stored)
                result = values.restore(f"The result of {_name(step)}", values.result_shape(undo.functions[0]), raw)
        except Misuse as misuse:
            self.problems.append(str(misuse))
            return False
        await self._run_hook(name, undo.functions[1], result)
        return field_of(name) not in self.steps.failed_closing

    async def _call_on_end(self, on_end: Callable[[Outcome[Any]], object], form: Any) -> None:
        job, journal = self.steps.job, self.steps.journal
        assert journal.ended
        found, result = await journal.write(closing.outcome()), None
        if found["file"]:
            result = from_json(await self.steps.storage.get(found["file"]))
        elif found["result"]:
            result = from_json(read_value(found["result"]))
        error = read_error(found["error"]) if found["error"] else None
        outcome = Outcome(job.job_id, journal.ended, form, result, error, job.owner)
        await self._run_hook(self._once_for_each_end(ON_END), on_end, outcome)

    async def _report(self) -> None:
        """Of a crash or a timeout, which the attempt could not tell of."""
        job, journal = self.steps.job, self.steps.journal
        if cause := (await journal.write(closing.outcome()))["report"]:
            report = partial(hooks.report_failure, hooks.run_of(job, cause[1] or None))
            await self._run_hook(self._once_for_each_end(REPORTING), report, cause[0])

    def _once_for_each_end(self, name: str) -> str:
        """A job that is retried by hand ends more than once."""
        revivals = self.steps.job.state.get("revivals")
        return f"{name}, after retry {revivals}" if revivals else name

    async def _run_hook(self, name: str, hook: Callable[[Any], object], argument: object) -> None:
        try:
            await self.call(self.steps.run(name, hook, (argument,), {}, as_hook=True))
        except BaseException as error:
            if self.steps.journal.lost:
                raise Interrupt from None
            cause = "was refused." if isinstance(error, Interrupt) else f"failed with {type(error).__name__}."
            self.steps.failed_closing.setdefault(field_of(name), f"{name!r} {cause}")

    def _find(self, undo: Undo) -> bool:
        if not undo.functions and (names := undo.facts.get("functions")):
            with suppress(Misuse):
                handler = self.definition.handler
                undo.functions = find_task(names[0], handler), find_task(names[1], handler)
        return undo.functions is not None


def _name(step: str) -> str:
    return repr(step.removeprefix("step:"))
