"""A job's progress, which is its `job.meta`."""

from math import inf
from typing import Any

from pydantic_core import to_json

from passoff.errors import Misuse
from passoff.model.record import MAX_META, MOST_STEPS, PROGRESS_KEYS
from passoff.runtime.failures import printable
from passoff.runtime.values import as_json

_LONGEST_MESSAGE = 500


class Progress:
    """An attempt counts from 0 again. The stored position stays on show until it has caught up."""

    def __init__(self, stored: dict[str, Any], declared_total: int | None) -> None:
        self.current, self.total = 0, declared_total
        self.message: str | None = stored["message"]
        self.moves_by_hand = 0
        self._total_is_by_hand = False
        self._replaying = True
        self._shown: tuple[int, int | None] | None = (stored["current_step"], stored["total_steps"])
        self.meta = stored
        """What the handler sees as `get_current_job().meta`."""
        self._private = self._private_part(stored, inf) if len(stored) > len(PROGRESS_KEYS) else b""
        self._changed()

    def set(self, current: object, total: object, message: object) -> None:
        if current is not None:
            self.current = _count("current", current)
        if total is not None:
            self._total_is_by_hand |= total != self.total
            self.total = _count("total", total)
        if current is not None or total is not None:
            self.moves_by_hand += 1
        if message is not None:
            self.say(message)
        self._changed()

    def say(self, message: object) -> None:
        if not self._replaying:
            self.meta["message"] = self.message = printable(str(message)[:_LONGEST_MESSAGE])

    def advance(self, steps: int = 1) -> None:
        self.current += steps
        self._changed()

    def expect(self, items: int) -> None:
        """Makes room for a map. `steps=` cannot have counted its items, but a total that was set by hand may have."""
        declared = self.total is not None and not self._total_is_by_hand
        self.total = max((self.total or 0) + items * declared, self.current + items)
        self._changed()

    def adopt(self, meta: dict[str, Any]) -> None:
        """Takes in what the handler wrote to `job.meta`."""
        self.meta, self._private = meta, self._private_part(meta, MAX_META)
        self.set(meta.get("current_step"), meta.get("total_steps"), meta.get("message"))

    def end_replay(self) -> None:
        if self._replaying:
            self._replaying = False
            self._changed()

    def complete(self) -> None:
        self._shown, self._replaying = None, False
        self.current = self.total or self.current

    def shown(self) -> tuple[int, int | None]:
        return self._shown or (self.current, self.total)

    def as_meta(self, updated_at: str) -> bytes:
        self.meta["updated_at"] = updated_at
        return b'{"current_step":%d,"updated_at":"%b",%b' % (self.shown()[0], updated_at.encode(), self.meta_tail())

    def meta_tail(self) -> bytes:
        """The part of the JSON that stays as it is while a map's forks move the bar."""
        return to_json({"total_steps": self.shown()[1], "message": self.message})[1:-1] + self._private + b"}"

    def _changed(self) -> None:
        if self.total is not None:
            self.total = max(self.total, self.current)
        self.meta["current_step"], self.meta["total_steps"] = self.current, self.total
        if self._shown and not self._replaying:
            current, total = self._shown
            if self.current >= current and (not total or (self.total and self.current * total >= current * self.total)):
                self._shown = None

    @staticmethod
    def _private_part(meta: dict[str, Any], limit: float) -> bytes:
        private = {name: value for name, value in meta.items() if name not in PROGRESS_KEYS}
        return b"," + as_json("job.meta", private, limit)[1:-1] if private else b""


def _count(name: str, value: Any) -> int:
    try:
        if 0 <= (count := int(value)) <= MOST_STEPS:
            return count
    except (TypeError, ValueError, OverflowError):
        pass
    raise Misuse(f"The {name} of a job's progress must be a number from 0 up.")
