"""The one way in which a handler waits: for a sleep, a retry, a map, a signal, a call or another worker.

Once nothing else of the handler's is running, the job is paused in Redis. The attempt then either is parked, and goes
on where it stands, or lets go of the job, whose next attempt starts from the top.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any, Protocol

from passoff import hooks
from passoff.errors import Interrupt, Misuse
from passoff.model.record import Why
from passoff.model.times import millis
from passoff.runtime.branches import Branches
from passoff.runtime.journal import Journal
from passoff.runtime.turns import held
from passoff.store import attempts
from passoff.store.operation import Action, Reply

NOT_AFTER_THE_END = "No map, call or wait can run once its job has ended. Use steps in cleanup blocks."

# For branches to get from one call of `ctx` to the next.
_SETTLE = 0.005
# To replay this many records after each of many short waits would take quadratic time.
_MANY_RECORDS, _SHORT_WAIT = 50, 60
# Of such waits, the brief ones pause the job only this often, to let others by and restart its timeout.
_TURN = 0.25
_LISTEN_EVERY = 0.25


class Keeper(Protocol):
    """What runs an attempt. Its methods are called from any thread."""

    def reserve_place(self, *, needed: bool) -> bool:
        """Asks for a place among the parked. `needed`: without one, the stack has to be abandoned."""

    def set_parked(self, parked: bool) -> None:
        """False also gives up the place."""

    def set_protected(self, protected: bool) -> None:
        """Whether code is running that a cancel must let finish."""

    def abandon(self) -> None:
        """The attempt is over, but its stack is never to be unwound. Only the process's end frees it."""


@dataclass(eq=False, slots=True)
class Pause:
    action: Callable[[], Action[object]] | None
    """Pauses the job. With none, the waiter only needs the job to be running."""
    until: float = -inf
    """On Redis's clock, for a wait that ends by itself. Any other comes first."""
    leaves: bool = False
    """The job must go on elsewhere."""
    is_map: bool = False
    listens: bool = False
    """For something from outside, so it looks again whenever the job is woken, and now and then while it runs."""
    reads: tuple[str, ...] = ()
    """Records that change meanwhile."""
    on_wake: Callable[[], None] | None = None
    is_guarded: bool = False

    def is_due(self, now: float) -> bool:
        return self.action is None or -inf < self.until <= now


class Waits:
    brief = 0.02
    """Seconds. A pause in Redis would take a good part of such a wait."""

    def __init__(
        self,
        journal: Journal,
        branches: Branches,
        keeper: Keeper,
        is_draining: Callable[[], bool],
    ) -> None:
        self._journal, self._branches, self._keeper = journal, branches, keeper
        self._is_draining = is_draining
        self.records = 0
        """How many steps, sleeps and maps the handler has reached."""
        self._busy = 0
        self._waiting: dict[Pause, Reply] = {}
        self._sent: Pause | None = None
        """The one for which the job is paused."""
        self._is_parked = self._is_hurried = False
        self._interruptions = 0
        self._next_look = inf
        self._last_paused = self._last_listened = journal.link.now()

    def timed(self, seconds: float, why: Why, note: str | None, *, leaves: bool = False) -> Pause:
        now = self._journal.link.now
        until = now() + seconds
        return Pause(
            lambda: attempts.pause(millis(max(until - now(), 0)), why, note), -inf if leaves else until, leaves
        )

    @property
    def is_leaving(self) -> bool:
        return any(pause.leaves for pause in list(self._waiting)) if self._waiting else False

    async def enter(self) -> None:
        """The job is not paused from here until `leave`, but for this caller's own waits."""
        with self._journal.lock:
            self._busy += 1
            is_paused = self._sent is not None
        if is_paused:
            await self.wait(Pause(None))

    def hold(self) -> None:
        """As `enter`, by a caller that has entered."""
        with self._journal.lock:
            self._busy += 1

    def leave(self) -> None:
        with self._journal.lock:
            self._busy -= 1
            if self._waiting and not self._busy:
                self._look_in(_SETTLE)

    async def wait(self, pause: Pause) -> None:
        """Between `enter` and `leave`. Raises `Interrupt` if the attempt is not to go on."""
        journal = self._journal
        pause.is_guarded = self._branches.is_guarded()
        for hook in hooks.pause_hooks if pause.action else ():
            hook()
        for each in held.get() if pause.leaves or pause.is_map or pause.listens else ():
            each.give_up()
        while True:
            interruptions = self._interruptions
            if journal.lost:
                raise Interrupt
            if journal.is_over and pause.action:
                if self._sent:
                    await self.wait(Pause(None))
                await journal.admit()
                if pause.is_map or pause.listens:
                    raise Misuse(NOT_AFTER_THE_END)
            try:
                if await journal.bridge.ask(partial(self._add, pause, interruptions)):
                    break
            finally:
                self._withdraw(pause)
        for each in held.get():
            await each.take_again()

    def interrupt(self) -> None:
        """The job has ended or been lost, so every waiter has to look again."""
        with self._journal.lock:
            self._interruptions += 1
            # A failure that the attempt has yet to report can be only once the job runs again.
            if self._journal.lost or self._journal.ended:
                self._end_pause()
            elif self._sent:
                self._look_in(0)
            for pause in list(self._waiting):
                self._release(pause, False)

    def resume(self) -> None:
        """A claim has started the parked job."""
        with self._journal.lock:
            if pause := self._sent:
                self._journal.wake(pause.reads, partial(self._woken, pause))

    def _add(self, pause: Pause, interruptions: int, reply: Reply) -> None:
        with self._journal.lock:
            if interruptions != self._interruptions:
                return reply(False)
            self._waiting[pause] = reply
            self._busy -= 1
            if self._branches.are_several or self._sent or not pause.action:
                self._look_in(_SETTLE)
            elif not self._busy:
                self._pause(pause, is_guarded=pause.is_guarded)
            elif pause.listens:
                self._look_in(_LISTEN_EVERY)

    def _release(self, pause: Pause, outcome: bool) -> None:
        self._busy += 1
        self._waiting.pop(pause)(outcome)

    def _withdraw(self, pause: Pause) -> None:
        """For a waiter that its handler has canceled."""
        with self._journal.lock:
            if pause in self._waiting:
                self._release(pause, False)
                self._look_in(_SETTLE)

    def _look_in(self, seconds: float) -> None:
        if (at := self._journal.link.now() + seconds) < self._next_look:
            self._next_look = at
            self._journal.bridge.later(seconds, self._look)

    def _look(self) -> None:
        with self._journal.lock:
            self._next_look, now = inf, self._journal.link.now()
            due = [pause for pause in self._waiting if pause.is_due(now)]
            if self._sent:
                is_outdated = self._sent not in self._waiting or self._journal.has_closed_a_wait
                if self._is_parked and not self._is_hurried and (due or is_outdated):
                    self._is_hurried = True
                    self._journal.hurry()
                return
            if self._busy and now > self._last_listened + _LISTEN_EVERY:
                self._last_listened, due = now, [each for each in self._waiting if each.listens or each in due]
            for pause in due:
                self._release(pause, True)
            if not self._waiting:
                return
            if not self._busy:
                is_guarded = any(pause.is_guarded for pause in self._waiting) or self._branches.are_others_guarded()
                self._pause(min(self._waiting, key=lambda each: (not each.leaves, each.until)), is_guarded=is_guarded)
            elif times := [pause.until for pause in self._waiting if pause.until > now]:
                # Not for long, since a timer would keep the attempt in memory.
                self._look_in(min(min(times) - now, _LISTEN_EVERY if any(p.listens for p in self._waiting) else 1))

    def _pause(self, pause: Pause, *, is_guarded: bool) -> None:
        assert pause.action
        journal, now = self._journal, self._journal.link.now()
        is_in_a_loop = self.records >= _MANY_RECORDS and -inf < pause.until < now + _SHORT_WAIT
        if is_in_a_loop and pause.until <= now + self.brief and now < self._last_paused + _TURN:
            return self._release(pause, True) if pause.until <= now else self._look_in(pause.until - now)
        is_cheaper = len(self._waiting) > 1 or journal.ended or is_in_a_loop
        may_park = not (pause.leaves or self._is_draining()) and (is_guarded or is_cheaper)
        parks = bool(may_park) and self._keeper.reserve_place(needed=is_guarded)
        self._sent, self._last_paused = pause, now
        journal.pause(pause.action(), parks, partial(self._paused, pause, parks))

    def _paused(self, pause: Pause, parks: bool, reply: Any) -> None:
        with self._journal.lock:
            if self._sent is not pause:
                return None
            if not parks or reply is not True:
                return self._journal.lose(on_purpose=reply is True)
            self._is_parked = True
            self._keeper.set_parked(True)
            if self._branches.are_several or [*self._waiting] != [pause]:
                self._look_in(_SETTLE)

    def _woken(self, pause: Pause, reply: Any) -> None:
        with self._journal.lock:
            if self._sent is not pause:
                return None
            if reply == "parked":
                return self._keeper.set_parked(True)
            if isinstance(reply, Exception):
                return self._journal.lose()
            may_be_early = self._is_hurried or any(each.listens for each in self._waiting)
            is_over = pause.until == -inf or not may_be_early
            if pause.on_wake:
                pause.on_wake()
            self._end_pause()
            for each in [each for each in self._waiting if each.listens or (is_over and each is pause)]:
                self._release(each, True)
            if self._waiting:
                self._look_in(0)

    def _end_pause(self) -> None:
        if self._sent:
            self._keeper.set_parked(False)
        self._sent, self._is_parked, self._is_hurried, self._journal.is_paused = None, False, False, False
