"""Runs a handler in a unit test, with the worker's own replay logic and no server."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json, to_json, to_jsonable_python

from passoff.definition import definition_of
from passoff.errors import Fail, Misuse
from passoff.files import write_file
from passoff.files.folder import Folder
from passoff.model.checkup import JobError, read_error
from passoff.model.places import ANYTHING
from passoff.model.posted import as_posted
from passoff.model.record import ClaimedJob, read_meta
from passoff.model.request import Request
from passoff.model.storage import FileRef, is_file_ref
from passoff.model.waits import key_of
from passoff.store.forms import read_whole_form, store_form
from passoff.store.memory import MemoryStore
from passoff.store.posting import Post, new_job_id
from passoff.store.results import write_value
from passoff.store.signals import as_signal
from passoff.store.text import fold
from passoff.upload import upload_name, upload_reference
from passoff.worker.folders import function_folders
from passoff.worker.imports import add_app_to_path, register
from passoff.worker.memory import End, MemoryWorker

__all__ = ["File", "Outcome", "load", "run"]

_reached: ContextVar[set[str] | None] = ContextVar("reached", default=None)


@dataclass(frozen=True)
class Outcome:
    status: str
    """`finished`, `failed` or `canceled`."""
    result: Any
    """As JSON values, as the checkup shows it."""
    error: JobError | None
    """What the visitor sees."""
    exception: BaseException | None
    """What the handler raised, or the mistake for which Passoff failed the job."""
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
    text: str
    """What the job streamed."""
    questions: list[dict[str, Any]]
    """Each time that it asked: the `name`, `show` and `defaults`, and `errors` if the model had refused an answer."""
    undo: str | None
    """`done` or `failed`, if there was anything to undo."""
    problem: str | None
    """What the dashboard would put before the operator."""


class File:
    """The value to give an `Upload` field."""

    def __init__(self, filename: str, content: bytes, content_type: str = "application/octet-stream") -> None:
        self.filename, self.content, self.content_type = filename, content, content_type


def load(folder: str | Path) -> ModuleType:
    """A function's `handler.py`, imported as a worker does, so that its imports mean the same."""
    found = Path(folder).resolve(strict=True)
    add_app_to_path(found.parent)
    # All at once, or a name that two folders have would stay with the first.
    for each in function_folders(found.parent):
        register(each)
    return import_module(f"{register(found)}.handler")


def run(
    handler: Callable[..., Any],
    form: Any = None,
    *,
    request: Request | None = None,
    answers: Mapping[str, Any] | None = None,
    calls: Mapping[str, Any] | None = None,
    replay: bool = True,
    crash_after: str | Iterable[str] = (),
    cancel_at: str | None = None,
    timeout_at: str | None = None,
) -> Outcome:
    """Runs the job to its end and closes it, on a form as it would be posted in JSON. Waits pass at once.

    `request` is what `ctx.request` gives.

    `answers` has, by name, what is sent to each question and each `wait_for`: one form, or a tuple of several in turn.
    A wait that gets none that its model takes times out.

    `calls` has, by name, the result of a `ctx.call`, or a `Fail`. Any other call runs its handler, with these answers.

    `replay` runs the handler again from the top after each step, as a deploy could. Those runs count as no attempts.

    `crash_after` names steps. Once each is recorded, the attempt dies and the handler is replayed from the top.

    `cancel_at` and `timeout_at` name a step, a sleep or a map. The job ends just before it.
    """
    definition = definition_of(handler)
    if definition is None:
        raise TypeError(f"{handler!r} is not marked with @function.")
    job_id = new_job_id()
    ends: dict[str | None, End] = {
        cancel_at: ("canceled", None),
        timeout_at: ("failed", {"message": f"The job ran past its timeout of {definition.spec.timeout:g} s."}),
    }
    ends.pop(None, None)
    with TemporaryDirectory() as scratch:
        files = Folder(Path(scratch))
        as_json = partial(_as_json, partial(_upload, files, job_id, count(1)))
        post = Post(definition.spec, as_json({} if form is None else form), job_id, request=request)
        (stored := post.stored_form()).write(files, [job_id])
        store = MemoryStore(job_id, post.as_job(stored, time.time()))
        crashes = {crash_after} if isinstance(crash_after, str) else set(crash_after)
        worker = MemoryWorker(definition, store, files, crashes, ends, replays=replay)
        for name, given in (answers or {}).items():
            for each in given if isinstance(given, tuple) else [given]:
                (stored := store_form(job_id, as_json(each), ANYTHING)).write(files, [job_id])
                store.signals.setdefault(key_of(name), []).append(as_signal(stored))

        def run_child(key: str, child: ClaimedJob) -> bytes:
            name, function = worker.calls[key]
            its_form = read_whole_form(files, child.id, child.config, child.call)[0]
            return to_json({"id": child.id} | _called(name, function, its_form, answers, calls or {}))

        store.run_child = run_child
        # The job's calls run within this one, and may be what reaches a name.
        is_outermost, token = _reached.get() is None, _reached.set(reached := _reached.get() or {""})
        try:
            with _lending_django_connections():
                worker.run()
        finally:
            _reached.reset(token)
        outcome = _outcome(store, files, worker.exception)
    reached.update(store.deadlines)
    unused = [name for name in answers or () if key_of(name) not in reached]
    unused += [name for name in calls or () if key_of(name, is_a_call=True) not in reached]
    if is_outermost and unused and outcome.status == "finished":
        raise AssertionError(f"No wait or call is named {unused}. The steps were {outcome.steps}.")
    if (unmet := [*sorted(crashes), *ends]) and outcome.status == "finished":
        raise AssertionError(f"No step is named {unmet}. The steps were {outcome.steps}.")
    return outcome


def _called(name: str, function: Any, form: Any, answers: Any, calls: Mapping[str, Any]) -> dict[str, Any]:
    if name in calls:
        result = calls[name]
        status, error = ("failed", {"message": str(result)}) if isinstance(result, Fail) else ("finished", None)
    elif definition_of(function):
        child: Any = run(function, form, answers=answers, calls=calls)
        status, result, error = child.status, child.result, child.error
    else:
        raise Misuse(f"The call {name!r} names its function, so give its result to the test in `calls`.")
    return {"status": status} | ({"error": to_json(error)} if error else {"result": write_value(to_json(result))})


def _as_json(upload: Callable[[object], str], form: Any) -> Any:
    return as_posted(form) if isinstance(form, BaseModel) else to_jsonable_python(form, fallback=upload)


def _lending_django_connections() -> AbstractContextManager[None]:
    if "django.db" not in sys.modules:
        return nullcontext()
    from passoff.integrations.django_tests import lending_connections

    return lending_connections()


def _outcome(store: MemoryStore, files: Folder, exception: BaseException | None) -> Outcome:
    job, meta = store.job, read_meta(store.job.meta, None)

    def named(prefix: str) -> dict[str, str]:
        return {field.removeprefix(prefix): value for field, value in store.steps.items() if field.startswith(prefix)}

    def form_of(child: ClaimedJob) -> Any:
        return read_whole_form(files, child.id, child.config, child.call)[0]

    def question(stored: str) -> dict[str, Any]:
        prompt = from_json(files.read(job.id, *FileRef.parse(stored)) if is_file_ref(stored) else stored)
        errors = {"errors": read_error(prompt["error"])["errors"]} if "error" in prompt else {}
        return {name: prompt[name] for name in ("name", "show", "defaults")} | errors

    result = files.read(job.id, *FileRef.parse(job.state["result"])) if "result" in job.state else store.result
    return Outcome(
        job.state["status"],
        result and from_json(result),
        store.error and read_error(to_json(store.error)),
        exception,
        from_json(job.data or "{}"),
        meta["current_step"],
        meta["total_steps"],
        list(named("step:")),
        job.attempt,
        [line["text"] for line in store.log],
        {filename: files.read(job.id, name, 0, -1) for filename, name in named("file:").items()},
        [(child.function, form_of(child)) for child in store.submitted.values()],
        change["text"] if (change := fold(store.pieces)) else "",
        [question(prompt) for kind, prompt in store.prompts if kind == "question"],
        job.state.get("undo"),
        job.state.get("problem"),
    )


def _upload(files: Folder, job_id: str, numbers: Iterator[int], value: object) -> str:
    if not isinstance(value, File):
        raise TypeError(f"A form cannot hold a value of type {type(value).__name__}.")
    number = next(numbers)
    write_file(files, job_id, upload_name(number), value.content)
    return upload_reference(number, value.filename, value.content_type, len(value.content), "")
