"""Finding jobs, and reading one in full. For holders of the token."""

import asyncio
import re
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, get_args

from pydantic_core import from_json
from typing_extensions import TypedDict

from passoff.model.checkup import Checkup, Status
from passoff.model.origins import IGNORABLE, parse_origin
from passoff.model.record import Stage, StepFacts, read_form
from passoff.store import overview
from passoff.store.checkups import Facts, brief_checkup, checkup_of, config_in, find_facts, uid_in
from passoff.store.errors import FilesAway, Reason
from passoff.store.operation import operation
from passoff.store.results import read_traceback
from passoff.store.store import Store

_CURSOR = re.compile("(-?[0-9]{1,18})_([A-Za-z0-9_.-]{1,1100})")

Place = tuple[int, str]
"""A time in microseconds, and a member of one of RQ's lists or registries."""


class _Page(TypedDict):
    total: int
    found: list[Place]


class _Detail(TypedDict):
    worker: str | Literal[False]
    steps: list[tuple[str, str]]
    more: bool


@operation
def _page(origins: list[str], statuses: list[Stage], after: Place | None, count: int) -> _Page: ...
@operation
def _detail(id: str, uid: str) -> _Detail: ...
@operation
def _call(id: str) -> str | Literal[False]: ...
@operation
def _log(uid: str, first: int) -> list[str]: ...
@operation
def _traceback(id: str) -> str | Literal[False]: ...


@dataclass(frozen=True)
class Page:
    jobs: list[Checkup]
    """Without their results and data."""
    total: int
    next: str | None
    """The `after` of the following page."""


@dataclass(frozen=True)
class Step:
    name: str
    kind: str
    """`step`, `sleep`, `map` or `submit`."""
    attempt: int
    began: float
    ended: float
    error: str | None
    is_closing: bool
    """It ran after the job's end."""


@dataclass(frozen=True)
class Detail:
    checkup: Checkup
    form: Any
    """As posted, secrets and all. None if it cannot be read."""
    is_private: bool
    queue: str
    priority: int | None
    """None for an ignorable job."""
    worker: str | None
    attempt_began: float | None
    """When the latest attempt began. Each earlier one ends with an `EVENT` in the log, which has its `began`."""
    steps: list[Step]
    has_more_steps: bool
    problem: str | None
    """What its closing has left for the operator."""
    no_retry: Reason | None
    """Why a plain retry would be refused."""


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


async def list_jobs(
    store: Store, function: str | None, status: Status | None, after: str | None = None, count: int = 50
) -> Page:
    """Newest change of status first, and then the scheduled jobs. An `after` that no page gave starts from the top."""
    stages: list[Stage] = (
        [*get_args(Stage)] if not status else ["started", "deferred"] if status == "started" else [status]
    )
    cursor = _CURSOR.fullmatch(after or "")
    # A started job's member is ID:EXECUTION.
    place = (int(cursor[1]), cursor[2].replace(".", ":")) if cursor else None
    page = await store.call(_page(await overview.job_origins(store, function), stages, place, count + 1))
    shown = page["found"][:count]
    found = await asyncio.gather(*(find_facts(store, member.partition(":")[0], brief=True) for _, member in shown))
    following = f"{int(shown[-1][0])}_{shown[-1][1].replace(':', '.')}" if len(page["found"]) > count else None
    return Page([brief_checkup(facts) for facts in found if facts], page["total"], following)


async def detail(store: Store, job_id: str) -> Detail | None:
    if not (facts := await find_facts(store, job_id)):
        return None
    config, origin, state = config_in(facts), parse_origin(facts["origin"]), facts["state"]
    found = await store.call(_detail(job_id, uid_in(facts)))
    try:
        form = await stored_form(store, facts)
    except FilesAway:
        form = None
    try:
        checkup = await checkup_of(store, facts)
    except FilesAway as problem:
        checkup = brief_checkup(facts) | {"error": {"message": str(problem)}}
    return Detail(
        checkup,
        form,
        config.get("private", False),
        origin.queue,
        None if origin.level == IGNORABLE else origin.level,
        found["worker"] or None,
        state["started"] / 1000 if "started" in state else None,
        sorted((_step(name, from_json(head)) for name, head in found["steps"]), key=lambda step: step.began),
        found["more"],
        state.get("problem"),
        "closing" if "closer" in state else state.get("no_retry"),
    )


async def stored_form(store: Store, facts: Facts) -> Any:
    """None if it cannot be read."""
    try:
        if file := config_in(facts).get("form"):
            return from_json(await store.files.read(uid_in(facts), file))
        call = await store.call(_call(facts["id"]))
        return read_form(call or "")
    except (ValueError, LookupError, TypeError, FileNotFoundError):
        return None


def _step(name: str, facts: StepFacts) -> Step:
    ended = facts.get("until", facts["ended"])
    kind = facts.get("kind", "step")
    return Step(name, kind, facts["attempt"], facts["began"], ended, facts.get("error"), "closing" in facts)


async def job_log(store: Store, job_id: str) -> JobLog | None:
    if not (facts := await find_facts(store, job_id, brief=True)):
        return None
    lines: list[LogLine] = []
    while page := await store.call(_log(uid_in(facts), len(lines))):
        lines += map(from_json, page)
    traceback = await store.call(_traceback(job_id))
    return {"log": lines, "traceback": read_traceback(traceback) if traceback else None}
