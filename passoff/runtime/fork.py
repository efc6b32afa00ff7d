"""One attempt at a fork: pull an item, run it, record it, and pull the next."""

import asyncio
import inspect
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic_core import to_json

from passoff import hooks
from passoff.definition import Definition
from passoff.errors import Fail, Misuse, RetryAfter
from passoff.model.checkup import UNEXPECTED
from passoff.model.record import ClaimedJob
from passoff.model.storage import Usage
from passoff.model.times import millis
from passoff.running import Current, running_step
from passoff.runtime import failures, values
from passoff.runtime.base import BaseAttempt, Host, log
from passoff.runtime.steps import backoff
from passoff.runtime.tasks import find_task, item_shape
from passoff.store import attempts, maps
from passoff.store.maps import ItemOutcome, NextItem
from passoff.store.results import write_value

# On a full worker a fork goes to the back of its queue this often, so that a long map starves nothing.
_TURN = 2.0


class ForkAttempt(BaseAttempt):
    def __init__(self, definition: Definition, job: ClaimedJob, host: Host) -> None:
        self._fork = job.config["fork"]
        self._task: Callable[..., Any] | Misuse
        try:
            self._task = find_task(self._fork["task"], definition.handler)
        except Misuse as misuse:
            self._task = misuse
        super().__init__(definition.spec, job, host, is_async=inspect.iscoroutinefunction(self._task))

    async def _work(self) -> None:
        if self.is_async and (task := asyncio.current_task()):
            self.journal.on_change = partial(self.journal.bridge.later, 0, partial(self._cancel, task))
        self._is_working = True
        try:
            await self._take_items()
        finally:
            self._is_working = False

    async def _take_items(self) -> None:
        journal, fn, began = self.journal, self._task, time.monotonic()
        if isinstance(fn, Misuse):
            raise fn
        await self._load_secrets()
        self._become_current({})
        self._item_shape, self._result_shape = item_shape(fn), values.result_shape(fn)
        outcome, go_on = None, not self.draining
        while "item" in (reply := await journal.write(maps.next_item(outcome, go_on))):
            journal.usage = Usage(reply.get("inline", 0), reply.get("spilled", 0))
            outcome = await self._perform(fn, reply)
            has_had_its_turn = self.host.is_full() and time.monotonic() - began > _TURN
            go_on = not (self.draining or self.job.state.get("alone") or has_had_its_turn)
        if "wait" not in reply:
            journal.exit = attempts.finish(write_value(b"null"), None)
        elif reply["wait"]:
            journal.exit = attempts.pause(reply["wait"], "retry", None)
        else:
            journal.exit = attempts.hand_back(None, None) if self.draining else attempts.give_way()

    async def _perform(self, fn: Callable[..., Any], taken: NextItem) -> ItemOutcome:
        fork, index = self._fork, taken["item"]
        item = values.restore(f"Item {index} of a map", self._item_shape, await self.storage.get(taken["stored"]))
        token = running_step.set(
            Current(f"{fork['uid']}/{fork['key']}/{index}", self.job.state["number"], fork["forks"])
        )
        what = f"The result for item {index} of a map"
        if hooks.step_hooks:
            fn = hooks.within_step_hooks(fn, hooks.run_of(self.job, fork["task"].partition(":")[2]))
        try:
            value = await self.journal.bridge.call(fn, (item,), {})
        except Misuse:
            raise
        except Exception as error:
            outcome = self._failure(error, index, taken["tries"] + 1)
        else:
            outcome = {"value": values.round_trip(what, self._result_shape, value)[0]}
        finally:
            running_step.reset(token)
        if raw := outcome.get("value") or outcome.get("error"):
            stored = outcome["value" if "value" in outcome else "error"] = await self.storage.put(what, raw)
            # It takes the item's place.
            outcome["inline"] = len(stored) - len(taken["stored"])
            if stored is not raw:
                outcome["spilled"] = len(raw)
        return outcome

    def _failure(self, error: Exception, index: int, tries: int) -> ItemOutcome:
        fail = failures.find(Fail, error)
        if not fail and (later := failures.find(RetryAfter, error)):
            return {"wait": millis(later.seconds)}
        text = self.journal.secrets.hide(failures.text_of(error))
        note = f"Try {tries} of item {index} failed: {type(error).__name__}: {text[:500]}"
        if not fail:
            log.warning("Try %d of item %d failed", tries, index, exc_info=error)
            if tries <= self.job.config.get("retries", 0):
                return {"wait": millis(backoff(tries)), "tries": tries, "note": note}
        record: dict[str, Any] = failures.describe(error) | {"item": index}
        if self._fork["collect"]:
            record = {"text": failures.text_of(fail or error), "types": record["types"][:1]}
        else:
            record["trace"] = failures.printable(failures.trace_of(error))
        return {"error": to_json(record), "note": note}

    async def _fail(self, error: BaseException) -> None:
        if not self.journal.is_over:
            self.exception = error
            log.error("A fork of %s failed", self.spec.name, exc_info=error)
            hooks.report_failure(hooks.run_of(self.job), error)
            self.journal.end_with(self.journal.failure({"message": UNEXPECTED}, failures.trace_of(error)))

    def _cancel(self, task: asyncio.Task[Any]) -> None:
        if self.journal.lost and self._is_working:
            task.cancel()
