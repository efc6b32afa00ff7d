"""What follows a job's end: its cleanup steps, its undos and its `on_end`. `closing.lua` says how they are run."""

from typing import Literal

from typing_extensions import TypedDict

from passoff.store.checkups import Facts
from passoff.store.operation import action, operation


class StoredOutcome(TypedDict):
    error: str | Literal[False]
    result: str | Literal[False]
    file: str | Literal[False]
    """Where a large result is."""


class ProblemRow(TypedDict):
    id: str
    function: str
    problem: str


class Problems(TypedDict):
    """The jobs whose cleanup, undo or `on_end` needs the operator."""

    total: int
    jobs: list[ProblemRow]
    """The latest 20."""


@action
def outcome() -> StoredOutcome: ...
@action
def finish(problem: str | None, failures: list[str], is_undone: bool) -> object:
    """`failures` are the records that `close_again` clears."""


@operation
def close_again(id: str) -> Facts | Literal[False]:
    """Runs what failed again, for a job that has a problem."""


@operation
def dismiss(id: str) -> Facts | Literal[False]:
    """The operator has dealt with the job's problem."""


@operation
def problems() -> Problems: ...
@operation
def check_closers() -> object: ...
