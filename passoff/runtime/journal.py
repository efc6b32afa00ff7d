"""What an attempt has yet to tell Redis, and whether the attempt may go on."""

import logging
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NoReturn, TypeVar

from pydantic_core import from_json

from passoff.errors import Interrupt, Misuse
from passoff.model.checkup import UNEXPECTED, JobError, Status, write_error
from passoff.model.messages import Message
from passoff.model.record import ClaimedJob
from passoff.model.secrets import NO_SECRETS, Secrets
from passoff.model.storage import KIB, Usage
from passoff.model.times import iso
from passoff.running import protected, running_step
from passoff.runtime.failures import printable, trace_of
from passoff.runtime.joblog import JobLog
from passoff.runtime.progress import Progress
from passoff.runtime.sync_bridge import SyncBridge
from passoff.runtime.values import MAX_DATA, as_json
from passoff.store import attempts, parking
from passoff.store.attempts import Changes, Duties, Ended, Link, Writer
from passoff.store.operation import Action, Reply, as_map
from passoff.store.results import write_traceback

log = logging.getLogger("passoff.job")

R = TypeVar("R")

Ending = Action[object] | Callable[[], Action[object]]
"""An attempt's last write, or what makes it once the steps that run side by side have all stopped."""

_MOST_TEXT_IN_ONE_WRITE = 128 * KIB
_RECORD = attempts.record()


def ignore(*_: object) -> None:
    pass


class Journal:
    """Steps are written at once and waited for. Progress, data and log lines go with the next write or flush."""

    exit: Ending | None = None
    """Once set, how the attempt ends, whatever the handler goes on to do."""
    lost = False
    """The job is no longer this attempt's."""
    has_let_go = False
    """It was lost on purpose."""
    ended: Status | None = None
    """The job has ended, and only what closes it may run."""
    closer: str | None = None
    """The job as which that runs."""
    secrets = NO_SECRETS
    is_paused = False
    pauses = 0
    has_later_secrets = False
    """A signal has brought some."""
    has_new_address = False
    """It has to be on disk before any step can pass it on."""
    has_killed = False
    """A subprocess of its code's has been, so what a step in flight returns means nothing."""
    on_change: Callable[[], None] = staticmethod(ignore)
    """Called, on any thread, when one of the first four changes."""
    is_closing_code: Callable[[], bool] = staticmethod(bool)
    """Whether the calling code may run after the job's end."""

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
        self.duties: Duties = {"cleanup": "cleanup" in job.state, "undo": "undo" in job.state, "reacted": False}
        if closes := job.closes:
            self.ended, self.closer = closes["status"], job.id
        self._execution = job.execution
        self._writer = Writer(link, job)
        self._flush_soon = flush_soon
        self._data = job.data or "{}"
        self._unsent: Changes = {}
        self._unsent_text = 0
        self._moved = self._has_sent_exit = False
        self._has_foreign_meta = not progress.meta["updated_at"]

    @property
    def is_over(self) -> bool:
        return bool(self.lost or self.ended or self.exit)

    @property
    def has_closed_a_wait(self) -> bool:
        """And has yet to say so."""
        return "closed" in self._unsent

    async def load(self) -> None:
        cursor = "0"
        while True:
            page = await self.write(attempts.read_steps(cursor), even_if_ended=True)
            self.stored |= as_map(page["steps"])
            self.log.lines = page["logged"]
            if (cursor := page["cursor"]) == "0":
                return

    def check(self) -> None:
        if self.lost or ((self.ended or self.exit) and not self.is_closing_code()):
            raise Interrupt

    def end_with(self, ending: Ending) -> None:
        with self.lock:
            if not self.is_over:
                self.exit = ending
                self.on_change()

    def lose(self, *, on_purpose: bool = False) -> None:
        with self.lock:
            if not self.lost:
                self.lost, self.has_let_go = True, on_purpose
                self.on_change()

    def failure(self, error: JobError, traceback: str, culprits: Sequence[str] = ()) -> Action[object]:
        hide = self.secrets.hide
        return attempts.fail(hidden_error(error, hide), write_traceback(hide(traceback)), [*culprits])

    def learn(self, secrets: Secrets) -> None:
        """Of the form, or of a signal."""
        known = self.secrets
        merged = Secrets(known.values + secrets.values, known.key or secrets.key, known.request or secrets.request)
        self.secrets = self.log.secrets = merged

    def hide(self, text: str) -> str:
        return self.secrets.hide(text)

    def refuse(self, misuse: Misuse) -> NoReturn:
        """Fails the job. The message is for its developer, so the visitor does not get it."""
        self.log.logger.error("%s", misuse)
        self.end_with(self.failure({"message": UNEXPECTED}, trace_of(misuse)))
        raise Interrupt

    def note_duties(self, **duties: bool) -> None:
        with self.lock:
            changed: Any = self.duties | duties
            if changed != self.duties:
                self.duties = self._unsent["duties"] = changed

    def set_progress(self, current: object, total: object, message: object) -> None:
        with self.lock:
            self.progress.set(current, total, self.secrets.hide(message) if isinstance(message, str) else message)
        self.moved()

    def save_meta(self, meta: dict[str, Any]) -> None:
        with self.lock:
            self.progress.adopt(meta)
        self.moved()

    def publish(self, values: dict[str, object]) -> None:
        with self.lock:
            self._unsent["data"] = raw = as_json("The published data", from_json(self._data) | values, MAX_DATA)
            self._data = raw.decode()
        self.moved()

    def add_text(self, at: int, author: str, text: str) -> None:
        with self.lock:
            pieces = self._unsent.setdefault("text", [])
            if pieces and pieces[-1][1] == author and pieces[-1][0] + len(pieces[-1][2]) == at:
                pieces[-1][2] += text
            else:
                pieces.append([at, author, text])
            self._weigh(4 * len(text))

    def close_wait(self, key: str, how: Literal["taken", "withdrawn"]) -> None:
        with self.lock:
            self._unsent.setdefault("closed", {})[key] = how
        self._flush_soon(self)

    def add_address(self, token: str, key: str) -> None:
        with self.lock:
            self._unsent.setdefault("addresses", {})[token] = key
            self.has_new_address = True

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

    def mark(self, field: str, value: str) -> None:
        """As `put`, for what this attempt may read again."""
        self.stored[field] = value
        self.put(field, value.encode())

    async def write(self, action: Action[R], *, even_if_ended: bool = False) -> R:
        """Returns Redis's reply, unless the job has been taken away or has ended."""
        while True:
            reply: Any = await self.bridge.ask(partial(self.send, action))
            if isinstance(reply, Exception):
                raise reply
            if reply is not False and not _is_ended(reply):
                result: R = reply
                return result
            if self.lost or not self.closer:
                raise Interrupt
            if not (even_if_ended or running_step.get()):
                self.check()

    async def commit(self, *, even_if_late: bool = False) -> None:
        """With `even_if_late`, the records count after a timeout too, if the job's next attempt is still waiting."""
        if even_if_late:
            with self.lock:
                self._unsent["late"] = True
        await self.write(_RECORD, even_if_ended=True)

    async def admit(self) -> None:
        """Before new work by an attempt that is over. Only closing code gets by, once the attempt holds the closer."""
        self.check()
        if not protected.get() or not self.closer:
            self.note_duties(cleanup=True, reacted=True)
            self.send_exit(ignore)
            await self.commit()

    def flush(self, done: Reply) -> bool:
        """Returns whether there was anything to send, and so whether `done` will be called."""
        with self.lock:
            if self.lost or self.is_paused or not (self._moved or self._unsent):
                return False
            self.send(_RECORD, done)
            return True

    def ask_if_held(self, done: Reply = ignore) -> None:
        """The job may have ended or been taken away. The reply to any write says which."""
        with self.lock:
            changes: Changes | None = {"duties": self.duties} if "duties" in self._unsent else None
            self._writer.send(_RECORD, changes, partial(self._hear, done))

    def send_exit(self, reply: Reply) -> bool:
        """Returns False if it is too late for that."""
        with self.lock:
            if not self.exit or self._has_sent_exit or self.ended or self.lost:
                return False
            self._has_sent_exit, self.exit = True, self.exit() if callable(self.exit) else self.exit
            self.send(self.exit, reply)
            return True

    def pause(self, action: Action[object], parks: bool, reply: Reply) -> None:
        with self.lock:
            self.is_paused, self.pauses = True, self.pauses + 1
            if parks:
                self._unsent["park"] = True
            self.send(action, reply)

    def hurry(self) -> None:
        self.link.send(parking.hurry(self._writer.id, self._execution), ignore)

    def wake(self, fields: Sequence[str], reply: Reply) -> None:
        def take_in(woken: Any) -> None:
            if type(woken) is dict and "values" in woken:
                self.stored |= {field: value for field, value in zip(fields, woken["values"], strict=True) if value}
                if fields:
                    self.usage = Usage(woken["inline"], woken["spilled"])
                self._flush_soon(self)
            reply(woken)

        self._writer.send(parking.wake([*fields]), None, partial(self._hear, take_in))

    def send(self, action: Action[Any], reply: Reply) -> None:
        with self.lock:
            changes, self._unsent, self._unsent_text = self._unsent, {}, 0
            if self._moved and not self.ended:
                changes["meta"] = self.progress.as_meta(iso(self.link.now()))
            self._moved = False
            if "steps" in changes:
                changes["inline"], changes["spilled"] = self.usage.inline, self.usage.spilled
            self._writer.send(action, changes or None, partial(self._hear, reply))

    def _hear(self, pass_on: Reply, reply: Any) -> None:
        if reply is False:
            self.lose()
        elif reply is not True and _is_ended(reply):
            self._end(reply)
        pass_on(reply)

    def _end(self, news: Ended) -> None:
        with self.lock:
            if closer := news.get("closer"):
                self.closer = self._writer.id = closer
            if not self.ended:
                self.ended = news["ended"]
                self.on_change()

    def _add_line(self, line: bytes) -> None:
        with self.lock:
            self._unsent.setdefault("log", []).append(line)
            self._weigh(len(line))

    def _weigh(self, size: int) -> None:
        self._unsent_text += size
        if self._unsent_text > _MOST_TEXT_IN_ONE_WRITE:
            self.flush(ignore)
        self._flush_soon(self)


def hidden_error(error: JobError, hide: Callable[[str], str]) -> bytes:
    error["message"] = hide(error["message"])
    for each in error.get("errors", ()):
        # Passoff's own sentences quote no value.
        each["detail"] = each["detail"] if isinstance(each["detail"], Message) else hide(printable(each["detail"]))
    return write_error(error)


def _is_ended(reply: object) -> bool:
    return type(reply) is dict and "ended" in reply
