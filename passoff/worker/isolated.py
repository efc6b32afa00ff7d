"""A job process that runs one attempt, on its main thread. The supervisor holds the job's lease."""

import asyncio
import threading
import traceback
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, NoReturn

import uvloop

from passoff.definition import Definition
from passoff.model.record import ClaimedJob
from passoff.model.settings import Settings
from passoff.runtime.base import BaseAttempt
from passoff.store import Store
from passoff.store.leases import pulse
from passoff.worker.executors import SharedExecutor
from passoff.worker.host import Host
from passoff.worker.ipc import ParentLink, exit_now

_for_main: SimpleQueue[Callable[[], object]] = SimpleQueue()


class _Host(Host):
    def start_thread(self, work: Callable[[], object], attempt: BaseAttempt | None) -> None:
        _for_main.put(work)


class _Executor(SharedExecutor):
    """Its parent keeps the count of the parked, and decides whether a cancel kills it."""

    def __init__(self, parent: ParentLink, host: Host, definition: Definition, job: ClaimedJob) -> None:
        super().__init__(host, definition, job)
        self._parent = parent

    def obey(self, message: dict[str, Any]) -> None:
        match message["do"]:
            case "drain":
                self.drain()
            case "resume":
                self.resume()
            case "revoke":
                self.revoke(for_good=False)

    def set_parked(self, parked: bool) -> None:
        self._parent.tell(parked=parked)

    def reserve_place(self, *, needed: bool) -> bool:
        return True

    def set_protected(self, protected: bool) -> None:
        self._parent.tell(protected=protected)


def run(settings: Settings, parent: ParentLink, definition: Definition, orders: dict[str, Any]) -> NoReturn:
    def serve_redis() -> None:
        try:
            uvloop.run(_attempt(settings, parent, definition, orders))
        except BaseException:
            traceback.print_exc()
        exit_now(1)

    threading.Thread(target=serve_redis, name="passoff-redis", daemon=True).start()
    while True:
        _for_main.get()()


async def _attempt(settings: Settings, parent: ParentLink, definition: Definition, orders: dict[str, Any]) -> None:
    async with Store(settings, retrying=True, listening=False) as store:
        store.connection.clock_offset = orders["clock_offset"]
        executor = _Executor(parent, _Host(store), definition, ClaimedJob(**orders["job"]))
        parent.listen(executor.obey)
        waiting = asyncio.create_task(executor.wait())
        while not (await asyncio.wait([waiting], timeout=pulse(settings.lease)))[0] and not executor.is_lost:
            parent.tell(closing=executor.is_closing)
        parent.tell(let_go=waiting.done() and waiting.result())
        exit_now(0)
