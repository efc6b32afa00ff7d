"""What a visitor or an operator can do to a job."""

import asyncio
import secrets
import time
from collections import Counter
from typing import NamedTuple, get_args

from passoff.model.checkup import Checkup
from passoff.model.search import JobFilter
from passoff.store import closing, listing, snapshots
from passoff.store.checkups import JOB_ID, Facts, Missing, about_job, brief_checkup, unless_refused
from passoff.store.errors import NoRetry, Refusal, Refused
from passoff.store.operation import Op, operation
from passoff.store.store import Store

# A closing is mostly over in a moment, and a retry that follows the end at once should not be refused for it.
_WAIT_FOR_CLOSING = 3


class Retried(NamedTuple):
    resumed: int
    refused: int
    is_full: bool
    """It stopped short, since Redis had no room for more jobs from the history."""


@operation
def _cancel(id: str, request: str) -> Facts | Refusal | Missing: ...
@operation
def _retry(id: str, request: str, force: bool, before: int | None) -> Facts | Refusal | Missing:
    """With `before`, only if it had failed by then, so that one which fails again is not retried twice."""


@operation
def stop(id: str, execution: str | None) -> object:
    """RQ's stop command: fails a job that is running."""


@operation
def set_paused(queue: str, paused: bool) -> object:
    """A paused queue takes posts, and starts nothing. Attempts that are running go on."""


async def cancel(store: Store, job_id: str) -> Checkup | None:
    """Anyone with its id can ask, so this does not bring back a job that has left."""
    op = _cancel(job_id, secrets.token_hex(8))
    reply = await store.call(op) if JOB_ID.fullmatch(job_id) else False
    if reply == "left" and await snapshots.read_copy(store, job_id, whole=False):
        raise Refused({"refused": "state"})
    return brief_checkup(unless_refused(reply)) if isinstance(reply, dict) else await _change(store, job_id, op)


async def retry(store: Store, job_id: str, *, force: bool = False) -> Checkup | None:
    deadline = time.monotonic() + _WAIT_FOR_CLOSING
    while True:
        try:
            return await _change(store, job_id, _retry(job_id, secrets.token_hex(8), force, None))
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


async def retry_failed(store: Store, wanted: JobFilter) -> Retried:
    """Retries the jobs that match and are failed now, but for those that a plain retry would refuse."""
    outcomes, before = Counter[str](), store.history.now()

    async def retry_one(job_id: str) -> str:
        try:
            op = _retry(job_id, secrets.token_hex(8), False, before)
            return "resumed" if await _change(store, job_id, op) else "state"
        except Refused as refused:
            return refused.reason

    async for job_ids in listing.all_ids(store, wanted.model_copy(update={"status": "failed"})):
        outcomes.update(await asyncio.gather(*map(retry_one, job_ids)))
        if outcomes["memory"]:
            break
    refused = sum(outcomes[reason] for reason in get_args(NoRetry))
    return Retried(outcomes["resumed"], refused, outcomes["memory"] > 0)
