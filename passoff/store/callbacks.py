"""Final checkups that are waiting to be posted to a job's `callback`."""

from typing import TypedDict

from passoff.store.checkups import Facts
from passoff.store.operation import operation


class Callback(TypedDict):
    name: str
    """One for each end of a job, and the same on every try."""
    url: str
    facts: Facts
    tries: int
    """Before this one."""


@operation
def take(room: int, lease: int) -> list[Callback]: ...
@operation
def record_try(name: str, id: str, tries: int, note: str, wait: int | None) -> object:
    """With no `wait` there is no further try. The note goes in the job's log."""


@operation
def forget_old() -> object: ...
