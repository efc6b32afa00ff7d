"""Asks database libraries whether they hold uncommitted writes. It imports none of them, and begins no transaction."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from enum import IntEnum
from typing import Any, NamedTuple

MODULES = ("sqlite3", "django.db", "sqlalchemy", "psycopg", "psycopg2", "asyncpg")

_SQLITE_BUSY = 5
_IDLE, _ACTIVE, _IN_TRANSACTION, _ABORTED = range(4)
_HAS_WRITTEN = "SELECT txid_current_if_assigned() IS NOT NULL"


class State(IntEnum):
    """Of several, the greatest counts."""

    CLEAN = 0
    FOREIGN = 1
    """It cannot be asked from here, as when it belongs to another thread."""
    BUSY = 2
    """It cannot be asked just now."""
    WRITING = 3


class Asker(NamedTuple):
    call: Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Awaitable[Any]]
    """Runs something that blocks."""
    is_alone: Callable[[], bool]
    """Whether no running step may be using the connection."""


class Library(NamedTuple):
    name: str
    ask: Callable[[Any, Asker], Awaitable[State]]


def library_of(kind: type) -> Library | None:
    """For a class of connections or sessions."""
    return next((_CONNECTIONS[name] for name in _names(kind) if name in _CONNECTIONS), None)


def link_of(kind: type) -> str | None:
    """For a class of cursors, transactions and the like: the attribute that leads towards the connection."""
    return next((_LINKS[name] for name in _names(kind) if name in _LINKS), None)


def is_pool(kind: type) -> bool:
    return not _POOLS.isdisjoint(_names(kind))


def is_registry(kind: type) -> bool:
    return not _REGISTRIES.isdisjoint(_names(kind))


def current_session(scoped: Any) -> list[Any]:
    try:
        return [scoped.registry()] if scoped.registry.has() else []
    except Exception:  # A scope function may refuse to work outside its scope.
        return []


def django_connections() -> list[Any]:
    """This thread's."""
    connections = getattr(sys.modules.get("django.db"), "connections", None)
    # Until they are first used, looking would load the settings.
    return connections.all(initialized_only=True) if connections and "settings" in vars(connections) else []


async def state_of(connection: Any, library: Library, asker: Asker) -> State:
    try:
        return await library.ask(connection, asker)
    except Exception:  # It is closed, or another thread changed it meanwhile. Neither should fail a job.
        return State.FOREIGN


def is_in_transaction(connection: Any) -> bool:
    """Asks no server, and so cannot tell reading from writing."""
    try:
        if hasattr(connection, "get_transaction_status") or hasattr(connection, "pgconn"):
            return connection.info.transaction_status in (_IN_TRANSACTION, _ABORTED)
        answer = connection.is_in_transaction if hasattr(connection, "is_in_transaction") else connection.in_transaction
        return bool(answer() if callable(answer) else answer)
    except Exception:
        return False


def _names(kind: type) -> list[str]:
    return [f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__]


def _writing_if(condition: object) -> State:
    return State.WRITING if condition else State.CLEAN


def _has_loop() -> bool:
    return asyncio._get_running_loop() is not None


async def _sqlite(connection: Any, asker: Asker) -> State:
    if not connection.in_transaction:
        return State.CLEAN
    try:
        return _writing_if(await asker.call(_sqlite_writes, (connection,), {}))
    except sys.modules["sqlite3"].ProgrammingError:  # It may be tied to this thread.
        return _writing_if(_sqlite_writes(connection))


async def _aiosqlite(connection: Any, asker: Asker) -> State:
    if not connection.in_transaction:
        return State.CLEAN
    return _writing_if(await connection._execute(_sqlite_writes, connection._conn)) if _has_loop() else State.FOREIGN


def _sqlite_writes(connection: Any) -> bool:
    """`in_transaction` is also true of one that only reads. SQLite refuses a backup of one that writes."""
    sqlite3 = sys.modules["sqlite3"]
    for _, name, _ in _rows(connection, "PRAGMA database_list"):
        name = name if isinstance(name, str) else name.decode()
        if name != "temp" and _refuses_backup(connection, name):
            # So it does when another connection has locked the file, but then this one cannot read either.
            try:
                _rows(connection, 'PRAGMA "{}".schema_version'.format(name.replace('"', '""')))
            except sqlite3.OperationalError:
                continue
            if _refuses_backup(connection, name):
                return True
    return False


def _rows(connection: Any, query: str) -> Any:
    """Past any row factory."""
    return sys.modules["sqlite3"].Cursor(connection).execute(query).fetchall()


class _FirstPage(Exception):
    pass


def _refuses_backup(connection: Any, name: str) -> bool:
    def stop(status: int, *_: int) -> None:
        raise _FirstPage(status)

    target = sys.modules["sqlite3"].connect(":memory:")
    try:
        connection.backup(target, pages=1, progress=stop, name=name)
    except _FirstPage as page:
        return bool(page.args[0] == _SQLITE_BUSY)
    finally:
        target.close()
    return False


def _known_state(info: Any) -> State | None:
    """What libpq can tell without a query."""
    if info.transaction_status != _IN_TRANSACTION:
        return {_ACTIVE: State.BUSY, _ABORTED: State.WRITING}.get(info.transaction_status, State.CLEAN)
    # On a server without the function, the query would abort the transaction.
    return State.FOREIGN if info.server_version < 100000 or info.parameter_status("crdb_version") else None


async def _psycopg(connection: Any, asker: Asker) -> State:
    def ask() -> State:
        if not connection.lock.acquire(blocking=False):
            return State.BUSY
        try:
            return _ask_libpq(connection)
        finally:
            connection.lock.release()

    known = _known_state(connection.info)
    return State(await asker.call(ask, (), {})) if known is None else known


async def _async_psycopg(connection: Any, asker: Asker) -> State:
    if (known := _known_state(connection.info)) is not None:
        return known
    if not _has_loop():
        return State.FOREIGN
    if connection.lock.locked():
        return State.BUSY
    async with connection.lock:
        return State(await asker.call(_ask_libpq, (connection,), {}))


def _ask_libpq(connection: Any) -> State:
    """If a transaction had just ended, `execute` would begin one, and turn its user's next into a savepoint."""
    if (known := _known_state(connection.info)) is not None:
        return known
    return _writing_if(connection.pgconn.exec_(_HAS_WRITTEN.encode()).get_value(0, 0) == b"t")


async def _psycopg2(connection: Any, asker: Asker) -> State:
    def ask() -> State:
        if (known := _known_state(connection.info)) is not None:
            return known
        with sys.modules["psycopg2.extensions"].cursor(connection) as cursor:
            cursor.execute(_HAS_WRITTEN)
            return _writing_if(cursor.fetchone()[0])

    known = _known_state(connection.info)
    return State(await asker.call(ask, (), {})) if known is None else known


async def _asyncpg(connection: Any, asker: Asker) -> State:
    if not connection.is_in_transaction():
        return State.CLEAN
    if not _has_loop():
        return State.FOREIGN
    if not asker.is_alone():  # It has no lock: a second query at once is an error.
        return State.BUSY
    try:
        return _writing_if(await connection.fetchval(_HAS_WRITTEN))
    except sys.modules["asyncpg"].InFailedSQLTransactionError:
        return State.WRITING


async def _driver(connection: Any, asker: Asker, in_block: object) -> State:
    """With a driver that cannot tell reading from writing, a transaction's block counts as a write."""
    if connection is None:
        return State.CLEAN
    library = library_of(type(connection))
    return await state_of(connection, library, asker) if library else _writing_if(in_block)


async def _django(wrapper: Any, asker: Asker) -> State:
    if wrapper.atomic_blocks and all(block._from_testcase for block in wrapper.atomic_blocks):
        return State.CLEAN
    return await _driver(wrapper.connection, asker, wrapper.in_atomic_block)


async def _alchemy_connection(connection: Any, asker: Asker, in_block: object = None) -> State:
    # The public `connection` would reconnect.
    driver = getattr(connection._dbapi_connection, "driver_connection", None)
    return await _driver(driver, asker, in_block or connection._trans_context_manager)


async def _alchemy_session(session: Any, asker: Asker) -> State:
    if session.new or session.deleted or any(session.is_modified(row) for row in session.dirty):
        return State.WRITING
    transaction = session.get_transaction()
    connections = {entry[0] for entry in list(transaction._connections.values())} if transaction else set()
    states = [await _alchemy_connection(each, asker, session._trans_context_manager) for each in connections]
    return max(states, default=State.CLEAN)


_CONNECTIONS = {
    "sqlite3.Connection": Library("sqlite3", _sqlite),
    "aiosqlite.Connection": Library("aiosqlite", _aiosqlite),
    "psycopg.Connection": Library("psycopg", _psycopg),
    "psycopg.AsyncConnection": Library("psycopg", _async_psycopg),
    "psycopg2.connection": Library("psycopg2", _psycopg2),
    "asyncpg.Connection": Library("asyncpg", _asyncpg),
    "django.BaseDatabaseWrapper": Library("Django", _django),
    "sqlalchemy.Connection": Library("SQLAlchemy", _alchemy_connection),
    "sqlalchemy.Session": Library("SQLAlchemy", _alchemy_session),
}
_LINKS = {
    "sqlite3.Cursor": "connection",
    "psycopg.BaseCursor": "connection",
    "psycopg.BaseTransaction": "connection",
    "psycopg2.cursor": "connection",
    "asyncpg.PoolConnectionProxy": "_con",
    "sqlalchemy.Transaction": "connection",
    "sqlalchemy.SessionTransaction": "session",
    "sqlalchemy.PoolProxiedConnection": "driver_connection",
    "sqlalchemy.AsyncConnection": "sync_connection",
    "sqlalchemy.AsyncTransaction": "connection",
    "sqlalchemy.AsyncSession": "sync_session",
    "sqlalchemy.AsyncSessionTransaction": "session",
}
_REGISTRIES = {"sqlalchemy.scoped_session", "sqlalchemy.async_scoped_session"}
_POOLS = {
    "sqlalchemy.Engine",
    "sqlalchemy.Pool",
    "psycopg_pool.BasePool",
    "psycopg2.AbstractConnectionPool",
    "asyncpg.Pool",
    "queue.Queue",
}
