"""One process's turn at a migration. Every write goes through it, so a process that was overtaken changes nothing."""

import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from redis import Redis

from passoff.store.operation import pack

Command = tuple[Any, ...]

_SCRIPT = Path(__file__).with_name("apply.lua").read_text(encoding="utf-8")
_MOST_BYTES, _MOST_COMMANDS, _MOST_FIELDS = 256 * 1024, 2000, 500


class NotOurTurn(Exception):
    """Another process is migrating, or has finished."""


class Session:
    def __init__(self, client: Redis, target: int) -> None:
        self.client: Any = client
        self._target = target
        self._token = secrets.token_hex(8)
        self._script = client.register_script(_SCRIPT)
        self._groups: list[tuple[str | bool, list[Command]]] = []
        self._commands = self._bytes = 0
        self.flush(take_over=True)

    def write(self, commands: list[Command], *, if_exists: str | None = None) -> None:
        """The commands take effect together or not at all, in order, at the latest by `flush`."""
        self._groups.append((if_exists or False, commands))
        self._commands += len(commands)
        self._bytes += sum(len(part) for command in commands for part in command if isinstance(part, bytes))
        if self._commands > _MOST_COMMANDS or self._bytes > _MOST_BYTES or time.monotonic() - self._flushed > 1:
            self.flush()

    def flush(self, *, take_over: bool = False) -> None:
        if not self._script(args=[self._token, self._target, int(take_over), pack(self._groups)]):
            raise NotOurTurn
        self._groups, self._commands, self._bytes, self._flushed = [], 0, 0, time.monotonic()

    def finish(self, *scratch_keys: str) -> None:
        own_keys = ("passoff:migration:owner", "passoff:migration:heartbeat", *scratch_keys)
        self.write([("SET", "passoff:format", self._target), ("DEL", *own_keys)])
        if self._groups:
            self.flush()

    def keys(self, pattern: str) -> Iterator[str]:
        """A key can come twice."""
        for key in self.client.scan_iter(pattern, count=1000):
            self.write([])
            yield key.decode(errors="replace")

    def pages(self, key: str) -> Iterator[dict[bytes, bytes]]:
        """A hash whose values may be large, in pages that grow only while they are light."""
        cursor, count = 0, 4
        while True:
            cursor, page = self.client.hscan(key, cursor, count=count)
            yield page
            if not cursor:
                return
            is_light = sum(map(len, page.values())) < _MOST_BYTES
            count = min(2 * count, _MOST_FIELDS) if is_light else max(count // 2, 1)
