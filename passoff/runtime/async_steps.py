"""Steps in an `async def` handler, where they can run side by side and the handler can cancel them."""

import asyncio
import inspect
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from passoff.model.record import ClaimedJob
from passoff.runtime.journal import Journal
from passoff.runtime.steps import Steps, field_of
from passoff.runtime.storage import Storage

_PATIENCE = 5.0


class AsyncSteps(Steps):
    """Each step runs in a task of its own, so that it is recorded even if whatever awaits it is torn down."""

    def __init__(
        self, job: ClaimedJob, retries: int, journal: Journal, storage: Storage, should_yield: Callable[[], None]
    ) -> None:
        super().__init__(job, retries, journal, storage, should_yield)
        self._canceled: dict[str, float] = {}
        self._wave: list[str] = []
        self._waves: dict[str, list[str]] = {}

    async def wait_for_running(self) -> None:
        while self.tasks:
            if self._journal.lost:
                for task in self.tasks:
                    task.cancel()
            with suppress(asyncio.CancelledError):
                await asyncio.wait(self.tasks)

    def begin(self, name: str) -> None:
        super().begin(name)
        # The handler has carried on from canceling these, so a replay must take it the same way.
        while self._canceled:
            field, seconds = self._canceled.popitem()
            self._journal.put(f"canceled:{field}", b"%.3f" % seconds)

    def culprits(self, error: BaseException) -> list[str]:
        """With each, the steps that failed beside it. `gather` raises only the first of them."""
        failed = {field for _, field in self._raised}
        beside = {field for culprit in super().culprits(error) for field in self._waves.get(culprit, [culprit])}
        return sorted(beside & failed)

    async def _await_cancel(self, name: str) -> None:
        """If the cancel does not come again, as after a change to the code, the step goes ahead."""
        if seconds := self._stored.get(f"canceled:{field_of(name)}"):
            await asyncio.sleep(float(seconds) + _PATIENCE)

    async def _start(self, name: str, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        journal, began = self._journal, time.monotonic()
        self._wave = self._waves[field_of(name)] = self._wave if self.tasks else []
        self._wave.append(field_of(name))
        task = asyncio.create_task(super()._start(name, fn, args, kwargs))
        self.tasks.add(task)
        task.add_done_callback(self._ended)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if not journal.exit and not journal.lost:
                self._canceled[field_of(name)] = time.monotonic() - began
                # A thread would run on anyway, so it may as well be recorded.
                if inspect.iscoroutinefunction(fn):
                    task.cancel()
            raise

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self.tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Nobody may be waiting for it, which asyncio would report.
