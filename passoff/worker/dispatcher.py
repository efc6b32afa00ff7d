"""Claims jobs and keeps many attempts running at once."""

import asyncio
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from passoff.definition import Definition
from passoff.model.record import ClaimedJob
from passoff.store import leases
from passoff.store.claims import Claim, Claimer, survey
from passoff.worker.executors import Executor, Host, IsolatedExecutor, SharedExecutor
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
        self._processes = 0
        self._draining = False
        self._wake = asyncio.Event()
        host.is_full = lambda: len(self.runs) >= concurrency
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
            room, processes = self._room(ending), MAX_PROCESSES - self._processes
            turns = rotation.plan(room, processes)
            serving = not self._draining and store.files.is_shared
            claim = await self._claimer.claim(turns, room, processes, serving=serving)
            self._accept(claim)
            self._notice_stuck()
            ending = await self._pace(len(claim.jobs) if claim else 0)
            if not claim:
                await asyncio.sleep(0.05)
            elif not rotation.plan(self._room(ending), MAX_PROCESSES - self._processes):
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

    def _room(self, ending: int = 0) -> int:
        if self._draining or not self._host.store.files.is_shared:
            return 0
        return max(0, min(self._concurrency - len(self.runs) + ending, _LARGEST_CLAIM))

    def _hear(self, message: str | None) -> None:
        words = message.split() if message else ["!revoked"]
        if (sum(map(self._rotation.hear, words)) and self._room()) or "!revoked" in words:
            self._wake.set()

    def _accept(self, claim: Claim | None) -> None:
        for name in claim.revoked if claim and not claim.lapsed else list(self.runs):
            if (run := self.runs.get(name)) and run not in self._revoked:
                self._revoked[run] = time.monotonic()
                run.revoke()
        if not claim:
            return
        self.is_registered.set()
        self._rotation.claimed(claim.jobs, claim.waits)
        for job in claim.jobs:
            run = self.runs[job.id, job.execution] = self._run_for(job)
            self._processes += isinstance(run, IsolatedExecutor)
            if self._draining:
                run.drain()
            task = asyncio.create_task(self._watch(run))
            self._tasks.add(task)
            task.add_done_callback(self._watched)

    def _run_for(self, job: ClaimedJob) -> Executor:
        definition = self._definitions[job.function]
        if job.state.get("alone") or definition.spec.isolate:
            return IsolatedExecutor(self._host, self._root / definition.folder, job)
        return SharedExecutor(self._host, definition, job)

    async def _watch(self, run: Executor) -> None:
        let_go = await run.wait()
        if not self._room() or isinstance(run, IsolatedExecutor):
            self._wake.set()
        del self.runs[run.job.id, run.job.execution]
        self._revoked.pop(run, None)
        self._processes -= isinstance(run, IsolatedExecutor)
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

    def _stuck(self) -> list[Executor]:
        long_ago = time.monotonic() - self._host.store.settings.lease
        return [run for run, since in self._revoked.items() if since < long_ago]

    def _notice_stuck(self) -> None:
        if not self._draining and (stuck := self._stuck()):
            about = {"job_id": stuck[0].job.job_id}
            log.warning("The attempt is over, but its code runs on. Replacing the process.", extra=about)
            self.drain()

    def is_drained(self) -> bool:
        if not self._draining:
            return False
        live = [run for run in self.runs.values() if run not in self._revoked]
        if any(isinstance(run, SharedExecutor) and run.blocks_the_loop() for run in self._stuck()):
            # The other `async def` handlers will never reach a step boundary.
            live = [run for run in live if not (isinstance(run, SharedExecutor) and run.is_async)]
        return not live
