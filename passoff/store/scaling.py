"""What the scaler reads from Redis, and what it reports there. Nothing that it reads can name an image or a command."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic_core import to_json

from passoff.store.connection import Connection
from passoff.store.overview import ImageRow, WorkerRow, worker_rows
from passoff.store.records import millis


@dataclass
class Demand:
    jobs: dict[str, int]
    """By function, those in line or soon due."""
    forks: dict[str, int]
    workers: dict[str, WorkerRow]
    """By host name."""
    started: dict[str, int]
    """For each function in the catalog, how many jobs have ever started."""
    running: dict[str, int]


async def demand(connection: Connection, lead: float) -> Demand:
    found = await connection.call("demand", lead=millis(lead))
    waiting = found["waiting"] or {}
    return Demand(
        {name: counts["jobs"] for name, counts in waiting.items()},
        {name: counts["forks"] for name, counts in waiting.items()},
        {worker["host"]: worker for worker in worker_rows(found["holders"]) if worker["host"]},
        found["started"] or {},
        found["running"] or {},
    )


def hear_work(connection: Connection, hear: Callable[[], None]) -> None:
    connection.listen("passoff:wake", lambda _: hear())


async def report_images(connection: Connection, images: list[ImageRow]) -> None:
    """Good for 15 s, so that nobody is told that a worker is starting when there is no scaler to start one."""
    functions = {f"function:{name}": image["state"] for image in images for name in image["functions"]}
    await connection.call("report_images", images=to_json(images), functions=functions)
