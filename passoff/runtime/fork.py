"""One attempt at a fork: pull an item, run it, record it, and pull the next."""

import inspect
import time
from collections.abc import Callable
from typing import Any

from pydantic_core import to_json

from passoff.definition import Definition
from passoff.errors import Fail, Misuse, RetryAfter
from passoff.running import Current, running_step
from passoff.runtime import failures, values
from passoff.runtime.base import UNEXPECTED, BaseAttempt, Host, log
from passoff.runtime.steps import backoff
from passoff.runtime.tasks import find_task, item_shape
from passoff.store.holder import ClaimedJob
from passoff.store.records import millis
from passoff.store.writer import Op

# On a full worker a fork goes to the back of the line this often, so that a long map starves nothing.
_TURN = 2.0


class ForkAttempt(BaseAttempt):
    def __init__(self, definition: Definition, job: ClaimedJob, host: Host) -> None:
        assert job.fork
        self._fork = job.fork
        self._task: Callable[..., Any] | Misuse
        try:
            self._task = find_task(self._fork["task"], definition.handler)
        except Misuse as misuse:
            self._task = misuse
        super().__init__(definition.spec, job, host, is_async=inspect.iscoroutinefunction(self._task))

    async def _work(self) -> None:
        journal, fn, began = self.journal, self._task, time.monotonic()
        if isinstance(fn, Misuse):
            raise fn
        self._item_shape, self._result_shape = item_shape(fn), values.result_shape(fn)
        outcome, go_on = None, not self.draining
        while "item" in (reply := await journal.write(journal.writer.next_item(outcome, take=go_on))):
            outcome = await self._perform(fn, reply["item"], reply["json"], reply["tries"] + 1)
            has_had_its_turn = self.host.is_full() and time.monotonic() - began > _TURN
            go_on = not (self.draining or self.job.alone or has_had_its_turn)
        if "wait" not in reply:
            journal.exit = journal.writer.finish(b"null")
        elif reply["wait"]:
            journal.exit = journal.writer.pause(reply["wait"] / 1000, "retry", None)
        else:
            journal.exit = journal.writer.hand_back(None, None, to_the_back=not self.draining)

    async def _perform(self, fn: Callable[..., Any], index: int, raw: str, tries: int) -> Op:
        fork = self._fork
        item = values.restore(f"Item {index} of a map", self._item_shape, raw)
        token = running_step.set(Current(f"{self.job.job_id}/{fork['key']}/{index}", fork["fork"], fork["forks"]))
        try:
            value = await self.journal.bridge.call(fn, (item,), {})
        except Misuse:
            raise
        except Exception as error:
            return self._failure(error, index, tries)
        finally:
            running_step.reset(token)
        return {"value": values.keep(f"The result for item {index} of a map", self._result_shape, value)[0]}

    def _failure(self, error: Exception, index: int, tries: int) -> Op:
        fail = failures.find(Fail, error)
        if not fail and (later := failures.find(RetryAfter, error)):
            return {"wait": millis(later.seconds)}
        note = f"Try {tries} of item {index} failed: {type(error).__name__}: {failures.text_of(error)[:500]}"
        if not fail:
            log.warning("Try %d of item %d failed", tries, index, exc_info=error)
            if tries <= self.spec.retries:
                return {"wait": millis(backoff(tries)), "tries": tries, "note": note}
        record: dict[str, Any] = failures.describe(error) | {"item": index}
        if self._fork["collect"]:
            record = {"text": failures.text_of(fail or error), "types": record["types"][:1]}
        else:
            record["trace"] = failures.printable(failures.trace_of(error))
        return {"error": to_json(record), "note": note}

    def _fail(self, error: BaseException) -> None:
        log.error("A fork of %s failed", self.job.function, exc_info=error)
        self.journal.exit = self.journal.writer.fail({"message": UNEXPECTED}, failures.trace_of(error))
