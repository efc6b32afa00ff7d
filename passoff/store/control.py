"""What a visitor or an operator can do to a job."""

import secrets
from typing import TypedDict

from passoff.model.checkup import Checkup
from passoff.store import overview
from passoff.store.checkups import Facts, Missing, about_job, brief_checkup, unless_refused
from passoff.store.errors import Refusal
from passoff.store.operation import Op, operation
from passoff.store.store import Store


class _Retried(TypedDict):
    count: int
    passed: int
    more: bool


@operation
def _cancel(id: str, request: str) -> Facts | Refusal | Missing: ...
@operation
def _retry(id: str, request: str) -> Facts | Refusal | Missing: ...
@operation
def _retry_failed(origin_name: str, before: int, passed: int) -> _Retried: ...
@operation
def stop(id: str, execution: str | None) -> object:
    """RQ's stop command: fails a job that is running."""


@operation
def set_paused(queue: str, paused: bool) -> object:
    """A paused queue takes posts, and starts nothing. Attempts that are running go on."""


async def cancel(store: Store, job_id: str) -> Checkup | None:
    return await _change(store, job_id, _cancel(job_id, secrets.token_hex(8)))


async def retry(store: Store, job_id: str) -> Checkup | None:
    return await _change(store, job_id, _retry(job_id, secrets.token_hex(8)))


async def _change(store: Store, job_id: str, op: Op[Facts | Refusal | Missing]) -> Checkup | None:
    reply: Facts | Refusal | None = await about_job(store, job_id, op)
    return reply and brief_checkup(unless_refused(reply))


async def retry_failed(store: Store, function: str | None) -> int:
    """Retries the jobs that are failed now, and returns how many."""
    origins = await overview.job_origins(store, function)
    total, before = 0, int(store.connection.now() * 1000)
    for origin in origins:
        done: _Retried = {"count": 0, "passed": 0, "more": True}
        while done["more"]:
            done = await store.call(_retry_failed(origin, before, done["passed"]))
            total += done["count"]
    return total
