"""Listing and searching jobs. The ended ones come from the history if there is one, and all others from Redis."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import NamedTuple

from typing_extensions import TypedDict

from passoff.model.checkup import ENDS, JobRow
from passoff.model.record import Stage
from passoff.model.search import SPARE_BITS, JobFilter, Summary
from passoff.store import copier, history, overview, snapshots
from passoff.store.checkups import Facts, brief_checkup, facts_of, find_facts, find_snapshot
from passoff.store.errors import HistoryAway
from passoff.store.operation import operation
from passoff.store.snapshots import Snapshot
from passoff.store.store import Store
from passoff.store.summaries import exception_of, failure_of, summarize

MOST_COUNTED = 1000
"""Of the history's matches, for a search that no count is kept for."""

# In the order in which a job passes through them, so that one which moves during a search is still met.
_UNFINISHED: list[Stage] = ["scheduled", "queued", "started", "deferred"]
_ENDED: list[Stage] = ["finished", "failed", "canceled", "skipped"]
_CURSOR = re.compile("(-?[0-9]{1,16})_(?:~([0-9]{7})|([A-Za-z0-9_.-]{1,1100}))")
_PLAIN_WORD = re.compile(r"[!#-\[\]-~]+")
_SPARE = 2**SPARE_BITS
_FAILURES_READ = 1000

Place = tuple[int, str]
"""A time in microseconds, and a member of one of RQ's lists or registries. A scheduled job's time may be negative."""


class _Page(TypedDict):
    total: int
    found: list[Place]


class _Slice(TypedDict):
    ids: list[str]
    cursor: str


@operation
def _page(origins: list[str], statuses: list[Stage], after: Place | None, count: int) -> _Page: ...
@operation
def _candidates(origin_name: str, status: Stage, cursor: str, words: list[str], owner: str | None) -> _Slice: ...


class JobPage(TypedDict):
    jobs: list[JobRow]
    total: int
    total_is_exact: bool
    next: str | None
    """The `after` of the following page."""


class _Found(NamedTuple):
    time: int
    member: str
    """For a job in the history, `~` and the rest of its position."""
    id: str
    head: bytes | None = None

    @property
    def order(self) -> tuple[int, bool]:
        """Of two with the same time, the one in Redis comes first."""
        return self.time, not self.member.startswith("~")


@dataclass(frozen=True)
class FailureGroup:
    function: str
    failure: str
    jobs: int
    latest: JobRow


async def list_jobs(
    store: Store, wanted: JobFilter, after: str | None = None, count: int = 50, *, redis_only: bool = False
) -> JobPage:
    """Latest change of status first. An `after` that no page gave starts from the top."""
    has_history = not redis_only and await _has_history(store)
    cursor = _CURSOR.fullmatch(after or "")
    # A started job's member is ID:EXECUTION.
    place = (int(cursor[1]), (cursor[3] or "").replace(".", ":")) if cursor else None
    found, total = await _in_redis(store, wanted, _stages(wanted, has_history), place, count + 1)
    is_exact = True
    if has_history and wanted.status in (None, *ENDS):
        # Only now, so that a job which has ended meanwhile is in one or the other.
        await copier.catch_up(store)
        before = min(max(int(cursor[1]) // 1000, -1), 2**41) * _SPARE + int(cursor[2] or _SPARE) if cursor else None
        copies, copied, is_exact = await _in_history(store, wanted, before, count + 1)
        # The sort is stable, so each source keeps its own order.
        found, total = sorted(found + copies, key=lambda each: each.order, reverse=True), total + copied
    shown = found[:count]
    # A job that has just been retried may still have its copy.
    in_redis = {each.id for each in shown if not each.head}
    rows = await asyncio.gather(*(_row_of(store, each) for each in shown if not (each.head and each.id in in_redis)))
    following = f"{int(shown[-1].time)}_{shown[-1].member.replace(':', '.')}" if len(found) > count else None
    return {"jobs": [*filter(None, rows)], "total": total, "total_is_exact": is_exact, "next": following}


async def all_ids(store: Store, wanted: JobFilter) -> AsyncIterator[list[str]]:
    """Those that match now, some at a time. The caller may change them meanwhile."""
    has_history = await _has_history(store)
    ids = [job.id for job in await _scan(store, wanted, _stages(wanted, has_history))]
    for start in range(0, len(ids), 200):
        yield ids[start : start + 200]
    if has_history and wanted.status in (None, *ENDS):
        from passoff.history import search

        await copier.catch_up_fully(store)
        before, seen = None, set(ids)
        while hits := await store.history.run(search.find, wanted, before, 500, 0):
            yield [hit.id for hit in hits if hit.id not in seen]
            before = hits[-1].position


async def failure_groups(store: Store, function: str | None, most: int) -> list[FailureGroup]:
    """The largest first. Without the history, only the latest 1,000 failures count."""
    try:
        if await _has_history(store):
            from passoff.history import search

            await copier.catch_up(store)
            groups = await store.history.run(search.failure_groups, function, most)
            return [
                FailureGroup(*each[:3], _row(store, Snapshot.unpack(each.latest))) for each in groups if each.latest
            ]
    except HistoryAway:
        pass
    page = await store.call(_page(await overview.job_origins(store, function), ["failed"], None, _FAILURES_READ))
    counts, latest = Counter[tuple[str, str]](), dict[tuple[str, str], JobRow]()
    async for job in snapshots.read(store, [member for _, member in page["found"]]):
        if job and (exception := exception_of(job)):
            counts[key := (job.function, failure_of(exception))] += 1
            latest[key] = latest.get(key) or _row(store, job)
    return [FailureGroup(*key, count, latest[key]) for key, count in counts.most_common(most)]


async def _has_history(store: Store) -> bool:
    """False if Redis has every job, and the history cannot help."""
    try:
        if store.history.is_set:
            return bool(await store.history.require())
        await store.history.require_agreement()
    except HistoryAway:
        if (await store.call(history.state()))["has_left"]:
            raise
    return False


def _stages(wanted: JobFilter, has_history: bool) -> list[Stage]:
    status = wanted.status or (wanted.failure and "failed")
    stages = _UNFINISHED + ([] if has_history else _ENDED)
    return [stage for stage in stages if status in (None, "started" if stage == "deferred" else stage)]


async def _in_redis(
    store: Store, wanted: JobFilter, stages: list[Stage], after: Place | None, count: int
) -> tuple[list[_Found], int]:
    if wanted.is_by_place:
        page = await store.call(_page(await overview.job_origins(store, wanted.function), stages, after, count))
        return [_Found(time, member, member.partition(":")[0]) for time, member in page["found"]], page["total"]
    places = sorted(((1000 * job.changed, job.id) for job in await _scan(store, wanted, stages)), reverse=True)
    later = [place for place in places if not after or place < after]
    return [_Found(time, job_id, job_id) for time, job_id in later[:count]], len(places)


async def _scan(store: Store, wanted: JobFilter, stages: list[Stage]) -> list[Summary]:
    """Redis has no index, so this reads each job that could match."""
    found: dict[str, Summary] = {}
    words = [word for word in wanted.words if _PLAIN_WORD.fullmatch(word)]
    origins = await overview.job_origins(store, wanted.function) if stages else []
    # Skipped jobs share the registry of the canceled.
    for stage in (stage for stage in stages if stage != "skipped" or "canceled" not in stages):
        slices = await store.connection.call_all(_candidates(name, stage, "0", words, wanted.owner) for name in origins)
        for name, part in zip(origins, slices, strict=True):
            while True:
                async for job in snapshots.read(store, part["ids"]):
                    if job and wanted.matches(summary := await summarize(store, job, with_text=bool(wanted.q))):
                        found[job.id], summary.text = summary, ""
                if part["cursor"] == "0":
                    break
                part = await store.call(_candidates(name, stage, part["cursor"], words, wanted.owner))
    return [*found.values()]


async def _in_history(
    store: Store, wanted: JobFilter, before: int | None, count: int
) -> tuple[list[_Found], int, bool]:
    """Also returns how many match in all, and whether that is exact."""
    from passoff.history import search

    run, is_counted = store.history.run, not (wanted.owner or wanted.q or wanted.since or wanted.until)
    hits = await run(search.find, wanted, before, count if is_counted or before else MOST_COUNTED, count)
    if not is_counted:
        total = len(await run(search.find, wanted, None, MOST_COUNTED, 0) if before else hits)
    elif wanted.failure:
        is_possible = wanted.status in (None, "failed")
        total = await run(search.count_failures, wanted.function, wanted.failure) if is_possible else 0
    else:
        counts = (await run(search.count_by_status)).items()
        total = sum(
            n for (name, status), n in counts if wanted.function in (None, name) and wanted.status in (None, status)
        )
    found = [_Found(hit.position // _SPARE * 1000, f"~{hit.position % _SPARE:07}", hit.id, hit.head) for hit in hits]
    return found[:count], total, is_counted or total < MOST_COUNTED


async def _row_of(store: Store, found: _Found) -> JobRow | None:
    if found.head:
        return _row(store, Snapshot.unpack(found.head))
    if not (facts := await find_facts(store, found.id, brief=True)):
        return None
    job = await find_snapshot(store, found.id) if facts["state"]["status"] == "failed" else None
    return _row_from(store, facts, exception_of(job) if job else None)


def _row(store: Store, job: Snapshot) -> JobRow:
    facts = facts_of(job)
    facts.pop("data", None)
    return _row_from(store, facts, exception_of(job))


def _row_from(store: Store, facts: Facts, exception: str | None) -> JobRow:
    state = facts["state"]
    began = state.get("began") or state.get("started")
    ended = state["since"] if state["status"] in ENDS else store.history.now()
    duration = max(ended - began, 0) / 1000 if began else None
    return {**brief_checkup(facts), "owner": facts.get("owner"), "duration_seconds": duration, "exception": exception}
