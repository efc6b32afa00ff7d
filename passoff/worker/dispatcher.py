"""Claims jobs under one lease, and keeps their attempts running."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import NoReturn

from passoff.model.record import ClaimedJob
from passoff.runtime.journal import ignore
from passoff.store import Store, leases
from passoff.store.claims import Claim, Claimer, Terms, survey
from passoff.store.leases import Entry
from passoff.worker.executors import Executor
from passoff.worker.parking import Parking, most_parked
from passoff.worker.rotation import Rotation

_LARGEST_CLAIM = 200
_LOOK_AGAIN = 1.0
# Nothing announces that another of the worker's processes has freed a slot.
_WHILE_CROWDED = 0.03
_BURST, _WAIT_FOR_WRITES = 16, 0.03
_SURVEY_EVERY = 0.2
_BETWEEN_CLOSING_STEPS = 0.6


class Dispatcher:
    def __init__(self, store: Store, claimer: Claimer, rotation: Rotation, concurrency: int) -> None:
        self._store, self._claimer, self._rotation, self._concurrency = store, claimer, rotation, concurrency
        self.is_registered = asyncio.Event()
        self.runs: dict[tuple[str, str], Executor] = {}
        self._revoked: dict[Executor, float] = {}
        self._suspects: dict[Executor, int] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._obeyed: set[Entry] = set()
        self._resumable = self._beside = 0
        self._draining = False
        self._loop = asyncio.get_running_loop()
        self._sleep: asyncio.Future[None] = self._loop.create_future()
        self._is_woken = False
        notice_parked = partial(self._loop.call_soon_threadsafe, self._notice_parked)
        self.parking = Parking(most_parked(concurrency), notice_parked)
        self._parked = self.parking.parked
        self._failure: BaseException | None = None

    async def run(self) -> None:
        """Returns when drained."""
        store, rotation = self._store, self._rotation
        listening = store.connection.listen("passoff:wake", self.hear)
        ending = 0
        try:
            while not self.is_drained():
                if self._failure:
                    raise self._failure
                self._is_woken = False
                self._look()
                room, terms = self._room(ending), self._terms(ending)
                turns = rotation.plan(room, terms["processes"] or 0)
                claim = await self._claimer.claim(turns, room, terms, serving=self._is_serving())
                self._accept(claim)
                for run in self._stuck():
                    self._deal_with_stuck(run)
                ending = await self._pace(len(claim.jobs) if claim else 0)
                if not claim or claim.is_crowded:
                    ending = 0
                    await self._idle(_WHILE_CROWDED)
                elif not self._can_take(ending):
                    await self._wait_for_change()
                    ending = self._count_ending() if len(self.runs) < _BURST else 0
        finally:
            listening.cancel()

    async def survey(self) -> NoReturn:
        """Finds the work that nothing announces, such as that from stock RQ's `enqueue`."""
        while True:
            waits = await self._store.call(survey(self._surveyed()))
            if sum(self._rotation.hear(origin, wait) for origin, wait in waits) and self._has_slots():
                self._wake()
            await asyncio.sleep(_SURVEY_EVERY + len(waits) / 1000)

    def drain(self) -> None:
        """Takes no more jobs, and hands each one back at its next step boundary."""
        if not self._draining:
            self._draining = True
            for run in self.runs.values():
                run.drain()
            self._wake()

    def hear(self, message: str | None) -> None:
        words = message.split() if message else ["!revoked"]
        is_called = "!revoked" in words or f"!{self._claimer.lease}" in words
        if (sum(map(self._rotation.hear, filter(self._is_news, words))) and self._has_slots()) or is_called:
            self._wake()

    def is_drained(self) -> bool:
        return self._draining and not self._live()

    @property
    def running(self) -> int:
        return len(self.runs) - len(self._parked)

    def _executor_for(self, job: ClaimedJob) -> Executor:
        raise NotImplementedError

    def _deal_with_stuck(self, run: Executor) -> None:
        """Its attempt has been over for a lease, but its code runs on."""
        raise NotImplementedError

    def _look(self) -> None:
        """Before each claim."""

    def _ended(self, run: Executor) -> None:
        """Just before it leaves `runs`."""

    def _processes(self, ending: int = 0) -> int | None:
        """If each job gets a process of its own: how many more may start."""
        return None

    def _is_news(self, origin: str) -> bool:
        return True

    def _surveyed(self) -> list[str]:
        return self._rotation.functions

    def _is_serving(self) -> bool:
        return not self._draining and self._store.files.is_shared

    def _has_slots(self) -> bool:
        return self._is_serving() and self.running + self._resumable < self._concurrency

    def _room(self, ending: int = 0) -> int:
        free = self._concurrency - self.running - self._resumable + ending
        return max(0, min(free, _LARGEST_CLAIM)) if self._is_serving() else 0

    def _terms(self, ending: int) -> Terms:
        suspects = [among for run, among in self._suspects.items() if run not in self._parked]
        among = min(suspects, default=self._concurrency)
        processes = self._processes(ending)
        return {"slots": self._concurrency, "processes": processes, "suspects": len(suspects), "among": among}

    def _live(self) -> list[Executor]:
        running = (run for run in self.runs.values() if run not in self._parked)
        lately = time.monotonic() - _BETWEEN_CLOSING_STEPS
        return [run for run in running if run not in self._revoked or run.is_closing or self._revoked[run] > lately]

    async def _wait_for_change(self) -> None:
        await self._idle(_WHILE_CROWDED if self._resumable and self._beside else _LOOK_AGAIN)

    async def _idle(self, seconds: float) -> bool:
        """Returns whether something has happened. A job's last write counts, if work is waiting for its slot."""
        due = self._rotation.seconds_until_due()
        with suppress(TimeoutError):
            async with asyncio.timeout(min(due, seconds)):
                while not self._is_woken:
                    is_watching = self._rotation.has_work and self._is_serving() and len(self.runs) < _BURST
                    self._sleep = self._store.connection.next_batch() if is_watching else self._loop.create_future()
                    await self._sleep
                    if is_watching and (ending := self._count_ending()) and self._can_take(ending):
                        break
                return True
        return due <= seconds

    def _can_take(self, ending: int = 0) -> bool:
        return bool(self._rotation.plan(self._room(ending), self._processes(ending) or 0))

    def _wake(self) -> None:
        self._is_woken = True
        if not self._sleep.done():
            self._sleep.set_result(None)

    def _count_ending(self) -> int:
        """The attempts that have sent their last write. A claim follows those, so it may fill their slots."""
        return sum(run.is_ending for run in self.runs.values())

    async def _pace(self, claimed: int) -> int:
        """The jobs of a burst may well be quick, and cost Redis least if the next claim goes with their last writes.

        Returns how many attempts have sent theirs.
        """
        if claimed < _BURST or not self._rotation.has_work:
            return 0
        connection = self._store.connection
        connection.expect(claimed)
        if self._room() >= _LARGEST_CLAIM:
            return 0
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_FOR_WRITES):
                await connection.next_batch()
        return self._count_ending()

    def _accept(self, claim: Claim | None) -> None:
        if not claim or claim.lapsed:
            for run in self.runs.values():
                self._revoked.setdefault(run, time.monotonic())
                run.revoke(for_good=True)
        if not claim:
            return
        self.is_registered.set()
        self._rotation.claimed(claim.jobs, claim.waits)
        for job in claim.jobs:
            run = self.runs[job.id, job.execution] = self._executor_for(job)
            if among := job.state.get("among"):
                self._suspects[run] = among
            if self._draining:
                run.drain()
            task = asyncio.create_task(self._watch(run))
            self._tasks.add(task)
            task.add_done_callback(self._watched)
        for entry in set(claim.revoked) - self._obeyed:
            self._revoke(entry)
        self._obeyed = set(claim.revoked)
        self._beside = claim.beside
        self._resume(claim.resumed)

    def _run_of(self, entry: Entry) -> Executor | None:
        """An attempt that goes on to close its job does so under another id."""
        uid, is_closer, _ = entry.id.partition("-closing-")
        if (run := self.runs.get((entry.id, entry.execution))) or not is_closer:
            return run
        return next(
            (run for run in self.runs.values() if (run.job.uid, run.job.execution) == (uid, entry.execution)), None
        )

    def _revoke(self, entry: Entry) -> None:
        if run := self._run_of(entry):
            self._revoked.setdefault(run, time.monotonic())
            run.revoke(for_good=entry.id != run.job.id)
        else:
            self._store.connection.send(leases.release(*entry, None), ignore)

    def _resume(self, entries: list[Entry]) -> None:
        """Those that find no slot come before any new job."""
        self._resumable = 0
        for entry in entries:
            if not (run := self._run_of(entry)):
                self._store.connection.send(leases.release(*entry, None), ignore)
            if not run or run not in self._parked:
                continue
            if self.running + self._beside < self._concurrency and self._processes() != 0:
                self._parked.discard(run)
                run.resume()
            else:
                self._resumable += 1

    async def _watch(self, run: Executor) -> None:
        let_go = await run.wait()
        was_full = not self._room() or self._processes() == 0 or self._beside
        self._ended(run)
        del self.runs[run.job.id, run.job.execution]
        self._revoked.pop(run, None)
        self._suspects.pop(run, None)
        self.parking.set_parked(run, False)
        if self._draining or self._resumable or (was_full and self._can_take()):
            self._wake()
        if not let_go:
            job = run.job
            files = (job.job_id, job.uid) if run.may_have_files else None
            await self._store.call(leases.release(job.id, job.execution, job.origin, files))

    def _watched(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            # The job is held but not running. Ending the process is what hands it on.
            self._failure = error
            self._wake()

    def _notice_parked(self) -> None:
        self._wake()

    def _stuck(self) -> list[Executor]:
        now = time.monotonic()
        self._revoked |= {run: now for run in self._revoked if run.is_closing}
        return [run for run, since in self._revoked.items() if since < now - self._store.settings.lease]
