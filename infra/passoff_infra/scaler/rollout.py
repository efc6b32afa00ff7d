"""Which version of a folder should be running.

A new version is on trial until one of its containers has served for a few seconds. If its containers keep crashing, the
last good version takes over again.
"""

import logging
import threading
import time
from pathlib import Path

from passoff_infra.scaler.images import Images, Version
from passoff_infra.scaler.source import fingerprint

log = logging.getLogger("passoff.scaler")

CRASHES_TO_GO_BACK = 3


def back_off(failures: int, first: float, longest: float) -> float:
    """The time at which to try again."""
    return time.monotonic() + min(first * 2.0 ** min(failures - 1, 20), longest)


class Rollout:
    """`build` runs on the builder's thread, and the rest on the scaler's, under `lock`."""

    def __init__(self, folder: Path, images: Images) -> None:
        self.folder, self._images = folder, images
        self.lock = threading.Lock()
        self.current: Version | None = None
        self.good: Version | None = None
        self.problem: str | None = None
        self.building: str | None = None
        """The build's latest line."""
        self.crashes = 0
        self.start_after = 0.0
        self._seen: int | None = None
        self._built: int | None = None
        self._failures = 0
        self._retry_at = float("inf")

    @property
    def is_on_trial(self) -> bool:
        return self.current is not None and self.current is not self.good

    def wants_build(self) -> bool:
        """An edit counts once the folder has stopped changing."""
        last, self._seen = self._seen, fingerprint(self.folder)
        if self.building is not None or last not in (None, self._seen):
            return False
        if self._seen != self._built:
            self._failures = 0
        elif time.monotonic() < self._retry_at:
            return False
        self._built, self._retry_at, self.building = self._seen, float("inf"), "Waiting for another build"
        return True

    def restore(self) -> None:
        """Takes up the good version of an earlier scaler, so that jobs need not wait for a build."""
        try:
            version = self._images.last_good(self.folder)
        except Exception as error:
            log.warning("%s: the last good image does not work now. %s", self.folder.name, error)
            return
        with self.lock:
            self.current = self.good = version

    def build(self) -> None:
        try:
            self.building = "Starting"
            version = self._images.build(self.folder, lambda line: setattr(self, "building", line), self.good)
        except Exception as error:
            with self.lock:
                self._failed(str(error))
        else:
            with self.lock:
                is_good = self.good is not None and version.id == self.good.id
                self.current, self.crashes, self.start_after = self.good if is_good else version, 0, 0
                self.problem = None if is_good or not self._failures else self.problem
        finally:
            self.building = None

    def served(self) -> None:
        """A container of the current version has been up for long enough."""
        assert self.current
        if self.is_on_trial:
            self._images.mark_good(self.folder.name, self.current)
            log.info("%s: version %s is serving", self.folder.name, self.current.id)
        if self.is_on_trial or (self.crashes and not self._failures):
            self.problem, self._failures = None, 0
        self.good, self.crashes = self.current, 0

    def crashed(self, cause: str) -> None:
        self.crashes += 1
        self.start_after = back_off(self.crashes, 1, 60)
        problem = f"Its container keeps stopping. {cause}" if self.crashes > 1 else f"Its container stopped. {cause}"
        if self.is_on_trial and self.good and self.crashes >= CRASHES_TO_GO_BACK:
            self.current, self.crashes, self.start_after = self.good, 0, 0
            self._failed(problem)
        else:
            log.warning("%s: %s", self.folder.name, problem)
            self.problem = self.problem if self._failures and not self.is_on_trial else problem

    def lost_image(self) -> None:
        """`docker system prune` removes the image of a function that is scaled to zero."""
        log.warning("%s: its image has gone, and will be built again", self.folder.name)
        self.current = self.good = self._built = None

    def _failed(self, problem: str) -> None:
        log.error("%s: %s", self.folder.name, problem)
        self._failures += 1
        self.problem, self._retry_at = problem, back_off(self._failures, 60, 3600)
