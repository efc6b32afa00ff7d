"""The whole installation at a glance. Every count is the size of one of RQ's lists or registries."""

from collections import Counter
from typing import Literal, get_args

from pydantic_core import from_json
from typing_extensions import TypedDict

from passoff.model.checkup import Status
from passoff.model.origins import parse_origin
from passoff.model.record import Stage
from passoff.store import closing
from passoff.store.operation import operation
from passoff.store.store import Store


class FunctionRow(TypedDict):
    name: str
    workers: int
    jobs: dict[str, int]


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
    closing: closing.ClosingSummary


class _Lease(TypedDict):
    worker: str
    host: str | Literal[False]
    quiet: bool
    serves: list[str]
    running: int


class _Installation(TypedDict):
    functions: list[str]
    leases: list[_Lease]
    images: str | Literal[False]
    suspended: bool
    paused: list[str]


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
def installation() -> _Installation: ...
@operation
def count(name: str, lead: int) -> _Count: ...
@operation
def activity(fn: str, lead: int) -> _Activity: ...
@operation
def report_images(images: bytes, states: dict[str, str]) -> object:
    """Good for 15 s, so that nobody is told that a worker is starting when there is no scaler to start one."""


async def job_origins(store: Store, function: str | None) -> list[str]:
    """The origins of one function's jobs, or of every published function's. Forks are left out."""
    functions = {function} if function else {spec.name for spec in await store.catalog.all()}
    parsed = ((name, parse_origin(name)) for name in await store.call(origins()))
    return [name for name, origin in parsed if origin.function in functions and not origin.forks]


async def overview(store: Store) -> Overview:
    found, names = await store.call(installation()), await store.call(origins())
    jobs = {name: Counter(dict.fromkeys(get_args(Status), 0)) for name in sorted(found["functions"])}
    queues = {name: _empty_queue(name, paused=True) for name in found["paused"]}
    for name, counted in zip(names, await store.connection.call_all(count(name, 0) for name in names), strict=True):
        origin, depth = parse_origin(name), counted["jobs"]["queued"] + counted["due"]
        queue = queues.setdefault(origin.queue, _empty_queue(origin.queue, paused=False))
        queue["depth"] += depth
        queue["unserved"] += 0 if counted["served"] else depth
        queue["oldest_wait_seconds"] = max(queue["oldest_wait_seconds"], round(counted["waited"]) / 1000)
        if origin.function in jobs and not origin.forks:
            counted["jobs"]["started"] += counted["jobs"].pop("deferred")
            jobs[origin.function].update(counted["jobs"])
    workers = worker_rows(found["leases"])
    serving = Counter(name for worker in workers if not worker["quiet"] for name in worker["functions"])
    return {
        "functions": [{"name": name, "workers": serving[name], "jobs": dict(counts)} for name, counts in jobs.items()],
        "queues": [queues[name] for name in sorted(queues)],
        "workers": workers,
        "images": from_json(found["images"]) if found["images"] else [],
        "suspended": found["suspended"],
        "closing": await store.call(closing.summary()),
    }


def _empty_queue(name: str, *, paused: bool) -> QueueRow:
    shown = name.encode(errors="backslashreplace").decode()
    return {"name": shown, "depth": 0, "unserved": 0, "oldest_wait_seconds": 0, "paused": paused}


def worker_rows(leases: list[_Lease]) -> list[WorkerRow]:
    """A worker has several leases while an old process drains."""
    workers: dict[str, WorkerRow] = {}
    for lease in sorted(leases, key=lambda lease: lease["worker"]):
        blank: WorkerRow = {"name": lease["worker"], "host": None, "quiet": True, "running": 0, "functions": []}
        worker = workers.setdefault(lease["worker"], blank)
        worker["host"] = lease["host"] or None
        worker["quiet"] &= lease["quiet"]
        worker["running"] += lease["running"]
        worker["functions"] = sorted({*worker["functions"], *lease["serves"]})
    return list(workers.values())
