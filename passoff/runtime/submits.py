"""`ctx.submit`: another job, queued once however many attempts there are."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from passoff.definition import definition_of
from passoff.errors import Misuse
from passoff.model.options import JobOptions, bad_options
from passoff.model.posted import as_posted
from passoff.model.spec import FunctionSpec
from passoff.runtime import values
from passoff.runtime.base import BaseAttempt
from passoff.runtime.journal import Journal
from passoff.runtime.steps import Steps, field_of
from passoff.store import attempts
from passoff.store.operation import Action
from passoff.store.posting import NewJob, Post, Start

_WAIT_FOR_ROOM = 5


async def submit(
    attempt: BaseAttempt,
    steps: Steps,
    name: str,
    function: str | Callable[..., Any],
    form: Any,
    options: dict[str, Any],
) -> str:
    # Made from the step's identity, so that a submit which is repeated finds its job already there.
    child_id = hashlib.sha256(f"submit {attempt.job.uid} {name}".encode(errors="backslashreplace")).hexdigest()[:32]
    if steps.enter(name, "submit"):
        steps.replayed()
        return child_id
    await steps.begin(name)
    post = await make_post(attempt, name, function, form, child_id, options)
    field, step = steps.describe(name, {"kind": "submit"}, time.time())
    await send(attempt, steps, name, post, partial(attempts.submit, field=field, step=step))
    return child_id


async def make_post(
    attempt: BaseAttempt, name: str, function: Any, form: Any, child_id: str, options: dict[str, Any]
) -> Post:
    spec, job = await _spec_of(attempt.journal, function), attempt.job
    checked = _checked({"owner": job.owner} | options)
    return Post(spec, from_json(_as_posted(name, form, spec)), child_id, options=checked, trace=job.config.get("trace"))


async def send(
    attempt: BaseAttempt, steps: Steps, name: str, post: Post, action: Callable[[NewJob, list[Start], int], Action[Any]]
) -> object:
    """Waits for as long as the queue is full."""
    journal, storage = attempt.journal, attempt.storage
    while True:
        stored = post.stored_form(journal.secrets)
        if stored.files:
            await journal.write(attempts.expect_files(post.ids()))
            await storage.insist(stored.write, storage.files, post.ids())
        new_job = post.as_job(stored, journal.link.now())
        if (reply := await journal.write(action(new_job, post.starts(), attempt.host.backlog))) != "full":
            return reply
        for job_id, file in product(post.ids(), stored.files):
            await storage.insist(storage.files.delete, job_id, file)
        note = f"The queue of {post.spec.name} is full."
        await steps.wait(field_of(name), steps.waits.timed(_WAIT_FOR_ROOM, "later", note))


async def _spec_of(journal: Journal, function: str | Callable[..., Any]) -> FunctionSpec:
    if definition := definition_of(function):
        return definition.spec
    if isinstance(function, str) and (found := (await journal.write(attempts.look_up(function)))[0]):
        return FunctionSpec.model_validate_json(found)
    raise Misuse(f"{function!r} is not a @function, nor the name of one that a worker has published.")


def _as_posted(name: str, form: Any, spec: FunctionSpec) -> bytes:
    what = f"The form of {name!r}"
    is_group = isinstance(form, BaseModel | dict)
    if (spec.form_schema.get("type", "object") == "object" and not is_group) or spec.takes_files():
        raise Misuse(f"{what} must be a dict or a pydantic model, for a function that takes no uploads.")
    with suppress(ValueError):  # `as_json` names the value that JSON cannot hold.
        form = as_posted(form)
    return values.as_json(what, form, spec.max_body)


def _checked(options: dict[str, Any]) -> JobOptions:
    try:
        return JobOptions(**options)
    except ValidationError as error:
        raise Misuse(" ".join(bad_options(error).values())) from None
