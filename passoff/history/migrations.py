"""The schema's versions. Add to the list, and never change one that has been released."""

import secrets

from sqlalchemy import Connection, inspect, select, update

from passoff.history.tables import installation

_LOCK = int.from_bytes(b"passoff")


class NewerSchema(Exception):
    pass


def _first(is_sqlite: bool) -> list[str]:
    # SQLite's INTEGER PRIMARY KEY is the order of its rows. An id is sought by its start, which needs plain order.
    key, blob, name = ("INTEGER", "BLOB", "TEXT") if is_sqlite else ("BIGINT", "BYTEA", 'TEXT COLLATE "C"')
    return [
        "CREATE TABLE passoff_history (id TEXT NOT NULL, version BIGINT NOT NULL, fence BIGINT NOT NULL)",
        f"INSERT INTO passoff_history VALUES ('{secrets.token_hex(8)}', 0, 0)",
        f"""CREATE TABLE passoff_jobs (
            position {key} PRIMARY KEY, id {name} NOT NULL UNIQUE, function TEXT NOT NULL, status TEXT NOT NULL,
            owner TEXT, failure TEXT, expires BIGINT NOT NULL, files TEXT, head {blob} NOT NULL, body {blob})""",
        "CREATE INDEX passoff_jobs_function ON passoff_jobs (function, position)",
        "CREATE INDEX passoff_jobs_status ON passoff_jobs (status, position)",
        "CREATE INDEX passoff_jobs_both ON passoff_jobs (function, status, position)",
        "CREATE INDEX passoff_jobs_owner ON passoff_jobs (owner, position) WHERE owner IS NOT NULL",
        "CREATE INDEX passoff_jobs_failure ON passoff_jobs (failure, position) WHERE failure IS NOT NULL",
        "CREATE INDEX passoff_jobs_files ON passoff_jobs (files) WHERE files IS NOT NULL",
        "CREATE INDEX passoff_jobs_expires ON passoff_jobs (expires)",
        f"""CREATE TABLE passoff_repeats (
            digest {blob} PRIMARY KEY, position BIGINT NOT NULL, post TEXT NOT NULL, expires BIGINT NOT NULL)""",
        "CREATE INDEX passoff_repeats_position ON passoff_repeats (position)",
        """CREATE TABLE passoff_counts (
            function TEXT, status TEXT, failure TEXT, count BIGINT NOT NULL,
            PRIMARY KEY (function, status, failure))""",
        "CREATE INDEX passoff_counts_empty ON passoff_counts (count) WHERE count = 0",
        *(
            [
                "CREATE VIRTUAL TABLE passoff_texts USING fts5(text, tokenize='trigram case_sensitive 1', detail=none)",
                "CREATE VIRTUAL TABLE passoff_trigrams USING fts5vocab(passoff_texts, row)",
            ]
            if is_sqlite
            else [
                "CREATE EXTENSION IF NOT EXISTS pg_trgm",
                "CREATE TABLE passoff_texts (rowid BIGINT PRIMARY KEY, text TEXT NOT NULL)",
                "CREATE INDEX passoff_texts_text ON passoff_texts USING gin (text gin_trgm_ops)",
            ]
        ),
    ]


MIGRATIONS = [_first]


def migrate(connection: Connection) -> None:
    """In the caller's one transaction, so a migration that is cut short has changed nothing."""
    is_sqlite = connection.dialect.name == "sqlite"
    connection.exec_driver_sql("BEGIN IMMEDIATE" if is_sqlite else f"SELECT pg_advisory_xact_lock({_LOCK})")
    exists = inspect(connection).has_table(installation.name)
    version = connection.execute(select(installation.c.version)).scalar_one() if exists else 0
    check_version(version)
    for number, migration in enumerate(MIGRATIONS[version:], version + 1):
        for statement in migration(is_sqlite):
            connection.exec_driver_sql(statement)
        connection.execute(update(installation).values(version=number))


def check_version(version: int) -> None:
    if version > len(MIGRATIONS):
        raise NewerSchema(f"Its schema is version {version}, from a newer Passoff. Upgrade this one.")
