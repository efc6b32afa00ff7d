"""A worker for `passoff.testing`: one job, on a store in memory, with faults at the steps that a test names."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, Self

from passoff.context import context_for
from passoff.definition import Definition
from passoff.files import Files
from passoff.model.checkup import JobError, Status
from passoff.model.record import ClaimedJob
from passoff.model.waits import key_of
from passoff.process.driving import drive
from passoff.runtime.attempt import Attempt
from passoff.runtime.base import BaseAttempt
from passoff.runtime.branches import track_task
from passoff.runtime.fork import ForkAttempt
from passoff.runtime.steps import field_of
from passoff.runtime.waits import Pause
from passoff.store import attempts
from passoff.store.connection import plain_client
from passoff.store.memory import MemoryStore
from passoff.store.operation import Op, Reply

End = tuple[Status, JobError | None]

_MOST_ATTEMPTS = 10_000
# Past this many records, each replay waits for a tenth more, which keeps the time linear.
_REPLAY_EACH = 200


class MemoryWorker:
    """The host and the keeper of every attempt. It has room for everything, and its limits never make anyone wait."""

    backlog = 1
    public_url = "https://passoff.test"

    def __init__(
        self,
        definition: Definition,
        store: MemoryStore,
        files: Files,
        crash_after: set[str],
        ends: dict[Any, End],
        *,
        replays: bool,
    ) -> None:
        """It takes the names out of `crash_after` and `ends` as it gets to them."""
        self.link, self.files, self.limits = self, files, self
        self._definition, self.store, self._crash_after, self.ends = definition, store, crash_after, ends
        self.replays, self.is_rehearsing = replays, False
        self.exception: BaseException | None = None
        # An address that leads nowhere: a handler under test must not reach a real Redis through `job.connection`.
        self.client = plain_client("unix:///dev/null")
        self.is_full = lambda: False
        self._lock = threading.RLock()
        self._parked: _Run | None = None
        self.calls: dict[str, tuple[str, Any]] = {}
        """By its key, the name and the function of each `ctx.call`."""

    def run(self) -> None:
        for _ in range(_MOST_ATTEMPTS * 100):
            if self.store.is_over:
                return
            if self.store.job.attempt >= _MOST_ATTEMPTS:
                break
            with self._lock:
                job = self.store.claim(counts=not self.is_rehearsing)
            if job:
                run = _Run(self._attempt_at, job)
            elif self._parked:
                (run := self._parked).attempt.resume()
            self._follow(run)
        raise AssertionError(f"The job has not ended after {_MOST_ATTEMPTS:,} attempts.")

    def now(self) -> float:
        return self.store.now()

    def send(self, op: Op[Any], reply: Reply) -> None:
        store, answers = self.store, list[Any]()
        with self._lock:
            store.send(op, answers.append)
            reached = {name for name in self._crash_after if field_of(name) in store.steps}
            if reached and store.is_running:
                self._crash_after -= reached
                store.reclaim()
                answers[0] = False
        reply(answers[0])

    def note_finished(self, function: str) -> None:
        pass

    def flush_soon(self, journal: object) -> None:
        pass

    def turn(self, job_id: str, execution: str, name: str, per_second: float | None, at_once: int | None) -> Self:
        return self

    def enter(self, is_lost: object, reply: Callable[[Any], None]) -> None:
        reply(True)

    def leave(self) -> None:
        pass

    def _attempt_at(self, job: ClaimedJob, run: "_Run") -> BaseAttempt:
        return ForkAttempt(self._definition, job, self) if job.fork else _Attempt(self._definition, job, self, run)

    def _follow(self, run: "_Run") -> None:
        event = run.events.get()
        if isinstance(event, BaseException):
            raise event
        self.exception = self.exception or run.attempt.exception
        if event == "parked":
            self._parked = run
        elif (parked := self._parked) and run.attempt.job.fork and self.store.job.state["status"] == "failed":
            # The fork has taken its parent with it.
            parked.attempt.journal.ask_if_held()
            self._follow(parked)
        elif run is parked:
            self._parked = None


class _Run:
    """An attempt on a thread, as in a worker, so that a test may have its own event loop."""

    def __init__(self, make: Callable[[ClaimedJob, "_Run"], BaseAttempt], job: ClaimedJob) -> None:
        self.events: SimpleQueue[str | BaseException] = SimpleQueue()
        self.attempt = make(job, self)
        threading.Thread(target=contextvars.copy_context().run, args=[self._perform], daemon=True).start()

    def reserve_place(self, *, needed: bool) -> bool:
        return True

    def set_parked(self, parked: bool) -> None:
        if parked:
            self.events.put("parked")

    def set_protected(self, protected: bool) -> None:
        pass

    def abandon(self) -> None:
        self.events.put("over")

    def _perform(self) -> None:
        try:
            if self.attempt.is_async:
                with asyncio.Runner() as runner:
                    runner.get_loop().set_task_factory(track_task)
                    runner.run(self.attempt.run(lambda _: None))
            else:
                drive(self.attempt.run(lambda _: None))
            self.events.put("over")
        except BaseException as error:
            self.events.put(error)


class _Attempt(Attempt):
    """Inside a cleanup block it replays only once the block has ended. No process could go, to free what it holds."""

    def __init__(self, definition: Definition, job: ClaimedJob, worker: MemoryWorker, run: _Run) -> None:
        super().__init__(definition, job, worker, run, context_for)
        self._worker = worker
        self.waits.brief = 0
        # Lines from outside steps are in the log already.
        self.journal.log.is_muted, worker.is_rehearsing = worker.is_rehearsing, False

    async def call_function(self, name: str, function: Any, form: Any, options: dict[str, Any]) -> Any:
        self._worker.calls[key_of(str(name), is_a_call=True)] = name, function
        return await super().call_function(name, function, form, options)

    def _reason_to_leave(self, name: str) -> Pause | None:
        worker, records = self._worker, self.waits.records
        self.journal.log.is_muted = False
        if not self.journal.is_over and (end := worker.ends.pop(name, None)):
            self.journal.flush(lambda _: None)
            worker.store.end(*end)
            self.journal.ask_if_held()
        if self._is_replay_due(records // 10 if records > _REPLAY_EACH else 1) and not self.branches.is_guarded():
            return Pause(self._hand_back, leaves=True)
        return super()._reason_to_leave(name)

    async def _finish(self, result: Any) -> None:
        if self._is_replay_due(1) and not self.branches.others():
            await self._leave(Pause(self._hand_back, leaves=True))
        await super()._finish(result)

    def _is_replay_due(self, after: int) -> bool:
        return self._worker.replays and self.steps.recorded >= after and not self.journal.is_over

    def _hand_back(self) -> Any:
        self._worker.is_rehearsing = True
        return attempts.hand_back(None, None)
