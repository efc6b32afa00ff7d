"""What the code inside a step knows about it."""

import hashlib
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Current:
    _identity: str = field(repr=False)
    fork: int | None = None
    """In a map: which fork this is, from 0."""
    forks: int | None = None

    @property
    def key(self) -> str:
        """One per step or item, and the same on every attempt: pass it on as an idempotency key."""
        return hashlib.sha256(self._identity.encode(errors="backslashreplace")).hexdigest()[:32]


running_step: ContextVar[Current | None] = ContextVar("running_step", default=None)
protected: ContextVar[bool] = ContextVar("protected", default=False)
"""The running code is an undoable step's, or closes its job, so the job's end does not stop it."""
running_attempt: ContextVar[Any] = ContextVar("running_attempt", default=None)


def current() -> Current:
    """The step or map item that this code is running in."""
    step = running_step.get()
    if step is None:
        raise RuntimeError("current() works only in a function that ctx.step or ctx.map is running.")
    return step
