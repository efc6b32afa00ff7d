"""Claims jobs and keeps many attempts running at once."""

import asyncio
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from passoff.definition import Definition
from passoff.store.holder import Claim, ClaimedJob, Holder
from passoff.worker.executors import Host, IsolatedExecutor, Run, SharedExecutor

log = logging.getLogger("passoff.worker")

MAX_PROCESSES = max(8, os.cpu_count() or 1)
_LARGEST_CLAIM = 200
_LOOK_AGAIN = 1.0


class Dispatcher:
    def __init__(
        self,
        host: Host,
        holder: Holder,
        definitions: dict[str, Definition],
        root: Path,
        concurrency: int,
        request_replacement: Callable[[], None],
    ) -> None:
        self._host = host
        self._holder = holder
        self._definitions = definitions
        self._root = root
        self._concurrency = concurrency
        self._request_replacement = request_replacement
        self.runs: dict[tuple[str, str], Run] = {}
        self._revoked: dict[Run, float] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._processes = 0
        self._draining = False
        self._wake = asyncio.Event()
        host.is_full = lambda: len(self.runs) >= concurrency
        self._failure: BaseException | None = None

    async def run(self) -> None:
        """Returns when drained."""
        self._holder.listen(self._hear)
        while not self.is_drained():
            if self._failure:
                raise self._failure
            self._wake.clear()
            room = min(self._concurrency - len(self.runs), _LARGEST_CLAIM)
            claim = await self._holder.claim(room, MAX_PROCESSES - self._processes, serving=not self._draining)
            self._accept(claim)
            self._notice_stuck()
            has_room = len(self.runs) < self._concurrency and not self._draining
            wait = _LOOK_AGAIN if claim.wait is None or not has_room else min(claim.wait, _LOOK_AGAIN)
            if wait > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await self._wake.wait()

    def drain(self) -> None:
        """Takes no more jobs, and hands each one back at its next step boundary."""
        if not self._draining:
            self._draining = True
            self._request_replacement()
            for run in self.runs.values():
                run.drain()
            self._wake.set()

    def _hear(self, words: list[str] | None) -> None:
        if words is None or "revoked" in words or (len(self.runs) < self._concurrency and not self._draining):
            self._wake.set()

    def _accept(self, claim: Claim) -> None:
        for name in list(self.runs) if claim.lapsed else claim.revoked:
            if (run := self.runs.get(name)) and run not in self._revoked:
                self._revoked[run] = time.monotonic()
                run.revoke()
        for job in claim.jobs:
            run = self.runs[job.id, job.execution] = self._run_for(job)
            self._processes += isinstance(run, IsolatedExecutor)
            if self._draining:
                run.drain()
            task = asyncio.create_task(self._watch(run))
            self._tasks.add(task)
            task.add_done_callback(self._watched)

    def _run_for(self, job: ClaimedJob) -> Run:
        definition = self._definitions[job.function]
        if job.alone or definition.spec.isolate:
            return IsolatedExecutor(self._host, self._root / definition.folder, job)
        return SharedExecutor(self._host, definition, job)

    async def _watch(self, run: Run) -> None:
        let_go = await run.wait()
        if len(self.runs) >= self._concurrency or self._draining or isinstance(run, IsolatedExecutor):
            self._wake.set()
        del self.runs[run.job.id, run.job.execution]
        self._revoked.pop(run, None)
        self._processes -= isinstance(run, IsolatedExecutor)
        if not let_go:
            await self._holder.release(run.job)

    def _watched(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            # The job is held but not running. Ending the process is what hands it on.
            self._failure = error
            self._wake.set()

    def _stuck(self) -> list[Run]:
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
