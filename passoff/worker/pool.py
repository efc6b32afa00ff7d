"""A worker's job processes. One is started when work needs it, and ended when idle, stuck or too large."""

import signal
import time
from dataclasses import dataclass, field
from typing import Any

from passoff.worker.ipc import Child
from passoff.worker.template import Template

# A process that is silent for this long has a handler that holds the GIL.
_STALLED = 1.5
_SPARE_FOR = 10.0
_APART_FOR = 600.0


@dataclass(eq=False)
class Member:
    """A shared job process."""

    lease: str
    child: Child
    template: Template
    is_apart: bool
    """It runs the functions that have lately crashed a process, and no others."""
    heard: float = field(default_factory=time.monotonic)
    running: int = 0
    kept: int = 0
    is_claiming: bool = False
    ready: bool = False
    shares_files: bool = True
    blocked: bool = False
    needs_help: bool = False
    wants_out: bool = False
    resting_since: float | None = None
    """It takes no jobs, and ends when it has none."""
    leaving: bool = False
    blameless: bool = False
    frozen_since: float | None = None
    orders: dict[str, Any] = field(default_factory=dict)

    @property
    def is_stalled(self) -> bool:
        return (self.ready or self.is_claiming) and (self.blocked or time.monotonic() > self.heard + _STALLED)

    def dismiss(self) -> None:
        """It hands its jobs back at their next step."""
        if not self.leaving:
            self.leaving = True
            self.child.signal(signal.SIGTERM)

    def hear(self, message: dict[str, Any]) -> None:
        self.heard = time.monotonic()
        match message:
            case {"running": running, "kept": kept, "blocked": blocked, "shares": shares_files}:
                self.running, self.kept, self.blocked, self.shares_files = running, kept, blocked, shares_files
            case {"needs_help": needs_help}:
                self.needs_help = needs_help
            case {"claiming": _}:
                self.is_claiming = True
            case {"ready": _}:
                self.ready = True
            case {"wants_out": _}:
                self.wants_out = True
            case {"leaving": _}:
                self.leaving = True
            case {"drained": _}:
                self.blameless = True


class Pool:
    """Decides. The supervisor starts what it asks for."""

    def __init__(self, processes: int) -> None:
        self._processes = processes
        self._most = 2 * processes + 2
        """With those that are leaving, stalled or apart."""
        self.members: list[Member] = []
        self._apart_until: dict[str, float] = {}
        self._needed_all = 0.0

    def set_apart(self, function: str) -> None:
        self._apart_until[function] = time.monotonic() + _APART_FOR

    def adjust(self, template: Template) -> list[bool]:
        """Returns `is_apart` for each process to start."""
        now, serving = time.monotonic(), [member for member in self.members if not member.leaving]
        room, wanted, apart = self._most - len(self.members), [], self._apart(template)
        for member in serving:
            is_idle = member.resting_since is not None and not member.kept and member.heard > member.resting_since + 0.1
            if is_idle or (member.wants_out and (room > 0 or not member.running)):
                member.dismiss()
        for is_apart in (False, True):
            group = [member for member in serving if not member.leaving and member.is_apart == is_apart]
            if is_apart and not apart:
                for member in group:
                    member.resting_since = member.resting_since or now
            elif self._needs_another(group, 1 if is_apart else self._processes, now) and (room > 0 or not group):
                wanted.append(is_apart)
                room -= 1
        self.instruct(template)
        return wanted

    def instruct(self, template: Template) -> None:
        apart = self._apart(template)
        for member in self.members:
            excluded = {spec.name for spec in template.specs} - apart if member.is_apart else apart
            orders = {"resting": member.resting_since is not None, "excluded": sorted(excluded)}
            if orders != member.orders:
                member.child.send(**orders)
                member.orders = orders

    def _apart(self, template: Template) -> set[str]:
        now = time.monotonic()
        self._apart_until = {name: until for name, until in self._apart_until.items() if until > now}
        return {spec.name for spec in template.specs if spec.name in self._apart_until and not spec.isolate}

    def _needs_another(self, group: list[Member], most: int, now: float) -> bool:
        able = [member for member in group if not member.is_stalled]
        active = [member for member in able if member.resting_since is None]
        if not all(member.needs_help for member in active):
            if len(active) > most or (len(active) > 1 and now > self._needed_all + _SPARE_FOR):
                min(active, key=lambda member: member.kept).resting_since = now
            return False
        self._needed_all = now
        if len(active) < most and (resting := next((member for member in able if member not in active), None)):
            resting.resting_since = None
            return False
        return len(active) < most
