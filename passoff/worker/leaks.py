"""Notices that handlers are leaking memory or file descriptors, so that their process can be replaced in time."""

import resource
import time

import psutil

from passoff.model.storage import MIB
from passoff.process import resources

_LOOK_EVERY = 0.05
_MOST_DESCRIPTORS, _DESCRIPTORS_FOR_A_JOB = 4096, 2


class Leaks:
    """What a function's first job loads, such as a model, is no leak."""

    def __init__(self, growth: int) -> None:
        self._process = psutil.Process()
        self._growth = min(growth * MIB, resources.memory() / 4)
        self._descriptors = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2, _MOST_DESCRIPTORS)
        self._base = self._size = self._process.memory_info().rss
        self._seen: set[str] = set()
        self._first_jobs: dict[str, object] = {}
        self._next_look = 0.0

    def started(self, function: str, run: object) -> None:
        if function not in self._seen:
            self._seen.add(function)
            if self._first_jobs:
                self._excuse_growth()
            self._first_jobs[function] = run
            self._size = self._process.memory_info().rss

    def ended(self, function: str, run: object) -> None:
        if self._first_jobs.get(function) is run:
            self._excuse_growth()
            del self._first_jobs[function]

    def find(self, jobs: int) -> str | None:
        if time.monotonic() < self._next_look:
            return None
        self._next_look = time.monotonic() + _LOOK_EVERY
        # A first job may run for hours, and must not excuse all others for so long.
        allowed = self._growth * (8 if self._first_jobs else 1)
        if (grown := self._process.memory_info().rss - self._base) > allowed:
            return f"has grown by {grown / MIB:,.0f} MiB"
        if (count := self._count_descriptors()) > self._descriptors + _DESCRIPTORS_FOR_A_JOB * jobs:
            return f"has {count:,} files and sockets open"
        return None

    def _excuse_growth(self) -> None:
        size = self._process.memory_info().rss
        self._base, self._size = self._base + max(size - self._size, 0), size

    def _count_descriptors(self) -> float:
        try:
            return self._process.num_fds()
        except OSError:
            return float("inf")
