"""A post, and the operation that makes it a job."""

import hashlib
import json
import secrets
from dataclasses import dataclass, field
from math import ceil
from typing import Any, Literal, TypedDict

from pydantic_core import to_json

from passoff.files import Files, write_file
from passoff.model.checkup import Checkup
from passoff.model.options import NO_OPTIONS, JobOptions
from passoff.model.origins import IGNORABLE, Origin
from passoff.model.record import JobConfig, config_of, write_call
from passoff.model.spec import FunctionSpec
from passoff.model.storage import LARGEST_INLINE, FileRef
from passoff.model.times import iso, millis
from passoff.store import files
from passoff.store.checkups import Facts, checkup_of, unless_refused
from passoff.store.errors import Refusal, Refused
from passoff.store.operation import operation
from passoff.store.results import placeholder
from passoff.store.store import Store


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


class _Admission(TypedDict):
    backlog: int
    rate: int
    sender: str | None


@operation
def _post(new_job: NewJob, starts: list[Start], repeats: _Repeats | None, admission: _Admission) -> Facts | Refusal: ...
@operation
def _check_room(origin_name: str, count: int, admission: _Admission) -> Refusal | Literal[False]: ...


def new_job_id() -> str:
    return secrets.token_hex(16)


def origin_of(spec: FunctionSpec, options: JobOptions = NO_OPTIONS) -> Origin:
    ignorable = spec.ignorable if options.ignorable is None else options.ignorable
    priority = spec.priority if options.priority is None else options.priority
    return Origin(spec.name, options.queue or spec.queue, IGNORABLE if ignorable else priority)


def new_job(origin: Origin, config: JobConfig, form_json: bytes, now: float, *, has_files: bool = False) -> NewJob:
    meta = {"current_step": 0, "updated_at": iso(now), "total_steps": config.get("steps"), "message": None}
    keep = str(ceil(config["keep"] / 1000))
    # RQ's default description would show the posted values wherever the job is listed or logged.
    description = f"{origin.function} (fork)" if origin.forks else origin.function
    rq: list[str | bytes] = ["data", write_call(origin.function, form_json), "meta", to_json(meta)]
    rq += "description", description, "timeout", str(ceil(config["timeout"] / 1000))
    rq += "result_ttl", keep, "failure_ttl", keep
    return {"origin": origin.name, "config": to_json(config), "rq": rq, "files": has_files}


@dataclass(slots=True)
class Post:
    spec: FunctionSpec
    form: dict[str, Any]
    id: str = field(default_factory=new_job_id)
    trusted: bool = False
    """Whether the sender holds the token. Its keys are apart from anonymous ones."""
    idempotency_key: str | None = None
    form_key: str | None = None
    options: JobOptions = NO_OPTIONS
    has_files: bool = False
    sender: str | None = None
    """The address whose rate limit this counts against."""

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

    def write_form(self, store: Files, form_json: bytes) -> FileRef:
        """Blocks. Each job gets its own copy, since each job's files go when it does."""
        file = FileRef(f"form-{secrets.token_hex(4)}", 0, len(form_json))
        for job_id in self.ids():
            write_file(store, job_id, file.name, form_json)
        return file

    def as_job(self, form: bytes | FileRef, now: float) -> NewJob:
        origin = origin_of(self.spec, self.options)
        config = config_of(self.spec, origin.level, self.options)
        if isinstance(form, bytes):
            return new_job(origin, config, form, now, has_files=self.has_files)
        config["form"] = str(form)
        return new_job(origin, config, placeholder(self.id, form), now, has_files=True)

    def repeats(self) -> _Repeats | None:
        """The ways in which this post could be a repeat of an earlier one."""
        if not (self.idempotency_key or self.form_key or self.spec.dedupe):
            return None
        content = _digest(self.form, self.options.model_dump(mode="json", exclude_none=True))
        scope, keys = (self.spec.name, self.trusted), list[_RepeatKey]()
        if self.idempotency_key:
            keys.append({"digest": _digest(scope, "header", self.idempotency_key), "strict": True})
        if self.form_key:
            keys.append({"digest": _digest(scope, "field", self.form_key, content)})
        if self.spec.dedupe:
            keys.append({"digest": _digest(scope, "content", content), "lasts": millis(self.spec.dedupe)})
        return {"keys": keys, "content": content}


async def submit(store: Store, post: Post) -> Checkup:
    """Returns once the job is on disk. The checkup is that of an earlier job if this post repeats one."""
    form_json = to_json(post.form)
    if len(form_json) <= LARGEST_INLINE:
        return await checkup_of(store, await _send(store, post, form_json))
    await store.call(files.expect(post.ids()))
    file = await store.files.run(post.write_form, store.files.backend, form_json)
    # If Redis does not answer, the job may exist. The form then stays, and Redis knows whether it is wanted.
    try:
        facts = await _send(store, post, file)
    except Refused:
        await store.call(files.discard(post.ids()))
        raise
    if facts["id"] != post.id:
        await store.call(files.discard(post.ids()))
    return await checkup_of(store, facts)


async def check_room(store: Store, post: Post) -> None:
    """Raises what `submit` would, before a large body is read. This counts as the sender's post."""
    origin = origin_of(post.spec, post.options)
    if refusal := await store.call(_check_room(origin.name, len(post.starts()), _admission(store, post))):
        raise Refused(refusal)


async def _send(store: Store, post: Post, form: bytes | FileRef) -> Facts:
    job = post.as_job(form, store.connection.now())
    return unless_refused(await store.call(_post(job, post.starts(), post.repeats(), _admission(store, post))))


def _admission(store: Store, post: Post) -> _Admission:
    return {"backlog": store.settings.backlog, "rate": store.settings.rate_limit, "sender": post.sender}


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:40]
