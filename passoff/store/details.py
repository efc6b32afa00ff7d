"""One job in full, for holders of the token."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NotRequired

from pydantic_core import from_json
from typing_extensions import TypedDict

from passoff.model.checkup import ENDS, Checkup, read_error
from passoff.model.origins import IGNORABLE, parse_origin
from passoff.model.record import StepFacts
from passoff.model.storage import MIB
from passoff.model.waits import OpenWait
from passoff.store import signals
from passoff.store.checkups import Facts, brief_checkup, checkup_of, config_in, find_facts, find_snapshot, read_prompt
from passoff.store.errors import FilesAway, NoRetry
from passoff.store.forms import UNREADABLE, read_stored_form
from passoff.store.results import read_traceback
from passoff.store.snapshots import Snapshot
from passoff.store.store import Store
from passoff.store.summaries import exception_of

_MOST_STEPS, _MOST_BYTES = 1000, 2 * MIB


@dataclass(frozen=True)
class Step:
    name: str
    kind: str
    """`step`, or one of `StepFacts.kind`."""
    attempt: int
    began: float
    ended: float
    error: str | None
    value: str
    """Its result as it is stored: JSON, a reference to a file, or nothing."""
    is_closing: bool
    """It ran after the job's end."""


@dataclass(frozen=True)
class Wait:
    key: str
    kind: str
    name: str
    due: float
    child: str | None
    refusal: str
    """Why the model refused what came last."""


class LogLine(TypedDict):
    at: float
    attempt: int
    level: str
    """A logging level, or `EVENT` for what Passoff did to the job."""
    text: str
    began: NotRequired[float]
    """On an event that ended an attempt: when the attempt began."""


class JobLog(TypedDict):
    log: list[LogLine]
    traceback: str | None


@dataclass(frozen=True)
class Detail:
    facts: Facts
    checkup: Checkup
    form: Any
    """As it is stored. None if it cannot be read."""
    owner: str | None
    exception: str | None
    is_private: bool
    queue: str
    priority: int | None
    """None for an ignorable job."""
    worker: str | None
    attempt_began: float | None
    """When the latest attempt began. Each earlier one ends with an `EVENT` in the log, which has its `began`."""
    steps: list[Step]
    has_more_steps: bool
    past: JobLog
    problem: str | None
    """What its closing has left for the operator."""
    no_retry: NoRetry | None
    """Why a plain retry would be refused."""
    waits: list[Wait]


async def detail(store: Store, job_id: str) -> Detail | None:
    facts = await find_facts(store, job_id)
    if not (facts and (job := await find_snapshot(store, job_id, "steps", "log", most_bytes=_MOST_BYTES))):
        return None
    origin, state, form = parse_origin(facts["origin"]), facts["state"], None
    with suppress(FilesAway):
        form = await stored_form(store, facts, job)
    try:
        checkup = await checkup_of(store, facts)
    except FilesAway as problem:
        checkup = brief_checkup(facts) | {"error": {"message": str(problem)}}
    steps = await asyncio.to_thread(_steps, job)
    return Detail(
        facts,
        checkup,
        form,
        facts.get("owner"),
        exception_of(job),
        config_in(facts).get("private", False),
        origin.queue,
        None if origin.level == IGNORABLE else origin.level,
        job.fields.get("worker_name") or None,
        state["started"] / 1000 if "started" in state else None,
        steps[:_MOST_STEPS],
        len(steps) > _MOST_STEPS or not job.is_whole,
        _log(job),
        state.get("problem"),
        "closing" if "closer" in state else "secrets" if lacks_secrets(store, facts) else state.get("no_retry"),
        [await _wait(store, job_id, key, wait) for key, wait in sorted(state.get("waits", {}).items())],
    )


async def _wait(store: Store, job_id: str, key: str, wait: OpenWait) -> Wait:
    found = None if "child" in wait else await signals.find(store, job_id, key)
    prompt = await read_prompt(store, found) if found and "prompt" in found else None
    errors = read_error(prompt["error"])["errors"] if prompt and "error" in prompt else []
    refusal = " ".join(error["detail"] for error in errors)
    return Wait(key, wait["kind"], prompt["name"] if prompt else "", wait["due"] / 1000, wait.get("child"), refusal)


def lacks_secrets(store: Store, facts: Facts) -> bool:
    """Whether its form had secrets that are now erased, or about to be. `record.secrets_over` is the same rule."""
    state = facts["state"]
    keep = config_in(facts).get("secrets_keep", state.get("secrets_keep"))
    if keep is None or state["status"] not in ENDS or "closer" in state:
        return False
    may_run_again = state["status"] in ("failed", "canceled") or "problem" in state
    return not may_run_again or state["since"] + keep <= store.connection.now() * 1000


async def stored_form(store: Store, facts: Facts, job: Snapshot) -> Any:
    """None if it cannot be read."""
    config, call = config_in(facts), job.fields.get("data", "")
    try:
        if "form" not in config:
            return read_stored_form(store.files.backend, job.uid, config, call)
        return await store.files.run(read_stored_form, store.files.backend, job.uid, config, call)
    except UNREADABLE:
        return None


async def job_log(store: Store, job_id: str) -> JobLog | None:
    job = await find_facts(store, job_id, brief=True) and await find_snapshot(store, job_id, "log")
    return _log(job) if job else None


def _log(job: Snapshot) -> JobLog:
    traceback = job.latest_result.get("exc_string")
    lines: list[LogLine] = [*map(from_json, job.parts.get("log", []))]
    return {"log": lines, "traceback": read_traceback(traceback) if traceback else None}


def _steps(job: Snapshot) -> list[Step]:
    records = ((field[5:], record) for field, record in job.steps.items() if field.startswith("step:"))
    return sorted((_step(name, record) for name, record in records), key=lambda step: step.began)


def _step(name: str, record: str) -> Step:
    head, _, value = record.partition("\n")
    facts: StepFacts = from_json(head)
    ended, kind = facts.get("until", facts["ended"]), facts.get("kind", "step")
    # An answer is a form, and is not shown unmasked.
    value = "" if kind in ("signal", "question") else value
    return Step(name, kind, facts["attempt"], facts["began"], ended, facts.get("error"), value, "closing" in facts)
