"""Which RQ queues a job process claims from next: the most urgent priority first, and within it, queues in turn.

It follows which have work, so that a claim costs the same however many queues there are.
"""

import heapq
import time
from collections.abc import Iterable, Sequence
from math import ceil

from passoff.model.origins import parse_origin
from passoff.model.record import ClaimedJob
from passoff.model.spec import FunctionSpec
from passoff.store.claims import Source, Turn, Wait

# One claim spreads over this many queues of one priority. The others get the claims that follow.
_QUEUES_AT_ONCE = 4


class Rotation:
    def __init__(self, specs: Iterable[FunctionSpec], queues: Sequence[str], ignore: Sequence[str]) -> None:
        self._specs = {spec.name: spec for spec in specs}
        self._queues, self._ignore = set(queues), set(ignore)
        self._ready: dict[int, dict[str, dict[str, Source]]] = {}
        """By level, then by queue in the order of their turns, then by origin."""
        self._due: dict[str, float] = {}
        self._timers: list[tuple[float, str]] = []
        self._heard_since_plan: set[str] = set()
        self._excluded: set[str] = set()

    @property
    def functions(self) -> list[str]:
        return list(self._specs)

    @property
    def has_work(self) -> bool:
        return any(self._ready.values())

    def hear(self, name: str, wait: float = 0) -> bool:
        """The origin has a job, or will in `wait` milliseconds. Returns whether that is news to act on."""
        origin = parse_origin(name)
        spec = self._specs.get(origin.function)
        if not spec or origin.queue in self._ignore or (self._queues and origin.queue not in self._queues):
            return False
        if spec.name in self._excluded:
            return False
        if wait > 0:
            due = time.monotonic() + wait / 1000
            # The same job gives a slightly different time at each telling.
            if is_sooner := due < self._due.get(name, float("inf")) - 0.005:
                self._due[name] = due
                heapq.heappush(self._timers, (due, name))
            return is_sooner
        self._heard_since_plan.add(name)
        sources = self._ready.setdefault(origin.level, {}).setdefault(origin.queue, {})
        sources[name] = {"origin": name, "concurrency": spec.concurrency, "isolate": spec.isolate}
        return True

    def exclude(self, functions: Iterable[str]) -> None:
        """Leaves these to other processes, in place of any earlier such."""
        self._excluded = set(functions)
        ready = [name for queues in self._ready.values() for sources in queues.values() for name in sources]
        for name in ready:
            if parse_origin(name).function in self._excluded:
                self._drop(name)

    def plan(self, room: int, processes: int) -> list[Turn]:
        while self._timers and self._timers[0][0] <= time.monotonic():
            due, name = heapq.heappop(self._timers)
            if self._due.get(name) == due:
                del self._due[name]
                self.hear(name)
        self._heard_since_plan.clear()
        turns: list[Turn] = []
        for level in sorted(self._ready) if room > 0 else ():
            chosen: list[list[Source]] = []
            for origins in self._ready[level].values():
                if sources := [source for source in origins.values() if processes > 0 or not source["isolate"]]:
                    chosen.append(sources)
                if len(chosen) > _QUEUES_AT_ONCE:
                    break
            now = chosen[:_QUEUES_AT_ONCE]
            turns += ({"sources": sources, "most": ceil(room / len(now))} for sources in now)
            if len(chosen) > len(now):
                break
        return turns

    def claimed(self, jobs: list[ClaimedJob], waits: list[Wait]) -> None:
        for origin in map(parse_origin, dict.fromkeys(job.origin for job in jobs)):
            queues = self._ready.get(origin.level, {})
            if origin.queue in queues:
                queues[origin.queue] = queues.pop(origin.queue)
        for name, wait in waits:
            if (wait is False or wait > 0) and name not in self._heard_since_plan:
                self._drop(name)
            if wait is not False and wait > 0:
                self.hear(name, wait)

    def seconds_until_due(self) -> float:
        return self._timers[0][0] - time.monotonic() if self._timers else float("inf")

    def _drop(self, name: str) -> None:
        origin = parse_origin(name)
        queues = self._ready[origin.level]
        if queues.get(origin.queue, {}).pop(name, None) and not queues[origin.queue]:
            del queues[origin.queue]
