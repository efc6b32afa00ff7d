"""The process in which one job runs alone."""

import asyncio
import signal
import sys
from functools import partial
from pathlib import Path

import uvloop

from passoff.definition import Definition
from passoff.model.record import ClaimedJob
from passoff.model.settings import Settings, load_settings
from passoff.process import logs
from passoff.store import Store, overview
from passoff.store.leases import pulse
from passoff.worker.executors import RESUME, REVOKE, Host, SharedExecutor
from passoff.worker.ipc import ParentLink, exit_now
from passoff.worker.loader import load_folder


class _Executor(SharedExecutor):
    """Its parent keeps the count of the parked, and decides whether a cancel kills it."""

    def __init__(self, parent: ParentLink, host: Host, definition: Definition, job: ClaimedJob) -> None:
        super().__init__(host, definition, job)
        self._parent = parent

    def set_parked(self, parked: bool) -> None:
        self._parent.tell(parked=parked)

    def reserve_place(self, *, needed: bool) -> bool:
        return True

    def set_protected(self, protected: bool) -> None:
        self._parent.tell(protected=protected)


async def _run(settings: Settings, parent: ParentLink, definition: Definition, job: ClaimedJob) -> None:
    parent.exit_when_cut()
    async with Store(settings, retrying=True, listening=False) as store:
        await store.call(overview.ping())
        run, loop = _Executor(parent, Host(store), definition, job), asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, run.drain)
        loop.add_signal_handler(RESUME, run.resume)
        loop.add_signal_handler(REVOKE, partial(run.revoke, for_good=False))
        waiting = asyncio.create_task(run.wait())
        while not waiting.done() and not run.is_lost:
            parent.tell(closing=run.is_closing)
            await asyncio.wait([waiting], timeout=pulse(settings.lease))
        if waiting.done():
            waiting.result()
        exit_now(0)


def main() -> None:
    parent, settings = ParentLink(int(sys.argv[1])), load_settings()
    logs.configure(settings)
    job = ClaimedJob(**parent.orders["job"])
    definitions = {each.spec.name: each for each in load_folder(Path(parent.orders["folder"]))}
    uvloop.run(_run(settings, parent, definitions[job.function], job))


if __name__ == "__main__":
    main()
