"""What the code inside a step knows about it."""

import hashlib
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Current:
    _identity: str = field(repr=False)

    @property
    def key(self) -> str:
        """One per step, and the same on every attempt: pass it on as an idempotency key."""
        return hashlib.sha256(self._identity.encode(errors="backslashreplace")).hexdigest()[:32]


running_step: ContextVar[Current | None] = ContextVar("running_step", default=None)


def current() -> Current:
    """The step that this code is running in."""
    step = running_step.get()
    if step is None:
        raise RuntimeError("current() works only in a function that ctx.step is running.")
    return step
