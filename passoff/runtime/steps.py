"""Steps: run once, recorded, and replayed.

A record is a line of `StepFacts`, then the value or the exception, as JSON or as a reference to a file.
"""

import random
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic_core import from_json, to_json

from passoff import hooks
from passoff.closing import split_undoable
from passoff.errors import Fail, Interrupt, Misuse, RetryAfter
from passoff.model.record import ClaimedJob, StepFacts, error_summary, step_field
from passoff.model.spec import TEN_YEARS
from passoff.running import Current, protected, running_step
from passoff.runtime import blocks, failures, transactions, values
from passoff.runtime.branches import Branches
from passoff.runtime.culprits import Culprits
from passoff.runtime.inputs import Inputs, sealed
from passoff.runtime.inputs.surroundings import is_used_up, variables_of
from passoff.runtime.journal import Journal
from passoff.runtime.order import Order
from passoff.runtime.storage import Storage
from passoff.runtime.text import Text, author_of
from passoff.runtime.undos import Undos, is_hook
from passoff.runtime.waits import Keeper, Pause, Waits

CLOSING_RETRIES = 4

_LONGEST_BACKOFF = 300
_SCALARS = frozenset({str, int, float, bool})


def backoff(tries: int) -> float:
    return random.uniform(0.5, 1) * min(2.0 ** min(tries - 1, 20), _LONGEST_BACKOFF)


def field_of(name: str) -> str:
    return step_field(failures.printable(name))


@dataclass(slots=True)
class Step:
    name: str
    field: str
    fn: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    undo: Callable[[Any], object] | None = None
    is_cleanup: bool = False
    is_hook: bool = False
    """An undo or an `on_end`. Passoff gives it its argument, and has no use for its result."""
    watch: transactions.Watch | None = None
    has_returned: bool = False
    variables: dict[str, object] | None = None
    at: float | None = None


@dataclass(slots=True)
class _Failure:
    error: Exception
    cause: Exception


@dataclass(eq=False)
class Steps:
    job: ClaimedJob
    retries: int
    journal: Journal
    storage: Storage
    waits: Waits
    branches: Branches
    undos: Undos
    keeper: Keeper
    text: Text
    reason_to_leave: Callable[[str], Pause | None]
    """Asked before new work."""
    recorded: int = 0
    """How many steps this attempt has run to a record."""
    protected_now: int = 0
    last_ended: float = 0
    unseen: set[str] = field(default_factory=set)
    """The records that the handler has yet to reach."""
    failed_closing: dict[str, str] = field(default_factory=dict)
    """By field, what went wrong in each step that failed for good after the job's end."""

    def __post_init__(self) -> None:
        self.culprits = Culprits(self.branches)
        self._inputs = Inputs()
        self.order = Order(self.journal)
        self.running: set[Current] = set()
        self._seen: set[str] = set()
        self._iterators: dict[int, tuple[object, str]] = {}
        self._threads: list[int] = []
        """Of the steps in flight."""

    def resume(self) -> None:
        """Call once the journal has loaded the records of earlier attempts."""
        self.unseen = {field for field in self.journal.stored if field.startswith("step:") and not is_hook(field)}
        if self.journal.duties["undo"]:
            self.undos.load()
        self.replayed()

    async def run(
        self, name: str, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], *, as_hook: bool = False
    ) -> Any:
        record = self.enter(name)
        fn, undo = split_undoable(fn)
        step = Step(name, field_of(name), fn, args, kwargs, undo, as_hook, as_hook)
        self._check_iterators(step)
        await self.await_cancel(step.field)
        if record:
            self._compare(step, record[0])
        if record and "at" in record[0]:
            async with self.order.turn(record[0]["at"]):
                return await self._replay(step, *record)
        if record:
            return await self._replay(step, *record)
        step.is_cleanup = as_hook or (self.journal.duties["cleanup"] and self.branches.is_in_cleanup())
        while True:
            await self.begin(name)
            step.has_returned = False
            step.watch = None if as_hook else transactions.watch(self.branches.frames, fn, args, kwargs)
            step.variables = {} if self.branches.are_several else variables_of(fn, self.branches.frames)
            outcome = await self._start(step)
            if type(outcome) is _Failure:
                raise self.culprits.raised(outcome.error, step.field) from outcome.cause
            if type(outcome) is not Pause:
                return outcome
            await self.wait(step.field, outcome)

    async def wait_for_running(self) -> None:
        """Waits for the steps that are still running beside the caller."""
        bridge = self.journal.bridge
        while {*self._threads} - {threading.get_ident()}:
            await bridge.ask(lambda reply: bridge.later(0.01, partial(reply, None)))

    async def sleep(self, name: str, seconds: float) -> None:
        journal, field, now = self.journal, field_of(str(name)), self.journal.link.now
        record = self.enter(name, "sleep")
        await self.await_cancel(field)
        if record:
            until = record[0]["until"]
            self.replayed()
            if journal.ended and until > (closes["at"] / 1000 if (closes := self.job.closes) else now()):
                journal.check()
        elif isinstance(seconds, int | float) and seconds <= TEN_YEARS:
            await self.begin(name)
            until = now() + (seconds := max(seconds, 0))
            self.put(name, {"kind": "sleep", "until": until}, time.time())
            await self.wait(field, self.waits.timed(seconds, "sleep", f"Sleeping for {seconds:g} s."))
        else:
            raise Misuse(f"The sleep {name!r} needs a number of seconds, of ten years at most.")
        # Only a retry by hand wakes a job early. Less than this is the error in reading Redis's clock.
        while (left := until - now()) >= 0.1:
            await self.wait(field, self.waits.timed(left, "sleep", f"Sleeping for {left:g} s."))
        await self.take_turn(until)

    async def take_turn(self, ended: float) -> None:
        """For a wait that is over."""
        if self.branches.may_race():
            async with self.order.turn(ended):
                pass

    def enter(self, name: str, kind: str | None = None) -> tuple[StepFacts, str] | None:
        """Takes a name, and returns what an earlier attempt recorded under it."""
        journal, branch = self.journal, self.branches.join()
        if not isinstance(name, str) or not name:
            raise Misuse('A step takes its name first, a str, as in ctx.step("Sending the mail", send, address).')
        if running_step.get():
            raise Misuse(f"{name!r} was started inside another step. Start it from the handler itself.")
        field, stored = field_of(name), journal.stored
        if not (journal.duties["cleanup"] or protected.get()) and any(map(blocks.has_cleanup, self.branches.frames())):
            journal.note_duties(cleanup=True)
        # A closer replays the handler as far as it had got.
        if journal.lost or not journal.closer or not (field in stored or f"canceled:{field}" in stored):
            journal.check()
        with journal.lock:
            if field in self._seen:
                raise Misuse(
                    f"The step name {name!r} was used twice. The name is the step's identity, so make each one "
                    'different, as in f"Sending mail {n}".'
                )
            self._seen.add(field)
            self.unseen.discard(field)
            self.waits.records += 1
        if kind != "sleep":
            self.culprits.step_reached(branch)
        if field not in stored:
            return None
        head, _, value = stored.pop(field).partition("\n")
        facts: StepFacts = from_json(head)
        if facts.get("kind") != kind:
            raise Misuse(f"{name!r} was recorded as another kind of step. Rename it.")
        return facts, value

    async def begin(self, name: str) -> None:
        """Before work that no attempt has recorded."""
        journal = self.journal
        if pause := self.reason_to_leave(name):
            await self.waits.wait(pause)
        if journal.is_over:
            await journal.admit()
        if journal.has_new_address:
            await journal.commit()
            journal.has_new_address = False
        self.storage.check_room(f"The step {name!r}")
        with journal.lock:
            journal.progress.end_replay()
            journal.progress.say(name)
        journal.moved()

    def replayed(self) -> None:
        if not self.unseen:
            with self.journal.lock:
                self.journal.progress.end_replay()

    def is_trusted(self, facts: StepFacts) -> bool:
        """Whether a forced retry has accepted the record, whatever its inputs were."""
        return facts["attempt"] <= self.job.state.get("forced", 0)

    def describe(self, name: str, facts: StepFacts, began: float, value: bytes = b"") -> tuple[str, bytes]:
        facts |= {"attempt": self.job.attempt, "began": round(began, 3), "ended": round(time.time(), 3)}
        return field_of(name), to_json(facts) + b"\n" + value

    def put(self, name: str, facts: StepFacts, began: float, value: bytes = b"") -> None:
        self.journal.put(*self.describe(name, facts, began, value))

    def pause_to_retry(self, error: Exception, step: Step | None = None) -> Pause | None:
        """If the error earns another try. Code outside steps has its own tries between each two steps."""
        journal, is_final, leaves = self.journal, failures.find(Fail, error) is not None, step is None
        if not is_final and (later := failures.find(RetryAfter, error)):
            return self.waits.timed(later.seconds, "later", f"Asked to wait for {later.seconds:g} s.", leaves=leaves)
        # A retry by hand gives every step its tries afresh, and so does each closing.
        round_ = journal.closer or self.job.state.get("revivals", "")
        field = f"tries{round_}:{step.field if step else len(self._seen)}"
        tries = int(journal.stored.get(field, 0)) + 1
        if is_final or tries > (max(self.retries, CLOSING_RETRIES) if journal.closer else self.retries):
            return None
        journal.mark(field, str(tries))
        journal.log.logger.warning(
            "Try %d of %s failed", tries, repr(step.name) if step else "the handler", exc_info=error
        )
        wait = backoff(tries)
        return self.waits.timed(wait, "retry", f"Trying again in {wait:.1f} s.", leaves=leaves)

    async def wait(self, field: str, pause: Pause) -> None:
        with self.noting_cancel(field):
            await self.waits.wait(pause)

    def noting_cancel(self, field: str) -> AbstractContextManager[None]:
        """Around whatever the handler may cancel."""
        return nullcontext()

    async def await_cancel(self, field: str) -> None:
        """Waits if the handler canceled this step on an earlier attempt."""

    def _callable(self, step: Step) -> Callable[..., Any]:
        return step.fn

    async def _start(self, step: Step) -> Any:
        self._threads.append(thread := threading.get_ident())
        try:
            return await self._perform(step)
        finally:
            self._threads.remove(thread)
            if step.watch:
                step.watch.close()

    def _check_iterators(self, step: Step) -> None:
        for value in (*step.args, *step.kwargs.values()):
            is_iterator = type(value) not in _SCALARS and is_used_up(value)
            if is_iterator and self._iterators.setdefault(id(value), (value, step.name))[1] != step.name:
                raise Misuse(
                    f"The step {step.name!r} reads on in an iterator that an earlier step was given. A replay skips "
                    "that step, and would start from the beginning. Give each step its own part, as a list."
                )

    def _compare(self, step: Step, facts: StepFacts) -> None:
        is_checked, seal = "inputs" in facts and not self.is_trusted(facts), self.journal.secrets.seal
        if is_checked and (other := self._inputs.differing(facts["inputs"], step.fn, step.args, step.kwargs, seal)):
            raise Misuse(
                f"The step {step.name!r} was recorded with another value for {other}, so its result may not fit. "
                "Code outside steps must do the same on every attempt: put queries, clock reads and randomness in "
                "steps. If the difference is harmless, resume the job with `passoff retry --force`."
            )
        if step.undo:
            self.undos.replayed(step.field, step.fn, step.undo)

    async def _replay(self, step: Step, facts: StepFacts, value: str) -> Any:
        self._count(facts)
        self.replayed()
        self.last_ended = time.monotonic()
        raw = await self.storage.get(value)
        if "error" in facts:
            if "closing" in facts:
                self.failed_closing[step.field] = f"{step.name!r} failed with {facts['error']}"
            error = failures.rebuild(from_json(raw))
            error.add_note(f"Recorded on attempt {facts['attempt']}, in the step {step.name!r}.")
            raise self.culprits.raised(error, step.field)
        if not step.is_hook:
            return values.restore(f"The result of the step {step.name!r}", values.result_shape(step.fn), raw)

    async def _perform(self, step: Step) -> Any:
        """Returns the step's result, its failure, or the pause before its next try."""
        is_protected = step.is_cleanup or step.undo is not None
        token = running_step.set(current := Current(f"{self.job.uid} {step.name}"))
        self.running.add(current)
        if self.text.has_authors:
            self.text.take_back(author_of(current))
        if is_protected:
            protection = protected.set(True)
            self._count_protected(1)
        try:
            return await self._call(step)
        finally:
            running_step.reset(token)
            self.running.discard(current)
            if is_protected:
                protected.reset(protection)
                self._count_protected(-1)
            self.last_ended = time.monotonic()

    async def _call(self, step: Step) -> Any:
        journal, name, began = self.journal, step.name, time.time()
        moves, undo = journal.progress.moves_by_hand, None if journal.ended else step.undo
        inputs = None if step.is_hook else self._inputs.snapshot(step.fn, step.args, step.kwargs)
        facts: StepFacts = {"inputs": sealed(inputs.digests, journal.secrets)} if inputs else {}
        variables = self._inputs.snapshot(step.fn, (), step.variables) if step.variables else None
        is_repeat = undo and await self.undos.begin(step.field)
        due = error = value = None
        fn = self._callable(step)
        if hooks.step_hooks:
            fn = hooks.within_step_hooks(fn, hooks.run_of(self.job, name))
        try:
            value = await journal.bridge.call(fn, step.args, step.kwargs, finishes=True)
        except Misuse:
            raise
        except Exception as raised:
            error = raised
        step.has_returned = True
        if journal.has_killed and not (step.undo or step.is_cleanup):
            raise Interrupt
        if undo and not error:
            due = self.undos.returned(step.field, step.fn, undo, value)
            facts["undo"] = due.facts
        elif undo and not is_repeat:
            self.undos.did_nothing(step.field)
        changed = inputs.changed() if inputs else None
        if variables and not changed:
            changed = (variables.changed() or "").replace("the argument", "the variable")
        if changed:
            raise Misuse(
                f"The step {name!r} changed {changed} in place. A replay skips the step, and would lose the change. "
                "Have the step make a new value and return it."
            )
        if step.is_cleanup and journal.ended:
            facts["closing"] = True
        if error:
            return await self._fail(step, error, facts, began, moves)
        if step.watch and (library := await step.watch.open_write(journal.bridge)):
            raise Misuse(
                f"The step {name!r} returned inside a {library} transaction that has uncommitted writes. A retry or a "
                "deploy would roll them back, while the step stayed done. Begin and commit the transaction in one step."
            )
        what = f"The result of the step {name!r}"
        raw, value = (b"null", None) if step.is_hook else values.round_trip(what, values.result_shape(step.fn), value)
        stored = await self._record(step, facts, raw, began, moves)
        if due:
            due.stored, due.result = stored.decode(), None
        return value

    async def _fail(self, step: Step, error: Exception, facts: StepFacts, began: float, moves: int) -> Pause | _Failure:
        if self.journal.ended and not step.is_cleanup:
            raise Interrupt
        if pause := self.pause_to_retry(error, step):
            return pause
        record = failures.describe(error)
        facts["error"] = error_summary(record | {"text": self.journal.secrets.hide(record["text"])})
        if "closing" in facts:
            self.journal.log.logger.error("%r failed", step.name, exc_info=error)
            hooks.report_failure(hooks.run_of(self.job, step.name), error)
            self.failed_closing[step.field] = f"{step.name!r} failed with {facts['error']}"
        await self._record(step, facts, to_json(record), began, moves)
        self.culprits.failed.add(step.field)
        # The handler gets what a replay would get, so that it takes the same branch every time.
        return _Failure(failures.rebuild(record, error), error)

    async def _record(self, step: Step, facts: StepFacts, value: bytes, began: float, moves: int) -> bytes:
        journal, name = self.journal, step.name
        value = await self.storage.put(f"The result of the step {name!r}", value)
        with journal.lock:
            if self.branches.may_race():
                step.at = facts["at"] = self.order.stamp()
            if journal.progress.moves_by_hand != moves:
                # Replay skips the function, and with it the progress that the function set.
                facts["progress"] = (journal.progress.current, journal.progress.total)
            if "error" not in facts:
                journal.progress.advance()
            self.put(name, facts, began, value)
            self.recorded += 1
        await journal.commit(even_if_late="undo" in facts)
        return value

    def _count(self, facts: StepFacts) -> None:
        progress = self.journal.progress
        with self.journal.lock:
            if "progress" in facts:
                progress.set(facts["progress"][0], facts["progress"][1], None)
            if "error" not in facts:
                progress.advance()

    def _count_protected(self, change: int) -> None:
        with self.journal.lock:
            self.protected_now += change
            self.keeper.set_protected(self.protected_now > 0)
