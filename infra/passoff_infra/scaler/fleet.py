"""Keeps one folder's containers at the number and version that it should have."""

import logging
import time
from itertools import count, islice

from docker.errors import APIError, ImageNotFound

from passoff.store.overview import ImageRow
from passoff.store.scaling import Demand
from passoff_infra.scaler.containers import Container, Containers
from passoff_infra.scaler.images import Version
from passoff_infra.scaler.policy import Peak, Size, needed
from passoff_infra.scaler.rollout import Rollout

log = logging.getLogger("passoff.scaler")

_TRIAL_SECONDS = 3


class Fleet:
    def __init__(self, rollout: Rollout, containers: Containers, idle: float, draining: set[str]) -> None:
        self.rollout, self._containers, self._draining = rollout, containers, draining
        self._folder = rollout.folder.name
        self._peak = Peak(idle)
        self._serving_since: dict[str, float] = {}
        self._is_new = True
        self._started = 0
        self.count = 0

    def is_short(self, demand: Demand) -> bool:
        """Whether work is waiting with no container for it."""
        version = self.rollout.current
        return not self.count and version is not None and needed(version.specs, demand, 0) > 0

    def reconcile(self, found: list[Container], demand: Demand) -> None:
        with self.rollout.lock:
            live = self._clear_ended(found)
            if version := self.rollout.current:
                self._judge(version, live, demand)
                self._scale(version, live, demand)

    def row(self) -> ImageRow:
        rollout = self.rollout
        state = "ready" if rollout.current and rollout.crashes < 2 else "broken" if rollout.problem else "building"
        return {
            "folder": self._folder,
            "state": state,
            "functions": [spec.name for spec in rollout.current.specs] if rollout.current else [],
            "containers": self.count,
            "building": rollout.building,
            "problem": rollout.problem,
        }

    def _clear_ended(self, found: list[Container]) -> list[Container]:
        for container in found:
            if container.has_ended:
                current = self.rollout.current
                if (
                    current
                    and container.version == current.id
                    and container.id not in self._draining
                    and not self._is_new
                ):
                    self.rollout.crashed(self._containers.last_words(container.id))
                self._containers.remove(container.id)
            elif container.state == "created":
                # An earlier scaler died between making it and starting it, or it could not be started.
                self._containers.remove(container.id)
        live = [each for each in found if not each.has_ended and each.state != "created"]
        self.count = len(live)
        return live

    def _judge(self, version: Version, live: list[Container], demand: Demand) -> None:
        now = time.monotonic()
        serving = [
            each.id
            for each in live
            if each.version == version.id and (worker := demand.workers.get(each.host)) and worker["functions"]
        ]
        self._serving_since = {each: self._serving_since.get(each, now) for each in serving}
        if not version.specs or any(now - since > _TRIAL_SECONDS for since in self._serving_since.values()):
            self.rollout.served()

    def _scale(self, version: Version, live: list[Container], demand: Demand) -> None:
        def running(container: Container) -> int:
            return demand.workers[container.host]["running"] if container.host in demand.workers else 0

        rollout, size, now = self.rollout, Size.of(version.specs), time.monotonic()
        ours = [each for each in live if each.version == version.id]
        active = sorted((each for each in ours if each.id not in self._draining), key=running)
        # Quick jobs come and go between two looks, and show only in the count.
        earlier, self._started = self._started, sum(demand.started.get(spec.name, 0) for spec in version.specs)
        need = needed(version.specs, demand, sum(map(running, live)) or (bool(live) and self._started != earlier))
        # Containers that were adopted get their quiet spell too.
        wanted = min(size.most, self._peak.after(max(need, len(active) * self._is_new), now))
        self._is_new = False
        if rollout.is_on_trial:
            wanted = 1 if rollout.good else max(wanted, 1)
        else:
            self._drain([each for each in live if each.version != version.id])
        self._drain(active[: max(0, len(active) - wanted)])
        if now >= rollout.start_after:
            self._start(version, size, min(wanted - len(active), size.most - len(ours)), ours)
        good = rollout.good
        if rollout.is_on_trial and good and need and not any(each.version == good.id for each in live):
            self._start(good, Size.of(good.specs), 1, [])

    def _start(self, version: Version, size: Size, how_many: int, taken: list[Container]) -> None:
        names = (self._containers.name(self._folder, version.id, slot) for slot in count(1))
        for name in islice((name for name in names if all(name != each.name for each in taken)), max(0, how_many)):
            log.info("Starting %s", name)
            try:
                self._containers.start(name, self._folder, version.id, version.image, version.environment, size)
            except ImageNotFound:
                self.rollout.lost_image()
                return
            except APIError as error:
                self.rollout.crashed(f"It could not be started: {error.explanation}")
                return
            self.count += 1

    def _drain(self, containers: list[Container]) -> None:
        for container in containers:
            if container.id not in self._draining:
                log.info("Draining %s", container.name)
                self._draining.add(container.id)
                self._containers.ask_to_stop(container.id)
