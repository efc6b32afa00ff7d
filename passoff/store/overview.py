"""The whole installation at a glance. A count is the size of one of RQ's lists or registries, or the history's."""

import asyncio
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Literal, get_args

from pydantic_core import from_json
from typing_extensions import TypedDict

from passoff.model.checkup import ENDS, Status
from passoff.model.origins import parse_origin
from passoff.model.record import Stage
from passoff.model.times import iso
from passoff.store import closing, copier, history
from passoff.store.errors import HistoryAway
from passoff.store.operation import as_map, operation
from passoff.store.store import Store


class FunctionRow(TypedDict):
    name: str
    removed: bool
    workers: int
    jobs: dict[str, int]
    next_tick: str | None


class QueueRow(TypedDict):
    name: str
    depth: int
    unserved: int
    """How many of those no worker that is up can take."""
    oldest_wait_seconds: float
    paused: bool


class WorkerRow(TypedDict):
    name: str
    host: str | None
    quiet: bool
    running: int
    functions: list[str]
    rq: list[str]
    """The modules whose plain RQ tasks it serves."""
    imports: dict[str, str]
    """The folders that it could not import, and why."""


class ImageRow(TypedDict):
    folder: str
    state: str
    """`ready`, or with no image that works, `building` or `broken`."""
    functions: list[str]
    containers: int
    building: str | None
    """The latest line of a build that is running."""
    problem: str | None


class Overview(TypedDict):
    functions: list[FunctionRow]
    queues: list[QueueRow]
    workers: list[WorkerRow]
    images: list[ImageRow]
    suspended: bool
    is_partial: bool
    """The history is away, so the counts lack the jobs that have left Redis."""
    closing: closing.ClosingSummary


class _Lease(TypedDict):
    worker: str
    host: str | Literal[False]
    quiet: bool
    serves: list[str]
    imports: str | Literal[False]
    rq: str | Literal[False]
    running: int


class _Installation(TypedDict):
    functions: list[str]
    leases: list[_Lease]
    images: str | Literal[False]
    suspended: bool
    paused: list[str]
    ticks: list[str]


class _Memory(TypedDict):
    used: int
    most: int


class Health(TypedDict):
    memory: _Memory
    is_short: bool
    """Anonymous posts are refused."""
    is_full: bool
    refused: list[int | Literal[False]]
    """For each reason, the milliseconds since a post was last refused for it."""
    scaler_silence: int | Literal[False]


class _Count(TypedDict):
    jobs: dict[Stage, int]
    due: int
    """Of the scheduled jobs, those that are due within `lead`."""
    waited: float
    served: bool
    paused: bool


class _Activity(TypedDict):
    started: int
    running: int
    tick_is_near: bool


@operation
def ping() -> object: ...
@operation
def origins() -> list[str]:
    """Every RQ queue, Passoff's or not."""


@operation
def own_origins() -> list[str]:
    """Those of Passoff's jobs. Forks are left out."""


@operation
def installation() -> _Installation: ...
@operation
def health(reasons: list[str]) -> Health: ...
@operation
def report_imports(worker: str, problems: bytes | None) -> object:
    """Good for 10 s."""


@operation
def count(name: str, lead: int) -> _Count: ...
@operation
def activity(fn: str, lead: int) -> _Activity: ...
@operation
def report_images(images: bytes, states: dict[str, str]) -> object:
    """Good for 15 s, so that nobody is told that a worker is starting when there is no scaler to start one."""


async def job_origins(store: Store, function: str | None) -> list[str]:
    """The origins of one function's jobs, or of all, removed functions included."""
    return [name for name in await store.call(own_origins()) if function in (None, parse_origin(name).function)]


async def overview(store: Store) -> Overview:
    ended = await _count_in_history(store)
    found, names, own = await asyncio.gather(
        store.call(installation()), store.call(origins()), store.call(own_origins())
    )
    jobs = defaultdict[str, Counter[str]](Counter, {name: Counter() for name in found["functions"]})
    for (function, status), number in (ended or {}).items():
        jobs[function][status] = number
    queues = {name: _empty_queue(name, paused=True) for name in found["paused"]}
    for name, counted in zip(names, await store.connection.call_all(count(name, 0) for name in names), strict=True):
        origin, depth = parse_origin(name), counted["jobs"]["queued"] + counted["due"]
        queue = queues.setdefault(origin.queue, _empty_queue(origin.queue, paused=False))
        queue["depth"] += depth
        queue["unserved"] += 0 if counted["served"] else depth
        queue["oldest_wait_seconds"] = max(queue["oldest_wait_seconds"], round(counted["waited"]) / 1000)
        if name in own:
            counted["jobs"]["started"] += counted["jobs"].pop("deferred")
            jobs[origin.function].update({s: n for s, n in counted["jobs"].items() if ended is None or s not in ENDS})
    workers = worker_rows(found["leases"])
    serving = Counter(name for worker in workers if not worker["quiet"] for name in worker["functions"])
    published, ticks = set(found["functions"]), as_map(found["ticks"])
    return {
        "functions": [
            {
                "name": name,
                "removed": name not in published,
                "workers": serving[name],
                "jobs": {status: counts[status] for status in get_args(Status)},
                "next_tick": iso(float(ticks[name]) / 1000) if name in ticks else None,
            }
            for name, counts in sorted(jobs.items())
            if name in published or counts.total()
        ],
        "queues": [queues[name] for name in sorted(queues)],
        "workers": workers,
        "images": from_json(found["images"]) if found["images"] else [],
        "suspended": found["suspended"],
        "is_partial": ended is None and (await store.call(history.state()))["has_left"],
        "closing": await store.call(closing.summary()),
    }


async def _count_in_history(store: Store) -> dict[tuple[str, str], int] | None:
    """The ended jobs, by function and status. None if Redis's counts have to do."""
    if store.history.is_set:
        from passoff.history.search import count_by_status

        with suppress(HistoryAway):
            await copier.catch_up(store)
            return await store.history.read(count_by_status)
    return None


def _empty_queue(name: str, *, paused: bool) -> QueueRow:
    shown = name.encode(errors="backslashreplace").decode()
    return {"name": shown, "depth": 0, "unserved": 0, "oldest_wait_seconds": 0, "paused": paused}


def worker_rows(leases: list[_Lease]) -> list[WorkerRow]:
    """A worker has several leases while an old process drains."""
    workers: dict[str, WorkerRow] = {}
    for lease in sorted(leases, key=lambda lease: lease["worker"]):
        name, host, imports = lease["worker"], lease["host"] or None, from_json(lease["imports"] or "{}")
        blank: WorkerRow = {
            "name": name,
            "host": host,
            "quiet": True,
            "running": 0,
            "functions": [],
            "rq": (lease["rq"] or "").split(),
            "imports": imports,
        }
        worker = workers.setdefault(name, blank)
        worker["quiet"] &= lease["quiet"]
        worker["running"] += lease["running"]
        worker["functions"] = sorted({*worker["functions"], *lease["serves"]})
    return list(workers.values())
