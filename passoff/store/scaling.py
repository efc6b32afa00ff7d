"""What the scaler reads from Redis, and what it reports there. Nothing that it reads can name an image or a command."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

from pydantic_core import to_json

from passoff.model.origins import parse_origin
from passoff.model.times import millis
from passoff.store import overview
from passoff.store.connection import Connection
from passoff.store.overview import ImageRow, WorkerRow


@dataclass
class Demand:
    jobs: dict[str, int]
    """By function, those that are queued or soon due."""
    forks: dict[str, int]
    workers: dict[str, WorkerRow]
    """By host name."""
    started: dict[str, int]
    """For each function that is in the catalog, how many jobs have ever started."""
    running: dict[str, int]


async def demand(connection: Connection, functions: Collection[str], lead: float) -> Demand:
    found = await connection.call(overview.installation())
    published = [name for name in found["functions"] if name in functions]
    names = [name for name in await connection.call(overview.origins()) if parse_origin(name).function in functions]
    counts = await connection.call_all(overview.count(name, millis(lead)) for name in names)
    replies = await connection.call_all(overview.activity(name, millis(lead)) for name in published)
    activity = dict(zip(published, replies, strict=True))
    jobs, forks = Counter(name for name, each in activity.items() if each["tick_is_near"]), Counter[str]()
    for origin, counted in zip(map(parse_origin, names), counts, strict=True):
        if not counted["paused"]:
            (forks if origin.forks else jobs)[origin.function] += counted["jobs"]["queued"] + counted["due"]
    return Demand(
        jobs,
        forks,
        {worker["host"]: worker for worker in overview.worker_rows(found["leases"]) if worker["host"]},
        {name: each["started"] for name, each in activity.items()},
        {name: each["running"] for name, each in activity.items()},
    )


def hear_work(connection: Connection, hear: Callable[[], None]) -> None:
    connection.listen("passoff:wake", lambda _: hear())


async def report_images(connection: Connection, images: list[ImageRow]) -> None:
    states = {name: image["state"] for image in images for name in image["functions"]}
    await connection.call(overview.report_images(to_json(images), states))
