"""A job process that runs one attempt, on its main thread.

The supervisor holds the job's lease and passes its writes on. Each page of memory that a fork touches is copied, so a
connection and an event loop of its own would cost more than the fork itself.
"""

import asyncio
import logging
import select
import threading
import time
from collections.abc import Callable
from functools import cached_property
from itertools import count
from typing import Any, NoReturn

import uvloop

from passoff.context import context_for
from passoff.definition import Definition
from passoff.files import Files, open_files
from passoff.model.record import ClaimedJob
from passoff.model.settings import Settings
from passoff.process.driving import drive
from passoff.runtime.attempt import Attempt
from passoff.runtime.branches import track_task
from passoff.runtime.fork import ForkAttempt
from passoff.runtime.journal import Journal
from passoff.store.connection import packed_for, plain_client
from passoff.store.errors import StoreError
from passoff.store.operation import Op, Reply, SetOp
from passoff.worker.host import FLUSH_EVERY
from passoff.worker.ipc import ParentLink, exit_now
from passoff.worker.threads import Threads

log = logging.getLogger("passoff.worker")


class Isolated:
    """The attempt's host, link and keeper."""

    def __init__(self, settings: Settings) -> None:
        """Before the fork, so that it is made only once."""
        self.link = self.limits = self
        self._settings, self.client, self.backlog = settings, plain_client(settings.redis_url), settings.backlog
        self.public_url = str(settings.public_url or "")
        self.is_full = lambda: False
        self._lock = threading.RLock()
        self._numbers, self._replies = count(), dict[int, Reply]()
        self._is_flushing = False
        # A bucket's client has threads.
        if not (settings.files or "").startswith("s3://"):
            _ = self.files

    @cached_property
    def files(self) -> Files:
        return open_files(self._settings)

    def run(self, parent: ParentLink, definitions: dict[str, Definition], orders: dict[str, Any]) -> NoReturn:
        self._parent, self._clock_offset, job = parent, orders["clock_offset"], ClaimedJob(**orders["job"])
        definition = definitions[job.function]
        self._attempt = (
            ForkAttempt(definition, job, self) if job.fork else Attempt(definition, job, self, self, context_for)
        )
        running = self._attempt.run(self._exit)
        if self._attempt.is_async:
            loop = uvloop.new_event_loop()
            loop.set_default_executor(Threads())
            loop.set_task_factory(track_task)
            self._listen()
            loop.run_until_complete(asyncio.Task(running, loop=loop))
        else:
            drive(running)
        self._listen().join()
        exit_now(1)

    def now(self) -> float:
        now: float = time.monotonic() + self._clock_offset
        return now

    def send(self, op: Op[Any], reply: Reply) -> None:
        self.ask(reply, op=[op.module, op.name, type(op) is SetOp, packed_for(op).decode("latin-1")])

    def ask(self, reply: Reply, **message: Any) -> None:
        self._replies[number := next(self._numbers)] = reply
        self.tell(**message, number=number)
        # A job that writes only its result needs no second thread.
        if "op" in message and threading.active_count() == 1:
            while number in self._replies:
                self._hear(self._parent.receive())
        else:
            self._listen()

    def tell(self, **message: Any) -> None:
        with self._lock:
            self._parent.insist(**message)

    def note_finished(self, function: str) -> None:
        self.tell(finished=function)

    def flush_soon(self, journal: Journal) -> None:
        self._listen()

    def turn(self, *terms: Any) -> "_Turn":
        return _Turn(self, next(self._numbers), terms)

    def reserve_place(self, *, needed: bool) -> bool:
        return True

    def set_parked(self, parked: bool) -> None:
        self.tell(parked=parked)
        self._listen()

    def set_protected(self, protected: bool) -> None:
        self.tell(protected=protected)
        self._listen()

    def abandon(self) -> None:
        self._exit(self._attempt.journal.has_let_go and not self._attempt.journal.ended)

    def _exit(self, reply: object) -> None:
        if isinstance(reply, Exception):
            log.error("The job's last write failed: %s", reply)
        self.tell(let_go=reply is True)
        exit_now(0)

    def _listen(self) -> threading.Thread:
        with self._lock:
            return self._listener

    @cached_property
    def _listener(self) -> threading.Thread:
        (thread := threading.Thread(target=self._serve, name="passoff-link", daemon=True)).start()
        return thread

    def _serve(self) -> None:
        attempt, was_closing, next_flush = self._attempt, False, time.monotonic() + FLUSH_EVERY
        journal = attempt.journal
        try:
            while not (journal.lost and (journal.has_let_go or attempt.is_cut_off)):
                wait = 10 * FLUSH_EVERY if journal.is_paused else FLUSH_EVERY
                if self._parent.has_message() or select.select([self._parent.socket], [], [], wait)[0]:
                    self._hear(self._parent.receive())
                if time.monotonic() > next_flush and not self._is_flushing:
                    next_flush, self._is_flushing = time.monotonic() + FLUSH_EVERY, journal.flush(self._flushed)
                if was_closing != (was_closing := attempt.is_closing):
                    self.tell(closing=was_closing)
            self._exit(journal.has_let_go and not journal.ended)
        except BaseException:
            log.exception("The job's process failed")
            exit_now(1)

    def _flushed(self, _: object) -> None:
        self._is_flushing = False

    def _hear(self, message: dict[str, Any]) -> None:
        match message:
            case {"number": number, "reply": reply}:
                self._clock_offset = message["clock_offset"]
                self._replies.pop(number)(StoreError(reply) if message["is_error"] else reply)
            case {"do": "drain"}:
                self._attempt.draining = True
            case {"do": "resume"}:
                self._attempt.resume()
            case {"do": "revoke"}:
                self._attempt.journal.ask_if_held(lambda _: self.tell(closing=self._attempt.is_closing))


class _Turn:
    def __init__(self, host: Isolated, name: int, terms: tuple[Any, ...]) -> None:
        self._host, self._name, self._terms = host, name, terms

    def enter(self, is_lost: Callable[[], bool], reply: Reply) -> None:
        self._host.ask(reply, enter=self._name, terms=self._terms)

    def leave(self) -> None:
        self._host.tell(leave=self._name)
