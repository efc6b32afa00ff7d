"""The scaler's loop."""

import asyncio
import logging
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from docker.errors import DockerException

import docker
from docker import APIClient
from passoff.model.settings import Settings
from passoff.process import logs
from passoff.store import Store, StoreAway, scaling
from passoff.store.scaling import Demand
from passoff.worker.folders import function_folders, has_own_image
from passoff.worker.ipc import exit_now
from passoff_infra.errors import CommandError
from passoff_infra.scaler.containers import DESCRIBING, Container, Containers
from passoff_infra.scaler.fleet import Fleet
from passoff_infra.scaler.images import Images, Version
from passoff_infra.scaler.place import Place, find_place
from passoff_infra.scaler.rollout import Rollout

log = logging.getLogger("passoff.scaler")

LEAD = 15
"""Seconds before a job is due at which it counts as waiting."""
_ROUND = 1.0


class Scaler:
    def __init__(self, store: Store, api: APIClient, place: Place, root: Path) -> None:
        self._store, self._root = store, root
        self._containers = Containers(api, place)
        self._images = Images(api, place, self._containers)
        self._builder = ThreadPoolExecutor(1)
        self._fleets: dict[str, Fleet] = {}
        self._draining: set[str] = set()
        self._published: dict[str, tuple[Version, bool]] = {}
        self._pruned: dict[str, str | None] = {}
        self._wake = asyncio.Event()
        self._stopping = False

    async def run(self, ready_file: Path | None) -> None:
        for signum in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signum, self._stop)
        scaling.hear_work(self._store.connection, self._hear)
        for container in self._containers.find():
            if container.version == DESCRIBING:
                self._containers.remove(container.id)
        next_round = 0.0
        while not self._stopping:
            self._wake.clear()
            try:
                functions = {name for fleet in self._fleets.values() for name in fleet.row()["functions"]}
                demand = await scaling.demand(self._store.connection, functions, LEAD)
                if time.monotonic() >= next_round or any(fleet.is_short(demand) for fleet in self._fleets.values()):
                    next_round = time.monotonic() + _ROUND
                    await self._round(demand)
                    if ready_file:
                        ready_file.touch()
            except (StoreAway, DockerException, OSError) as error:
                next_round = time.monotonic() + _ROUND
                log.warning("Leaving the containers as they are: %s", error)
            await asyncio.sleep(0.05)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), max(0, next_round - time.monotonic()))
        await asyncio.to_thread(self._remove_all)

    def _hear(self) -> None:
        if any(not fleet.count for fleet in self._fleets.values()):
            self._wake.set()

    def _stop(self) -> None:
        self._stopping = True
        self._wake.set()

    async def _round(self, demand: Demand) -> None:
        folders = await asyncio.to_thread(self._reconcile, demand)
        catalog = self._store.catalog
        for name, fleet in self._fleets.items():
            version, is_good = fleet.rollout.current, not fleet.rollout.is_on_trial
            if not version:
                continue
            is_lost = any(spec.name not in demand.started for spec in version.specs)
            if is_lost or self._published.get(name) != (version, is_good):
                # A function that a version on trial lacks is not yet removed.
                await catalog.publish(version.specs, folders=[name] if is_good else [])
                self._published[name] = (version, is_good)
        await catalog.see_folders(folders)
        await scaling.report_images(self._store.connection, [fleet.row() for fleet in self._fleets.values()])

    def _reconcile(self, demand: Demand) -> list[str]:
        """Returns the names of all function folders."""
        everything = self._containers.find()
        found = [each for each in everything if each.version != DESCRIBING]
        self._draining &= {each.id for each in found}
        for name, fleet in self._fleets.items():
            fleet.reconcile([each for each in found if each.folder == name], demand)
        if not self._root.stat().st_nlink:
            # A mount follows the folder that was deleted, in which every function would seem to have been removed.
            log.error("The functions folder has been replaced. Starting again, to mount the new one.")
            exit_now(1)
        folders = function_folders(self._root)
        self._follow([folder for folder in folders if has_own_image(folder)])
        self._dismiss([each for each in found if each.folder not in self._fleets])
        self._prune(everything)
        return [folder.name for folder in folders]

    def _follow(self, folders: list[Path]) -> None:
        for name in self._fleets.keys() - {folder.name for folder in folders}:
            log.info("%s has gone, or needs no image now", name)
            del self._fleets[name]
            self._published.pop(name, None)
        for folder in folders:
            if folder.name not in self._fleets:
                rollout = Rollout(folder, self._images)
                self._fleets[folder.name] = Fleet(rollout, self._containers, self._store.settings.idle, self._draining)
                self._builder.submit(rollout.restore)
        for fleet in self._fleets.values():
            if fleet.rollout.wants_build():
                self._builder.submit(fleet.rollout.build)

    def _dismiss(self, containers: list[Container], *, at_once: bool = False) -> None:
        for container in containers:
            if container.state != "running":
                self._containers.remove(container.id)
            elif container.id not in self._draining:
                self._draining.add(container.id)
                self._containers.ask_to_stop(container.id, at_once=at_once)

    def _prune(self, containers: list[Container]) -> None:
        """Once a folder has settled on a version, or has gone, and no other version is in use."""
        for name in self._fleets.keys() | self._pruned.keys():
            rollout = self._fleets[name].rollout if name in self._fleets else None
            if rollout and (not rollout.good or rollout.is_on_trial or rollout.building or rollout.problem):
                continue
            good = rollout.good if rollout else None
            in_use = any(each.folder == name and (not good or each.version != good.id) for each in containers)
            if not in_use and self._pruned.get(name) != (keep := good.image if good else None):
                self._images.prune(name, keep)
                self._pruned[name] = keep

    def _remove_all(self) -> None:
        log.info("Stopping: draining the containers")
        self._builder.shutdown(wait=False, cancel_futures=True)
        # Two seconds are kept back for the second request, on which a worker hands on the steps that it is in.
        for seconds, at_once in ((max(0, self._store.settings.grace - 2), False), (2, True)):
            deadline = time.monotonic() + seconds
            while (found := self._containers.find()) and time.monotonic() < deadline:
                self._dismiss(found, at_once=at_once)
                time.sleep(0.1)
            self._draining.clear()
        for container in self._containers.find():
            self._containers.remove(container.id)


def run_scaler(settings: Settings, root: Path, app: str | None, ready_file: Path | None) -> NoReturn:
    logs.configure(settings)
    try:
        api = docker.from_env().api
    except DockerException as error:
        raise CommandError(
            f"The scaler cannot reach Docker. Mount its socket at /var/run/docker.sock. {error}"
        ) from None
    place = find_place(api, settings, app)

    async def main() -> None:
        async with Store(settings, listening=False) as store:
            await Scaler(store, api, place, root.resolve()).run(ready_file)

    asyncio.run(main())
    # A build may be running. The engine abandons it when the connection closes.
    exit_now(0)
