"""Attempts that wait in place. A write parks one, by `Changes.park`, and a claim tells its process to resume it."""

from typing import Literal, TypedDict

from passoff.store.operation import action, operation


class Woken(TypedDict):
    values: list[str | Literal[False]]
    inline: int
    spilled: int
    """With `inline`, the job's usage, to which a map's forks have added."""


@action
def wake(fields: list[str]) -> Woken | Literal["parked"]:
    """The attempt's first write after it is resumed. It reads those of its job's records."""


@operation
def hurry(id: str, execution: str) -> object:
    """Queues a parked job before it is due, since its handler has something else to do."""
