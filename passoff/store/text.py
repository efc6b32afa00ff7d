"""A job's streamed text, as `text.lua` keeps it."""

from collections.abc import Iterable
from typing import TypedDict

from passoff.model.checkup import TextChange
from passoff.store.checkups import Facts, find_snapshot, uid_in
from passoff.store.operation import action, as_map, operation
from passoff.store.store import Store


class _Page(TypedDict):
    pieces: list[str]


@operation
def _read(uid: str, after: int) -> list[str]: ...
@action
def read_own(after: int) -> _Page: ...


def parse(piece: str) -> tuple[int, str, str]:
    at, author, text = piece.split(" ", 2)
    return int(at), author, text


def fold(pieces: Iterable[str]) -> TextChange | None:
    """One change that does what all of them do, so that a reader never gets what has been taken back."""
    start, end, parts = None, 0, list[str]()
    for at, _, text in map(parse, pieces):
        if start is None or at <= start:
            start, parts = at, []
        elif at < end:
            parts = ["".join(parts)[: at - start]]
        parts.append(text)
        end = at + len(text)
    return None if start is None else {"at": start, "text": "".join(parts)}


async def read(store: Store, facts: Facts, after: int) -> TextChange | None:
    """For a reader who has had this many pieces. The change's `id` says how many that is afterwards."""
    count, pieces = facts["state"].get("pieces", 0), list[str]()
    while after + len(pieces) < count:
        if not (page := await store.call(_read(uid_in(facts), after + len(pieces)))):
            job = await find_snapshot(store, facts["id"], "items")
            items = as_map(job.parts.get("items", [])) if job else {}
            pieces += [items[field] for n in range(after + len(pieces), count) if (field := f"text:{n + 1}") in items]
            break
        pieces += page
    change = fold(pieces)
    return change and change | {"id": after + len(pieces)}
