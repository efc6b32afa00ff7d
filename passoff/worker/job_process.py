"""The process that imports the handlers and runs the jobs."""

import asyncio
import gc
import logging
import os
import shlex
import signal
import sys
from pathlib import Path

import uvloop

from passoff.definition import Definition
from passoff.model.settings import Settings, load_settings
from passoff.process import logs
from passoff.store import Store
from passoff.store.holder import Holder
from passoff.store.housekeeping import pulse
from passoff.store.records import level_of, origin_of
from passoff.worker.dispatcher import Dispatcher
from passoff.worker.executors import Host
from passoff.worker.folders import function_folders, has_own_image, own_environment
from passoff.worker.ipc import ParentLink, exit_now
from passoff.worker.loader import BrokenHandler, load_folder

log = logging.getLogger("passoff.worker")


def _load(root: Path, parent: ParentLink) -> tuple[dict[str, Definition], list[str]]:
    """The functions by name, and the folders that were imported."""
    definitions: dict[str, Definition] = {}
    added: dict[str, str] = {}
    imported, role = [], parent.orders["role"]
    for folder in function_folders(root):
        if folder.name in parent.orders["skip"] or (role == "shared" and has_own_image(folder)):
            continue
        parent.tell(importing=folder.name)
        try:
            if has_own_image(folder):
                _add_environment(folder, added)
            found = load_folder(folder)
        except (BrokenHandler, OSError, UnicodeError) as broken:
            remedy = _remedy(folder, broken)
            (log.warning if remedy else log.error)("Could not import %s. %s%s", folder.name, broken, remedy)
            if role == "managed":
                exit_now(1)
            continue
        imported.append(folder.name)
        for definition in found:
            first = definitions.setdefault(definition.spec.name, definition)
            if first is not definition:
                log.error("Both %s and %s define %s. Rename one.", first.folder, folder.name, first.spec.name)
    parent.tell(importing=None)
    return definitions, imported


def _add_environment(folder: Path, added: dict[str, str]) -> None:
    """Outside containers the folders share one environment, in which a real variable wins over any `.env`."""
    own = own_environment(folder)
    if clashes := [name for name, value in own.items() if added.get(name, value) != value]:
        raise BrokenHandler(f"Another folder's .env gives {', '.join(clashes)} another value. Rename one of them")
    added |= {name: value for name, value in own.items() if name not in os.environ}
    os.environ.update(added)


def _remedy(folder: Path, broken: Exception) -> str:
    if not isinstance(broken.__cause__, ImportError) or not has_own_image(folder):
        return ""
    if (folder / "requirements.txt").exists():
        install = shlex.join([sys.executable, "-m", "pip", "install", "-r", str(folder / "requirements.txt")])
        return f". To run it outside Docker, install its packages and start again: {install}"
    return ". To run it outside Docker, install what its Dockerfile does."


async def _serve(
    settings: Settings, parent: ParentLink, root: Path, definitions: dict[str, Definition], imported: list[str]
) -> None:
    orders, specs = parent.orders, [definition.spec for definition in definitions.values()]
    parent.exit_when_cut()
    async with Store(settings, retrying=True, listening=False) as store:
        # The scaler publishes for its containers, since it knows which version is the current one.
        publishes = orders["role"] != "managed"
        if publishes:
            await store.catalog.publish(specs, folders=imported)
        if orders["role"] == "sole":
            await store.catalog.see_folders([folder.name for folder in function_folders(root)])
        holder = Holder(store, orders["holder"], specs, orders["queues"], orders["ignore"], publishes)
        dispatcher = Dispatcher(
            Host(store), holder, definitions, root, orders["concurrency"], lambda: parent.tell(leaving=True)
        )
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, dispatcher.drain)
        watched = {
            origin_of(spec.queue, level_of(spec.priority, spec.ignorable))
            for spec in specs
            if spec.queue not in orders["ignore"]
        }
        running = asyncio.create_task(dispatcher.run())
        await asyncio.wait([running, asyncio.create_task(holder.registered.wait())], return_when="FIRST_COMPLETED")
        parent.tell(ready=sorted(orders["queues"] or watched))
        log.info("Serving %s", ", ".join(definitions) or f"no function: none was found in {root}")
        # With Redis away the dispatcher waits for its claim, but a drained process need not.
        while not running.done() and not dispatcher.is_drained():
            parent.tell(busy=bool(dispatcher.runs))
            await asyncio.wait([running], timeout=pulse(settings.lease))
        if error := running.done() and running.exception():
            log.critical("The worker's process failed", exc_info=error)
        else:
            parent.tell(drained=True)
        exit_now(1 if error else 0)


def main(descriptor: int) -> None:
    parent, settings = ParentLink(descriptor), load_settings()
    logs.configure(settings)
    root = Path(parent.orders["root"])
    definitions, imported = _load(root, parent)
    # What was imported lives for good, so the collector need not walk it again.
    gc.freeze()
    # Nor need it walk thousands of waiting jobs as often as it would a few.
    gc.set_threshold(max(gc.get_threshold()[0], 10 * parent.orders["concurrency"]))
    uvloop.run(_serve(settings, parent, root, definitions, imported))


if __name__ == "__main__":
    main(int(sys.argv[1]))
