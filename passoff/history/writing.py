"""The one way in which the history changes: the copies of some jobs are replaced, or dropped."""

from collections import Counter
from typing import Any

from sqlalchemy import Connection, delete, insert, text, update
from sqlalchemy.dialects import postgresql, sqlite

from passoff.history.database import Database
from passoff.history.tables import TAGGED, counts, installation, jobs, repeats, tag, texts
from passoff.model.search import SPARE_BITS, Entry, Turn

MOST_AT_ONCE = 1024

Kind = tuple[str, str, str]
"""A key of `counts`."""


def write(database: Database, turn: Turn, entries: list[Entry], dropped: list[str]) -> bool:
    """Returns False, with nothing changed, if a later turn has written or an earlier one's write has been lost."""
    with database.transaction() as connection:
        own = installation.c
        is_next = own.id == turn.history, own.fence < turn.fence, own.fence >= turn.confirmed
        if not connection.execute(update(installation).where(*is_next).values(fence=turn.fence)).rowcount:
            return False
        summaries = (entry.summary for entry in entries)
        changes = Counter[Kind]((job.function, job.status, job.failure or "") for job in summaries)
        changes.subtract(_remove(connection, [*dropped, *(entry.summary.id for entry in entries)]))
        if entries:
            _add(connection, turn.fence, entries)
        _count(connection, changes)
    return True


def clear(database: Database) -> None:
    with database.transaction() as connection:
        for table in (jobs, texts, repeats, counts):
            connection.execute(delete(table))


def _remove(connection: Connection, job_ids: list[str]) -> list[Kind]:
    columns = jobs.c.position, jobs.c.function, jobs.c.status, jobs.c.failure
    removed = connection.execute(delete(jobs).where(jobs.c.id.in_(job_ids)).returning(*columns)).all()
    if positions := [job.position for job in removed]:
        connection.execute(delete(texts).where(texts.c.rowid.in_(positions)))
        connection.execute(delete(repeats).where(repeats.c.position.in_(positions)))
    return [(job.function, job.status, job.failure or "") for job in removed]


def _add(connection: Connection, fence: int, entries: list[Entry]) -> None:
    job_rows, text_rows, keys = [], [], dict[bytes, dict[str, Any]]()
    is_sqlite = connection.dialect.name == "sqlite"
    for number, entry in enumerate(sorted(entries, key=lambda entry: entry.summary.changed)):
        job = entry.summary
        # Should two ever meet, the write fails, and the next has another fence.
        position = job.changed << SPARE_BITS | (fence * MOST_AT_ONCE + number) % 2**SPARE_BITS
        row: dict[str, Any] = {"position": position, "id": job.id, "function": job.function, "status": job.status}
        row |= {"owner": job.owner, "failure": job.failure, "expires": entry.expires, "files": entry.files}
        job_rows.append(row | {"head": entry.head, "body": entry.body})
        tags = "".join(tag(name, row[name]) for name in TAGGED if row[name]) if is_sqlite else ""
        text_rows.append({"rowid": position, "text": job.text + tags})
        for digest, post, expires in entry.repeats:
            raw = bytes.fromhex(digest)
            keys[raw] = {"digest": raw, "position": position, "post": post, "expires": expires}
    connection.execute(insert(jobs), job_rows)
    connection.execute(insert(texts), text_rows)
    if keys:
        # A later job may take a key over.
        new = _upsert(connection, repeats)
        taken = {name: new.excluded[name] for name in ("position", "post", "expires")}
        connection.execute(new.on_conflict_do_update(index_elements=["digest"], set_=taken), [*keys.values()])


def _count(connection: Connection, changes: Counter[Kind]) -> None:
    if rows := [dict(zip(counts.c.keys(), (*kind, by), strict=True)) for kind, by in changes.items() if by]:
        new = _upsert(connection, counts)
        added = {"count": counts.c["count"] + new.excluded["count"]}
        connection.execute(new.on_conflict_do_update(index_elements=counts.c.keys()[:3], set_=added), rows)
        connection.execute(delete(counts).where(text("count = 0")))


def _upsert(connection: Connection, table: Any) -> Any:
    return (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)
