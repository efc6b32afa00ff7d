"""The functions that workers have published."""

from collections.abc import Iterable, Sequence

from passoff.model.cron import next_tick
from passoff.model.spec import FunctionSpec
from passoff.store.connection import Connection
from passoff.store.records import millis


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
            await self._read()
        return self._by_name.get(name)

    async def all(self) -> list[FunctionSpec]:
        if self._changes != self._changes_read:
            await self._read()
        return list(self._by_name.values())

    async def publish(
        self, specs: Sequence[FunctionSpec], *, folders: Iterable[str] = (), replace: bool = True
    ) -> None:
        """`folders` were imported whole, so any other function that they once held has been removed."""
        await self._connection.call("ping")  # To learn Redis's time.
        now = self._connection.now()
        entries = [
            {
                "name": spec.name,
                "folder": spec.folder,
                "json": spec.model_dump_json(),
                "tick": millis(next_tick(spec.cron, spec.timezone, now)) if spec.cron else None,
            }
            for spec in specs
        ]
        contents = {folder: [spec.name for spec in specs if spec.folder == folder] for folder in folders}
        await self._connection.call("publish", specs=entries, folders=contents, replace=replace)
        self.forget()

    async def see_folders(self, names: list[str]) -> None:
        """All the app's function folders. The functions of one that was seen before and is missing are removed."""
        await self._connection.call("see_folders", names=names)

    def forget(self) -> None:
        self._changes += 1

    async def _has_just_come(self, name: str) -> bool:
        """Its announcement may be on its way. Anyone can ask for unknown names, so this reads no schema."""
        return bool(await self._connection.call("is_published", name=name))

    async def _read(self) -> None:
        changes = self._changes
        texts = await self._connection.call("catalog")
        self._by_text = {text: self._by_text.get(text) or FunctionSpec.model_validate_json(text) for text in texts}
        self._by_name = {spec.name: spec for spec in sorted(self._by_text.values(), key=lambda spec: spec.name)}
        self._changes_read = changes
