"""Steps in an `async def` handler, where they can run side by side and the handler can cancel them."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from passoff.runtime.steps import Step, Steps, field_of

_PATIENCE = 5.0


class AsyncSteps(Steps):
    """Each step runs in a task of its own, so that it is recorded even if whatever awaits it is torn down."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.tasks: dict[asyncio.Task[Any], Step] = {}
        self._canceled: dict[str, float] = {}
        self._put_off: dict[asyncio.Task[Any] | None, float] = {}
        self._wave: list[str] = []

    async def wait_for_running(self) -> None:
        while self.tasks:
            with suppress(asyncio.CancelledError):
                await asyncio.wait(self.tasks)

    def cancel_running(self) -> None:
        for task, step in self.tasks.items():
            if not (step.undo or step.has_returned) and (self.journal.lost or not step.is_cleanup):
                task.cancel()

    async def begin(self, name: str) -> None:
        task = asyncio.current_task()
        if task in self._put_off and task and not self.branches.is_in_cleanup():
            seconds = self._put_off.pop(task)
            # `asyncio.timeout` takes its cancel back when its block ends.
            if task.cancelling():
                self._canceled[field_of(name)] = seconds
                raise asyncio.CancelledError
        # The handler has carried on from canceling these, so a replay must take it the same way.
        while self._canceled:
            field, seconds = self._canceled.popitem()
            self.journal.put(f"canceled:{field}", b"%.3f" % seconds)
        await super().begin(name)

    async def await_cancel(self, field: str) -> None:
        """If the cancel does not come again, as after a change to the code, the step goes ahead."""
        if seconds := self.journal.stored.get(f"canceled:{field}"):
            await asyncio.sleep(float(seconds) + _PATIENCE)

    def _callable(self, step: Step) -> Callable[..., Any]:
        return step.watch.wrap(step.fn) if step.watch else step.fn

    async def _start(self, step: Step) -> Any:
        self._wave = self.culprits.waves[step.field] = self._wave if self.tasks else []
        self._wave.append(step.field)
        self.waits.hold()
        task = asyncio.Task(self._perform(step))
        self.tasks[task] = step
        task.add_done_callback(self._ended)
        try:
            with self.noting_cancel(step.field):
                outcome = await (self._to_its_end(task) if step.undo else asyncio.shield(task))
        except asyncio.CancelledError:
            if not self.journal.is_over and not step.undo:
                task.cancel()
            raise
        if step.at and not step.undo:
            await self.take_turn(step.at)
        elif step.at:
            await self._to_its_end(asyncio.Task(self.take_turn(step.at)))
        return outcome

    async def _to_its_end(self, task: asyncio.Task[Any]) -> Any:
        """A handler must learn what an undoable step has done, so a cancel waits for its next step."""
        began = time.monotonic()
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError:
                self._put_off.setdefault(asyncio.current_task(), time.monotonic() - began)
        return task.result()

    @contextmanager
    def noting_cancel(self, field: str) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        except asyncio.CancelledError:
            if not self.journal.is_over:
                self._canceled[field] = time.monotonic() - began
            raise

    def _ended(self, task: asyncio.Task[Any]) -> None:
        if watch := self.tasks.pop(task).watch:
            watch.close()
        self.waits.leave()
        if not task.cancelled():
            task.exception()  # Nobody may be waiting for it, which asyncio would report.
