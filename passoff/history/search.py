"""Finding and counting the history's jobs. `JobFilter.matches` asks the same in Python."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, func, literal_column, select

from passoff.history.database import Database
from passoff.history.tables import TAGGED, counts, jobs, tag, texts, trigrams
from passoff.model.search import SPARE_BITS, JobFilter, storable

_MOST_TRIGRAMS, _MOST_CHOICES, _COMMON = 40, 500, 50_000


class Hit(NamedTuple):
    position: int
    id: str
    head: bytes | None


class Group(NamedTuple):
    function: str
    failure: str
    jobs: int
    latest: bytes | None
    """The head of the last to fail."""


def find(database: Database, wanted: JobFilter, before: int | None, most: int, heads: int) -> list[Hit]:
    """Latest first. The first so many have their `heads`."""
    first, last = (time << SPARE_BITS for time in wanted.period)
    last = last if before is None else min(before, last)
    with database.transaction() as connection:
        found: dict[int, str] = {}
        for query, position in _queries(connection, wanted):
            query = query.where(position >= first, position < last).order_by(position.desc()).limit(most)
            found.update(connection.execute(query).all())
        positions = sorted(found, reverse=True)[:most]
        shown = select(jobs.c.position, jobs.c.head).where(jobs.c.position.in_(positions[:heads]))
        head_at = dict(connection.execute(shown).all()) if heads else {}
    return [Hit(position, found[position], head_at.get(position)) for position in positions]


def count_by_status(database: Database) -> dict[tuple[str, str], int]:
    """By function and status."""
    kind = counts.c.function, counts.c.status
    with database.transaction() as connection:
        found = connection.execute(select(*kind, func.sum(counts.c["count"])).group_by(*kind))
        return {(function, status): int(count) for function, status, count in found}


def count_failures(database: Database, function: str | None, failure: str) -> int:
    query = select(func.sum(counts.c["count"])).where(counts.c.failure == storable(failure))
    with database.transaction() as connection:
        return int(connection.execute(query.where(counts.c.function == function) if function else query).scalar() or 0)


def failure_groups(database: Database, function: str | None, most: int) -> list[Group]:
    """The largest first."""
    query = select(counts.c.function, counts.c.failure, counts.c["count"]).where(counts.c.status == "failed")
    query = query.where(counts.c.function == function) if function else query
    with database.transaction() as connection:
        found = connection.execute(query.order_by(counts.c["count"].desc(), counts.c.failure).limit(most)).all()
        return [Group(*group, _latest(connection, *group[:2])) for group in found]


def _latest(connection: Connection, function: str, failure: str) -> bytes | None:
    query = select(jobs.c.head).where(jobs.c.failure == failure, _unindexed(jobs.c.function) == function)
    return connection.execute(query.order_by(jobs.c.position.desc()).limit(1)).scalar()


def _queries(connection: Connection, wanted: JobFilter) -> list[tuple[Select[Any, Any], ColumnElement[int]]]:
    """Each gives positions and ids. With each goes the column by which it is best ordered."""
    is_sqlite = connection.dialect.name == "sqlite"
    query = select(jobs.c.position, jobs.c.id)
    # An owner's jobs are few. Otherwise, words say the most.
    leader = "owner" if wanted.owner else "q" if wanted.q else "failure" if wanted.failure else None
    for name in ("function", "status", "owner", "failure"):
        if value := getattr(wanted, name):
            column = _unindexed(jobs.c[name]) if is_sqlite and leader not in (None, name) else jobs.c[name]
            query = query.where(column == storable(value))
    if not wanted.words:
        return [(query, jobs.c.position)]
    by_text = query.join(texts, texts.c.rowid == jobs.c.position)
    if not is_sqlite:
        by_text = by_text.where(*(texts.c.text.contains(word, autoescape=True) for word in wanted.words))
    else:
        by_text = by_text.where(*(func.instr(texts.c.text, word) > 0 for word in wanted.words))
        if leader == "q" and (needed := _index_query(connection, wanted)):
            by_text = by_text.where(literal_column(texts.name).op("MATCH")(needed))
    queries: list[Any] = [(by_text, jobs.c.position if wanted.owner else texts.c.rowid)]
    if wanted.ids:
        queries.append((query.where(jobs.c.id.between(*wanted.ids)), jobs.c.position + 0))
    return queries


def _unindexed(column: ColumnElement[str]) -> ColumnElement[str]:
    """SQLite keeps no statistics, so it is told which index not to use."""
    return column.concat("")


def _index_query(connection: Connection, wanted: JobFilter) -> str:
    """For FTS5: trigrams that every match has."""
    found = list(dict.fromkeys(word[start : start + 3] for word in wanted.words for start in range(len(word) - 2)))
    needed = [[trigram] for trigram in found[:: len(found) // _MOST_TRIGRAMS + 1]]
    needed += ([tag(name, value)] for name in TAGGED if (value := getattr(wanted, name)))
    if not found:
        needed += filter(None, (_starting_with(connection, word) for word in wanted.words[:3]))
    quoted = (['"' + trigram.replace('"', '""') + '"' for trigram in choices] for choices in needed)
    return " AND ".join(f"({' OR '.join(choices)})" for choices in quoted)


def _starting_with(connection: Connection, word: str) -> list[str]:
    """For a word that is shorter than a trigram. None are needed if it is common, since a scan soon meets it."""
    query = select(trigrams).where(trigrams.c.term >= word, trigrams.c.term <= word + "\U0010ffff" * 2)
    found, texts_with = [word.ljust(3, "\n")], 0
    with connection.execute(query) as rows:
        for trigram, count in rows:
            found.append(trigram)
            if (texts_with := texts_with + count) > _COMMON or len(found) > _MOST_CHOICES:
                return []
    return found
