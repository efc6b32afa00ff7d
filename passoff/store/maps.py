"""What a map's parent and its forks write and read."""

from typing import TypedDict

from passoff.model.record import MapPlan
from passoff.store.operation import action
from passoff.store.posting import NewJob


class ItemOutcome(TypedDict, total=False):
    """A `value`, an `error`, or a `wait` for the item's next try, which any fork may take."""

    value: bytes
    error: bytes
    wait: int
    tries: int
    note: str
    inline: int
    spilled: int
    """With `inline`, what this adds to the parent's usage."""


class NextItem(TypedDict, total=False):
    """With no `item`, there is a `wait` if there may be one later."""

    item: int
    stored: str
    tries: int
    inline: int
    spilled: int
    """With `inline`, the parent's usage."""
    wait: int


@action
def put_items(key: str, first: int, items: list[bytes]) -> object: ...
@action
def start_map(plan: MapPlan, fork_job: NewJob, meta_tail: bytes, note: str) -> object:
    """Ends the attempt. `meta_tail` is the job's `meta` from its third key on."""


@action
def next_item(outcome: ItemOutcome | None, take: bool) -> NextItem:
    """Records what became of the fork's item, and gives it the next."""


@action
def results(key: str, first: int, count: int) -> list[str]:
    """A page of them. Each starts with `r`, or with `e` for an error that was collected."""
