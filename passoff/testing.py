"""Runs a handler in a unit test, with the worker's own replay logic and no server."""

import asyncio
import contextvars
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from pydantic_core import from_json, to_json, to_jsonable_python

from passoff.context import context_for
from passoff.definition import definition_of
from passoff.files import write_file
from passoff.files.folder import Folder
from passoff.model.checkup import ENDS, JobError
from passoff.model.record import ClaimedJob, read_form, read_meta
from passoff.model.storage import FileRef
from passoff.runtime.attempt import Attempt
from passoff.runtime.base import BaseAttempt
from passoff.runtime.fork import ForkAttempt
from passoff.runtime.steps import field_of
from passoff.runtime.sync_bridge import drive
from passoff.store.connection import plain_client
from passoff.store.memory import MemoryStore
from passoff.store.operation import Op, Reply
from passoff.store.posting import Post, new_job_id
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
        store = MemoryStore(job_id, Post(definition.spec, posted, job_id).as_job(to_json(posted), time.time()))
        host = _Host(store, files, {crash_after} if isinstance(crash_after, str) else set(crash_after))
        while store.job.state["status"] not in ENDS:
            if store.job.attempt == _MOST_ATTEMPTS:
                raise AssertionError(f"The job has not ended after {_MOST_ATTEMPTS:,} attempts.")
            job = store.claim()
            attempt = ForkAttempt(definition, job, host) if job.fork else Attempt(definition, job, host, context_for)
            # On a thread, as in a worker, so that a test may have its own event loop.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(contextvars.copy_context().run, _perform, attempt).result()
        outcome = _outcome(store, files, attempt.exception)
    if host.crash_after and outcome.status == "finished":
        raise AssertionError(f"No step is named {sorted(host.crash_after)}. The steps were {outcome.steps}.")
    return outcome


def _outcome(store: MemoryStore, files: Folder, exception: BaseException | None) -> Outcome:
    job, meta = store.job, read_meta(store.job.meta, None)

    def named(prefix: str) -> dict[str, str]:
        return {field.removeprefix(prefix): value for field, value in store.steps.items() if field.startswith(prefix)}

    def form_of(child: ClaimedJob) -> Any:
        file = child.config.get("form")
        return from_json(files.read(child.id, *FileRef.parse(file))) if file else read_form(child.call)

    result = files.read(job.id, *FileRef.parse(job.state["result"])) if "result" in job.state else store.result
    return Outcome(
        job.state["status"],
        result and from_json(result),
        store.error,
        exception,
        from_json(job.data or "{}"),
        meta["current_step"],
        meta["total_steps"],
        list(named("step:")),
        job.attempt,
        [line["text"] for line in store.log],
        {filename: files.read(job.id, name, 0, -1) for filename, name in named("file:").items()},
        [(child.function, form_of(child)) for child in store.submitted.values()],
    )


def _upload(files: Folder, job_id: str, numbers: Iterator[int], value: object) -> str:
    if not isinstance(value, File):
        raise TypeError(f"A form cannot hold a value of type {type(value).__name__}.")
    number = next(numbers)
    write_file(files, job_id, upload_name(number), value.content)
    return upload_reference(number, value.filename, value.content_type, len(value.content), "")


class _Host:
    """A process with room for everything, whose limits never make anyone wait."""

    backlog = 1

    def __init__(self, store: MemoryStore, files: Folder, crash_after: set[str]) -> None:
        self.link, self.files, self.limits = self, files, self
        self._store, self.crash_after = store, crash_after
        # An address that leads nowhere: a handler under test must not reach a real Redis through `job.connection`.
        self.client = plain_client("unix:///dev/null")
        self.is_full = lambda: False

    def now(self) -> float:
        return self._store.now()

    def send(self, op: Op[Any], reply: Reply) -> None:
        store = self._store

        def reply_unless_crashed(answer: Any) -> None:
            reached = {name for name in self.crash_after if field_of(name) in store.steps}
            if reached and store.job.state["status"] == "started":
                self.crash_after -= reached
                store.reclaim()
                answer = False
            reply(answer)

        store.send(op, reply_unless_crashed)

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
        asyncio.run(attempt.run(lambda _: None))
    else:
        drive(attempt.run(lambda _: None))
