"""Making jobs leave Redis, and looking for what is left of one."""

import re
import zlib
from base64 import b64decode
from contextlib import suppress

from sqlalchemy import create_engine

from tests.support.stack import wait_for

MIB = 2**20
HEADERS = (n.to_bytes(2) for n in range(0x800, 0x7900) if n & 0xF20 == 0x800 and n % 31 == 0)
ZLIB = re.compile(b"|".join(map(re.escape, HEADERS)))


def sqlite_in(stack):
    (folder := stack.folder / "history").mkdir(exist_ok=True)
    return f"sqlite:///{folder}/history.db"


def fill_redis(stack, share, size=40 * MIB):
    """Has Redis use that share of its memory."""
    client = stack.redis.client
    client.config_set("maxmemory", 0)
    client.execute_command("UNLINK", *(f"ballast:{n}" for n in range(size // MIB)))
    wait_for(lambda: not client.info()["lazyfree_pending_objects"])
    for n in range(size // MIB):
        if client.info()["used_memory"] < share * size:
            client.setrange(f"ballast:{n}", MIB - 100, "x")
            client.expire(f"ballast:{n}", 3600)
    client.config_set("maxmemory", size)


def leave(stack, *jobs):
    """Returns once they have left Redis. Others may have too."""
    client = stack.redis.client
    fill_redis(stack, 0.53)

    def have_left():
        client.zadd("passoff:copied", dict.fromkeys(jobs, 1), xx=True)
        return not client.exists(*(f"rq:job:{job}" for job in jobs))

    wait_for(have_left)
    fill_redis(stack, 0)


def sql(stack, statement):
    engine = create_engine(stack.settings.history)
    try:
        with engine.begin() as connection:
            found = connection.exec_driver_sql(statement)
            return found.all() if found.returns_rows else None
    finally:
        engine.dispose()


def in_redis(stack):
    """Every key and value."""
    client = stack.redis.client
    readers = {
        b"string": lambda key: [client.get(key) or b""],
        b"hash": lambda key: [text for pair in client.hgetall(key).items() for text in pair],
        b"list": lambda key: client.lrange(key, 0, -1),
        b"set": client.smembers,
        b"zset": lambda key: client.zrange(key, 0, -1),
        b"stream": lambda key: [value for _, fields in client.xrange(key) for value in fields.values()],
    }
    keys = [key for key in client.scan_iter() if not key.startswith((b"ballast", b"passoff:left-keys"))]
    return [text for key in keys for text in (key, *readers.get(client.type(key), lambda _: [])(key))]


def in_history(stack):
    tables = ("jobs", "texts", "repeats", "counts") if stack.settings.history else ()
    rows = (row for table in tables for row in sql(stack, f"SELECT * FROM passoff_{table}"))
    return [value if isinstance(value, bytes) else str(value).encode() for row in rows for value in row]


def on_disk(stack, folder=""):
    """The files store, the logs, Redis's append-only file and a SQLite history."""
    found = []
    for path in (stack.folder / folder).rglob("*"):
        with suppress(OSError):
            found += [str(path).encode(), path.read_bytes()] if path != stack.ledger_file else []
    return found


def holds(contents, text):
    """Also under any layers of base64 and zlib."""
    return any(text.encode() in layer for content in contents for layer in _layers(content))


def _layers(content, depth=3):
    yield content
    for found in ZLIB.finditer(content) if depth else ():
        with suppress(zlib.error):
            yield from _layers(zlib.decompressobj().decompress(content[found.start() : found.start() + MIB]), depth - 1)
    for run in set(re.findall(rb"[A-Za-z0-9+/]{16,}={0,2}", content)) if depth else ():
        with suppress(ValueError):
            yield from _layers(b64decode(run), depth - 1)
