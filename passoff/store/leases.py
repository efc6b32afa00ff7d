"""Leases. A job process has one, for all its attempts, and its supervisor renews it."""

from typing import Any, Literal, NamedTuple, TypedDict

from passoff.store.connection import Connection
from passoff.store.operation import operation
from passoff.store.results import Cause, ResultEntry


class Entry(NamedTuple):
    """An attempt, as a lease lists it."""

    id: str
    execution: str
    origin: str


class Lingering(TypedDict):
    """For a process that has kept attempts which were taken from it."""

    since: int
    """Milliseconds since the latest was."""
    live: int
    """How many others it has."""


class _Reclaimed(TypedDict):
    count: int
    more: bool


@operation
def renew(
    lease: str, worker: str, length: int, timeout_result: ResultEntry, siblings: list[str]
) -> Lingering | Literal[False]:
    """Also times attempts out. `siblings` are the worker's other leases, with which this one shares its slots."""


@operation
def serve(lease: str, functions: list[str], filter: bytes) -> bool:
    """Says which functions the process takes, so that a checkup can tell when none does."""


@operation
def release(id: str, execution: str, origin: str, files: tuple[str, str] | None) -> object:
    """Says that the code of an attempt which lost its job has stopped, so that the next attempt may start.

    `files` are the id and uid of the job for which it may have written any.
    """


@operation
def reclaim_lapsed(length: int, cause: Cause) -> bool:
    """Returns whether there may be more to do."""


@operation
def run(commands: list[tuple[Any, ...]]) -> object:
    """Runs commands that RQ's own methods put in a pipeline."""


@operation
def _reclaim(lease: str, cause: Cause | None) -> _Reclaimed: ...


async def reclaim(connection: Connection, lease: str, cause: Cause | None) -> int:
    """Hands a dead process's jobs on, and returns how many. With no `cause` it stopped on purpose."""
    count = 0
    while True:
        done = await connection.call(_reclaim(lease, cause))
        count += done["count"]
        if not done["more"]:
            return count


def pulse(lease: float) -> float:
    """Seconds between heartbeats, and between rounds of maintenance."""
    return min(0.5, lease / 8)


def parse_entry(text: str) -> Entry:
    name, _, origin = text.partition(" ")
    job_id, _, execution = name.partition(":")
    return Entry(job_id, execution, origin)
