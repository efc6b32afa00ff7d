"""Which recorded failures ended a job, and whether its handler ran steps in answer to them."""

import sys
from collections.abc import Iterator

from passoff.runtime.branches import Branch, Branches


class Culprits:
    def __init__(self, branches: Branches) -> None:
        self._branches = branches
        self._raised: dict[int, tuple[Exception, str, int]] = {}
        """By the exception's id: it, the field of its record, and how many came before it."""
        self._receivers = {branches.root}
        self._handled: dict[int, BaseException] = {}
        self._names: dict[str, str] = {}
        self._followed = 0
        """How many of the failures have been followed by a step."""
        self.failed: set[str] = set()
        self.waves: dict[str, list[str]] = {}
        """For a step that ran beside others, the fields of them all."""

    def raised(self, error: Exception, field: str, map_name: str | None = None) -> Exception:
        """Notes that this exception, which the calling branch is about to get, stands for a recorded failure."""
        self._names[field] = map_name or field.removeprefix("step:")
        self._raised[id(error)] = error, field, self._branches.failures
        self._branches.failures += 1
        self.failed.add(field)
        self._receivers.add(self._branches.join())
        return error

    def step_reached(self, branch: Branch) -> None:
        """A branch that was running beside a failure, and knows nothing of it, does not answer it."""
        if handling := sys.exception() or branch.handling:
            self._handled[id(handling)] = handling
        if self._raised:
            knows = handling or branch in self._receivers
            self._followed = max(self._followed, self._branches.failures if knows else branch.failures_seen)

    def of(self, error: BaseException) -> list[str]:
        """The fields that a retry by hand clears. `gather` raises only the first of those that fail side by side."""
        found = [self._raised[id(each)][1] for each in self._suspects(error) if id(each) in self._raised]
        return sorted({field for culprit in found for field in self.waves.get(culprit, [culprit])} & self.failed)

    def step_of(self, error: BaseException) -> str | None:
        """The name of the step or map whose failure this is."""
        fields = (self._raised[id(each)][1] for each in self._suspects(error) if id(each) in self._raised)
        return next((self._names[field] for field in fields), None)

    def was_answered(self, error: BaseException) -> bool:
        return any(
            id(each) in self._handled or (id(each) in self._raised and self._raised[id(each)][2] < self._followed)
            for each in self._suspects(error)
        )

    def forget(self) -> None:
        self._raised, self._handled = {}, {}

    def _suspects(self, error: BaseException) -> Iterator[BaseException]:
        """The exception, and what it holds or was raised in answer to, as far as the recorded failures."""
        seen = set()
        suspects: list[BaseException | None] = [error]
        while suspects:
            if (suspect := suspects.pop()) is None or id(suspect) in seen:
                continue
            seen.add(id(suspect))
            yield suspect
            if id(suspect) in self._raised:
                continue
            if isinstance(suspect, BaseExceptionGroup):
                suspects += suspect.exceptions
            else:
                suspects.append(suspect.__cause__ or suspect.__context__)
