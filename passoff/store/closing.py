"""What follows a job's end: its cleanup steps, its undos and its `on_end`. `closing.lua` says how they are run."""

from typing import Literal

from typing_extensions import TypedDict

from passoff.store.checkups import Facts, Missing
from passoff.store.operation import action, operation


class StoredOutcome(TypedDict):
    error: str | Literal[False]
    result: str | Literal[False]
    file: str | Literal[False]
    """Where a large result is."""
    report: tuple[str, str | Literal[False]] | Literal[False]
    """The crash or timeout that ended the job, and its message at the time."""


class ProblemRow(TypedDict):
    id: str
    function: str
    problem: str


class ClosingSummary(TypedDict):
    running: int
    failed: int
    """How many jobs' cleanup, undo or `on_end` needs the operator."""
    jobs: list[ProblemRow]
    """The latest 20 of those."""


@action
def outcome() -> StoredOutcome: ...
@action
def finish(problem: str | None, failures: list[str], is_undone: bool) -> object:
    """`failures` are the records that `close_again` clears."""


@operation
def close_again(id: str) -> Facts | Missing:
    """Runs what failed again, for a job that has a problem."""


@operation
def dismiss(id: str) -> Facts | Missing:
    """The operator has dealt with the job's problem."""


@operation
def summary() -> ClosingSummary: ...
@operation
def check_closers() -> object: ...
