"""The supervisor's own dispatcher, for jobs that get a process each: `isolate=True`, and the suspects of a crash."""

import asyncio
import logging
import signal
from collections.abc import Callable
from functools import partial
from typing import Any

from passoff.model.origins import parse_origin
from passoff.model.record import ClaimedJob
from passoff.process import resources
from passoff.store import Store, attempts
from passoff.store.attempts import Writer
from passoff.store.claims import Claimer
from passoff.store.limits import Limits, Turn
from passoff.store.operation import Op, SetOp
from passoff.store.results import crash_of
from passoff.worker.dispatcher import Dispatcher
from passoff.worker.executors import Executor
from passoff.worker.ipc import Child, describe_exit
from passoff.worker.rotation import Rotation
from passoff.worker.template import Template

log = logging.getLogger("passoff.worker")

MOST_PROCESSES = max(8, resources.cores())
_WAIT_FOR_IMPORT = 5000


class SoloDispatcher(Dispatcher):
    def __init__(self, store: Store, template: Template, lease: str, on_crash: Callable[[str], None]) -> None:
        orders, specs = template.orders, template.specs
        isolated = [spec for spec in specs if spec.isolate]
        claimer = Claimer(store, lease, orders["worker"], isolated, orders["queues"], orders["ignore"])
        super().__init__(store, claimer, Rotation(specs, orders["queues"], orders["ignore"]), orders["concurrency"])
        self.store, self.template, self.lease, self.on_crash = store, template, lease, on_crash
        self.limits = Limits(store.connection)
        self._isolated = {spec.name for spec in isolated}

    def take_from(self, origins: list[str]) -> None:
        """A shared process has met a suspect at their head."""
        for origin in origins:
            self._rotation.hear(origin)
        self._wake()

    def kill(self) -> None:
        for run in self.runs.values():
            assert isinstance(run, IsolatedExecutor)
            run.is_blameless = True
            run.revoke(for_good=True)

    def _executor_for(self, job: ClaimedJob) -> Executor:
        return IsolatedExecutor(self, job)

    def _processes(self, ending: int = 0) -> int:
        return max(0, MOST_PROCESSES - self.running + ending)

    def _is_news(self, origin: str) -> bool:
        return parse_origin(origin).function in self._isolated

    def _surveyed(self) -> list[str]:
        return [*self._isolated]

    def _deal_with_stuck(self, run: Executor) -> None:
        run.revoke(for_good=True)

    def _notice_parked(self) -> None:
        for run in [run for run in self.runs.values() if run in self._parked][MOST_PROCESSES:]:
            run.revoke(for_good=True)
        super()._notice_parked()


class IsolatedExecutor:
    """An attempt in a process of its own, which can be killed, and whose crash is its own doing."""

    may_have_files = True
    is_ending = is_closing = is_blameless = _is_protected = _has_let_go = _is_killed = _is_draining = _is_over = (
        _is_unfit
    ) = False

    def __init__(self, dispatcher: SoloDispatcher, job: ClaimedJob) -> None:
        self.job, self._dispatcher, self._parking = job, dispatcher, dispatcher.parking
        self._connection = dispatcher.store.connection
        self._child: Child | None = None
        self._turns: dict[int, Turn] = {}

    async def wait(self) -> bool:
        job, connection = self.job, self._connection
        orders = {"job": {name: getattr(job, name) for name in job.__slots__}, "clock_offset": connection.clock_offset}
        if not (child := await self._dispatcher.template.start(orders, job.function)):
            return False
        self._child = child
        if self._is_killed:
            child.kill()
        elif self._is_draining:
            child.send(do="drain")
        code = await child.follow(self._hear)
        self._is_over = True
        if self._has_let_go:
            return True

        # If the job is no longer this attempt's, Redis ignores this.
        cause = f"The process running this job {describe_exit(code)}."
        if code == -signal.SIGTERM:
            # A service manager signals all of a worker's processes, and this one may have been the first.
            await asyncio.sleep(0.2)
        stopped = self.is_blameless or (code == -signal.SIGTERM and self._is_draining)
        answer: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        is_own = not (stopped or self._is_unfit or self._dispatcher.template.has_ended)
        ending = attempts.crash(crash_of("own" if is_own else "killed", cause))
        if self._is_unfit:
            ending = attempts.pause(_WAIT_FOR_IMPORT, "alone", "Its process could not import its function.")
        elif stopped:
            ending = attempts.hand_back("restart", None)
        Writer(connection, job).send(ending, None, answer.set_result)
        if await answer is True and is_own and self not in self._parking.parked:
            log.warning(cause, extra={"job_id": job.job_id})
            self._dispatcher.on_crash(job.function)
        return False

    def drain(self) -> None:
        self._is_draining = True
        self._tell("drain")

    def resume(self) -> None:
        self._tell("resume")

    def revoke(self, *, for_good: bool) -> None:
        if not for_good and (self._is_protected or self in self._parking.parked):
            self.is_closing = True
            return self._tell("revoke")
        self._is_killed = True
        if self._child:
            self._child.kill()

    def _tell(self, what: str) -> None:
        if self._child:
            self._child.send(do=what)

    def _answer(self, number: int, reply: object) -> None:
        assert self._child
        is_error = isinstance(reply, Exception)
        offset = self._connection.clock_offset
        self._child.send(number=number, reply=str(reply) if is_error else reply, is_error=is_error, clock_offset=offset)

    def _hear(self, message: dict[str, Any]) -> None:
        match message:
            case {"op": [module, name, is_set, packed], "number": number}:
                self.is_ending = is_set and "on_end" not in self.job.config
                op = (SetOp if is_set else Op)(module, name, ())
                self._connection.send_packed(op, packed.encode("latin-1"), partial(self._answer, number))
            case {"unfit": _}:
                self._is_unfit = True
            case {"finished": name}:
                log.info("%s finished", name, extra={"job_id": self.job.job_id})
            case {"enter": name, "terms": terms, "number": number}:
                turn = self._turns[name] = self._turns.get(name) or self._dispatcher.limits.turn(*terms)
                turn.enter(lambda: self._is_over, partial(self._answer, number))
            case {"leave": name} if name in self._turns:
                self._turns.pop(name).leave()
            case {"parked": parked}:
                self._parking.set_parked(self, parked)
            case {"protected": protected}:
                self._is_protected = protected
            case {"closing": closing}:
                self.is_closing = closing
            case {"let_go": let_go}:
                self._has_let_go = let_go
