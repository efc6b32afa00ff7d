"""Finding and looking after many jobs. For holders of the token."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from passoff.model.checkup import ENDS, Checkup, Status
from passoff.store.checkups import to_checkup
from passoff.store.connection import Connection, as_bytes
from passoff.store.job_files import JOB_ID
from passoff.store.records import IGNORABLE, read_form

_ALL = ["queued", "scheduled", "started", "deferred", *ENDS]
_CURSOR = re.compile("([0-9]{1,14})-([0-9a-f]{32})")


@dataclass(frozen=True)
class Page:
    jobs: list[Checkup]
    """Without their results and data."""
    total: int
    next: str | None
    """The `after` of the following page."""


@dataclass(frozen=True)
class Step:
    name: str
    kind: str
    """`step`, `sleep`, `map` or `submit`."""
    attempt: int
    began: float
    ended: float
    error: str | None


@dataclass(frozen=True)
class Detail:
    checkup: Checkup
    form: Any
    """As posted, secrets and all."""
    queue: str
    priority: int | None
    """None for an ignorable job."""
    worker: str | None
    attempt_began: float | None
    """When the latest attempt began. Each earlier one ends with an `EVENT` in the log, which has its `began`."""
    steps: list[Step]
    has_more_steps: bool


async def list_jobs(
    connection: Connection, function: str | None, status: Status | None, after: str | None = None, count: int = 50
) -> Page:
    """Newest change of status first. An `after` that no page gave starts from the top."""
    statuses = _ALL if status is None else ["started", "deferred"] if status == "started" else [status]
    cursor = _CURSOR.fullmatch(after or "")
    place = {"since": int(cursor[1]), "id": cursor[2]} if cursor else {}
    found = await connection.call("list_jobs", fn=function, statuses=statuses, count=count, **place)
    last = found["last"]
    return Page([*map(to_checkup, found["jobs"])], found["total"], f"{last['since']}-{last['id']}" if last else None)


async def detail(connection: Connection, job_id: str) -> Detail | None:
    found = JOB_ID.fullmatch(job_id) and await connection.call("detail", id=job_id)
    if not found:
        return None
    job = found["facts"]["job"]
    return Detail(
        to_checkup(found["facts"]),
        read_form(as_bytes(found["payload"])),
        job["queue"],
        None if job["level"] == IGNORABLE else job["level"],
        job.get("worker"),
        job["started"] / 1000 if "started" in job else None,
        sorted((_step(name, from_json(facts)) for name, facts in found["steps"]), key=lambda step: step.began),
        found["more"],
    )


def _step(name: str, facts: dict[str, Any]) -> Step:
    error = facts.get("error")
    text = error and f"{error['types'][0].rpartition(':')[2]}: {error['text']}"
    ended = facts.get("until", facts["ended"])
    return Step(name, facts.get("kind", "step"), facts["attempt"], facts["began"], ended, text)


async def retry_failed(connection: Connection, function: str | None) -> int:
    """Retries the jobs that are failed now, and returns how many."""
    total, before = 0, None
    while True:
        done = await connection.call("retry_failed", fn=function, statuses=["failed"], before=before)
        if not done["seen"]:
            return total
        total, before = total + done["count"], done["before"]


async def pause_queue(connection: Connection, queue: str, *, paused: bool) -> None:
    """A paused queue takes posts, and starts nothing. Attempts that are running go on."""
    await connection.call("pause_queue", queue=queue, paused=paused)
