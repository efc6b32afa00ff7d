"""Runs a handler in a unit test, with the worker's own replay logic and no server."""

import asyncio
import contextvars
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from pydantic_core import to_jsonable_python

from passoff.definition import definition_of
from passoff.files.folder import Folder
from passoff.model.checkup import ENDS, JobError
from passoff.runtime.attempt import Attempt
from passoff.runtime.base import BaseAttempt
from passoff.runtime.fork import ForkAttempt
from passoff.runtime.sync_bridge import drive
from passoff.store.memory import MemoryJob
from passoff.store.post import new_job_id
from passoff.store.rq_classes import plain_client
from passoff.upload import upload_name, upload_reference

__all__ = ["File", "Outcome", "run"]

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
    files: dict[str, bytes]
    """What the job saved, by name."""
    submitted: list[tuple[str, Any]]
    """The function and form of each `ctx.submit`. They are not run."""


class File:
    """The value to give an `Upload` field."""

    def __init__(self, filename: str, content: bytes, content_type: str = "application/octet-stream") -> None:
        self.filename, self.content, self.content_type = filename, content, content_type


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
    job_id = new_job_id()
    with TemporaryDirectory() as scratch:
        files = Folder(Path(scratch))
        posted = to_jsonable_python(form or {}, fallback=partial(_upload, files, job_id, count(1)))
        job = MemoryJob(definition.spec.name, posted, definition.spec.steps)
        job.crash_after = {crash_after} if isinstance(crash_after, str) else set(crash_after)
        while job.status not in ENDS:
            if job.attempts == _MOST_ATTEMPTS:
                raise AssertionError(f"The job has not ended after {_MOST_ATTEMPTS:,} attempts.")
            claimed = job.claim(job_id)
            attempt = (ForkAttempt if claimed.fork else Attempt)(definition, claimed, _Host(job, files))
            # On a thread, as in a worker, so that a test may have its own event loop.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(contextvars.copy_context().run, _perform, attempt).result()
        saved = {filename: Path(scratch, job_id, name).read_bytes() for filename, name in job.named("file:").items()}
    steps = list(job.named("step:"))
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
        saved,
        job.submitted,
    )


def _upload(files: Folder, job_id: str, numbers: Iterator[int], value: object) -> str:
    if not isinstance(value, File):
        raise TypeError(f"A form cannot hold a value of type {type(value).__name__}.")
    number = next(numbers)
    with closing(files.create(job_id, upload_name(number))) as file:
        file.write(value.content)
    return upload_reference(number, value.filename, value.content_type, len(value.content), "")


class _Host:
    """A process with room for everything, whose limits never make anyone wait."""

    backlog = 1

    def __init__(self, job: MemoryJob, files: Folder) -> None:
        self.link, self.files, self.limits = job, files, self
        # An address that leads nowhere: a handler under test must not reach a real Redis through `job.connection`.
        self.client = plain_client("unix:///dev/null")
        self.is_full = lambda: False

    def flush_soon(self, journal: object) -> None:
        pass

    def turn(self, job: object, name: str, per_second: float | None, at_once: int | None) -> Self:
        return self

    def enter(self, is_lost: object, reply: Callable[[Any], None]) -> None:
        reply(True)

    def leave(self) -> None:
        pass


def _perform(attempt: BaseAttempt) -> None:
    if attempt.is_async:
        asyncio.run(attempt.run())
    else:
        drive(attempt.run())
