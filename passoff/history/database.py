"""Opening the database, and reading single jobs from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, create_engine, event, func, or_, select
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from passoff.history.migrations import NewerSchema, check_version, migrate
from passoff.history.tables import installation, jobs, repeats

_SQLITE = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "secure_delete = ON",
    "journal_size_limit = 67108864",
    # Each batch touches thousands of index pages, many of which the next one touches again.
    "wal_autocheckpoint = 10000",
)
# Each size of batch is another statement, and a cached one keeps its values.
_SQLITE_DRIVER = {"timeout": 10, "cached_statements": 0}
_POSTGRESQL = {"connect_timeout": 3, "keepalives_idle": 10, "tcp_user_timeout": 20_000, "prepare_threshold": None}

_is_kept = jobs.c.expires > bindparam("now")
_HEAD = select(jobs.c.head).where(jobs.c.id == bindparam("id"), _is_kept)


class Identity(NamedTuple):
    id: str
    fence: int
    """That of the latest write."""
    last_expiry: int


class Copy(NamedTuple):
    position: int
    expires: int
    has_files: bool
    head: bytes
    body: bytes | None
    repeats: list[tuple[str, str, int]]
    """Each one's digest and post, and when it is over."""


class Database:
    """Every method raises `OSError` if the database fails, with a message that holds no stored value."""

    def __init__(self, url: str, file: Path | None) -> None:
        self._file, self._inode, self._is_open = file, 0, False
        options: dict[str, Any] = _SQLITE_DRIVER if file else _POSTGRESQL
        self._engine = create_engine(url, connect_args=options, hide_parameters=True, pool_pre_ping=not file)
        if file:
            event.listen(self._engine, "connect", _set_up_sqlite)
            # One statement for many rows. A thread waits for the GIL after each statement.
            self._engine.dialect.use_insertmanyvalues_wo_returning = True

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except (SQLAlchemyError, NewerSchema) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise OSError(str(cause).strip().partition("\n")[0]) from None

    def identify(self) -> Identity:
        """Call first, and again from time to time. It makes the tables, and notices a database that was replaced."""
        if self._file and not (self._file.exists() and self._file.stat().st_ino == self._inode):
            self.close()
            self._file.touch(0o600)
            self._inode = self._file.stat().st_ino
        was_open, self._is_open = self._is_open, False
        with self.transaction() as connection:
            if not was_open:
                migrate(connection)
            own_id, version, fence = connection.execute(select(installation)).one()
            check_version(version)
            last_expiry = connection.execute(select(func.max(jobs.c.expires))).scalar()
        self._is_open = True
        return Identity(own_id, fence, last_expiry or 0)

    def close(self) -> None:
        self._is_open = False
        self._engine.dispose()

    def head(self, job_id: str, now: int) -> bytes | None:
        with self.transaction() as connection:
            return connection.execute(_HEAD, {"id": job_id, "now": now}).scalar()

    def position(self, job_id: str) -> int | None:
        """Each copy of a job has another."""
        with self.transaction() as connection:
            return connection.execute(select(jobs.c.position).where(jobs.c.id == job_id)).scalar()

    def copy(self, job_id: str, now: int) -> Copy | None:
        with self.transaction() as connection:
            if not (job := connection.execute(select(jobs).where(jobs.c.id == job_id, _is_kept), {"now": now}).first()):
                return None
            keys = connection.execute(select(repeats).where(repeats.c.position == job.position))
            found = [(key.digest.hex(), key.post, key.expires) for key in keys]
            return Copy(job.position, job.expires, job.files is not None, job.head, job.body, found)

    def jobs_with_keys(self, digests: list[str], now: int) -> list[str]:
        query = select(jobs.c.id).join(repeats, repeats.c.position == jobs.c.position).where(_is_kept)
        query = query.where(repeats.c.digest.in_(map(bytes.fromhex, digests)))
        with self.transaction() as connection:
            is_current = or_(repeats.c.expires < 0, repeats.c.expires > now)
            return [*connection.execute(query.where(is_current), {"now": now}).scalars().unique()]

    def expired(self, now: int, most: int) -> list[str]:
        with self.transaction() as connection:
            return [*connection.execute(select(jobs.c.id).where(jobs.c.expires <= now).limit(most)).scalars()]

    def files_of(self, job_ids: list[str]) -> dict[str, str | None]:
        """For each that is here, the uid of its files."""
        with self.transaction() as connection:
            return dict(connection.execute(select(jobs.c.id, jobs.c.files).where(jobs.c.id.in_(job_ids))).all())

    def owners(self, uids: list[str], now: int) -> set[str]:
        """Those that name the files of a job that is kept."""
        with self.transaction() as connection:
            found = connection.execute(select(jobs.c.files, jobs.c.expires).where(jobs.c.files.in_(uids)))
            return {uid for uid, expires in found if expires > now}

    def scrub(self) -> None:
        """After a deletion: SQLite's log still has the pages as they were."""
        # Each try waits for readers as long as the driver's timeout allows.
        for _ in range(6 if self._file else 0):
            with self.transaction() as connection:
                if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
                    return


def _set_up_sqlite(connection: Any, _: object) -> None:
    for pragma in _SQLITE:
        connection.execute(f"PRAGMA {pragma}")
