"""The process in which one job runs alone."""

import asyncio
import signal
import sys
from pathlib import Path

import uvloop

from passoff import logs
from passoff.definition import Definition
from passoff.settings import Settings, load_settings
from passoff.store import Store
from passoff.store.holder import Parcel
from passoff.worker.loader import load_folder
from passoff.worker.runs import Host, SharedRun
from passoff.worker.tether import Tether, leave_now


async def _run(settings: Settings, tether: Tether, definition: Definition, parcel: Parcel) -> None:
    tether.exit_when_cut()
    async with Store(settings, patient=True, listening=False) as store:
        await store.ping()
        run = SharedRun(Host(store), definition, parcel)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, run.drain)
        await run.wait()
        leave_now(0)


def main() -> None:
    tether, settings = Tether(int(sys.argv[1])), load_settings()
    logs.configure(settings)
    parcel = Parcel(**tether.orders["parcel"])
    definitions = {each.spec.name: each for each in load_folder(Path(tether.orders["folder"]))}
    uvloop.run(_run(settings, tether, definitions[parcel.function], parcel))


if __name__ == "__main__":
    main()
