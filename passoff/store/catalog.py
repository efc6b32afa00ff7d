"""The functions that workers have published."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, TypedDict

from passoff.model.cron import next_tick
from passoff.model.spec import FunctionSpec
from passoff.model.times import millis
from passoff.store.connection import Connection
from passoff.store.operation import operation
from passoff.store.results import ResultEntry


class _Entry(TypedDict):
    name: str
    folder: str
    queue: str
    json: str
    tick: int | None


@operation
def _publish(entry: _Entry, replace: bool) -> object: ...
@operation
def _set_folder(name: str, functions: list[str]) -> object: ...
@operation
def _see_folders(names: list[str]) -> object: ...
@operation
def _names() -> list[str]: ...
@operation
def _read(name: str) -> str | Literal[False]: ...
@operation
def _is_published(name: str) -> bool: ...
@operation
def retire_removed(wait: int, result: ResultEntry) -> list[str]:
    """Fails the waiting jobs of removed functions. Returns the strays among them."""


class Catalog:
    """Kept in memory, and read again when a worker announces a change."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._by_text: dict[str, FunctionSpec] = {}
        self._by_name: dict[str, FunctionSpec] = {}
        self._changes = 1
        self._changes_read = 0

    async def get(self, name: str) -> FunctionSpec | None:
        """The same object until the function changes, so callers can cache by it."""
        if self._changes != self._changes_read or (name not in self._by_name and await self._has_just_come(name)):
            await self._read_all()
        return self._by_name.get(name)

    async def known(self, name: str) -> FunctionSpec | None:
        """As `get`, with no call to Redis for a name that is missing."""
        if self._changes != self._changes_read:
            await self._read_all()
        return self._by_name.get(name)

    @property
    def last_read(self) -> Mapping[str, FunctionSpec]:
        """By name. It may be out of date, and is there while Redis is away."""
        return self._by_name

    async def all(self) -> list[FunctionSpec]:
        if self._changes != self._changes_read:
            await self._read_all()
        return list(self._by_name.values())

    async def fetch(self, name: str) -> FunctionSpec | None:
        """As Redis has it now, for a process that hears no announcements."""
        text = await self._connection.call(_read(name))
        return self._parse(text) if text else None

    async def publish(
        self, specs: Sequence[FunctionSpec], *, folders: Iterable[str] = (), replace: bool = True
    ) -> None:
        """`folders` were imported whole, so any other function that they once held has been removed."""
        await self._connection.call(_is_published(""))  # To learn Redis's time.
        now = self._connection.now()
        contents = [_set_folder(name, [spec.name for spec in specs if spec.folder == name]) for name in folders]
        await self._connection.call_all([*(_publish(_entry(spec, now), replace) for spec in specs), *contents])
        self.forget()

    async def see_folders(self, names: list[str]) -> None:
        """All the app's function folders. The functions of one that was seen before and is missing are removed."""
        await self._connection.call(_see_folders(names))

    def forget(self) -> None:
        self._changes += 1

    async def _has_just_come(self, name: str) -> bool:
        """Its announcement may be on its way. Anyone can ask for unknown names, so this reads no schema."""
        return await self._connection.call(_is_published(name))

    async def _read_all(self) -> None:
        changes = self._changes
        texts = await self._connection.call_all(map(_read, await self._connection.call(_names())))
        self._by_text = {text: self._parse(text) for text in texts if text}
        self._by_name = {spec.name: spec for spec in sorted(self._by_text.values(), key=lambda spec: spec.name)}
        self._changes_read = changes

    def _parse(self, text: str) -> FunctionSpec:
        return self._by_text.get(text) or FunctionSpec.model_validate_json(text)


def _entry(spec: FunctionSpec, now: float) -> _Entry:
    tick = millis(next_tick(spec.cron, spec.timezone, now)) if spec.cron else None
    return {"name": spec.name, "folder": spec.folder, "queue": spec.queue, "json": spec.model_dump_json(), "tick": tick}
