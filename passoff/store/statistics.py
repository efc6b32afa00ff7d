"""Counts that Redis keeps, so that every gateway reports the same."""

from dataclasses import dataclass
from typing import TypedDict

from passoff.store.connection import Connection
from passoff.store.operation import as_map, operation

WAIT_BUCKETS = (10, 100, 1000, 10_000, 60_000, 600_000, 3_600_000)
"""Milliseconds. `lua/tally.lua` counts by the same."""


@dataclass(frozen=True)
class Minute:
    began: int
    """Unix time."""
    finished: int
    failed: int
    started: int
    mean_wait: float | None
    """Seconds in line, for the jobs that first started in this minute."""


@dataclass(frozen=True)
class Statistics:
    totals: dict[str, dict[str, int]]
    """By function: `posted`, each end, `waited` in milliseconds, and `wait:MS` for the waits of up to that long."""
    minutes: list[Minute]
    """Oldest first. The last is not over."""


class _Counts(TypedDict):
    totals: list[str]
    minutes: list[tuple[int, list[str]]]


@operation
def _read(count: int) -> _Counts: ...


async def statistics(connection: Connection, minutes: int = 60) -> Statistics:
    found = await connection.call(_read(minutes))
    totals: dict[str, dict[str, int]] = {}
    for field, count in _counts(found["totals"]).items():
        function, name = field.split(" ")
        totals.setdefault(function, {})[name] = count
    return Statistics(totals, [_minute(began, _counts(flat)) for began, flat in found["minutes"]])


def _minute(began: int, counts: dict[str, int]) -> Minute:
    started = counts.get("started", 0)
    mean_wait = counts.get("waited", 0) / started / 1000 if started else None
    return Minute(began, counts.get("finished", 0), counts.get("failed", 0), started, mean_wait)


def _counts(flat: list[str]) -> dict[str, int]:
    return {name: int(count) for name, count in as_map(flat).items()}
