"""Where a handler's code stands: on its own stack, and on those of the threads or tasks that it calls `ctx` from."""

import asyncio
import os
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

from passoff.running import running_attempt, running_step
from passoff.runtime import blocks

_PASSOFF = os.path.dirname(os.path.dirname(__file__)) + os.sep
_EXITS = ("__exit__", "__aexit__")


@dataclass(eq=False, slots=True)
class Branch:
    """What was so when a task was made."""

    parent: "Branch | None" = None
    task: asyncio.Task[Any] | None = None
    in_cleanup: bool = False
    handling: BaseException | None = None
    failures_seen: int = 0
    takes_part: bool = False
    """It has called `ctx`, or a task of its making has. Any other may be a library's, and outlive the job."""


class Branches:
    """For a `def` handler."""

    in_handler = are_several = are_abandoned = False

    def __init__(self, top: CodeType) -> None:
        """`top` is the code that calls the handler."""
        self._top = top
        self._thread: int | None = None
        self.root = Branch()
        self.failures = 0
        """How many steps' exceptions the handler has been given."""

    def start(self) -> None:
        self._thread = threading.get_ident()

    def join(self) -> Branch:
        """The calling code's branch."""
        self.are_several = self.are_several or threading.get_ident() != self._thread
        return self.root

    def may_race(self) -> bool:
        """Whether the order in which the calling code's step ends, among others, is to be kept."""
        return threading.get_ident() != self._thread

    def frames(self) -> list[FrameType]:
        """The calling code's, and those that led to it."""
        return self._own_frames() + self._frames_above()

    def is_in_cleanup(self) -> bool:
        """Whether the calling code is part of a `finally`, a catch-all or the exit of a `with`."""
        own = any(blocks.is_in_cleanup(frame) or frame.f_code.co_name in _EXITS for frame in self._own_frames())
        return own or self._began_in_cleanup()

    def is_guarded(self) -> bool:
        """Whether to unwind the calling code, and the other branches with it, would run cleanup code."""
        return any(map(blocks.is_guarded, self._own_frames())) or self.are_others_guarded()

    def are_others_guarded(self) -> bool:
        # Other threads do not stand still to be looked at.
        return self.are_several

    def others(self) -> list[asyncio.Task[Any]]:
        """The tasks that take part, besides the handler's own."""
        return []

    def _own_frames(self) -> list[FrameType]:
        return self._walk(sys._getframe(1))

    def _frames_above(self) -> list[FrameType]:
        if threading.get_ident() == self._thread:
            return []
        return self._walk(sys._current_frames().get(self._thread or 0))

    def _began_in_cleanup(self) -> bool:
        return any(map(blocks.is_in_cleanup, self._frames_above()))

    def _walk(self, frame: FrameType | None, last: FrameType | None = None) -> list[FrameType]:
        found = []
        while frame and (code := frame.f_code) is not self._top:
            if not code.co_filename.startswith(_PASSOFF):
                found.append(frame)
            frame = None if frame is last else frame.f_back
        return found


class AsyncBranches(Branches):
    """For an `async def` handler, on a loop that has `track_task` as its task factory."""

    def start(self) -> None:
        self.root.task, self.root.takes_part = asyncio.current_task(), True
        self._by_task = {self.root.task: self.root}

    def add(self, task: asyncio.Task[Any]) -> None:
        parent, self.are_several = self._current(), True
        handling = sys.exception() or parent.handling
        self._by_task[task] = Branch(parent, task, self.is_in_cleanup(), handling, self.failures)
        task.add_done_callback(self._by_task.pop)

    def join(self) -> Branch:
        own = self._current()
        branch: Branch | None = own
        while branch and not branch.takes_part:
            branch.takes_part, branch = True, branch.parent
        return own

    def may_race(self) -> bool:
        return self.are_several

    def are_others_guarded(self) -> bool:
        return any(blocks.is_guarded(frame) for frame in self._waiting_frames())

    def are_others_in_cleanup(self) -> bool:
        return any(blocks.is_in_cleanup(frame) or _is_exiting(frame) for frame in self._waiting_frames())

    def others(self) -> list[asyncio.Task[Any]]:
        return [task for task, each in self._by_task.items() if task and each.takes_part and each is not self.root]

    def _current(self) -> Branch:
        return self._by_task.get(_current_task(), self.root)

    def _own_frames(self) -> list[FrameType]:
        task = _current_task()
        return self._walk(sys._getframe(1), getattr(task.get_coro(), "cr_frame", None)) if task else []

    def _frames_above(self) -> list[FrameType]:
        found: list[FrameType] = []
        branch = self._current()
        while branch.parent:
            found += _awaiting((branch := branch.parent).task)
        return found

    def _began_in_cleanup(self) -> bool:
        return self._current().in_cleanup

    def _waiting_frames(self) -> Iterator[FrameType]:
        current = _current_task()
        for task in (self.root.task, *self.others()):
            if task is not current:
                yield from _awaiting(task)


def _current_task() -> asyncio.Task[Any] | None:
    loop = asyncio._get_running_loop()
    return asyncio.current_task(loop) if loop else None


def _awaiting(task: asyncio.Task[Any] | None) -> Iterator[FrameType]:
    waiter: Any = task and task.get_coro()
    while frame := getattr(waiter, "cr_frame", None):
        if not frame.f_code.co_filename.startswith(_PASSOFF):
            yield frame
        waiter = waiter.cr_await


def _is_exiting(frame: FrameType) -> bool:
    # A TaskGroup does its work there.
    return frame.f_code.co_name in _EXITS and frame.f_globals.get("__name__") != "asyncio.taskgroups"


def track_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
    """A task factory. asyncio cannot say which tasks are a handler's, or which made which."""
    task = asyncio.Task(coroutine, loop=loop, **options)
    branches = getattr(running_attempt.get(), "branches", None)
    if isinstance(branches, AsyncBranches) and not running_step.get():
        branches.add(task)
    return task
