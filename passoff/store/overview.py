"""The whole installation at a glance, and one job's history. For holders of the token."""

from typing import Any, NotRequired

from pydantic_core import from_json
from typing_extensions import TypedDict

from passoff.store.connection import Connection
from passoff.store.job_files import JOB_ID
from passoff.store.records import read_traceback


class FunctionRow(TypedDict):
    name: str
    workers: int
    jobs: dict[str, int]


class QueueRow(TypedDict):
    name: str
    depth: int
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


class LogLine(TypedDict):
    at: float
    attempt: int
    level: str
    """A logging level, or `EVENT` for what Passoff did to the job."""
    text: str
    began: NotRequired[float]
    """On an event that ended an attempt: when the attempt began."""


class History(TypedDict):
    log: list[LogLine]
    traceback: str | None


async def overview(connection: Connection) -> Overview:
    found = await connection.call("overview")
    workers = worker_rows(found["holders"])
    functions: list[FunctionRow] = []
    for function in sorted(found["functions"], key=lambda function: function["name"]):
        name, jobs = function["name"], function["jobs"]
        jobs["started"] += jobs.pop("deferred")
        serving = sum(name in worker["functions"] and not worker["quiet"] for worker in workers)
        functions.append({"name": name, "workers": serving, "jobs": jobs})
    return {
        "functions": functions,
        "queues": _queues(found),
        "workers": workers,
        "images": from_json(found["images"]) if found["images"] else [],
        "suspended": found["suspended"],
    }


def _queues(found: dict[str, Any]) -> list[QueueRow]:
    """Every queue that has been used. RQ knows them all, each priority under a name of its own."""
    names = {key.removeprefix(found["prefix"]).partition(".")[0] for key in found["queues"]}
    names |= {*found["paused"], *(line["queue"] for line in found["lines"])}
    queues: dict[str, QueueRow] = {
        name: {"name": name, "depth": 0, "oldest_wait_seconds": 0, "paused": name in found["paused"]}
        for name in sorted(names)
    }
    for line in found["lines"]:
        queue = queues[line["queue"]]
        queue["depth"] += line["depth"]
        queue["oldest_wait_seconds"] = max(queue["oldest_wait_seconds"], line["waited"] / 1000)
    return list(queues.values())


def worker_rows(holders: list[dict[str, Any]]) -> list[WorkerRow]:
    """A worker has several holders while an old process drains."""
    workers: dict[str, WorkerRow] = {}
    for holder in sorted(holders, key=lambda holder: holder["worker"]):
        blank: WorkerRow = {"name": holder["worker"], "host": None, "quiet": True, "running": 0, "functions": []}
        worker = workers.setdefault(holder["worker"], blank)
        worker["host"] = holder["host"] or None
        worker["quiet"] &= holder["quiet"]
        worker["running"] += holder["running"]
        worker["functions"] = sorted({*worker["functions"], *holder["serves"]})
    return list(workers.values())


async def history(connection: Connection, job_id: str) -> History | None:
    found = JOB_ID.fullmatch(job_id) and await connection.call("history", id=job_id)
    if not found:
        return None
    traceback = found.get("traceback")
    return {"log": [from_json(line) for line in found["log"]], "traceback": traceback and read_traceback(traceback)}
