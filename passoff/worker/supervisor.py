"""The worker's supervisor. It runs no handler code, so nothing that a handler does can stop it renewing leases."""

import asyncio
import gc
import logging
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import psutil

from passoff.integrations.rq import WorkerRecord
from passoff.model.settings import Settings
from passoff.model.times import millis
from passoff.process import logs
from passoff.process.background import in_background
from passoff.store import Store, leases, maintenance
from passoff.store.results import failure_entry
from passoff.worker import job_process
from passoff.worker.ipc import Child, ForkedProcess, describe_exit

log = logging.getLogger("passoff.worker")

_TIMED_OUT = failure_entry("The attempt ran past its timeout.")

Role = Literal["any", "shared", "sole", "managed"]
"""`shared` leaves the folders that have their own image to the scaler. `sole` sees the whole app, so a folder that it
no longer finds has been removed. `managed` is in one of the scaler's containers."""


@dataclass(eq=False)
class Generation:
    """One child. While it drains, its successor already takes new jobs."""

    lease: str
    child: Child
    heard: float = field(default_factory=time.monotonic)
    importing: str | None = None
    ready: bool = False
    busy: bool = False
    shares_files: bool = True
    leaving: bool = False
    blameless: bool = False
    frozen_since: float | None = None

    def dismiss(self) -> None:
        self.leaving = True
        self.child.signal(signal.SIGTERM)


class Supervisor:
    def __init__(
        self, store: Store, orders: dict[str, Any], ready_file: Path | None, first: ForkedProcess | None
    ) -> None:
        self._store = store
        self._record = WorkerRecord(store)
        self._settings = store.settings
        self._orders = orders
        self._ready_file = ready_file
        self._first = first
        self._generations: set[Generation] = set()
        self._fatal_folders: set[str] = set()
        self._false_starts = 0
        self.exit_code = 0
        self._stopping = asyncio.Event()
        self._changed = asyncio.Event()

    async def supervise(self) -> None:
        loop = asyncio.get_running_loop()
        for signum in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
            loop.add_signal_handler(signum, self._stop, signum)
        loop.add_signal_handler(signal.SIGHUP, self._reload)
        self._record.obey_commands(self._stop)
        async with (
            # Apart from the heartbeats, behind which it would wait while Redis is full. It is what frees Redis.
            Store(self._settings, listening=False) as upkeep,
            in_background(maintenance.services(upkeep) | {"heartbeat": self._beat}),
            asyncio.TaskGroup() as group,
        ):
            watchers = await self._replace_children(group)
            await self._wind_down(watchers)
            for task in watchers:
                task.cancel()
        if self._ready_file:
            self._ready_file.unlink(missing_ok=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._record.sign_off(), 1)

    def _stop(self, signum: int = signal.SIGUSR1) -> None:
        """A second signal does not wait for the steps. SIGUSR1 never counts as a second."""
        if self._stopping.is_set() and signum != signal.SIGUSR1:
            self._kill_children()
        self._stopping.set()
        self._changed.set()

    def _reload(self) -> None:
        self._fatal_folders.clear()
        for generation in self._generations:
            generation.dismiss()
        self._changed.set()

    async def _replace_children(self, group: asyncio.TaskGroup) -> set[asyncio.Task[None]]:
        watchers: set[asyncio.Task[None]] = set()
        born = 0
        while not self._stopping.is_set():
            self._changed.clear()
            if all(generation.leaving for generation in self._generations):
                born += 1
                lease = f"{self._record.name[:16]}-{born}"
                orders = self._orders | {
                    "lease": lease,
                    "worker": self._record.name,
                    "skip": sorted(self._fatal_folders),
                }
                generation = Generation(lease, await self._start_child(orders))
                self._generations.add(generation)
                watchers.add(watcher := group.create_task(self._watch(generation)))
                watcher.add_done_callback(watchers.discard)
            await self._changed.wait()
            if self._false_starts:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), min(0.1 * 2 ** min(self._false_starts, 6), 5))
        return watchers

    async def _start_child(self, orders: dict[str, Any]) -> Child:
        first, self._first = self._first, None
        return await (Child.adopt(first, first.socket, orders) if first else Child.start(job_process.__name__, orders))

    async def _wind_down(self, watchers: set[asyncio.Task[None]]) -> None:
        log.info("Stopping: handing jobs back at their next step")
        for generation in self._generations:
            generation.dismiss()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.grace):
                for generation in list(self._generations):
                    await generation.child.process.wait()
        self._kill_children()
        # If Redis is away, the leases lapse instead.
        if watchers:
            await asyncio.wait(watchers, timeout=2)

    def _kill_children(self) -> None:
        for generation in self._generations:
            generation.blameless = True
            generation.child.signal(signal.SIGKILL)

    async def _watch(self, generation: Generation) -> None:
        listening = asyncio.create_task(self._listen(generation))
        # A process that the child forked may hold the socket open, so only the child's own end counts.
        await generation.child.process.wait()
        await asyncio.wait([listening], timeout=0.2)
        listening.cancel()
        code = await generation.child.wait()
        self._generations.discard(generation)
        self._changed.set()
        blameless = generation.blameless or (generation.leaving and code == -signal.SIGTERM)
        if not blameless:
            log.warning("The process running the jobs %s. Replacing it.", describe_exit(code))
            self._false_starts += not generation.ready
            if generation.importing and code not in (-signal.SIGKILL, -signal.SIGTERM):
                log.error("Could not import %s: the process %s.", generation.importing, describe_exit(code))
                self._fatal_folders.add(generation.importing)
        cause = None if blameless else f"The process running this job {describe_exit(code)}."
        held = await leases.reclaim(self._store.connection, generation.lease, cause)
        if self._orders["role"] == "managed" and not blameless and not held:
            # No job is to blame, so the image is. The scaler has to see that.
            self.exit_code = 1
            self._stop()

    async def _listen(self, generation: Generation) -> None:
        async for message in generation.child.messages():
            generation.heard = time.monotonic()
            match message:
                case {"busy": busy, "shares_files": shares_files}:
                    generation.busy, generation.shares_files = busy, shares_files
                case {"importing": folder}:
                    generation.importing = folder
                    if folder is None:
                        # It is about to claim, and should not have to wait for the next beat.
                        await self._renew(generation)
                case {"ready": origins}:
                    generation.ready, self._false_starts = True, 0
                    self._record.watch(origins)
                    await self._report()
                case {"leaving": _}:
                    generation.leaving = True
                    self._changed.set()
                case {"drained": _}:
                    generation.blameless = True

    async def _beat(self) -> None:
        while True:
            await asyncio.gather(self._report(), *map(self._renew, self._generations))
            await asyncio.sleep(leases.pulse(self._settings.lease))

    async def _report(self) -> None:
        await self._record.report(busy=any(generation.busy for generation in self._generations))
        if self._ready_file and any(
            each.ready and each.shares_files and not each.leaving for each in self._generations
        ):
            self._ready_file.touch()

    async def _renew(self, generation: Generation) -> None:
        lease, now = self._settings.lease, time.monotonic()
        if _is_frozen(generation.child.process.pid):
            generation.frozen_since = generation.frozen_since or now
            if now - generation.frozen_since > lease:
                generation.child.signal(signal.SIGKILL)
            return
        generation.frozen_since = None
        kept = (
            await self._store.call(leases.renew(generation.lease, self._record.name, millis(lease), _TIMED_OUT)) / 1000
        )
        if min(kept, now - generation.heard) > 3 * lease:
            log.warning("A job is over, but the process has been too busy to stop it. Killing the process.")
            generation.child.signal(signal.SIGKILL)


def _is_frozen(process_id: int) -> bool:
    try:
        return psutil.Process(process_id).status() == psutil.STATUS_STOPPED
    except psutil.Error:
        return False


def run_worker(
    settings: Settings,
    folder: Path,
    *,
    concurrency: int = 100,
    queues: Sequence[str] = (),
    ignore: Sequence[str] = (),
    ready_file: Path | None = None,
    role: Role = "any",
) -> int:
    """Runs until SIGTERM or SIGINT. SIGHUP reloads the handlers. The children read `settings` from the environment."""
    logs.configure(settings)
    orders = {"root": str(folder.resolve()), "concurrency": concurrency, "role": role}
    orders |= {"queues": list(queues), "ignore": list(ignore)}

    # Freezing keeps the collector from writing to the pages that parent and child share. On macOS a fork is not safe.
    gc.freeze()
    first = ForkedProcess(job_process.main) if sys.platform == "linux" and not sys.flags.hash_randomization else None

    async def main() -> int:
        async with Store(settings, retrying=True, listening=False) as store:
            if problem := await store.durability_problem():
                log.warning(problem)
            supervisor = Supervisor(store, orders, ready_file, first)
            await supervisor.supervise()
            return supervisor.exit_code

    return asyncio.run(main())
