"""The worker's supervisor. It runs no handler code, so nothing that a handler does can stop it renewing leases."""

import asyncio
import gc
import logging
import signal
import sys
import time
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Literal

import psutil
import uvloop
from pydantic_core import to_json

from passoff.integrations.rq import WorkerRecord
from passoff.model.settings import Settings
from passoff.model.times import millis
from passoff.process import logs, resources
from passoff.process.background import in_background
from passoff.store import Store, StoreAway, leases, maintenance
from passoff.store.leases import Lingering
from passoff.store.overview import report_imports
from passoff.store.results import crash_of, failure_entry
from passoff.worker import job_process
from passoff.worker.ipc import ForkedProcess, describe_exit
from passoff.worker.pool import Member, Pool
from passoff.worker.rq_pool import RqPool
from passoff.worker.solo import SoloDispatcher
from passoff.worker.template import Template

log = logging.getLogger("passoff.worker")

_TIMED_OUT = failure_entry("The attempt ran past its timeout.")
# In leases: how long a silent process may keep an attempt that is over, with no other job and with some.
_PATIENCE, _PATIENCE_FOR_OTHERS = 3, 10

Role = Literal["any", "shared", "sole", "managed"]
"""`shared` leaves the folders that have their own image to the scaler. `sole` sees the whole app, so a folder that it
no longer finds has been removed. `managed` is in one of the scaler's containers."""


class Supervisor:
    def __init__(
        self, store: Store, orders: dict[str, Any], ready_file: Path | None, first: ForkedProcess | None
    ) -> None:
        self._store, self._settings = store, store.settings
        self._record = WorkerRecord(store, orders["rq"])
        self._orders = orders | {"worker": self._record.name}
        self._ready_file, self._first = ready_file, first
        self._pool = Pool(orders["processes"])
        self._rq = RqPool(self._orders, self._give_up)
        self._template: Template | None = None
        """The current one, once it has loaded."""
        self._loading: Template | None = None
        self._templates: set[Template] = set()
        self._solos: dict[Template, SoloDispatcher] = {}
        self._leases = (f"{self._record.name[:16]}-{n}" for n in count(1))
        self._watchers: set[asyncio.Task[None]] = set()
        self._fatal_folders: set[str] = set()
        self._false_starts = self._reloads = 0
        self.exit_code = 0
        self._stopping, self._changed = asyncio.Event(), asyncio.Event()

    async def supervise(self) -> None:
        loop = asyncio.get_running_loop()
        for signum in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
            loop.add_signal_handler(signum, self._stop, signum)
        loop.add_signal_handler(signal.SIGHUP, self._reload)
        self._record.obey_commands(self._stop)
        async with (
            # Apart from the heartbeats, behind which it would wait while Redis is full. It is what frees Redis.
            Store(self._settings, listening=False) as upkeep,
            in_background(
                maintenance.services(upkeep)
                | {"heartbeat": self._beat, "imports": partial(self._report_imports, upkeep)}
            ),
            asyncio.TaskGroup() as self._group,
        ):
            keeping = self._group.create_task(self._keep_pool())
            await self._stopping.wait()
            keeping.cancel()
            await self._wind_down()
            for task in self._watchers:
                task.cancel()
        if self._ready_file:
            self._ready_file.unlink(missing_ok=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._record.sign_off(), 1)

    async def _report_imports(self, store: Store) -> None:
        reported: dict[str, str] = {}
        while True:
            broken = dict.fromkeys(self._fatal_folders, "Importing it ended the process. See the worker's log.")
            broken |= self._template.broken if self._template else {}
            if broken or reported:
                with suppress(StoreAway):
                    await store.call(report_imports(self._record.name, to_json(broken) if broken else None))
                    reported = broken
            await asyncio.sleep(1)

    def _stop(self, signum: int = signal.SIGUSR1) -> None:
        """A second signal does not wait for the steps. SIGUSR1 never counts as a second."""
        if self._stopping.is_set() and signum != signal.SIGUSR1:
            self._kill_children()
            self._rq.kill()
        self._stopping.set()

    def _reload(self) -> None:
        self._fatal_folders.clear()
        self._reloads += 1
        self._rq.reload()
        if self._loading:
            self._loading.child.signal(signal.SIGKILL)
        self._retire_template()

    def _retire_template(self) -> None:
        self._template = None
        for member in self._pool.members:
            member.dismiss()
        for solo in self._solos.values():
            solo.drain()
        self._changed.set()

    def _watch(self, watcher: Coroutine[Any, Any, None]) -> None:
        self._watchers.add(task := self._group.create_task(watcher))
        task.add_done_callback(self._watchers.discard)

    async def _keep_pool(self) -> None:
        while True:
            self._changed.clear()
            if self._false_starts:
                await asyncio.sleep(min(0.1 * 2 ** min(self._false_starts, 6), 5))
            self._end_unused_templates()
            if template := self._template or await self._load():
                for is_apart in self._pool.adjust(template):
                    await self._start_member(template, is_apart)
            await self._changed.wait()

    async def _load(self) -> Template | None:
        first, self._first, reloads = self._first, None, self._reloads
        template = await Template.spawn(self._orders | {"skip": sorted(self._fatal_folders)}, first)
        self._templates.add(template)
        self._changed.set()
        self._loading = template
        has_loaded, self._loading = await template.load(), None
        if not has_loaded:
            code = await template.follow()
            if reloads == self._reloads:
                self._false_start(code, template.importing)
            return None
        if template.can_fork:
            self._watch(self._follow_template(template))
        if reloads != self._reloads:
            template.child.signal(signal.SIGKILL)
            return None
        self._template = template
        if any(spec.isolate for spec in template.specs):
            self._solo_of(template)
        return template

    def _false_start(self, code: int, folder: str | None) -> None:
        log.warning("The process running the jobs %s. Replacing it.", describe_exit(code))
        self._false_starts += 1
        if folder and code not in (-signal.SIGKILL, -signal.SIGTERM):
            log.error("Could not import %s: the process %s.", folder, describe_exit(code))
            self._fatal_folders.add(folder)
        self._give_up_if_managed()

    def _give_up_if_managed(self) -> None:
        """No job is to blame, so the image is. The scaler has to see that."""
        if self._orders["role"] == "managed":
            self._give_up()

    def _give_up(self) -> None:
        self.exit_code = 1
        self._stop()

    async def _follow_template(self, template: Template) -> None:
        await template.follow()
        if template is self._template:
            self._retire_template()

    def _end_unused_templates(self) -> None:
        used = {self._template, *self._solos, *(member.template for member in self._pool.members)}
        for template in self._templates - used:
            template.child.signal(signal.SIGKILL)
        self._templates &= used

    async def _start_member(self, template: Template, is_apart: bool) -> None:
        lease, members = next(self._leases), self._pool.members
        orders = {"lease": lease, "is_first": not any(each.template is template and each.ready for each in members)}
        if child := await template.start(orders):
            members.append(member := Member(lease, child, template, is_apart))
            self._watch(self._follow_member(member))
            self._pool.instruct(template)
            self._watch(self._renew_all())
            if template is not self._template:
                member.dismiss()

    async def _follow_member(self, member: Member) -> None:
        code = await member.child.follow(partial(self._hear, member))
        self._pool.members.remove(member)
        self._changed.set()
        cause = None
        if not (member.blameless or (member.leaving and code == -signal.SIGTERM)):
            kind: Any = "killed" if code == -signal.SIGKILL else "shared"
            cause = crash_of(kind, f"The process running this job {describe_exit(code)}.")
            log.warning("The process running the jobs %s. Replacing it.", describe_exit(code))
            self._false_starts += not member.ready
            if not member.ready and not any(each.ready for each in self._pool.members):
                self._retire_template()
        if not await leases.reclaim(self._store.connection, member.lease, cause) and cause and not member.kept:
            self._give_up_if_managed()

    def _hear(self, member: Member, message: dict[str, Any]) -> None:
        member.hear(message)
        if "ready" in message:
            self._false_starts = 0
            self._record.watch(message["ready"])
            self._rq.start()
            self._watch(self._report())
        elif "alone" in message and member.template is self._template:
            self._solo_of(member.template).take_from(message["alone"])
        self._changed.set()

    def _solo_of(self, template: Template) -> SoloDispatcher:
        if template not in self._solos:
            self._solos[template] = SoloDispatcher(self._store, template, next(self._leases), self._notice_crash)
            self._watch(self._follow_solo(self._solos[template]))
        return self._solos[template]

    async def _follow_solo(self, solo: SoloDispatcher) -> None:
        await self._renew_all()
        async with in_background({"files store": self._store.files.watch, "survey": solo.survey}):
            await solo.run()
        solo.kill()
        del self._solos[solo.template]
        self._changed.set()
        await leases.reclaim(self._store.connection, solo.lease, None)

    def _notice_crash(self, function: str) -> None:
        self._pool.set_apart(function)
        self._changed.set()

    async def _wind_down(self) -> None:
        log.info("Stopping: handing jobs back at their next step")
        self._retire_template()
        self._rq.stop()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.grace):
                solos = self._solos.values()
                while self._pool.members or any(not solo.is_drained() for solo in solos):
                    await asyncio.sleep(0.02)
        self._kill_children()
        await asyncio.sleep(0)
        for template in self._templates:
            template.child.signal(signal.SIGKILL)
        # If Redis is away, the leases lapse instead.
        if self._watchers:
            await asyncio.wait(self._watchers, timeout=2)
        # A plain RQ task cannot be handed back.
        await self._rq.wait()

    def _kill_children(self) -> None:
        for member in self._pool.members:
            member.blameless = True
            member.child.kill()
        for solo in self._solos.values():
            solo.kill()

    async def _beat(self) -> None:
        while True:
            await asyncio.gather(self._report(), self._renew_all())
            self._changed.set()
            await asyncio.sleep(leases.pulse(self._settings.lease))

    async def _report(self) -> None:
        members = self._pool.members
        running = [each.running for each in members] + [solo.running for solo in self._solos.values()]
        await self._record.report(busy=any(running))
        is_ready = any(each.ready and each.shares_files and not each.leaving for each in members)
        if self._ready_file and is_ready and all(solo.is_registered.is_set() for solo in self._solos.values()):
            self._ready_file.touch()

    async def _renew_all(self) -> None:
        """In one batch, so that a new process and its siblings learn of each other at once."""
        for template in self._templates:
            if template.can_fork and _is_frozen(template.child.process.pid):
                template.child.signal(signal.SIGCONT)
        members = [member for member in self._pool.members if not self._notice_frozen(member)]
        names = [each.lease for each in members] + [solo.lease for solo in self._solos.values()]
        terms = self._record.name, millis(self._settings.lease), _TIMED_OUT
        replies = await self._store.connection.call_all(
            leases.renew(name, *terms, [other for other in names if other != name]) for name in names
        )
        for member, lingering in zip(members, replies, strict=False):
            if lingering:
                self._notice_hog(member, lingering)

    def _notice_frozen(self, member: Member) -> bool:
        now = time.monotonic()
        member.frozen_since = (member.frozen_since or now) if _is_frozen(member.child.process.pid) else None
        if member.frozen_since and now - member.frozen_since > self._settings.lease:
            member.child.kill()
        return member.frozen_since is not None

    def _notice_hog(self, member: Member, lingering: Lingering) -> None:
        """Nobody can say which job holds the GIL. If it was free when the attempt was ended, another has taken it."""
        silent, since = time.monotonic() - member.heard, lingering["since"] / 1000
        patience = _PATIENCE_FOR_OTHERS if lingering["live"] else _PATIENCE
        if min(silent, since) > patience * self._settings.lease and (silent > since or not lingering["live"]):
            log.warning("A job is over, but the process has been too busy to stop it. Killing the process.")
            member.blameless = True
            member.child.kill()


def _is_frozen(process_id: int) -> bool:
    try:
        return psutil.Process(process_id).status() == psutil.STATUS_STOPPED
    except psutil.Error:
        return False


def run_worker(
    settings: Settings,
    folder: Path,
    *,
    concurrency: int = 100,
    processes: int | None = None,
    queues: Sequence[str] = (),
    ignore: Sequence[str] = (),
    ready_file: Path | None = None,
    role: Role = "any",
    rq: Sequence[str] = (),
    rq_serializer: str | None = None,
) -> int:
    """Runs until SIGTERM or SIGINT. SIGHUP reloads the handlers. The children read `settings` from the environment."""
    logs.configure(settings)
    orders = {"root": str(folder.resolve()), "concurrency": concurrency, "role": role}
    orders |= {"queues": list(queues), "ignore": list(ignore), "processes": processes or resources.cores()}
    orders |= {"rq": list(rq), "rq_serializer": rq_serializer}

    # Freezing keeps the collector from writing to the pages that parent and child share. On macOS a fork is not safe.
    gc.freeze()
    first = ForkedProcess(job_process.main) if sys.platform == "linux" and not sys.flags.hash_randomization else None

    async def main() -> int:
        async with Store(settings, retrying=True, listening=False) as store:
            if problem := await store.durability_problem():
                log.warning(problem)
            supervisor = Supervisor(store, orders, ready_file, first)
            await supervisor.supervise()
            return supervisor.exit_code

    return uvloop.run(main())
