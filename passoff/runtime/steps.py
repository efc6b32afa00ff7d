"""Steps: run once, recorded, and replayed.

A record is a line of `StepFacts`, then the value or the exception, as JSON or as a reference to a file.
"""

import asyncio
import random
import time
from collections.abc import Callable
from typing import Any

from pydantic_core import from_json, to_json

from passoff.errors import Fail, Misuse, RetryAfter
from passoff.model.record import ClaimedJob, StepFacts, error_summary, step_field
from passoff.model.spec import TEN_YEARS
from passoff.running import Current, running_step
from passoff.runtime import failures, values
from passoff.runtime.journal import Journal
from passoff.runtime.storage import Storage

_LONGEST_BACKOFF = 300


def backoff(tries: int) -> float:
    return random.uniform(0.5, 1) * min(2.0 ** min(tries - 1, 20), _LONGEST_BACKOFF)


class Steps:
    def __init__(
        self, job: ClaimedJob, retries: int, journal: Journal, storage: Storage, should_yield: Callable[[], None]
    ) -> None:
        self._job = job
        self.retries = retries
        self._journal = journal
        self._storage = storage
        self._stored = journal.stored
        self._unseen: set[str] = set()
        self._seen: set[str] = set()
        self._raised: list[tuple[Exception, str]] = []
        self.tasks: set[asyncio.Task[Any]] = set()
        """Those of the steps in flight, in an `async def` handler."""
        self.recorded = 0
        """How many steps this attempt has run to a record."""
        self.should_yield = should_yield
        """Called before new work. It may end the attempt."""

    def resume(self) -> None:
        """Call once the journal has loaded the records of earlier attempts."""
        self._unseen = {field for field in self._stored if field.startswith("step:")}
        self.replayed()

    async def run(self, name: str, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        journal = self._journal
        try:
            record = self.enter(name)
            await self._await_cancel(name)
            if record:
                return await self._replay(name, fn, *record)
            self.begin(name)
        except Misuse as misuse:
            journal.refuse(misuse)
        return await self._start(name, fn, args, kwargs)

    async def wait_for_running(self) -> None:
        """Waits for the steps that are still running."""

    def sleep(self, name: str, seconds: float) -> None:
        journal = self._journal
        now = journal.link.now()
        try:
            if record := self.enter(name, "sleep"):
                seconds = record[0]["until"] - now
                self.replayed()
                # Only a retry by hand wakes a job early. Less than this is the error in reading Redis's clock.
                if seconds < 0.1:
                    return
            elif isinstance(seconds, int | float) and seconds <= TEN_YEARS:
                seconds = max(seconds, 0)
                self.begin(name)
                self.put(name, {"kind": "sleep", "until": now + seconds}, time.time())
            else:
                raise Misuse(f"The sleep {name!r} needs a number of seconds, of ten years at most.")
        except Misuse as misuse:
            journal.refuse(misuse)
        journal.pause(seconds, "sleep", f"Sleeping for {seconds:g} s.")

    def enter(self, name: str, kind: str | None = None) -> tuple[StepFacts, str] | None:
        """Takes a name, and returns what an earlier attempt recorded under it."""
        self._journal.check()
        if not isinstance(name, str) or not name:
            raise Misuse('A step takes its name first, as in ctx.step("Sending the mail", send, address).')
        if running_step.get():
            raise Misuse(f"{name!r} was started inside another step. Start it from the handler itself.")
        field = field_of(name)
        with self._journal.lock:
            if field in self._seen:
                raise Misuse(
                    f"The step name {name!r} was used twice. The name is the step's identity, so make each one "
                    'different, as in f"Sending mail {n}".'
                )
            self._seen.add(field)
            self._unseen.discard(field)
        if field not in self._stored:
            return None
        head, _, value = self._stored.pop(field).partition("\n")
        facts: StepFacts = from_json(head)
        if facts.get("kind") != kind:
            raise Misuse(f"{name!r} was recorded as another kind of step. Rename it.")
        return facts, value

    def begin(self, name: str) -> None:
        self.should_yield()
        self._storage.check_room(f"The step {name!r}")
        with self._journal.lock:
            self._journal.progress.end_replay()
            self._journal.progress.say(name)
        self._journal.moved()

    def replayed(self) -> None:
        if not self._unseen:
            with self._journal.lock:
                self._journal.progress.end_replay()

    def describe(self, name: str, facts: StepFacts, began: float, value: bytes = b"") -> tuple[str, bytes]:
        facts |= {"attempt": self._job.attempt, "began": round(began, 3), "ended": round(time.time(), 3)}
        return field_of(name), to_json(facts) + b"\n" + value

    def put(self, name: str, facts: StepFacts, began: float, value: bytes = b"") -> None:
        self._journal.put(*self.describe(name, facts, began, value))

    def retry_if_allowed(self, error: Exception, name: str | None = None) -> None:
        """Ends the attempt if the error earns another. Code outside steps has its own tries between each two steps."""
        journal, is_final = self._journal, failures.find(Fail, error) is not None
        if not is_final and (later := failures.find(RetryAfter, error)):
            journal.pause(later.seconds, "later", f"Asked to wait for {later.seconds:g} s.")
        # A retry by hand gives every step its tries afresh.
        field = f"tries{self._job.state.get('revivals', '')}:{field_of(name) if name else len(self._seen)}"
        tries = int(self._stored.get(field, 0)) + 1
        if tries > self.retries or is_final:
            return
        journal.put(field, b"%d" % tries)
        journal.log.logger.warning("Try %d of %s failed", tries, repr(name) if name else "the handler", exc_info=error)
        wait = backoff(tries)
        journal.pause(wait, "retry", f"Trying again in {wait:.1f} s.")

    def raised(self, error: Exception, field: str) -> Exception:
        """Notes that this exception stands for the failure recorded in `field`."""
        self._raised.append((error, field))
        return error

    def culprits(self, error: BaseException) -> list[str]:
        """The recorded failures that this exception is, holds, or was raised in answer to."""
        found, seen = [], set()
        suspects: list[BaseException | None] = [error]
        while suspects:
            if (suspect := suspects.pop()) is None or id(suspect) in seen:
                continue
            seen.add(id(suspect))
            if field := next((field for raised, field in self._raised if raised is suspect), None):
                found.append(field)
            elif isinstance(suspect, BaseExceptionGroup):
                suspects += suspect.exceptions
            else:
                suspects.append(suspect.__cause__ or suspect.__context__)
        return found

    async def _await_cancel(self, name: str) -> None:
        """Waits if the handler canceled this step on an earlier attempt."""

    async def _start(self, name: str, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            return await self._perform(name, fn, args, kwargs)
        except Misuse as misuse:
            self._journal.refuse(misuse)

    async def _replay(self, name: str, fn: Callable[..., Any], facts: StepFacts, value: str) -> Any:
        self._count(facts)
        self.replayed()
        raw = await self._storage.get(value)
        if "error" in facts:
            error = failures.rebuild(from_json(raw))
            error.add_note(f"Recorded on attempt {facts['attempt']}, in the step {name!r}.")
            raise self.raised(error, field_of(name))
        return values.restore(f"The result of the step {name!r}", values.result_shape(fn), raw)

    async def _perform(self, name: str, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        journal, began = self._journal, time.time()
        moves = journal.progress.moves_by_hand
        token = running_step.set(Current(f"{self._job.uid} {name}"))
        try:
            value = await journal.bridge.call(fn, args, kwargs)
        except Misuse:
            raise
        except Exception as error:
            self.retry_if_allowed(error, name)
            record = failures.describe(error)
            await self._record(name, {"error": error_summary(record)}, to_json(record), began, moves)
            # The handler gets what a replay would get, so that it takes the same branch every time.
            raise self.raised(failures.rebuild(record, error), field_of(name)) from error
        finally:
            running_step.reset(token)
        raw, value = values.round_trip(f"The result of the step {name!r}", values.result_shape(fn), value)
        await self._record(name, {}, raw, began, moves)
        return value

    async def _record(self, name: str, facts: StepFacts, value: bytes, began: float, moves: int) -> None:
        journal, value = self._journal, await self._storage.put(f"The result of the step {name!r}", value)
        with journal.lock:
            if journal.progress.moves_by_hand != moves:
                # Replay skips the function, and with it the progress that the function set.
                facts["progress"] = (journal.progress.current, journal.progress.total)
            if "error" not in facts:
                journal.progress.advance()
            self.put(name, facts, began, value)
            self.recorded += 1
        await journal.commit()

    def _count(self, facts: StepFacts) -> None:
        progress = self._journal.progress
        with self._journal.lock:
            if "progress" in facts:
                progress.set(facts["progress"][0], facts["progress"][1], None)
            if "error" not in facts:
                progress.advance()


def field_of(name: str) -> str:
    return step_field(failures.printable(name))
