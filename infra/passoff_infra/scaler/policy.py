"""How many containers a folder should have, and how big."""

from collections import deque
from dataclasses import dataclass
from math import ceil

from passoff.model.spec import FunctionSpec
from passoff.store.scaling import Demand

DEFAULT_MEMORY, DEFAULT_CPUS = 1024**3, 1.0


@dataclass(frozen=True)
class Size:
    """The functions of one folder share its containers, so each gets at least what it asks for."""

    memory: int
    cpus: float
    slots: int
    fewest: int
    most: int

    @classmethod
    def of(cls, specs: list[FunctionSpec]) -> "Size":
        return cls(
            max((spec.memory for spec in specs if spec.memory), default=DEFAULT_MEMORY),
            max((spec.cpus for spec in specs if spec.cpus), default=DEFAULT_CPUS),
            min((spec.slots for spec in specs), default=1),
            max((spec.replicas[0] for spec in specs), default=0),
            max((spec.replicas[1] for spec in specs), default=0),
        )


def needed(specs: list[FunctionSpec], demand: Demand, running: int) -> int:
    """Enough for all that is running, in line or soon due. Jobs beyond a function's `concurrency` could not start."""
    size, work = Size.of(specs), running
    for spec in specs:
        jobs = demand.jobs.get(spec.name, 0)
        if spec.concurrency:
            jobs = min(jobs, max(0, spec.concurrency - demand.running.get(spec.name, 0)))
        work += jobs + demand.forks.get(spec.name, 0)
    return max(size.fewest, min(size.most, ceil(work / size.slots)))


class Peak:
    """The highest need of late. Following it, the count rises at once and falls only after a quiet spell."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._needs: deque[tuple[float, int]] = deque()

    def after(self, need: int, now: float) -> int:
        while self._needs and self._needs[-1][1] <= need:
            self._needs.pop()
        self._needs.append((now, need))
        while self._needs[0][0] < now - self._seconds:
            self._needs.popleft()
        return self._needs[0][1]
