"""What a visitor or an operator can do to a job."""

import asyncio
import secrets
import time
from typing import NamedTuple, TypedDict

from passoff.model.checkup import Checkup
from passoff.store import closing, overview
from passoff.store.checkups import Facts, Missing, about_job, brief_checkup, unless_refused
from passoff.store.errors import Refusal, Refused
from passoff.store.operation import Op, operation
from passoff.store.store import Store

# A closing is mostly over in a moment, and a retry that follows the end at once should not be refused for it.
_WAIT_FOR_CLOSING = 3


class Retried(NamedTuple):
    resumed: int
    refused: int


class _Retried(TypedDict):
    count: int
    refused: int
    passed: int
    more: bool


@operation
def _cancel(id: str, request: str) -> Facts | Refusal | Missing: ...
@operation
def _retry(id: str, request: str, force: bool) -> Facts | Refusal | Missing: ...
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


async def retry(store: Store, job_id: str, *, force: bool = False) -> Checkup | None:
    deadline = time.monotonic() + _WAIT_FOR_CLOSING
    while True:
        try:
            return await _change(store, job_id, _retry(job_id, secrets.token_hex(8), force))
        except Refused as refused:
            if refused.reason != "closing" or time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.05)


async def close_again(store: Store, job_id: str) -> Checkup | None:
    return await _change(store, job_id, closing.close_again(job_id))


async def dismiss(store: Store, job_id: str) -> Checkup | None:
    return await _change(store, job_id, closing.dismiss(job_id))


async def _change(store: Store, job_id: str, op: Op[Facts | Refusal | Missing]) -> Checkup | None:
    reply: Facts | Refusal | None = await about_job(store, job_id, op)
    return reply and brief_checkup(unless_refused(reply))


async def retry_failed(store: Store, function: str | None) -> Retried:
    """Retries the jobs that are failed now, but for those that a plain retry would refuse."""
    origins = await overview.job_origins(store, function)
    resumed, refused, before = 0, 0, int(store.connection.now() * 1000)
    for origin in origins:
        done: _Retried = {"count": 0, "refused": 0, "passed": 0, "more": True}
        while done["more"]:
            done = await store.call(_retry_failed(origin, before, done["passed"]))
            resumed, refused = resumed + done["count"], refused + done["refused"]
    return Retried(resumed, refused)
