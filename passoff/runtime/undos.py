"""The undoable steps of a job that have yet to be undone."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from passoff.errors import Interrupt, Misuse
from passoff.model.record import StepFacts, UndoFacts, step_field
from passoff.runtime.journal import Journal
from passoff.runtime.tasks import name_task

UNDOING, ON_END, REPORTING = "Undoing: ", "Calling on_end", "Reporting the failure"
"""How the names of Passoff's own steps begin."""

_RUNNING = "running:"


@dataclass
class Undo:
    facts: UndoFacts
    stored: str | None = None
    """The step's result, as recorded."""
    functions: tuple[Callable[..., Any], Callable[[Any], object]] | None = None
    """The step's and its undo, once the handler has reached the step."""
    result: Any = None
    """One that could not be recorded."""


def undo_name(field: str) -> str:
    return UNDOING + field.removeprefix("step:")


def is_hook(field: str) -> bool:
    return field.startswith((step_field(UNDOING), step_field(ON_END), step_field(REPORTING)))


class Undos:
    """A step is marked before it runs. A mark with no record is a step whose outcome nobody knows."""

    def __init__(self, handler: Callable[..., Any], journal: Journal) -> None:
        self._handler, self._journal = handler, journal
        self.due: dict[str, Undo] = {}
        """By the field of the step's record."""
        self.unknown: set[str] = set()
        self._count = 0

    def load(self) -> None:
        stored = self._journal.stored
        for field, record in stored.items():
            step = field.removeprefix(_RUNNING)
            if step == field or not record or _has_returned(stored.get(step_field(undo_name(step)))):
                continue
            head, _, value = stored.get(step, "{}").partition("\n")
            facts: StepFacts = from_json(head)
            if "undo" in facts:
                self.due[step] = Undo(facts["undo"], value)
                self._count = max(self._count, facts["undo"]["number"] + 1)
            else:
                self.unknown.add(step)

    async def begin(self, field: str) -> bool:
        """Returns whether an earlier run may have done the work already."""
        journal, is_repeat = self._journal, field in self.unknown
        with journal.lock:
            self.unknown.add(field)
            journal.mark(_RUNNING + field, "1")
            journal.note_duties(undo=True)
        await journal.commit()
        if journal.is_over:
            if not is_repeat:
                self.did_nothing(field)
            raise Interrupt
        return is_repeat

    def did_nothing(self, field: str) -> None:
        with self._journal.lock:
            self.unknown.discard(field)
            self._journal.mark(_RUNNING + field, "")
            self._journal.note_duties(undo=bool(self.due or self.unknown))

    def returned(self, field: str, fn: Callable[..., Any], undo: Callable[[Any], object], result: Any) -> Undo:
        with self._journal.lock:
            self.unknown.discard(field)
            due = self.due[field] = Undo({"number": self._count}, None, (fn, undo), result)
            self._count += 1
        with suppress(Misuse):
            due.facts["functions"] = name_task(fn, self._handler), name_task(undo, self._handler)
        return due

    def replayed(self, field: str, fn: Callable[..., Any], undo: Callable[[Any], object]) -> None:
        if due := self.due.get(field):
            due.functions = fn, undo

    def latest_first(self) -> list[tuple[str, Undo]]:
        return sorted(self.due.items(), key=lambda pair: -pair[1].facts["number"])


def _has_returned(record: str | None) -> bool:
    return record is not None and "error" not in from_json(record.partition("\n")[0])
