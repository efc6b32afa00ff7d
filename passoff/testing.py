"""Runs a handler in a unit test, with the worker's own replay logic and no server."""

import asyncio
import contextvars
import secrets
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from passoff.checkup import ENDS, JobError
from passoff.definition import definition_of
from passoff.replay.attempt import Attempt
from passoff.replay.manner import drive
from passoff.store.memory import MemoryJob
from passoff.store.rq_classes import plain_client

__all__ = ["Outcome", "run"]

_MOST_ATTEMPTS = 10_000


@dataclass(frozen=True)
class Outcome:
    status: str
    """`finished` or `failed`."""
    result: Any
    """As JSON values, as the checkup shows it."""
    error: JobError | None
    """What the visitor sees."""
    exception: BaseException | None
    """What the handler raised."""
    data: dict[str, Any]
    current_step: int
    total_steps: int | None
    steps: list[str]
    """The names of the recorded steps, in order."""
    attempts: int
    log: list[str]


def run(
    handler: Callable[..., Any], form: dict[str, Any] | None = None, *, crash_after: str | Iterable[str] = ()
) -> Outcome:
    """Runs the job to its end, on a form as it would be posted in JSON.

    Sleeps and the waits between retries pass at once.

    `crash_after` names steps. Once each is recorded, the attempt dies and the handler is replayed from the top.
    """
    definition = definition_of(handler)
    if definition is None:
        raise TypeError(f"{handler!r} is not marked with @function.")
    job = MemoryJob(definition.spec.name, to_jsonable_python(form or {}), definition.spec.steps)
    job.crash_after = {crash_after} if isinstance(crash_after, str) else set(crash_after)
    job_id = secrets.token_hex(16)
    while job.status not in ENDS:
        if job.attempts == _MOST_ATTEMPTS:
            raise AssertionError(f"The job has not ended after {_MOST_ATTEMPTS:,} attempts.")
        attempt = Attempt(definition, job.claim(job_id), job, lambda _: None)
        # On a thread, as in a worker, so that a test may have its own event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(contextvars.copy_context().run, _perform, attempt).result()
    steps = [field.removeprefix("step:") for field in job.steps if field.startswith("step:")]
    if job.crash_after and job.status == "finished":
        raise AssertionError(f"No step is named {sorted(job.crash_after)}. The steps were {steps}.")
    return Outcome(
        job.status,
        job.result,
        job.error,
        attempt.exception,
        job.data,
        job.meta["current_step"],
        job.meta["total_steps"],
        steps,
        job.attempts,
        [line["text"] for line in job.log],
    )


def _perform(attempt: Attempt) -> None:
    # An address that leads nowhere: a handler under test must not reach a real Redis through `job.connection`.
    attempt.become_current(plain_client("unix:///dev/null"))
    if attempt.is_async:
        asyncio.run(attempt.run())
    else:
        drive(attempt.run())
