"""The chores that every worker and gateway shares: due jobs, lapsed leases and the end of `keep`."""

import asyncio
import logging
from typing import NoReturn

from passoff.store.connection import StoreAway
from passoff.store.records import cause_of, millis
from passoff.store.store import Store

log = logging.getLogger("passoff.store")

_LAPSED = cause_of("The worker running this job stopped answering.")


def pulse(lease: float) -> float:
    """Seconds between heartbeats, and between sweeps."""
    return min(0.5, lease / 8)


async def sweep(store: Store) -> None:
    lease = millis(store.settings.lease)
    while (await store.connection.call("sweep", lease=lease, cause=_LAPSED))["more"]:
        pass


async def keep_house(store: Store) -> NoReturn:
    while True:
        try:
            await sweep(store)
        except StoreAway:
            pass
        except Exception:
            log.exception("Housekeeping failed")
        await asyncio.sleep(pulse(store.settings.lease))
