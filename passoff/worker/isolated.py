"""The process in which one job runs alone."""

import asyncio
import signal
import sys
from pathlib import Path

import uvloop

from passoff.definition import Definition
from passoff.model.record import ClaimedJob
from passoff.model.settings import Settings, load_settings
from passoff.process import logs
from passoff.store import Store, overview
from passoff.worker.executors import Host, SharedExecutor
from passoff.worker.ipc import ParentLink, exit_now
from passoff.worker.loader import load_folder


async def _run(settings: Settings, parent: ParentLink, definition: Definition, job: ClaimedJob) -> None:
    parent.exit_when_cut()
    async with Store(settings, retrying=True, listening=False) as store:
        await store.call(overview.ping())
        run = SharedExecutor(Host(store), definition, job)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, run.drain)
        await run.wait()
        exit_now(0)


def main() -> None:
    parent, settings = ParentLink(int(sys.argv[1])), load_settings()
    logs.configure(settings)
    job = ClaimedJob(**parent.orders["job"])
    definitions = {each.spec.name: each for each in load_folder(Path(parent.orders["folder"]))}
    uvloop.run(_run(settings, parent, definitions[job.function], job))


if __name__ == "__main__":
    main()
