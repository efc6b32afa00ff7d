"""What an attempt has yet to tell Redis, and whether the attempt may go on."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from pydantic_core import from_json

from passoff.errors import Interrupt, Misuse
from passoff.runtime.failures import printable, trace_of
from passoff.runtime.joblog import JobLog
from passoff.runtime.progress import Progress
from passoff.runtime.sync_bridge import SyncBridge
from passoff.runtime.values import MAX_DATA, as_json
from passoff.store.connection import Reply
from passoff.store.holder import ClaimedJob
from passoff.store.records import iso
from passoff.store.writer import Link, Op, Writer

log = logging.getLogger("passoff.job")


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
        self.writer = Writer(link, job)
        self.log = JobLog(job, self._keep_line)
        self.lock = threading.RLock()
        self.exit: Op | None = None
        """Once set, how the attempt ends, whatever the handler goes on to do."""
        self.lost = False
        """The job is no longer this attempt's."""
        self._flush_soon = flush_soon
        self._data = job.data
        self._unsent: dict[str, Any] = {}
        self._moved = False

    def check(self) -> None:
        if self.lost or self.exit:
            raise Interrupt

    def leave(self, op: Op) -> NoReturn:
        self.exit = self.exit or op
        raise Interrupt

    def refuse(self, misuse: Misuse) -> NoReturn:
        log.error("%s", misuse)
        self.leave(self.writer.fail({"message": printable(str(misuse))}, trace_of(misuse)))

    def set_progress(self, current: object, total: object, message: object) -> None:
        self._move(self.progress.set, current, total, message)

    def save_meta(self, meta: dict[str, Any]) -> None:
        self._move(self.progress.adopt, meta)

    def publish(self, values: dict[str, object]) -> None:
        self._move(self._publish, values)

    def moved(self) -> None:
        self._moved = True
        self._flush_soon(self)

    def put(self, field: str, value: bytes) -> None:
        """Adds to the job's step records, with the next write."""
        with self.lock:
            self._unsent.setdefault("steps", {})[field] = value
            self._moved = True

    async def write(self, op: Op) -> Any:
        """Returns Redis's reply, unless the job has been taken away."""
        reply = await self.bridge.ask(partial(self._send, op))
        if isinstance(reply, Exception):
            raise reply
        if reply is False:
            self.lost = True
            raise Interrupt
        return reply

    def flush(self, done: Reply) -> bool:
        """Returns whether there was anything to send, and so whether `done` will be called."""

        def reply(held: Any) -> None:
            # After the last write the job is rightly not ours.
            self.lost = self.lost or (held is False and not self.exit)
            done(held)

        with self.lock:
            if self.lost or not (self._moved or self._unsent):
                return False
            self._send(self.writer.record(), reply)
            return True

    def _send(self, op: Op, reply: Reply) -> None:
        with self.lock:
            if self._moved:
                self._unsent["meta"] = self.progress.as_meta(iso(self.link.now()))
            unsent, self._unsent, self._moved = self._unsent, {}, False
            self.writer.send(op | unsent, reply)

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
        self._unsent["data"] = raw = as_json("The published data", self._data | values, MAX_DATA)
        self._data = from_json(raw)

    def _keep_line(self, line: bytes) -> None:
        with self.lock:
            self._unsent.setdefault("log", []).append(line)
        self._flush_soon(self)
