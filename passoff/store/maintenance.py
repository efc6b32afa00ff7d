"""The upkeep that every worker and gateway shares. Each service does a bounded amount in one call to Redis."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn, TypedDict

from passoff.model.secrets import FILE_KIND
from passoff.model.times import millis
from passoff.process.background import Work
from passoff.store import callbacks, catalog, closing, cron, files, leases, stock
from passoff.store.errors import StoreAway
from passoff.store.migrations import migrate_when_needed
from passoff.store.operation import Op, operation
from passoff.store.results import crash_of, failure_entry
from passoff.store.store import Store

Service = Callable[[Store], Awaitable[None]]

_LAPSED = crash_of("worker", "The worker running this job stopped answering.")
_REMOVED = failure_entry("The function was removed.")
_ORIGINS_AT_ONCE = 50


class _Tended(TypedDict):
    done: int
    strays: list[str]


@operation
def _take_turn(service: str, interval: int) -> bool: ...
@operation
def _delete_expired() -> bool: ...
@operation
def _skip_stale() -> bool: ...
@operation
def _clear_deleted() -> bool: ...
@operation
def _list_origins() -> list[str]: ...
@operation
def _tend_origins(queue_keys: list[str]) -> _Tended: ...


async def reclaim_lapsed_leases(store: Store) -> None:
    await _until_done(store, leases.reclaim_lapsed(millis(store.settings.lease), _LAPSED))


async def delete_expired_jobs(store: Store) -> None:
    await _until_done(store, _delete_expired())
    await store.call(callbacks.forget_old())


async def erase_secrets(store: Store) -> None:
    async def erase(entry: str) -> None:
        await store.files.run(store.files.backend.delete_kind, entry.partition(" ")[0], FILE_KIND)
        await store.call(files.secrets_erased(entry))

    while entries := await store.call(files.secrets_due()):
        # One that fails holds up no other.
        for error in filter(None, await asyncio.gather(*map(erase, entries), return_exceptions=True)):
            raise error


async def skip_stale_jobs(store: Store) -> None:
    await _until_done(store, _skip_stale())


async def clear_up_after_deleted_jobs(store: Store) -> None:
    await _until_done(store, _clear_deleted())
    await store.call(closing.check_closers())


async def tend_queues(store: Store) -> None:
    """Queues due jobs, trims the registries, and takes in what RQ's own tools have done."""
    queue_keys = await store.call(_list_origins())
    while queue_keys:
        tended = await store.call(_tend_origins(queue_keys[:_ORIGINS_AT_ONCE]))
        # With strays adopted, there may be more behind them.
        if not await stock.adopt(store, tended["strays"]):
            del queue_keys[: tended["done"]]


async def retire_removed_functions(store: Store) -> None:
    await stock.adopt(store, await store.call(catalog.retire_removed(millis(store.settings.lease), _REMOVED)))


SHARED: list[Service] = [
    delete_expired_jobs,
    erase_secrets,
    skip_stale_jobs,
    clear_up_after_deleted_jobs,
    tend_queues,
    retire_removed_functions,
]
"""Once a pulse is enough for the whole installation, so the processes take turns at these."""


def services(store: Store) -> dict[str, Work]:
    """For `in_background`."""
    own: list[Service] = [reclaim_lapsed_leases, *([cron.fire_due_ticks] if store.settings.cron else [])]
    works: dict[str, Work] = {each.__name__: partial(_repeat, store, each) for each in (*own, *SHARED)}
    return works | {"migration": partial(migrate_when_needed, store)}


async def _repeat(store: Store, service: Service) -> NoReturn:
    interval = leases.pulse(store.settings.lease)
    turn = _take_turn(service.__name__, millis(0.8 * interval))
    while True:
        with suppress(StoreAway):
            if service not in SHARED or await store.call(turn):
                await service(store)
        # On a common beat, so that the services share batches.
        await asyncio.sleep(interval - asyncio.get_running_loop().time() % interval + 0.002)


async def _until_done(store: Store, op: Op[bool]) -> None:
    while await store.call(op):
        pass
