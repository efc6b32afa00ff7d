"""How a handler's code is stopped once its attempt is over.

If its job has ended, it is unwound, and its cleanup blocks run. If the job goes on elsewhere they must not, so a stack
that stands in one is abandoned.
"""

import asyncio
import time
from contextlib import suppress
from typing import NoReturn

from passoff.errors import Interrupt
from passoff.process.driving import drive
from passoff.running import protected, running_step
from passoff.runtime.async_steps import AsyncSteps
from passoff.runtime.branches import AsyncBranches
from passoff.runtime.steps import Steps

_LOOK_AGAIN = 0.05
# To get from a step into the `try` whose `finally` answers it.
_AFTER_A_STEP = 1.0

# To collect a waiting coroutine would close it, and so run its cleanup.
_abandoned: list[object] = []


class Stopper:
    """For a `def` handler, which can be stopped only when it calls `ctx`."""

    def __init__(self, steps: Steps) -> None:
        self._steps, self._journal, self._branches = steps, steps.journal, steps.branches

    def notice(self) -> None:
        """The attempt has just been lost, or its job has ended. From any thread."""
        self._steps.waits.interrupt()

    async def unwind(self) -> NoReturn:
        """For a call to `ctx` that cannot go on."""
        if self._journal.lost and not running_step.get() and self._must_abandon():
            await self._abandon()
        if self._branches.are_several and self._journal.duties["cleanup"] and not running_step.get():
            await self._steps.wait_for_running()
        raise Interrupt

    def stop_if_due(self) -> None:
        """For a report of progress."""
        journal, steps = self._journal, self._steps
        is_early = journal.duties["cleanup"] and time.monotonic() < steps.last_ended + _AFTER_A_STEP
        if not (protected.get() if journal.lost else steps.unseen or is_early or journal.is_closing_code()):
            self._stop_now()

    def watch_replay(self) -> None:
        """For a closer, whose handler may have stood anywhere."""

    async def wind_up(self) -> None:
        """Once the handler has returned: lets its other branches run their cleanup."""

    def _stop_now(self) -> None:
        drive(self.unwind())

    def _must_abandon(self) -> bool:
        """A handler with no steps starts afresh, so its blocks really do end."""
        branches = self._branches
        branches.are_abandoned = branches.are_abandoned or (self._steps.waits.records > 0 and branches.is_guarded())
        return branches.are_abandoned

    async def _abandon(self) -> NoReturn:
        await self._steps.wait_for_running()
        self._steps.keeper.abandon()
        while True:
            with suppress(asyncio.CancelledError):
                await self._journal.bridge.ask(_abandoned.append)


class AsyncStopper(Stopper):
    """For an `async def` handler, which is canceled."""

    _steps: AsyncSteps
    _branches: AsyncBranches

    def notice(self) -> None:
        super().notice()
        if self._branches.in_handler or self._steps.tasks:
            self._journal.bridge.later(0, self._cancel)

    async def unwind(self) -> NoReturn:
        journal, steps = self._journal, self._steps
        if journal.lost or running_step.get():
            await super().unwind()
        if journal.closer and steps.unseen:
            # For other branches to replay as far as they had got.
            await asyncio.sleep(_LOOK_AGAIN)
        if journal.closer or journal.duties["cleanup"]:
            # A refund must not overtake a shipment.
            await steps.wait_for_running()
        raise asyncio.CancelledError

    def watch_replay(self) -> None:
        self._journal.bridge.later(_AFTER_A_STEP, self._cancel_handler)

    async def wind_up(self) -> None:
        canceled: set[asyncio.Task[object]] = set()
        while (others := self._branches.others()) and not self._journal.lost:
            if not self._steps.tasks and not self._branches.are_others_in_cleanup():
                for task in set(others) - canceled:
                    task.cancel()
                canceled.update(others)
            await asyncio.wait(others, timeout=_LOOK_AGAIN)

    def _stop_now(self) -> None:
        # Plain code cannot wait for running steps or be abandoned, so with cleanup to do it runs on to an `await`.
        if running_step.get() or not asyncio._get_running_loop() or not self._journal.duties["cleanup"]:
            raise Interrupt

    def _cancel(self) -> None:
        journal, steps = self._journal, self._steps
        if journal.lost or journal.ended:
            steps.cancel_running()
        self._cancel_handler()

    def _cancel_handler(self) -> None:
        journal, steps, root = self._journal, self._steps, self._branches.root.task
        if not self._branches.in_handler or not root or (journal.lost and self._must_abandon()):
            return
        # A step's result takes a few turns of the loop to reach the handler.
        is_in_step = steps.tasks or time.monotonic() < steps.last_ended + (
            _AFTER_A_STEP if steps.job.closes else _LOOK_AGAIN
        )
        is_busy = (is_in_step and (journal.closer or journal.exit)) or (steps.unseen and journal.closer)
        if not journal.lost and (is_busy or steps.protected_now or self._branches.are_others_in_cleanup()):
            journal.bridge.later(_LOOK_AGAIN, self._cancel_handler)
        else:
            root.cancel()
