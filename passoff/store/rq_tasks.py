"""Plain RQ tasks, as a gateway sees them: by RQ's fields that are text, and by the JSON that their worker adds."""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence
from typing import Any, Literal, TypedDict

from pydantic_core import from_json
from redis import Redis

from passoff.model.checkup import ENDS, Checkup, Status
from passoff.model.masking import masked
from passoff.model.origins import parse_origin
from passoff.model.record import PROGRESS_KEYS, read_meta
from passoff.store.checkups import JOB_ID
from passoff.store.operation import operation
from passoff.store.store import Store

VIEW = "passoff:view"
"""A field of the task's hash: its `meta`, as JSON text, and its `result` or `error`."""

_LISTED_FOR = 7 * 86400
_SHOWN, _LOOK_AGAIN = 20, 0.25
_STATUSES: dict[str, Status] = {
    "stopped": "failed",
    "deferred": "scheduled",
    "ready": "scheduled",
    "created": "scheduled",
}


class _Task(TypedDict):
    id: str
    status: Any
    name: str
    created_at: str
    changed_at: str
    view: str


class _Counted(TypedDict):
    name: str
    counts: dict[str, int]
    ids: list[str]


class TaskQueue(TypedDict):
    name: str
    counts: dict[str, int]
    """By RQ's registry."""
    tasks: list[Checkup]
    """Some from each."""


@operation
def _look(id: str) -> _Task | Literal[False]: ...
@operation
def _overview(most: int) -> list[_Counted]: ...


def announce(client: Redis, names: Sequence[str]) -> list[str]:
    """For a worker. Returns those of these queues that are no function's, and so may hold tasks."""
    taken: Any = [*client.hkeys("passoff:catalog"), *client.hvals("passoff:inboxes")]
    if free := [name for name in names if parse_origin(name).function.encode() not in taken]:
        client.sadd("passoff:rq-queues", *free)
        client.expire("passoff:rq-queues", _LISTED_FOR)
    return free


def paused_queues(client: Redis) -> set[str]:
    names: Any = client.smembers("passoff:paused")
    return {name.decode(errors="replace") for name in names}


async def find(store: Store, task_id: str) -> Checkup | None:
    if not JOB_ID.fullmatch(task_id):
        return None
    task = await store.call(_look(task_id))
    return _checkup(task) if task else None


async def watch(store: Store, task_id: str, repeat_after: float) -> AsyncGenerator[tuple[None, Checkup], None]:
    """As `checkups.watch`, but that a task has no facts, and RQ announces no change."""
    last, yielded = None, 0.0
    while checkup := await find(store, task_id):
        if checkup != last or time.monotonic() - yielded > repeat_after:
            last, yielded = checkup, time.monotonic()
            yield None, checkup
        if checkup["status"] in ENDS:
            return
        await asyncio.sleep(_LOOK_AGAIN)


async def queues(store: Store) -> list[TaskQueue]:
    found: list[TaskQueue] = []
    for queue in sorted(await store.call(_overview(_SHOWN)), key=lambda queue: queue["name"]):
        tasks = await store.connection.call_all(map(_look, queue["ids"]))
        found.append({"name": queue["name"], "counts": queue["counts"], "tasks": [_checkup(t) for t in tasks if t]})
    return found


def _checkup(task: _Task) -> Checkup:
    view, status = from_json(task["view"]), _STATUSES.get(task["status"], task["status"])
    meta = read_meta(view.get("meta"), None)
    current, total, own = meta["current_step"], meta["total_steps"], meta.get("progress")
    percent = 100 * current / total if total else own if type(own) in (int, float) else None
    return {
        "id": task["id"],
        "function": task["name"],
        "status": status,
        "current_step": current,
        "total_steps": total,
        "percent": 100 if status == "finished" else None if percent is None else max(0, min(99, int(percent))),
        "message": meta["message"],
        "data": masked({key: value for key, value in meta.items() if key not in PROGRESS_KEYS}),
        "waiting": "Waiting for the jobs that it depends on." if task["status"] == "deferred" else None,
        "position": None,
        "eta_seconds": None,
        "attempt": 1,
        "queued_at": task["created_at"][:23] + "Z",
        "updated_at": task["changed_at"][:23] + "Z",
        "result": view.get("result") if status == "finished" else None,
        "error": {"message": view.get("error", "Its process or its worker stopped.")} if status == "failed" else None,
    }
