"""The contacts table."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from passoff import current

DATABASE = Path(os.environ.get("PASSOFF_DATA") or ".passoff", "contacts.sqlite3")

Contact = tuple[int, str, str]
"""Its row in the file, its name and its email address."""

_TABLES = """
CREATE TABLE IF NOT EXISTS imports (id TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS contacts (
    import TEXT NOT NULL REFERENCES imports ON DELETE CASCADE, row INTEGER, name TEXT, email TEXT,
    PRIMARY KEY (import, row)
);
PRAGMA foreign_keys = ON;
"""


@contextmanager
def _transaction() -> Iterator[sqlite3.Connection]:
    DATABASE.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(DATABASE, timeout=60)) as database:
        database.executescript(_TABLES)
        with database:
            yield database


def begin_import() -> str:
    with _transaction() as database:
        database.execute("INSERT OR IGNORE INTO imports VALUES (?)", [current().key])
    return current().key


def delete_import(import_id: str) -> None:
    """Its contacts go with it, and a batch that is still in flight cannot add any."""
    with _transaction() as database:
        database.execute("DELETE FROM imports WHERE id = ?", [import_id])


def add_contacts(import_id: str, contacts: list[Contact]) -> None:
    """A step that runs again finds its rows there."""
    with _transaction() as database:
        rows = ((import_id, *contact) for contact in contacts)
        database.executemany("INSERT OR IGNORE INTO contacts VALUES (?, ?, ?, ?)", rows)
