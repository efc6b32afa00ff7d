"""Keeps the history in step with Redis, and has copied jobs leave Redis when it needs the room. Gateways run this."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

from passoff.model.checkup import ENDS
from passoff.model.search import Entry, Summary, Turn
from passoff.model.storage import MIB
from passoff.process.background import Work, in_background
from passoff.store import history, snapshots
from passoff.store.checkups import Facts, changed_at, config_in, facts_of
from passoff.store.errors import FilesAway, HistoryAway, StoreAway
from passoff.store.snapshots import PARTS, Snapshot
from passoff.store.store import Store
from passoff.store.summaries import has_text_in_files, summarize

_JOBS_AT_ONCE, _BYTES_AT_ONCE = 1000, 4 * MIB
# A write costs much the same for one job as for hundreds.
_COPY_EVERY, _CHECK_EVERY = 0.5, 1.0
_WAIT_FOR_FILES = 600_000
"""After that, a job whose large form or result cannot be read is copied without that text."""


def services(store: Store) -> dict[str, Work]:
    """For `in_background`."""
    works: dict[str, Work] = {"history check": partial(_repeat, store.history.check, _CHECK_EVERY)}
    if store.history.is_set:
        works["history"] = partial(_repeat, partial(keep_up, store), _COPY_EVERY)
    return works


async def _repeat(work: Work, interval: float) -> NoReturn:
    while True:
        with suppress(StoreAway):
            await work()
        await asyncio.sleep(interval)


async def keep_up(store: Store) -> None:
    link = store.history
    while history_id := link.id:
        await _expire(store)
        await store.call(history.audit())
        is_behind = await _copy_some(store)
        while await store.call(history.evict(history_id)):
            pass
        if not is_behind:
            return


async def catch_up(store: Store) -> None:
    """Copies what has just ended, so that a reader of the history sees it. Gives up soon if there is much."""
    deadline = time.monotonic() + 0.25
    while await _copy_some(store) is None and time.monotonic() < deadline:
        await asyncio.sleep(0.02)


async def catch_up_fully(store: Store) -> None:
    """Copies every job that had ended when it was called."""
    await store.history.check()
    await _copy_some(store)
    # Each round copies at least one, the oldest first.
    for _ in range((await store.call(history.state()))["behind"] + _JOBS_AT_ONCE):
        while (is_behind := await _copy_some(store)) is None:
            await asyncio.sleep(0.02)
        if not is_behind:
            return


async def catch_up_with(store: Store, job_ids: Sequence[str]) -> None:
    """Returns once the history has these jobs as Redis has them, or has them no longer."""
    while await store.call(history.are_pending([*job_ids])):
        if await _copy_some(store) is None:
            await asyncio.sleep(0.02)


async def _expire(store: Store) -> None:
    now = store.history.now()
    if expired := await store.history.read(lambda database: database.expired(now, _JOBS_AT_ONCE)):
        await store.call(history.expire(expired, now))


async def _backfill(store: Store) -> None:
    began = store.history.backfill
    for origin in await store.call(history.origins()):
        for status in ("finished", "failed", "canceled"):
            cursor = None
            while cursor != "0":
                cursor = await store.call(history.backfill(origin, status, cursor or "0"))
    await store.call(history.backfilled(began))
    store.history.backfill = 0


async def _copy_some(store: Store) -> bool | None:
    """Returns whether there are more to copy, or None if it is another gateway's turn."""
    link = store.history
    history_id = await link.require()
    async with link.writing:
        if link.backfill:
            await _backfill(store)
        if not (taken := await store.call(history.take(history_id, link.holder, link.fence, _JOBS_AT_ONCE))):
            return None
        if not taken["ids"]:
            return False
        turn = Turn(history_id, taken["fence"], taken["confirmed"])
        try:
            async with in_background({"history turn": partial(_hold, store, turn)}):
                entries, dropped, put_off = await _read(store, taken["ids"])
                await _write(store, turn, entries, dropped)
        except Exception:
            await store.call(history.give_up(turn.fence))
            raise
        await store.call(history.confirm(turn.fence, [entry.summary.id for entry in entries], dropped, put_off))
        link.report(None)
        done = len(entries) + len(dropped)
        return done > 0 and (len(taken["ids"]) == _JOBS_AT_ONCE or done + len(put_off) < len(taken["ids"]))


async def _hold(store: Store, turn: Turn) -> NoReturn:
    await asyncio.sleep(1)
    await _repeat(lambda: store.call(history.hold(turn.fence)), 1)


async def _read(store: Store, job_ids: list[str]) -> tuple[list[Entry], list[str], list[str]]:
    """The jobs that have ended; the ids of those that have not, or are gone; and of those that wait for a file."""
    entries, dropped, put_off, size = list[Entry](), list[str](), list[str](), 0
    names, has_files = iter(job_ids), True
    async for job in snapshots.read(store, job_ids, PARTS):
        job_id, facts = next(names), job and facts_of(job)
        if not (job and facts and facts["state"]["status"] in ENDS):
            dropped.append(job_id)
            continue
        summary = None
        if has_files or not has_text_in_files(facts):
            try:
                summary = await summarize(store, job, facts)
            except FilesAway:
                has_files = False
        if not summary and changed_at(facts) > store.history.now() - _WAIT_FOR_FILES:
            put_off.append(job_id)
            continue
        entries.append(await _entry(job, facts, summary or await summarize(store, job, facts, with_files=False)))
        if (size := size + job.size + len(entries[-1].summary.text)) > _BYTES_AT_ONCE:
            break
    return entries, dropped, put_off


async def _entry(job: Snapshot, facts: Facts, summary: Summary) -> Entry:
    config = config_in(facts)
    keep = config["keep"] if summary.status == "finished" else config.get("keep_failed", config["keep"])
    if config.get("unread"):
        job.fields = {name: value for name, value in job.fields.items() if name not in ("data", "description")}
    head, body = job.pack() if job.size < MIB else await asyncio.to_thread(job.pack)
    files = job.uid if job.has_files else None
    return Entry(summary, summary.changed + keep, files, head, body, job.repeats, job.uid != job.id)


async def _write(store: Store, turn: Turn, entries: list[Entry], dropped: list[str]) -> None:
    from passoff.history.writing import write

    link = store.history
    # Another job may have had the same id, if its sender chose that.
    unsure = [*dropped, *(entry.summary.id for entry in entries if entry.is_stock)]
    copies = await link.run(lambda database: database.files_of(unsure)) if unsure else {}
    if owners := [(job_id, uid) for job_id, uid in copies.items() if uid]:
        await store.call(history.release_files(owners))
    if not await link.run(write, turn, entries, dropped):
        await link.check()
        raise HistoryAway("The history has changed meanwhile. Try again.")
