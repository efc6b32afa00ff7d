"""Gives each job Django connections of its own, closes them as soon as it can, and bounds them for the whole worker.

Django keeps a connection with its thread, and a thread goes from one job to the next.
"""

import asyncio
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any

from asgiref.sync import SyncToAsync, ThreadSensitiveContext, _restore_context
from django.db import InterfaceError, connections

from passoff.hooks import around_attempt, around_step, pause_hooks
from passoff.process.slots import Slots
from passoff.running import running_attempt

# What the ORM writes. Anything else, such as SET or an advisory lock, may leave something in the session.
_LEAVES_NOTHING = re.compile(
    r'SELECT (DISTINCT )?(["`(]|%s AS |(COUNT|SUM|AVG|MIN|MAX)\()'
    r'|(INSERT INTO|UPDATE|DELETE FROM) ["`]|(RELEASE )?SAVEPOINT'
)


class _Holder:
    """The connections of an attempt, or of a step that runs on another thread."""

    def __init__(self, slots: Slots, parent: "_Holder | None") -> None:
        self._slots, self._parent = slots, parent
        self.thread = None if asyncio._get_running_loop() else threading.get_ident()
        self.wrappers: dict[tuple[int, str], Any] = {}
        self.with_state: set[Any] = set()
        self._lock, self._turn = threading.Lock(), threading.Lock()
        self._slot: list[Callable[[], None]] = []
        """What gives it back, if it has one. Two threads cannot both pop that."""
        self._has_ended = False

    def adopt(self, alias: str, wrapper: Any) -> None:
        self.wrappers[threading.get_ident(), alias] = wrapper
        wrapper.execute_wrappers.append(self._watch)
        # Django's own pool would keep connections open beyond the bound, and hand out stale ones.
        options = {name: value for name, value in wrapper.settings_dict["OPTIONS"].items() if name != "pool"}
        wrapper.settings_dict = wrapper.settings_dict | {"OPTIONS": options}
        if wrapper.vendor != "sqlite":
            wrapper.connect = partial(self._connect, wrapper.connect)
            wrapper.close = partial(self._close_by_hand, wrapper, wrapper.close)

    def open_wrappers(self) -> set[Any]:
        return {wrapper for wrapper in [*self.wrappers.values()] if wrapper.connection is not None}

    def close(self, wrappers: set[Any]) -> None:
        """`close()` would refuse another thread, and an event loop."""
        for wrapper in wrappers:
            with suppress(Exception):
                wrapper._close()
            wrapper.connection = None
        self.with_state -= wrappers
        if not self.open_wrappers():
            with suppress(IndexError):
                self._slot.pop()()

    def close_unneeded(self) -> None:
        """Those of this thread that a new connection could stand in for."""
        here = {wrapper for (thread, _), wrapper in [*self.wrappers.items()] if thread == threading.get_ident()}
        self.close((_idle(self) & here) - self.with_state)

    def end(self) -> None:
        self._has_ended = True
        self.close(self.open_wrappers())

    def _close_by_hand(self, wrapper: Any, close: Callable[[], None]) -> None:
        close()
        self.with_state.discard(wrapper)
        self.close(set())

    def _connect(self, connect: Callable[[], None]) -> None:
        if not asyncio._get_running_loop():
            with self._lock:
                if not self._slot:
                    self._slot.append(self._take_slot())
        try:
            connect()
        finally:
            # As after a cancel, while this thread waited for its slot.
            if self._has_ended:
                self.end()
                raise InterfaceError("The job that this query is for has ended.")

    def _take_slot(self) -> Callable[[], None]:
        # If every slot were held by a job that waits for its step, no step could go on.
        if self._parent and self._parent._slot:
            self._parent._turn.acquire()
            return self._parent._turn.release
        is_a_fork = bool((attempt := running_attempt.get()) and attempt.job.fork)
        return partial(self._slots.give_back, self._slots.take(may_take_spare=is_a_fork))

    def _watch(self, execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: dict[str, Any]) -> Any:
        # A cursor with a name is on the server, as for `iterator()`.
        if not (isinstance(sql, str) and _LEAVES_NOTHING.match(sql)) or getattr(context["cursor"].cursor, "name", None):
            self.with_state.add(context["connection"])
        return execute(sql, params, many, context)


_holder: ContextVar[_Holder | None] = ContextVar("django_connections", default=None)


class _ByJob:
    """Takes the place of the thread-local in which Django keeps its connections."""

    def __init__(self, outside_jobs: Any) -> None:
        vars(self)["_outside_jobs"] = outside_jobs

    def __getattr__(self, alias: str) -> Any:
        if not (holder := _holder.get()):
            return getattr(self._outside_jobs, alias)
        if wrapper := holder.wrappers.get((threading.get_ident(), alias)):
            return wrapper
        raise AttributeError(alias)

    def __setattr__(self, alias: str, wrapper: Any) -> None:
        holder.adopt(alias, wrapper) if (holder := _holder.get()) else setattr(self._outside_jobs, alias, wrapper)

    def __delattr__(self, alias: str) -> None:
        if not (holder := _holder.get()):
            return delattr(self._outside_jobs, alias)
        holder.close(holder.open_wrappers() & {getattr(self, alias)})
        del holder.wrappers[threading.get_ident(), alias]


def install(worker: str, most: int) -> None:
    # One that an import has opened would keep this process from being forked.
    connections.close_all()
    connections._connections = _ByJob(connections._connections)
    slots = Slots(worker, most)
    pause_hooks.append(_before_a_pause)

    @around_attempt
    def hold() -> Iterator[None]:
        holder = _Holder(slots, _holder.get())
        token = _holder.set(holder)
        try:
            with _thread_of_its_own():
                yield
        finally:
            _holder.reset(token)
            holder.end()

    @around_step
    def hold_for_a_step() -> Iterator[None]:
        holder = _holder.get()
        if not holder or holder.thread != threading.get_ident() or asyncio._get_running_loop():
            # The active language and time zone. asgiref hides them from another thread, as `sync_to_async` undoes.
            _restore_context(copy_context())
            yield from hold()
            return
        # The step connects afresh, and so does not fail on a connection that was lost while nothing used it.
        holder.close_unneeded()
        kept = holder.open_wrappers()
        try:
            yield
        finally:
            holder.close(_idle(holder) - kept)


def _before_a_pause() -> None:
    if not (holder := _holder.get()) or not holder.open_wrappers():
        return
    if not asyncio._get_running_loop():
        holder.close_unneeded()
    elif executor := SyncToAsync.context_to_thread_executor.get(SyncToAsync.thread_sensitive_context.get()):
        executor.submit(holder.close_unneeded)


def _idle(holder: _Holder) -> set[Any]:
    return {wrapper for wrapper in holder.open_wrappers() if wrapper.autocommit and not wrapper.in_atomic_block}


@contextmanager
def _thread_of_its_own() -> Iterator[None]:
    """For the async ORM, whose queries would otherwise wait for each other on one thread for all jobs."""
    if not asyncio._get_running_loop():
        yield
        return
    token = SyncToAsync.thread_sensitive_context.set(context := ThreadSensitiveContext())
    try:
        yield
    finally:
        SyncToAsync.thread_sensitive_context.reset(token)
        if executor := SyncToAsync.context_to_thread_executor.pop(context, None):
            executor.shutdown(wait=False)
