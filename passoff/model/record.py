"""A job's record: the hash `rq:job:ID`.

RQ's own fields are as RQ writes them: `data`, `meta`, `status`, `origin`, `description`, `timeout`, `result_ttl`,
`failure_ttl`, `worker_name` and the four times. Passoff adds these:

    passoff         JobConfig, as JSON. Written once.
    passoff:state   JobState, as MessagePack. Only the Lua writes it.
    passoff:data    The checkup's `data`, as JSON.
    passoff:error   The checkup's `error`, as JSON.
    passoff:owner   The job option `owner`.
    passoff:sender  Until it ends, the address whose budget of unfinished jobs it counts against.

Times and durations are milliseconds. Any field that is not required is absent unless the job uses it.
"""

import hashlib
import zlib
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, Required, TypedDict

from pydantic_core import from_json

from passoff.model.checkup import Status
from passoff.model.options import NO_OPTIONS, JobOptions
from passoff.model.origins import IGNORABLE, parse_origin
from passoff.model.spec import FunctionSpec
from passoff.model.storage import KIB
from passoff.model.times import millis
from passoff.model.waits import Caller, OpenWait

FORMAT = 2

MAX_META = 64 * KIB
"""Of the handler's own keys."""
PROGRESS_KEYS = ("current_step", "updated_at", "total_steps", "message")
MOST_STEPS = 10**13
_LONGEST_STEP_NAME = 1000
_IGNORABLE_EXPIRES = 60

Stage = Literal["queued", "scheduled", "started", "deferred", "finished", "failed", "canceled", "skipped"]
"""A checkup's status, or `deferred` for a job that waits for its forks."""
Why = Literal["delay", "retry", "later", "sleep", "wait", "lingering", "alone", "crash", "restart", "stopped", "aside"]


class ForkConfig(TypedDict):
    parent: str
    uid: str
    """The parent's."""
    task: str
    key: str
    collect: bool
    forks: int


class Closes(TypedDict):
    """The job whose cleanup steps, undos and `on_end` a closer runs."""

    parent: str
    uid: str
    created_at: str
    status: Status
    at: int
    """When it ended."""


class Turns(TypedDict):
    """For `per_owner`."""

    of: str
    """A digest of its owner or its sender's address."""
    most: int


class JobConfig(TypedDict, total=False):
    keep: Required[int]
    timeout: Required[int]
    retries: int
    steps: int
    expires: int
    forks: int
    callback: str
    redirect: str
    form: str
    """The file that holds a large form."""
    readings: str
    """Its form has second readings: the file that holds them, or "" if they are in RQ's `data`."""
    from_page: bool
    """A browser posted it, and gets the form back if the model refuses it."""
    secrets: str
    """The file that holds the form's secret values, and its request if that is kept."""
    secrets_keep: int
    """For how long those outlast a failure or a cancel."""
    counted: bool
    """It has a `passoff:sender`."""
    on_end: bool
    no_cancel: bool
    """Only the token can cancel it."""
    fork: ForkConfig
    closes: Closes
    caller: Caller
    uid: str
    """For a job that stock RQ made, whose id may be guessed or used again. It names the job's steps and files."""
    created_at: str
    """For such a job. If RQ's field changes, `enqueue` has used the id for another."""
    keep_failed: int
    """For such a job: `keep` for any end but `finished`."""
    moved: tuple[str, str]
    """For such a job: the origin in which it was enqueued, and its function's own."""
    unread: bool
    """For such a job: its call is as it came, with any secrets, so the history does not get it."""
    private: bool
    """Shown only with the token, or to its owner."""
    owner: str
    turns: Turns
    trace: str
    """A W3C `traceparent`, for its spans."""
    reports: bool
    """A crash or a timeout is closed, so that a worker can report it."""


class MapPlan(TypedDict):
    key: str
    count: int
    forks: int
    base: int
    """The job's step before the first item."""
    shown: int
    """The step on its bar."""


class JobState(TypedDict, total=False):
    status: Required[Stage]
    """RQ's own field differs only once RQ's tools have changed it, and for a skipped or stopped job."""
    since: int
    """Absent until a new job first changes its status."""
    attempt: Required[int]
    why: Why
    """Why it is scheduled, queued again or failed."""
    request: str
    """The latest cancel or retry."""
    stale: int
    attached: bool
    inline: int
    spilled: int
    result: str
    """The file that holds a large result."""

    began: int
    """When its first attempt started, once there has been a second."""

    # The latest attempt.
    started: int
    first_step: int
    execution: str
    """While it runs. Only this attempt's writes are applied."""
    writes: int
    capped: bool
    published: bool
    shares: bool
    parked: str
    """The execution of an attempt that waits in place."""

    # See signals.lua and text.lua.
    waits: dict[str, OpenWait]
    has_signals: bool
    secrets_keep: int
    """As in the config, once a signal has brought secrets."""
    pieces: int
    """Of its streamed text."""

    # Failures.
    crashes: int
    own_crashes: int
    timeouts: int
    reached: int
    """How many records it had when those three were last reset."""
    among: int
    """For a suspect: how many suspects may run beside each other, itself included."""
    alone: bool
    """It is to have a process of its own."""
    culprits: list[str]
    """The recorded failures that a retry by hand clears."""
    revivals: int
    forced: int
    """The inputs of steps that were recorded up to this attempt are not compared."""

    # Closing.
    cleanup: bool
    undo: Literal["due", "running", "done", "failed"]
    no_retry: Literal["undone", "steps"]
    last: str
    """The execution of the attempt whose code was still there at the job's end."""
    closer: str
    report: str
    """The crash or the timeout that its closer is to report."""
    problem: str
    """What the closing left for the operator."""
    failures: list[str]
    """The records of the closing steps that failed."""

    # A parent's, then a fork's.
    round: int
    map: MapPlan
    number: int
    item: int


class UndoFacts(TypedDict, total=False):
    number: Required[int]
    """Of the job's undoable steps, in the order in which they returned."""
    functions: tuple[str, str]
    """The step's and its undo, if they can be found without running the handler."""


class StepFacts(TypedDict, total=False):
    """The first line of a step's record. The rest is its value or its exception, or a reference to either."""

    attempt: int
    began: float
    ended: float
    kind: Literal["sleep", "map", "submit", "signal", "question", "call"]
    error: str
    at: float
    """When it ended, exactly, if it may have run beside others."""
    inputs: dict[str, str]
    undo: UndoFacts
    closing: bool
    """It began after the job's end."""
    progress: tuple[int, int | None]
    until: float
    digest: str
    count: int


@dataclass(slots=True)
class ClaimedJob:
    """What a claim returns. The fields that others can write are still text, so that a bad one harms only its job.

    Jobs that were claimed together may share `config` and `state`, so do not change those.
    """

    id: str
    origin: str
    config: JobConfig
    state: JobState
    created_at: str
    call: str
    meta: str | None
    data: str | None
    worker: str

    @property
    def function(self) -> str:
        return parse_origin(self.origin).function

    @property
    def execution(self) -> str:
        return self.state["execution"]

    @property
    def attempt(self) -> int:
        return self.state["attempt"]

    @property
    def queued_at(self) -> datetime:
        return datetime.fromisoformat(closes["created_at"] if (closes := self.closes) else self.created_at)

    @property
    def fork(self) -> ForkConfig | None:
        return self.config.get("fork")

    @property
    def closes(self) -> Closes | None:
        return self.config.get("closes")

    @property
    def job_id(self) -> str:
        """The id that the sender knows, which for a fork or a closer is its parent's."""
        return link["parent"] if (link := self.fork or self.closes) else self.id

    @property
    def owner(self) -> str | None:
        return self.config.get("owner")

    @property
    def uid(self) -> str:
        """For a fork or a closer, its parent's."""
        return link["uid"] if (link := self.fork or self.closes) else self.config.get("uid", self.id)


def config_of(spec: FunctionSpec, level: int, options: JobOptions = NO_OPTIONS) -> JobConfig:
    config: JobConfig = {"keep": millis(spec.keep), "timeout": millis(spec.timeout)}
    if spec.retries:
        config["retries"] = spec.retries
    if spec.steps:
        config["steps"] = spec.steps
    if expires := options.expires or spec.expires or (level == IGNORABLE and _IGNORABLE_EXPIRES):
        config["expires"] = millis(expires)
    if options.forks:
        config["forks"] = options.forks
    if options.callback:
        config["callback"] = str(options.callback)
    if options.owner:
        config["private"], config["owner"] = True, options.owner
    if spec.reports:
        config["reports"] = True
    if spec.redirect:
        config["redirect"] = spec.redirect
    if spec.on_end:
        config["on_end"] = True
    if not spec.cancelable:
        config["no_cancel"] = True
    return config


@lru_cache(maxsize=1024)
def read_config(text: str) -> JobConfig:
    """Jobs share the result, so do not change it."""
    config: JobConfig = from_json(text)
    return config


def write_call(function: str, form_json: bytes, readings_json: bytes = b"") -> bytes:
    """RQ's `data`. RQ reads it compressed or not, and compressing a small one costs more than it saves."""
    call = b'["%b",null,[%b],{%b}]' % (function.encode(), form_json, readings_json and b'"readings":' + readings_json)
    return call if len(call) <= KIB else zlib.compress(call, 1)


def read_call(stored: str, most: int = 0) -> Any:
    """Raises `ValueError` unless it is JSON, and `OverflowError` if it is over `most` bytes."""
    call = stored.encode(errors="surrogateescape")
    if not call.startswith(b"["):
        try:
            call = zlib.decompressobj().decompress(call, most and most + 1)
        except zlib.error:
            raise ValueError("The job's data is neither JSON nor compressed.") from None
    if most and len(call) > most:
        raise OverflowError
    return from_json(call)


def read_form(stored: str) -> Any:
    return next(iter(read_call(stored)[2]), {})


def read_readings(stored: str) -> Any:
    return read_call(stored)[3].get("readings", [])


def read_meta(stored: str | None, total: int | None) -> dict[str, Any]:
    """RQ's tools can write anything there. Progress that cannot be read counts as none."""
    try:
        meta = from_json(stored.encode(errors="surrogateescape"), allow_inf_nan=False) if stored else {}
    except ValueError:
        meta = {}
    if not isinstance(meta, dict):
        meta = {}
    if not _is_count(meta.get("current_step")):
        meta["current_step"] = 0
    if not _is_count(found := meta.get("total_steps", "")) and found is not None:
        meta["total_steps"] = total
    if not isinstance(meta.get("message"), str):
        meta["message"] = None
    if not _is_time(meta.get("updated_at")):
        meta["updated_at"] = ""
    return meta


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value <= MOST_STEPS


def _is_time(value: Any) -> bool:
    try:
        return value[-1] == "Z" and bool(datetime.fromisoformat(value))
    except (TypeError, LookupError, ValueError):
        return False


def step_field(name: str) -> str:
    """The field of a step's record. A name with no lone surrogates is expected."""
    if len(name) > _LONGEST_STEP_NAME:
        name = f"{name[:200]}… {hashlib.sha256(name.encode()).hexdigest()[:32]}"
    return "step:" + name


def error_summary(description: dict[str, Any]) -> str:
    """`StepFacts.error`, from an exception as `runtime/failures.py` describes it."""
    return f"{description['types'][0].rpartition(':')[2]}: {description['text'][:500]}"
