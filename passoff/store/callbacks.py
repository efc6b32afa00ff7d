"""Final checkups that are waiting to be posted to a job's `callback`."""

from dataclasses import dataclass

from passoff.model.checkup import Checkup
from passoff.store.checkups import to_checkup
from passoff.store.connection import Connection
from passoff.store.records import millis


@dataclass(frozen=True)
class Callback:
    name: str
    """One for each end of a job, and the same on every try."""
    url: str
    checkup: Checkup
    tries: int
    """Counting this one."""


async def take_callbacks(connection: Connection, room: int, lease: float) -> list[Callback]:
    taken = await connection.call("take_callbacks", room=room, lease=millis(lease))
    return [Callback(each["name"], each["url"], to_checkup(each["facts"]), each["tries"] + 1) for each in taken]


async def settle_callback(connection: Connection, callback: Callback, note: str, wait: float | None) -> None:
    """With no `wait` there is no further try. The note goes in the job's log."""
    known_by = {"name": callback.name, "id": callback.checkup["id"], "tries": callback.tries}
    await connection.call("settle_callback", note=note, wait=wait and millis(wait), **known_by)
