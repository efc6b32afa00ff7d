"""Claims jobs and keeps many attempts running at once."""

import asyncio
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from passoff.definition import Definition
from passoff.model.record import ClaimedJob
from passoff.runtime.journal import ignore
from passoff.store import leases
from passoff.store.claims import Claim, Claimer, survey
from passoff.store.leases import Entry
from passoff.worker.executors import Executor, Host, IsolatedExecutor, SharedExecutor
from passoff.worker.parking import Parking, most_parked
from passoff.worker.rotation import Rotation

log = logging.getLogger("passoff.worker")

MAX_PROCESSES = max(8, os.cpu_count() or 1)
_LARGEST_CLAIM = 200
_LOOK_AGAIN = 1.0
_BURST, _WAIT_FOR_WRITES = 16, 0.03
_SURVEY_EVERY = 0.2


class Dispatcher:
    def __init__(
        self,
        host: Host,
        claimer: Claimer,
        rotation: Rotation,
        definitions: dict[str, Definition],
        root: Path,
        concurrency: int,
        request_replacement: Callable[[], None],
    ) -> None:
        self._host = host
        self._claimer = claimer
        self._rotation = rotation
        self.is_registered = asyncio.Event()
        self._definitions = definitions
        self._root = root
        self._concurrency = concurrency
        self._request_replacement = request_replacement
        self.runs: dict[tuple[str, str], Executor] = {}
        self._revoked: dict[Executor, float] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._isolated: set[Executor] = set()
        self._obeyed: set[Entry] = set()
        self._resumable = 0
        self._draining = False
        self._wake = asyncio.Event()
        host.is_full = lambda: self.running >= concurrency
        host.on_abandoned = self._notice_abandoned
        host.parking = Parking(most_parked(concurrency), partial(host.loop.call_soon_threadsafe, self._notice_parked))
        self._parked = host.parking.parked
        self._failure: BaseException | None = None

    async def run(self) -> None:
        """Returns when drained."""
        store, rotation = self._host.store, self._rotation
        store.connection.listen("passoff:wake", self._hear)
        ending = 0
        while not self.is_drained():
            if self._failure:
                raise self._failure
            self._wake.clear()
            room, processes = self._room(ending), self._processes()
            turns = rotation.plan(room, processes)
            serving = not self._draining and store.files.is_shared
            claim = await self._claimer.claim(turns, room, processes, serving=serving)
            self._accept(claim)
            self._notice_stuck()
            ending = await self._pace(len(claim.jobs) if claim else 0)
            if not claim:
                await asyncio.sleep(0.05)
            elif not rotation.plan(self._room(ending), self._processes()):
                ending = 0
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(rotation.seconds_until_due(), _LOOK_AGAIN)):
                        await self._wake.wait()

    async def survey(self) -> NoReturn:
        """Finds the work that nothing announces, such as that from stock RQ's `enqueue`."""
        while True:
            waits = await self._host.store.call(survey(self._rotation.functions))
            if sum(self._rotation.hear(origin, wait) for origin, wait in waits) and self._room():
                self._wake.set()
            await asyncio.sleep(_SURVEY_EVERY + len(waits) / 1000)

    def drain(self) -> None:
        """Takes no more jobs, and hands each one back at its next step boundary."""
        if not self._draining:
            self._draining = True
            self._request_replacement()
            for run in self.runs.values():
                run.drain()
            self._wake.set()

    async def _pace(self, claimed: int) -> int:
        """The jobs of a burst may well be quick, and cost Redis least if the next claim goes with their last writes.

        Returns how many attempts have sent theirs. The claim follows those, so it may fill their slots.
        """
        if claimed < _BURST or not self._rotation.has_work:
            return 0
        connection = self._host.store.connection
        connection.expect(claimed)
        if self._room() >= _LARGEST_CLAIM:
            return 0
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_FOR_WRITES):
                await connection.next_batch()
        return sum(run.is_ending for run in self.runs.values())

    @property
    def running(self) -> int:
        return len(self.runs) - len(self._parked)

    def _room(self, ending: int = 0) -> int:
        if self._draining or not self._host.store.files.is_shared:
            return 0
        return max(0, min(self._concurrency - self.running - self._resumable + ending, _LARGEST_CLAIM))

    def _processes(self) -> int:
        """How many more may start."""
        return max(0, MAX_PROCESSES - len(self._isolated - self._parked))

    def _hear(self, message: str | None) -> None:
        words = message.split() if message else ["!revoked"]
        is_called = "!revoked" in words or f"!{self._claimer.lease}" in words
        if (sum(map(self._rotation.hear, words)) and self._room()) or is_called:
            self._wake.set()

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
            run = self.runs[job.id, job.execution] = self._run_for(job)
            if self._draining:
                run.drain()
            task = asyncio.create_task(self._watch(run))
            self._tasks.add(task)
            task.add_done_callback(self._watched)
        for entry in set(claim.revoked) - self._obeyed:
            self._revoke(entry)
        self._obeyed = set(claim.revoked)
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
            self._host.store.connection.send(leases.release(*entry, None), ignore)

    def _resume(self, entries: list[Entry]) -> None:
        """Those that find no slot come before any new job."""
        self._resumable = 0
        for run in map(self._run_of, entries):
            if run not in self._parked or not run:
                continue
            if self.running < self._concurrency and (run not in self._isolated or self._processes()):
                self._parked.discard(run)
                run.resume()
            else:
                self._resumable += 1

    def _run_for(self, job: ClaimedJob) -> Executor:
        definition = self._definitions[job.function]
        if job.state.get("alone") or definition.spec.isolate:
            self._isolated.add(run := IsolatedExecutor(self._host, self._root / definition.folder, job))
            return run
        return SharedExecutor(self._host, definition, job)

    async def _watch(self, run: Executor) -> None:
        let_go = await run.wait()
        if not self._room() or run in self._isolated:
            self._wake.set()
        del self.runs[run.job.id, run.job.execution]
        self._revoked.pop(run, None)
        self._isolated.discard(run)
        self._host.parking.set_parked(run, False)
        if not let_go:
            job = run.job
            files = (job.job_id, job.uid) if run.may_have_files else None
            await self._host.store.call(leases.release(job.id, job.execution, job.origin, files))

    def _watched(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            # The job is held but not running. Ending the process is what hands it on.
            self._failure = error
            self._wake.set()

    def _notice_parked(self) -> None:
        for run in list(self._isolated & self._parked)[MAX_PROCESSES:]:
            run.revoke(for_good=True)
        self._wake.set()

    def _notice_abandoned(self) -> None:
        if not self._draining:
            log.info("A job goes on elsewhere, and its cleanup blocks here must not run. Replacing the process.")
            self.drain()

    def _stuck(self) -> list[Executor]:
        now = time.monotonic()
        self._revoked |= {run: now for run in self._revoked if run.is_closing}
        return [run for run, since in self._revoked.items() if since < now - self._host.store.settings.lease]

    def _notice_stuck(self) -> None:
        for run in self._stuck():
            if run in self._isolated:
                run.revoke(for_good=True)
            elif not self._draining:
                about = {"job_id": run.job.job_id}
                log.warning("The attempt is over, but its code runs on. Replacing the process.", extra=about)
                self.drain()

    def is_drained(self) -> bool:
        if not self._draining:
            return False
        live = [run for run in self.runs.values() if run not in self._parked]
        live = [run for run in live if run not in self._revoked or run.is_closing]
        if any(isinstance(run, SharedExecutor) and run.blocks_the_loop() for run in self._stuck()):
            # The other `async def` handlers will never reach a step boundary.
            live = [run for run in live if not (isinstance(run, SharedExecutor) and run.is_async)]
        return not live
