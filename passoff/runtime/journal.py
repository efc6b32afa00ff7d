"""What an attempt has yet to tell Redis, and whether the attempt may go on."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, TypeVar

from pydantic_core import from_json, to_json

from passoff.errors import Interrupt, Misuse
from passoff.model.checkup import JobError
from passoff.model.record import ClaimedJob, Why
from passoff.model.storage import KIB, Usage
from passoff.model.times import iso, millis
from passoff.runtime.failures import printable, trace_of
from passoff.runtime.joblog import JobLog
from passoff.runtime.progress import Progress
from passoff.runtime.sync_bridge import SyncBridge
from passoff.runtime.values import MAX_DATA, as_json
from passoff.store import attempts
from passoff.store.attempts import Changes, Link, Writer
from passoff.store.operation import Action, Reply, as_map
from passoff.store.results import write_traceback

log = logging.getLogger("passoff.job")

R = TypeVar("R")

Ending = Action[object] | Callable[[], Action[object]]
"""An attempt's last write, or what makes it once the steps that run side by side have all stopped."""

_MOST_LOG_IN_ONE_WRITE = 128 * KIB
_RECORD = attempts.record()


class Journal:
    """Steps are written at once and waited for. Progress, data and log lines go with the next write or flush."""

    def __init__(
        self,
        job: ClaimedJob,
        progress: Progress,
        link: Link,
        bridge: SyncBridge,
        flush_soon: Callable[["Journal"], None],
    ) -> None:
        self.progress = progress
        self.link = link
        self.bridge = bridge
        self.log = JobLog(job.attempt, self._add_line)
        self.lock = threading.RLock()
        self.stored: dict[str, str] = {}
        """What earlier attempts recorded, once it has been loaded."""
        self.usage = Usage(job.state.get("inline", 0), job.state.get("spilled", 0))
        self.exit: Ending | None = None
        """Once set, how the attempt ends, whatever the handler goes on to do."""
        self.culprits: list[str] = []
        """If it fails, the recorded failures that a retry by hand is to clear."""
        self.lost = False
        """The job is no longer this attempt's."""
        self._writer = Writer(link, job)
        self._flush_soon = flush_soon
        self._data = job.data or "{}"
        self._unsent: Changes = {}
        self._unsent_log = 0
        self._moved = False
        self._has_foreign_meta = not progress.meta["updated_at"]

    async def load(self) -> None:
        cursor = "0"
        while True:
            page = await self.write(attempts.read_steps(cursor))
            self.stored |= as_map(page["steps"])
            self.log.lines = page["logged"]
            if (cursor := page["cursor"]) == "0":
                return

    def check(self) -> None:
        if self.lost or self.exit:
            raise Interrupt

    def leave(self, ending: Ending) -> NoReturn:
        self.exit = self.exit or ending
        raise Interrupt

    def pause(self, seconds: float, why: Why, note: str | None) -> NoReturn:
        self.leave(attempts.pause(millis(seconds), why, note))

    def failure(self, error: JobError, traceback: str) -> Ending:
        return lambda: attempts.fail(to_json(error), write_traceback(traceback), self.culprits)

    def refuse(self, misuse: Misuse) -> NoReturn:
        log.error("%s", misuse)
        self.leave(self.failure({"message": printable(str(misuse))[: 4 * KIB]}, trace_of(misuse)))

    def set_progress(self, current: object, total: object, message: object) -> None:
        self._move(self.progress.set, current, total, message)

    def save_meta(self, meta: dict[str, Any]) -> None:
        self._move(self.progress.adopt, meta)

    def publish(self, values: dict[str, object]) -> None:
        self._move(self._publish, values)

    def moved(self) -> None:
        self._moved = True
        self._flush_soon(self)

    def complete(self) -> None:
        """Fills the bar, with the last write. A job that never had any progress writes none."""
        before = self.progress.shown()
        self.progress.complete()
        self._moved = self._moved or self.progress.shown() != before or self._has_foreign_meta

    def put(self, field: str, value: bytes) -> None:
        """Adds to the job's step records, with the next write."""
        with self.lock:
            self._unsent.setdefault("steps", {})[field] = value
            self.usage.inline += len(field) + len(value)
            self._moved = True

    async def write(self, action: Action[R]) -> R:
        """Returns Redis's reply, unless the job has been taken away."""
        reply: R = await self.bridge.ask(partial(self.send, action))
        if isinstance(reply, Exception):
            raise reply
        if reply is False:
            self.lost = True
            raise Interrupt
        return reply

    async def commit(self) -> None:
        await self.write(_RECORD)

    def flush(self, done: Reply) -> bool:
        """Returns whether there was anything to send, and so whether `done` will be called."""

        def reply(held: Any) -> None:
            # After the last write the job is rightly not ours.
            self.lost = self.lost or (held is False and not self.exit)
            done(held)

        with self.lock:
            if self.lost or not (self._moved or self._unsent):
                return False
            self.send(_RECORD, reply)
            return True

    def send(self, action: Action[Any], reply: Reply) -> None:
        with self.lock:
            changes, self._unsent, self._unsent_log = self._unsent, {}, 0
            if self._moved:
                changes["meta"], self._moved = self.progress.as_meta(iso(self.link.now())), False
            if "steps" in changes:
                changes["inline"], changes["spilled"] = self.usage.inline, self.usage.spilled
            self._writer.send(action, changes or None, reply)

    def _move(self, change: Callable[..., None], *arguments: object) -> None:
        # A step that is in flight beside a sleep or a retry may still report, as it will be recorded.
        if self.lost:
            raise Interrupt
        try:
            with self.lock:
                change(*arguments)
        except Misuse as misuse:
            self.refuse(misuse)
        self.moved()

    def _publish(self, values: dict[str, object]) -> None:
        self._unsent["data"] = raw = as_json("The published data", from_json(self._data) | values, MAX_DATA)
        self._data = raw.decode()

    def _add_line(self, line: bytes) -> None:
        with self.lock:
            self._unsent.setdefault("log", []).append(line)
            self._unsent_log += len(line)
            if self._unsent_log > _MOST_LOG_IN_ONE_WRITE:
                self.flush(lambda _: None)
        self._flush_soon(self)
