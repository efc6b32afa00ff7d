"""A post, and the operation that makes it a job."""

import asyncio
import hashlib
import hmac
import json
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from math import ceil
from typing import Any, NotRequired, TypedDict, cast

from pydantic_core import to_json

from passoff.model.checkup import Checkup
from passoff.model.options import NO_OPTIONS, JobOptions
from passoff.model.origins import IGNORABLE, Origin
from passoff.model.places import without_ignored
from passoff.model.readings import Reading
from passoff.model.record import JobConfig, config_of, write_call
from passoff.model.request import Request
from passoff.model.secrets import NO_SECRETS, Secrets, split_secrets
from passoff.model.spec import FunctionSpec
from passoff.model.storage import MIB
from passoff.model.times import iso, millis
from passoff.model.waits import Caller
from passoff.store import files, snapshots
from passoff.store.checkups import Facts, checkup_of, unless_refused
from passoff.store.errors import HistoryAway, Refusal, Refused, StoreAway
from passoff.store.forms import StoredForm, store_form
from passoff.store.operation import operation
from passoff.store.store import Store

_SHORTEST_WINDOW = 7 * 86400


class NewJob(TypedDict):
    origin: str
    config: bytes
    rq: list[str | bytes]
    """RQ's other fields and their values, in turn."""
    files: bool


class Start(TypedDict, total=False):
    """One job of a post, and when it is due."""

    id: str
    at: int
    delay: int


class _RepeatKey(TypedDict, total=False):
    digest: str
    strict: bool
    lasts: int


class _Repeats(TypedDict):
    keys: list[_RepeatKey]
    content: str
    as_of: NotRequired[int]
    """Since when the history has been asked for these keys."""


class _Unsure(TypedDict):
    """One of the repeat keys may be in the history."""

    as_of: int


class _Sender(TypedDict):
    """An anonymous one, and its budgets. 0 is no limit."""

    address: str
    rate: int
    jobs: int
    bytes: int
    window: int
    has_reserved: bool
    in_files: int
    """The bytes of this post that are in the files store."""


class _Admission(TypedDict):
    backlog: int
    sender: _Sender | None


@operation
def _post(
    new_job: NewJob, starts: list[Start], repeats: _Repeats | None, admission: _Admission
) -> Facts | Refusal | _Unsure: ...
@operation
def _reserve(origin_name: str, count: int, admission: _Admission, size: int) -> Refusal | int: ...
@operation
def _release(sender: _Sender, reserved: int) -> object: ...


def new_job_id() -> str:
    return secrets.token_hex(16)


def origin_of(spec: FunctionSpec, options: JobOptions = NO_OPTIONS) -> Origin:
    ignorable = spec.ignorable if options.ignorable is None else options.ignorable
    priority = spec.priority if options.priority is None else options.priority
    return Origin(spec.name, options.queue or spec.queue, IGNORABLE if ignorable else priority)


def new_job(
    origin: Origin, config: JobConfig, form_json: bytes, now: float, *, has_files: bool = False, readings: bytes = b""
) -> NewJob:
    meta = {"current_step": 0, "updated_at": iso(now), "total_steps": config.get("steps"), "message": None}
    keep = str(ceil(config["keep"] / 1000))
    # RQ's default description would show the posted values wherever the job is listed or logged.
    description = f"{origin.function} (fork)" if origin.forks else origin.function
    rq: list[str | bytes] = ["data", write_call(origin.function, form_json, readings), "meta", to_json(meta)]
    rq += "description", description, "timeout", str(ceil(config["timeout"] / 1000))
    rq += "result_ttl", keep, "failure_ttl", keep
    return {"origin": origin.name, "config": to_json(config), "rq": rq, "files": has_files}


@dataclass(slots=True)
class Post:
    spec: FunctionSpec
    form: Any
    id: str = field(default_factory=new_job_id)
    trusted: bool = False
    """Whether the sender holds the token. Its keys are apart from anonymous ones."""
    idempotency_key: str | None = None
    form_key: str | None = None
    options: JobOptions = NO_OPTIONS
    has_files: bool = False
    sender: str | None = None
    """The address whose budgets this counts against."""
    has_reserved: bool = False
    uploaded: int = 0
    """Bytes."""
    digest_key: bytes = b""
    """For the digest of a form that holds a secret. It must be known to every gateway, and stored with no job."""
    readings: Sequence[Reading] = ()
    request: Request | None = None
    from_page: bool = False
    trace: str | None = None
    caller: Caller | None = None

    def starts(self) -> list[Start]:
        """One job for each delay."""
        if self.options.at:
            return [{"id": self.id, "at": millis(self.options.at.timestamp())}]
        starts: list[Start] = []
        for n, delay in enumerate(self.options.delay or [0]):
            job_id = _digest(self.id, n)[:32] if n else self.id
            starts.append({"id": job_id, "delay": millis(delay)} if delay else {"id": job_id})
        return starts

    def ids(self) -> list[str]:
        return [start["id"] for start in self.starts()]

    def stored_form(self, known: Secrets = NO_SECRETS) -> StoredForm:
        place = self.spec.form
        return store_form(self.id, without_ignored(self.form, place), place, known, self.readings, self.request)

    def as_job(self, form: StoredForm, now: float) -> NewJob:
        origin = origin_of(self.spec, self.options)
        config = config_of(self.spec, origin.level, self.options)
        config.update(form.config)
        if self.sender:
            config["counted"] = True
        if self.spec.per_owner and (self.options.owner or self.sender):
            whose = _digest(self.options.owner) if self.options.owner else self._sealed(str(self.sender))
            config["turns"] = {"of": whose[:24], "most": self.spec.per_owner}
        if self.trace:
            config["trace"] = self.trace
        if self.caller:
            config["caller"] = self.caller
        if self.from_page:
            config["from_page"] = True
        has_files = self.has_files or bool(form.files)
        job = new_job(origin, config, form.inline, now, has_files=has_files, readings=form.readings)
        if self.options.owner:
            job["rq"] += "passoff:owner", self.options.owner
        return job

    def _sealed(self, text: str) -> str:
        return hmac.digest(self.digest_key, text.encode(), "sha256").hex()[:40]

    def repeats(self) -> _Repeats | None:
        """The ways in which this post could be a repeat of an earlier one."""
        if not (self.idempotency_key or self.form_key or self.spec.dedupe):
            return None
        content = _digest(self.form, self.options.model_dump(mode="json", exclude_none=True))
        if split_secrets(self.form, self.spec.form)[1]:
            content = self._sealed(content)
        owners = [self.options.owner] if self.options.owner and not self.trusted else []
        scope, keys = (self.spec.name, self.trusted, *owners), list[_RepeatKey]()
        if self.idempotency_key:
            keys.append({"digest": _digest(scope, "header", self.idempotency_key), "strict": True})
        if self.form_key:
            keys.append({"digest": _digest(scope, "field", self.form_key, content)})
        if self.spec.dedupe:
            # Or a copy with a wrong signature could take the place of the real one.
            sent = [self._sealed(repr([*self.request.headers.items()]))] if self.request else []
            keys.append({"digest": _digest(scope, "content", content, *sent), "lasts": millis(self.spec.dedupe)})
        return {"keys": keys, "content": content}


async def submit(store: Store, post: Post, *, is_large: bool = False) -> Checkup:
    """Returns once the job is on disk. The checkup is that of an earlier job if this post repeats one."""
    form, repeats = await asyncio.to_thread(_prepare, post) if is_large else _prepare(post)
    if not form.files:
        return await checkup_of(store, await _send(store, post, form, repeats))
    await store.call(files.expect(post.ids()))
    await store.files.run(form.write, store.files.backend, post.ids())
    # If Redis does not answer, the job may exist. The form then stays, and Redis knows whether it is wanted.
    try:
        facts = await _send(store, post, form, repeats)
    except (Refused, HistoryAway):
        await store.call(files.discard(post.ids()))
        raise
    if facts["id"] != post.id:
        await store.call(files.discard(post.ids()))
    return await checkup_of(store, facts)


@asynccontextmanager
async def reserving(store: Store, post: Post, size: int) -> AsyncIterator[None]:
    """Raises what `submit` would, before a large body is read, and meanwhile holds that much of the sender's budget."""
    origin, admission = origin_of(post.spec, post.options), _admission(store, post, 0)
    reserved = await store.call(_reserve(origin.name, len(post.starts()), admission, size))
    if isinstance(reserved, dict):
        raise Refused(reserved)
    post.has_reserved = True
    try:
        yield
    finally:
        if reserved and (sender := admission["sender"]):
            with suppress(StoreAway):
                await store.call(_release(sender, reserved))


def _prepare(post: Post) -> tuple[StoredForm, _Repeats | None]:
    return post.stored_form(), post.repeats()


async def _send(store: Store, post: Post, form: StoredForm, repeats: _Repeats | None) -> Facts:
    job, admission = post.as_job(form, store.connection.now()), _admission(store, post, form.size - len(form.inline))
    while "as_of" in (reply := await store.call(_post(job, post.starts(), repeats, admission))) and repeats:
        await _bring_back_earlier(store, [key["digest"] for key in repeats["keys"]])
        repeats["as_of"] = cast(_Unsure, reply)["as_of"]
    return unless_refused(cast(Facts | Refusal, reply))


async def _bring_back_earlier(store: Store, digests: list[str]) -> None:
    for job_id in await store.history.read(lambda database: database.jobs_with_keys(digests, store.history.now())):
        await snapshots.bring_back(store, job_id)


def _admission(store: Store, post: Post, in_files: int) -> _Admission:
    settings = store.settings
    if not post.sender:
        return {"backlog": settings.backlog, "sender": None}
    budget, space = settings.address_mib * MIB, store.disk.least()
    sender: _Sender = {
        "address": post.sender,
        "rate": settings.rate_limit,
        "jobs": settings.address_jobs,
        "bytes": min(budget, max(space.spare(anonymous=True) // 10, MIB)) if space else budget,
        "window": millis(max(post.spec.keep, _SHORTEST_WINDOW)),
        "has_reserved": post.has_reserved,
        "in_files": post.uploaded + in_files,
    }
    return {"backlog": settings.backlog, "sender": sender}


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:40]
