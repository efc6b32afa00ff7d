"""Looking at a job: the facts that Redis holds about it, and the checkup that they make."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from math import ceil, inf
from typing import Any, Literal, NotRequired, Required, TypedDict, TypeVar, cast

from pydantic_core import from_json, to_json

from passoff.model.checkup import ENDS, Checkup, Question, Status, read_error
from passoff.model.messages import _, ngettext, one_after_another
from passoff.model.origins import parse_origin
from passoff.model.record import JobConfig, JobState, read_config, read_meta
from passoff.model.schema import without_keywords
from passoff.model.storage import is_file_ref
from passoff.model.times import iso
from passoff.model.waits import Prompt, answer_path
from passoff.store import snapshots, stock
from passoff.store.errors import FilesAway, Refusal, Refused
from passoff.store.operation import Op, operation, unpack
from passoff.store.results import read_value
from passoff.store.snapshots import Part, Snapshot
from passoff.store.store import Store

R = TypeVar("R")

JOB_ID = re.compile("[A-Za-z0-9_-]{1,1000}")
"""What RQ allows."""

# A job's place in line and its worker's silence change with no announcement.
_LOOK_AGAIN = 2.5
_AT_ONCE = 500

_FROM_FIELDS = (("meta", "meta"), ("data", "passoff:data"), ("error", "passoff:error"), ("owner", "passoff:owner"))
_SCHEDULED: dict[str, Callable[[datetime], str]] = {
    "delay": lambda due: _("Due to start at {due}.", due=due),
    "retry": lambda due: _("Something went wrong. The next try is due at {due}.", due=due),
    "later": lambda due: _("Asked to wait. The next try is due at {due}.", due=due),
    "sleep": lambda due: _("Paused until {due}.", due=due),
    "wait": lambda due: _("Waiting for a reply."),
    "aside": lambda due: _("Waiting for your earlier jobs."),
    "lingering": lambda due: _("Waiting for the earlier attempt to stop."),
    "alone": lambda due: one_after_another(_REQUEUED["crash"], _("Waiting for a process of its own.")),
}
_REQUEUED: dict[str, str] = {
    "crash": _("Its worker stopped, so it will carry on from its last step."),
    "restart": _("Its worker is restarting, so it will carry on from its last step."),
}
_NEXT = _("Next in line.")


class Described(TypedDict):
    """One wait, from `signals.lua`."""

    id: str
    uid: str
    origin: str
    key: str
    stands: Literal["early", "open", "pending", "taken", "late"]
    prompt: NotRequired[str]


class _Called(TypedDict):
    id: str
    caller: str
    meta: str


class Facts(TypedDict, total=False):
    """From `lua/facts.lua`."""

    id: Required[str]
    origin: Required[str]
    config: Required[str]
    state: Required[JobState]
    created_at: Required[str]
    meta: str
    data: str
    error: str
    owner: str
    result: str
    position: int
    due: float
    served: bool
    paused: bool
    image: str
    idle: bool
    quiet: bool
    ids: list[str]
    question: Described
    calls: list[_Called]


Missing = Literal["stray", "left", False]
"""The job has yet to be adopted, may be in the history alone, or does not exist."""


@operation
def _look(id: str, brief: bool) -> Facts | Missing: ...
@operation
def _outputs(uid: str, fields: list[str]) -> list[str | Literal[False]]: ...


async def about_job(store: Store, job_id: str, op: Op[R | Missing]) -> R | None:
    """Runs an operation on one job, which stock RQ may have made or which may have left. None if there is none."""
    reply = await store.call(op) if JOB_ID.fullmatch(job_id) else False
    if reply == "left":
        # If the history does not have it, another process may have brought it back and set it running.
        await snapshots.bring_back(store, job_id)
        reply = await store.call(op)
    return await _unless_missing(store, job_id, op, reply)


async def _unless_missing(store: Store, job_id: str, op: Op[R | Missing], reply: R | Missing) -> R | None:
    if reply == "stray":
        # Another process may get there first.
        await stock.adopt(store, [job_id])
        reply = await store.call(op)
    return None if reply is False or reply == "stray" or reply == "left" else reply


def unless_refused(reply: Facts | Refusal) -> Facts:
    if "refused" in reply:
        raise Refused(cast(Refusal, reply))
    return reply


async def find_facts(store: Store, job_id: str, *, brief: bool = False) -> Facts | None:
    """`brief` may leave out the result and the data."""
    op = _look(job_id, brief)
    reply = await store.call(op) if JOB_ID.fullmatch(job_id) else False
    if type(reply) is dict:
        return reply
    if reply == "left":
        if copy := await snapshots.read_copy(store, job_id, whole=False):
            return facts_of(copy)
        reply = await store.call(op)
    return await _unless_missing(store, job_id, op, reply)


async def find_snapshot(store: Store, job_id: str, *parts: Part, most_bytes: float = inf) -> Snapshot | None:
    """From wherever the job is. Call it for a job whose facts have been found."""
    job = await anext(snapshots.read(store, [job_id], parts, most_bytes))
    if job or not store.history.is_set:
        return job
    copy = await snapshots.read_copy(store, job_id, whole=bool(parts))
    return copy or await anext(snapshots.read(store, [job_id], parts, most_bytes))


async def find_outputs(store: Store, facts: Facts, filenames: Iterable[str]) -> dict[str, str]:
    """The stored names of those of these files that the job saved."""
    fields = [f"file:{filename}" for filename in filenames]

    async def in_redis() -> list[Any]:
        batches = (_outputs(uid_in(facts), fields[n : n + _AT_ONCE]) for n in range(0, len(fields), _AT_ONCE))
        return [name for op in batches for name in await store.call(op)]

    if not all(names := await in_redis()):
        if await store.call(_look(facts["id"], True)) != "left":
            names = await in_redis()
        elif job := await find_snapshot(store, facts["id"], "steps"):
            names = [job.steps.get(field) for field in fields]
    return {field.removeprefix("file:"): name for field, name in zip(fields, names, strict=True) if name}


def facts_of(job: Snapshot) -> Facts:
    """Those that do not depend on the rest of Redis, which for an ended job is all."""
    fields = job.fields
    state: JobState = unpack(fields["passoff:state"].encode(errors="surrogateescape"))
    facts: Any = {"id": job.id, "config": fields["passoff"], "state": state, "created_at": fields["created_at"]}
    facts["origin"] = job.origin
    facts |= {name: fields[stored] for name, stored in _FROM_FIELDS if stored in fields}
    if state["status"] == "finished" and "result" not in state and "return_value" in (latest := job.latest_result):
        facts["result"] = latest["return_value"]
    return cast(Facts, facts)


def status_in(facts: Facts) -> Status:
    """To RQ, a job that waits for its forks or for a signal is deferred or scheduled. To its sender, it is running."""
    status = facts["state"]["status"]
    return "started" if status == "deferred" or (status == "scheduled" and "waits" in facts["state"]) else status


def changed_at(facts: Facts) -> int:
    """When its status last changed, in milliseconds."""
    return int(facts["state"].get("since") or datetime.fromisoformat(facts["created_at"]).timestamp() * 1000)


def config_in(facts: Facts) -> JobConfig:
    return read_config(facts["config"])


def uid_in(facts: Facts) -> str:
    return config_in(facts).get("uid", facts["id"])


async def find(store: Store, job_id: str) -> Checkup | None:
    facts = await find_facts(store, job_id)
    return facts and await checkup_of(store, facts)


async def follow(store: Store, job_id: str, repeat_after: float = inf) -> AsyncGenerator[Checkup, None]:
    """Yields the checkup at once, at each change and after a silence, until the job and any undo have ended."""
    async with aclosing(watch(store, job_id, repeat_after)) as looks:
        async for _facts, checkup in looks:
            if checkup:
                yield checkup


async def watch(store: Store, job_id: str, repeat_after: float) -> AsyncGenerator[tuple[Facts, Checkup | None], None]:
    """As `follow`, with the facts of every look."""
    with store.watching(job_id) as changed:
        last, yielded, uid = None, 0.0, None
        # The id of a job that stock RQ made can pass to another job, which this caller may have no right to see.
        while (facts := await find_facts(store, job_id)) and (uid := uid or uid_in(facts)) == uid_in(facts):
            checkup = await checkup_of(store, facts)
            if is_due := checkup != last or time.monotonic() - yielded > repeat_after:
                last, yielded = checkup, time.monotonic()
            yield facts, checkup if is_due else None
            if checkup["status"] in ENDS and checkup.get("undo") != "running":
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_AGAIN):
                    await changed.wait()
            changed.clear()


async def checkup_of(store: Store, facts: Facts) -> Checkup:
    """With its result, wherever that is."""
    checkup = brief_checkup(facts)
    if stored := facts.get("result"):
        checkup["result"] = from_json(read_value(stored))
    elif checkup["status"] == "finished" and (file := facts["state"].get("result")):
        try:
            checkup["result"] = from_json(await store.files.read(uid_in(facts), file))
        except FileNotFoundError:
            raise FilesAway("The files store has lost this job's result.") from None
    elif wait := facts.get("question"):
        checkup["question"] = _question(facts["id"], wait, await read_prompt(store, wait))
    return checkup


async def read_prompt(store: Store, wait: Described) -> Prompt:
    stored = wait["prompt"]
    prompt: Prompt = from_json(await store.files.read(wait["uid"], stored) if is_file_ref(stored) else stored)
    return prompt


def shown_for(job_id: str, wait: Described, prompt: Prompt) -> Any:
    """The sender is not to learn the id of a job that theirs has called, so its files go by theirs."""
    if wait["id"] == job_id:
        return prompt["show"]
    its, theirs = (f"/jobs/{each}/files/".encode() for each in (wait["id"], job_id))
    return from_json(to_json(prompt["show"]).replace(its, theirs))


def _question(job_id: str, wait: Described, prompt: Prompt) -> Question:
    question: Question = {
        "name": prompt["name"],
        "url": answer_path(job_id, wait["key"]),
        "schema": without_keywords(prompt["schema"]),
        "defaults": prompt["defaults"],
        "show": shown_for(job_id, wait, prompt),
    }
    return question | {"errors": read_error(prompt["error"])["errors"]} if "error" in prompt else question


def brief_checkup(facts: Facts) -> Checkup:
    state, config = facts["state"], config_in(facts)
    meta = read_meta(facts.get("meta"), config.get("steps"))
    status = status_in(facts)
    current, total = meta["current_step"], meta["total_steps"]
    queued_at = facts["created_at"][:23] + "Z"
    checkup: Checkup = {
        "id": facts["id"],
        "function": parse_origin(facts["origin"]).function,
        "status": status,
        "current_step": current,
        "total_steps": total,
        "percent": 100 if status == "finished" else min(99, 100 * current // total) if total else None,
        "message": meta["message"],
        "data": from_json(facts["data"]) if "data" in facts else {},
        "waiting": _waiting(facts),
        "position": facts.get("position"),
        "eta_seconds": _eta(facts, meta) if status == "started" else None,
        "attempt": max(state["attempt"], 1),
        "queued_at": queued_at,
        "updated_at": max(meta["updated_at"], iso(state["since"] / 1000) if "since" in state else queued_at),
        "result": None,
        "error": read_error(facts["error"]) if "error" in facts else None,
    }
    if "waits" in state:
        checkup["eta_seconds"] = None
    if facts.get("calls"):
        done, checkup["message"] = _with_calls(facts["id"], meta, facts["calls"])
        checkup["percent"] = None if done is None else min(99, int(100 * done))
    if status == "finished" and "redirect" in config:
        checkup["redirect"] = config["redirect"].replace("{id}", facts["id"])
    if (undo := state.get("undo", "due")) != "due":
        checkup["undo"] = undo
    if "no_cancel" in config and status not in ENDS:
        checkup["cancelable"] = False
    if "ids" in facts:
        checkup["ids"] = facts["ids"]
    return checkup


def _with_calls(job_id: str, meta: dict[str, Any], calls: list[_Called]) -> tuple[float | None, str | None]:
    """How much of a job is done, and its message. Each job that it has called is one of its steps."""
    own = [_with_calls(each["id"], read_meta(each["meta"], None), calls) for each in calls if each["caller"] == job_id]
    known = [done for done, _message in own if done is not None]
    message = next((message for _done, message in own if message), meta["message"])
    if total := meta["total_steps"]:
        return (meta["current_step"] + sum(known)) / max(total, meta["current_step"] + len(own)), message
    return sum(known) / len(own) if known else None, message


def _waiting(facts: Facts) -> str | None:
    status, why = facts["state"]["status"], facts["state"].get("why", "delay")
    if "question" in facts:
        return _("Waiting for your answer.")
    if why == "wait" and all(wait["kind"] == "call" for wait in facts["state"].get("waits", {}).values()):
        return None
    if status == "scheduled":
        return _SCHEDULED[why](datetime.fromtimestamp(ceil(facts["due"]), UTC))
    if status == "queued":
        reason = _obstacle(facts) or _place(facts["position"] - 1)
        return one_after_another(_REQUEUED[why], reason) if why in _REQUEUED else reason
    if status == "deferred" and (facts["idle"] or not facts["served"]):
        return _obstacle(facts) or _("Waiting for a turn at its next item.")
    if facts.get("quiet"):
        return _("Its worker has gone quiet. Waiting for it to come back, or for another worker to carry on.")
    return None


def _obstacle(facts: Facts) -> str | None:
    if facts["paused"]:
        return _("The queue is paused.")
    if image := facts.get("image"):
        return _("A worker is starting.") if image == "ready" else _("Waiting for a worker, which is failing to start.")
    return None if facts["served"] else _("Waiting for a worker: no worker serves this queue right now.")


def _place(ahead: int) -> str:
    if not ahead:
        return _NEXT
    return ngettext("In line behind {count:,} other job.", "In line behind {count:,} other jobs.", ahead)


def _eta(facts: Facts, meta: dict[str, Any]) -> int | None:
    """Assumes that the remaining steps go at the pace of this attempt's."""
    state, current, total = facts["state"], meta["current_step"], meta["total_steps"]
    done = current - state.get("first_step", 0)
    if not total or done <= 0 or facts.get("quiet") or not meta["updated_at"]:
        return None
    elapsed = datetime.fromisoformat(meta["updated_at"]).timestamp() - state["started"] / 1000
    # One quick first step says nothing about the rest.
    left: float = elapsed / done * (total - current)
    return ceil(left) if elapsed >= 1 else None
