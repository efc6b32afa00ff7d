"""Signals, answers and calls: what an attempt asks of `signals.lua`, and how a gateway delivers to it."""

import hmac
import json
from contextlib import suppress
from typing import Any, Literal, NotRequired, TypedDict

from pydantic_core import from_json, to_json

from passoff.model.waits import Kind, Posted
from passoff.store.checkups import Described, Missing, about_job
from passoff.store.errors import FilesAway
from passoff.store.forms import StoredForm
from passoff.store.operation import action, operation
from passoff.store.posting import NewJob, Start, new_job_id
from passoff.store.store import Store

Delivery = Literal["accepted", "repeat", "late", "full"]


class Opening(TypedDict):
    kind: Kind
    wait: int
    prompt: bytes


class Taken(TypedDict, total=False):
    """The next thing that has come, with its number. Or, with none, when the wait times out."""

    number: int
    signal: str
    due: int


class ChildOutcome(TypedDict):
    id: str
    status: str
    """An end, or `deleted`."""
    result: NotRequired[str]
    file: NotRequired[str]
    error: NotRequired[str]


class _Post(TypedDict):
    uid: str
    signal: bytes
    digest: str
    request: str
    secrets_keep: int | None


@action
def take(
    key: str, opening: Opening | None, refused: int | None
) -> Taken | Literal["unopened", "timed out", "too many"]:
    """`refused` is the number of the signal that the model has just refused. `opening` replaces any earlier prompt."""


@action
def start_call(key: str, new_job: NewJob, starts: list[Start], backlog: int) -> Literal[True, "full", "too many"]: ...
@operation
def _deliver(id: str, key: str, post: _Post) -> Delivery | Missing: ...
@operation
def own_files(id: str, uid: str) -> object: ...
@operation
def _describe(id: str, key: str, uid: str | None) -> Described | Missing: ...
@operation
def _describe_question(id: str, key: str) -> Described | Missing: ...
@operation
def _address(token: str) -> str | Literal[False]: ...


async def find(store: Store, job_id: str, key: str) -> Described | None:
    return await about_job(store, job_id, _describe(job_id, key, None))


async def find_question(store: Store, job_id: str, key: str) -> Described | None:
    return await about_job(store, job_id, _describe_question(job_id, key))


async def find_by_address(store: Store, token: str) -> Described | None:
    if not (found := await store.call(_address(token))):
        return None
    job_id, uid, key = found.split()
    return await about_job(store, job_id, _describe(job_id, key, uid))


def as_signal(form: StoredForm) -> bytes:
    config: Any = form.config
    posted: Posted = {"form": from_json(form.inline), "config": config}
    if form.readings:
        posted["readings"] = from_json(form.readings)
    return to_json(posted)


async def deliver(store: Store, wait: Described, form: StoredForm, content: Any, digest_key: bytes) -> Delivery | None:
    """Returns once it is on disk. `content` tells a repeat from a new signal. None if the job is gone."""
    job_id, uid = wait["id"], wait["uid"]
    if form.files:
        await store.call(own_files(job_id, uid))
        await store.files.run(form.write, store.files.backend, [uid])
    post: _Post = {
        "uid": uid,
        "signal": as_signal(form),
        "digest": hmac.digest(digest_key, json.dumps(content, sort_keys=True).encode(), "sha256").hex()[:32],
        "request": new_job_id(),
        "secrets_keep": form.config.get("secrets_keep"),
    }
    done = await about_job(store, job_id, _deliver(job_id, wait["key"], post))
    for name in form.files if done != "accepted" else ():
        with suppress(FilesAway):
            await store.files.run(store.files.backend.delete, uid, name)
    return done
