"""What an operator should see to, most urgent first."""

from collections.abc import Iterator
from typing import Literal, get_args

from typing_extensions import TypedDict

from passoff.model.storage import MIB
from passoff.store import history
from passoff.store.errors import NoRoom
from passoff.store.overview import Health, Overview, health
from passoff.store.store import Store

_RECENT, _FORGOTTEN = 60_000, 86_400_000
_FAR_BEHIND = 20_000
_UNSERVED_FOR = 10
REFUSED_FOR = {
    "memory": "Redis is short of memory",
    "backlog": "a queue is full",
    "disk": "the disk is nearly full",
}

Kind = Literal["refusing", "memory", "disk", "history", "suspended", "import", "build", "unserved", "undo", "scaler"]


class Concern(TypedDict):
    kind: Kind
    title: str
    detail: str


class Report(Overview):
    attention: list[Concern]
    refusing: list[NoRoom]
    """Why posts are being refused for room, or were in the last minute."""
    redis_memory: int
    redis_maxmemory: int
    disk_free: int | None
    """Where the files or a SQLite history are, as this gateway sees it."""
    uncopied: int
    """The ended jobs that the history has yet to get."""


async def report(store: Store, now: Overview) -> Report:
    reasons: list[NoRoom] = [*get_args(NoRoom)]
    found, copying, space = await store.call(health([*reasons])), await store.call(history.state()), store.disk.least()
    is_now = {"memory": found["is_short"], "disk": space and space.spare(anonymous=True) <= 0}
    recent = zip(reasons, found["refused"], strict=True)
    refusing = [reason for reason, ago in recent if is_now.get(reason) or (ago is not False and ago < _RECENT)]
    concerns = [*_of_room(store, found, refusing), *_of_history(store, copying), *_of_work(now), *_of_scaler(found)]
    return {
        **now,
        "attention": concerns,
        "refusing": refusing,
        "redis_memory": found["memory"]["used"],
        "redis_maxmemory": found["memory"]["most"],
        "disk_free": space.free if space else None,
        "uncopied": copying["behind"],
    }


def _concern(kind: Kind, title: str, detail: str) -> Concern:
    return {"kind": kind, "title": title, "detail": detail}


def _of_room(store: Store, found: Health, refusing: list[NoRoom]) -> Iterator[Concern]:
    if refusing:
        why = " and ".join(REFUSED_FOR[reason] for reason in refusing)
        yield _concern("refusing", f"Posts are being refused, since {why}", "Anonymous posts are refused first.")
    used, most = found["memory"]["used"], found["memory"]["most"]
    if most and used > 0.6 * most:
        remedy = "add workers" if store.history.id else "set PASSOFF_HISTORY so that ended jobs can leave it"
        detail = f"It uses {used / MIB:,.0f} of {most / MIB:,.0f} MiB. Raise its maxmemory, delete jobs, or {remedy}."
        yield _concern("memory", f"Redis is {100 * used // most}% full", detail)
    if (space := store.disk.least()) and space.free < 2 * space.floor:
        detail = f"Uploads are refused below {space.floor / MIB:,.0f} MiB, and anonymous ones sooner."
        yield _concern("disk", f"The disk has {space.free / MIB:,.0f} MiB free", detail)


def _of_history(store: Store, copying: history.State) -> Iterator[Concern]:
    if store.history.problem:
        partial = "\nCounts and lists lack the jobs that have left Redis." * copying["has_left"]
        yield _concern("history", "Ended jobs cannot be copied", store.history.problem + partial)
    elif copying["behind"] > _FAR_BEHIND:
        detail = "Until they are copied they stay in Redis, and no list or search shows them."
        yield _concern("history", f"The history is {copying['behind']:,} jobs behind", detail)


def _of_work(now: Overview) -> Iterator[Concern]:
    if now["suspended"]:
        yield _concern("suspended", "Every queue is suspended", "Run `rq resume` to start jobs again.")
    imports = {folder: why for worker in now["workers"] for folder, why in worker["imports"].items()}
    for folder, why in sorted(imports.items()):
        yield _concern("import", f"The folder {folder} could not be imported", why)
    for image in now["images"]:
        if image["problem"]:
            yield _concern("build", f"The latest version of {image['folder']} does not work", image["problem"])
    # The scaler takes a moment to start a container.
    patience = _UNSERVED_FOR if now["images"] else 0
    for queue in now["queues"]:
        if (count := queue["unserved"]) and queue["oldest_wait_seconds"] >= patience:
            title = f"No worker can run {count:,} job{'s' * (count > 1)} in the queue {queue['name']}"
            yield _concern("unserved", title, "Start a worker that has their function and watches that queue.")
    if count := now["closing"]["failed"]:
        lines = (f"{job['function']} {job['id']}: {job['problem']}" for job in now["closing"]["jobs"])
        yield _concern("undo", f"Cleanup or undo needs attention in {count:,} job{'s' * (count > 1)}", "\n".join(lines))


def _of_scaler(found: Health) -> Iterator[Concern]:
    if (silence := found["scaler_silence"]) and silence < _FORGOTTEN:
        detail = "No image is built and no container is started until it is back. See its log."
        yield _concern("scaler", f"The scaler has been silent for {max(silence // 60_000, 1):,} min", detail)
