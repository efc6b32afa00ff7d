"""The chores that every worker and gateway shares: due jobs, cron, lapsed leases and the end of `keep`."""

import asyncio
import logging
from typing import NoReturn

from passoff.model.cron import next_tick
from passoff.model.spec import FunctionSpec
from passoff.store.connection import StoreAway
from passoff.store.post import Post
from passoff.store.records import cause_of, failure_record, millis
from passoff.store.store import Store

log = logging.getLogger("passoff.store")

_LAPSED = cause_of("The worker running this job stopped answering.")
_REMOVED = failure_record("The function was removed.")


def pulse(lease: float) -> float:
    """Seconds between heartbeats, and between sweeps."""
    return min(0.5, lease / 8)


async def sweep(store: Store) -> None:
    lease = millis(store.settings.lease)
    more = True
    while more:
        found = await store.connection.call("sweep", lease=lease, cause=_LAPSED, removal=_REMOVED)
        for tick in found["ticks"] if store.settings.cron else ():
            await _tick(store, FunctionSpec.model_validate_json(tick["spec"]), tick["at"])
        more = found["more"]


async def _tick(store: Store, spec: FunctionSpec, at: int) -> None:
    """The next tick is counted from now, so the ticks that were missed make one job between them."""
    assert spec.cron
    now = store.connection.now()
    following = millis(next_tick(spec.cron, spec.timezone, now))
    op = Post(spec.model_copy(update={"dedupe": None}), {}).as_op(now)
    await store.connection.call("tick", at=at, next=following, job=op["job"], record=op["record"])


async def keep_house(store: Store) -> NoReturn:
    while True:
        try:
            await sweep(store)
        except StoreAway:
            pass
        except Exception:
            log.exception("Housekeeping failed")
        await asyncio.sleep(pulse(store.settings.lease))
