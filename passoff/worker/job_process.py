"""The process that imports the handlers and runs the jobs."""

import asyncio
import gc
import logging
import os
import shlex
import signal
import sys
from functools import partial
from pathlib import Path

import uvloop

from passoff.definition import Definition
from passoff.model.settings import Settings, load_settings
from passoff.model.spec import FunctionSpec
from passoff.process import logs
from passoff.process.background import in_background
from passoff.store import Store
from passoff.store.claims import Claimer
from passoff.store.leases import pulse
from passoff.store.posting import origin_of
from passoff.worker.dispatcher import Dispatcher
from passoff.worker.executors import Host
from passoff.worker.folders import function_folders, has_own_image, own_environment
from passoff.worker.ipc import ParentLink, exit_now
from passoff.worker.loader import BrokenHandler, load_folder
from passoff.worker.rotation import Rotation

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
    async with (
        Store(settings, retrying=True, listening=False) as store,
        in_background({"files store": store.files.watch}),
    ):
        # A process that could run nothing must not publish what it would run.
        await store.files.wait_until_shared()
        # The scaler publishes for its containers, since it knows which version is the current one.
        publishes = orders["role"] != "managed"
        if publishes:
            await store.catalog.publish(specs, folders=imported)
        if orders["role"] == "sole":
            await store.catalog.see_folders([folder.name for folder in function_folders(root)])
        queues, ignore = orders["queues"], orders["ignore"]
        claimer = Claimer(store, orders["lease"], orders["worker"], specs, queues, ignore, publishes)
        rotation, leaving = Rotation(specs, queues, ignore), partial(parent.tell, leaving=True)
        dispatcher = Dispatcher(Host(store), claimer, rotation, definitions, root, orders["concurrency"], leaving)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, dispatcher.drain)
        async with in_background({"survey": dispatcher.survey}):
            running = asyncio.create_task(dispatcher.run())
            registered = asyncio.create_task(dispatcher.is_registered.wait())
            await asyncio.wait([running, registered], return_when="FIRST_COMPLETED")
            parent.tell(ready=_watched(specs, queues, ignore))
            log.info("Serving %s", ", ".join(definitions) or f"no function: none was found in {root}")
            # With Redis away the dispatcher waits for its claim, but a drained process need not.
            while not running.done() and not dispatcher.is_drained():
                parent.tell(busy=dispatcher.running > 0, shares_files=store.files.is_shared)
                await asyncio.wait([running], timeout=pulse(settings.lease))
            if error := running.done() and running.exception():
                log.critical("The worker's process failed", exc_info=error)
            else:
                parent.tell(drained=True)
            exit_now(1 if error else 0)


def _watched(specs: list[FunctionSpec], queues: list[str], ignore: list[str]) -> list[str]:
    """The RQ queues that `rq info` shows for this worker: where its functions' jobs go by default."""
    origins = [origin_of(spec)._replace(queue=queue) for spec in specs for queue in queues or [spec.queue]]
    return sorted(origin.name for origin in origins if origin.queue not in ignore)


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
