"""`ctx.submit`: another job, queued once however many attempts there are."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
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
from passoff.store.posting import Post

_WAIT_FOR_ROOM = 5


async def submit(
    attempt: BaseAttempt,
    steps: Steps,
    name: str,
    function: str | Callable[..., Any],
    form: Any,
    options: dict[str, Any],
) -> str:
    journal, storage = attempt.journal, attempt.storage
    # Made from the step's identity, so that a submit which is repeated finds its job already there.
    child_id = hashlib.sha256(f"submit {storage.uid} {name}".encode(errors="backslashreplace")).hexdigest()[:32]
    if steps.enter(name, "submit"):
        steps.replayed()
        return child_id
    await steps.begin(name)
    spec = await _spec_of(journal, function)
    post = Post(
        spec,
        from_json(_as_posted(name, form, spec)),
        child_id,
        options=_checked({"owner": attempt.job.owner} | options),
    )
    post.trace = attempt.job.config.get("trace")
    while not await _post(attempt, post, *steps.describe(name, {"kind": "submit"}, time.time())):
        await steps.wait(
            field_of(name), steps.waits.timed(_WAIT_FOR_ROOM, "later", f"The queue of {spec.name} is full.")
        )
    return child_id


async def _post(attempt: BaseAttempt, post: Post, field: str, record: bytes) -> bool:
    """Returns False if the queue is full."""
    journal, storage = attempt.journal, attempt.storage
    stored = post.stored_form(journal.secrets)
    if stored.files:
        await journal.write(attempts.expect_files(post.ids()))
        await storage.insist(stored.write, storage.files, post.ids())
    new_job = post.as_job(stored, journal.link.now())
    if await journal.write(attempts.submit(new_job, post.starts(), attempt.host.backlog, field, record)) != "full":
        return True
    for job_id, name in product(post.ids(), stored.files):
        await storage.insist(storage.files.delete, job_id, name)
    return False


async def _spec_of(journal: Journal, function: str | Callable[..., Any]) -> FunctionSpec:
    if definition := definition_of(function):
        return definition.spec
    if isinstance(function, str) and (found := (await journal.write(attempts.look_up(function)))[0]):
        return FunctionSpec.model_validate_json(found)
    raise Misuse("ctx.submit needs a handler marked with @function, or the name of one that a worker has published.")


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
