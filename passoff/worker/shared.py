"""A job process that runs many jobs at once."""

import asyncio
import logging
import signal
import time
from pathlib import Path
from typing import Any

from passoff.definition import Definition
from passoff.model.record import ClaimedJob
from passoff.model.settings import Settings
from passoff.model.spec import FunctionSpec
from passoff.process.background import in_background
from passoff.store import Store
from passoff.store.claims import Claim, Claimer
from passoff.store.leases import pulse
from passoff.store.posting import origin_of
from passoff.worker.admission import Admission
from passoff.worker.dispatcher import Dispatcher
from passoff.worker.executors import Executor, SharedExecutor
from passoff.worker.folders import function_folders
from passoff.worker.host import Host
from passoff.worker.ipc import ParentLink, exit_now
from passoff.worker.leaks import Leaks
from passoff.worker.parking import most_parked
from passoff.worker.rotation import Rotation

log = logging.getLogger("passoff.worker")

_BLOCKED_LOOP = 1.5


class SharedDispatcher(Dispatcher):
    def __init__(
        self, store: Store, parent: ParentLink, definitions: dict[str, Definition], orders: dict[str, Any]
    ) -> None:
        specs = [definition.spec for definition in definitions.values()]
        shared, queues, ignore = [spec for spec in specs if not spec.isolate], orders["queues"], orders["ignore"]
        published = specs if orders["role"] != "managed" else []
        claimer = Claimer(store, orders["lease"], orders["worker"], shared, queues, ignore, published)
        super().__init__(store, claimer, Rotation(shared, queues, ignore), orders["concurrency"])
        self._parent, self._definitions, self._host = parent, definitions, Host(store)
        self._host.parking, self._host.on_abandoned = self.parking, self._notice_abandoned
        self._host.is_full = lambda: self.running + self._beside >= self._concurrency
        self._admission = Admission(lambda: store.connection.answered)
        self._leaks = Leaks(store.settings.growth)
        self._is_resting = self._wants_out = self._needs_help = False
        self._abandoned = 0
        self._loop_asked: float | None = None

    def obey(self, message: dict[str, Any]) -> None:
        self._is_resting = message["resting"]
        self._rotation.exclude(message["excluded"])
        self._wake()

    def report(self) -> None:
        """Once a pulse."""
        if self._loop_asked is None and self._host.has_loop:
            self._loop_asked = time.monotonic()
            self._host.handler_loop.call_soon_threadsafe(setattr, self, "_loop_asked", None)
        for run in self._revoked:
            assert isinstance(run, SharedExecutor)
            run.end_subprocesses()
        self._parent.tell(
            running=self.running, kept=len(self.runs), blocked=self._is_blocked(), shares=self._store.files.is_shared
        )

    def _executor_for(self, job: ClaimedJob) -> Executor:
        run = SharedExecutor(self._host, self._definitions[function := job.function], job)
        self._leaks.started(function, run)
        return run

    def _accept(self, claim: Claim | None) -> None:
        super()._accept(claim)
        if claim:
            self._admission.started(len(claim.jobs))
            if claim.for_supervisor:
                self._parent.tell(alone=claim.for_supervisor)

    def _ended(self, run: Executor) -> None:
        self._admission.ended()
        self._leaks.ended(run.job.function, run)

    def _look(self) -> None:
        self._admission.look(has_work=self._rotation.has_work)
        if (self._admission.needs_help and self._has_slots()) != self._needs_help:
            self._needs_help = not self._needs_help
            self._parent.tell(needs_help=self._needs_help)
        if not self._wants_out and (leak := self._leaks.find(len(self.runs))):
            self._request_replacement(f"The process {leak}.")

    def _has_slots(self) -> bool:
        # If it cannot be replaced yet, it must not gather abandoned stacks without end.
        is_clogged = self._abandoned > most_parked(self._concurrency)
        return super()._has_slots() and not (self._is_resting or is_clogged or self._is_blocked())

    def _room(self, ending: int = 0) -> int:
        if not ((ending and not self._is_resting) or self._has_slots()):
            return 0
        return max(0, min(super()._room(ending), self._admission.room(self.running) + ending))

    async def _wait_for_change(self) -> None:
        """To look at the core again needs no word with Redis."""
        until = time.monotonic() + 1
        while self._rotation.has_work and self._has_slots():
            if await self._idle(self._admission.next_look) or time.monotonic() > until:
                return
            self._look()
            if self._room():
                return
        await super()._wait_for_change()

    def _is_blocked(self) -> bool:
        """Whether an `async def` handler is keeping the others from running."""
        return (asked := self._loop_asked) is not None and time.monotonic() > asked + _BLOCKED_LOOP

    def _deal_with_stuck(self, run: Executor) -> None:
        self._request_replacement("The attempt is over, but its code runs on.", run.job.job_id)

    def _notice_abandoned(self) -> None:
        self._abandoned += 1
        self._request_replacement("A job goes on elsewhere, and its cleanup blocks here must not run.")

    def _request_replacement(self, why: str, job_id: str | None = None) -> None:
        if not (self._wants_out or self._draining):
            self._wants_out = True
            log.warning("%s Replacing the process.", why, extra={"job_id": job_id})
            self._parent.tell(wants_out=True)

    def _live(self) -> list[Executor]:
        live = super()._live()
        if any(isinstance(run, SharedExecutor) and run.blocks_the_loop() for run in self._stuck()):
            # The other `async def` handlers will never reach a step boundary.
            return [run for run in live if not (isinstance(run, SharedExecutor) and run.is_async)]
        return live


async def serve(
    settings: Settings, parent: ParentLink, definitions: dict[str, Definition], imported: list[str], orders: Any
) -> None:
    specs, root = [definition.spec for definition in definitions.values()], Path(orders["root"])
    async with (
        Store(settings, retrying=True, listening=False) as store,
        in_background({"files store": store.files.watch}),
    ):
        dispatcher = SharedDispatcher(store, parent, definitions, orders)
        parent.listen(dispatcher.obey)
        # A process that could run nothing must not publish what it would run.
        await store.files.wait_until_shared()
        # The scaler publishes for its containers, since it knows which version is the current one.
        if orders["role"] != "managed" and orders["is_first"]:
            await store.catalog.publish(specs, folders=imported)
        if orders["role"] == "sole" and orders["is_first"]:
            await store.catalog.see_folders([folder.name for folder in function_folders(root)])

        def drain() -> None:
            parent.tell(leaving=True)
            dispatcher.drain()

        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, drain)
        async with in_background({"survey": dispatcher.survey}):
            parent.tell(claiming=True)
            running = asyncio.create_task(dispatcher.run())
            registered = asyncio.create_task(dispatcher.is_registered.wait())
            await asyncio.wait([running, registered], return_when="FIRST_COMPLETED")
            parent.tell(ready=_watched(specs, orders["queues"], orders["ignore"]))
            if orders["is_first"]:
                log.info("Serving %s", ", ".join(definitions) or f"no function: none was loaded from {root}")
            # With Redis away the dispatcher waits for its claim, but a drained process need not.
            while not running.done() and not dispatcher.is_drained():
                dispatcher.report()
                await asyncio.wait([running], timeout=pulse(settings.lease))
            if error := running.done() and running.exception():
                log.critical("The worker's process failed", exc_info=error)
            else:
                parent.tell(drained=True)
            exit_now(1 if error else 0)


def _watched(specs: list[FunctionSpec], queues: list[str], ignore: list[str]) -> list[str]:
    """The RQ queues that `rq info` shows for this worker: where its functions' jobs go by default."""
    origins = [origin_of(spec)._replace(queue=queue) for spec in specs for queue in queues or [spec.queue]]
    return sorted(origin.name for origin in origins if origin.queue not in ignore)
