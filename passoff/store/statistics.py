"""Counts that Redis keeps, so that every gateway reports the same."""

from dataclasses import dataclass

from passoff.store.connection import Connection
from passoff.store.errors import NoRoom
from passoff.store.operation import as_map, operation

WAIT_BUCKETS = (10, 100, 1000, 10_000, 60_000, 600_000, 3_600_000)
"""Milliseconds. `lua/tally.lua` counts by the same."""
REFUSED = "*"
"""Among the totals, in place of a function: the posts that were refused for room, by reason."""

MINUTE, HOUR = 60, 3600


@dataclass(frozen=True)
class Period:
    began: int
    """Unix time."""
    finished: int
    failed: int
    started: int
    mean_wait: float | None
    """Seconds in line, for the jobs that first started in this period."""


@operation
def _totals() -> list[str]: ...
@operation
def _periods(seconds: int, count: int) -> list[tuple[int, list[str]]]: ...
@operation
def note_refusals(reason: NoRoom, count: int) -> object: ...


async def totals(connection: Connection) -> dict[str, dict[str, int]]:
    """By function: `posted`, each end, `waited` in milliseconds, and `wait:MS` for the waits of up to that long."""
    found: dict[str, dict[str, int]] = {}
    for field, count in _counts(await connection.call(_totals())).items():
        function, name = field.split(" ")
        found.setdefault(function, {})[name] = count
    return found


async def periods(connection: Connection, seconds: int = MINUTE, count: int = 60) -> list[Period]:
    """The last minutes or hours, oldest first. The last is not over."""
    return [_period(began, _counts(flat)) for began, flat in await connection.call(_periods(seconds, count))]


def _period(began: int, counts: dict[str, int]) -> Period:
    started = counts.get("started", 0)
    mean_wait = counts.get("waited", 0) / started / 1000 if started else None
    return Period(began, counts.get("finished", 0), counts.get("failed", 0), started, mean_wait)


def _counts(flat: list[str]) -> dict[str, int]:
    return {name: int(count) for name, count in as_map(flat).items()}
