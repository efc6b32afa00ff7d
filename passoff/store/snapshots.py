"""A job whole, as Redis holds it. The history keeps exactly this, so a job that has left can be put back."""

import secrets
import zlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal, NotRequired, TypedDict

import msgpack

from passoff.model.origins import parse_origin
from passoff.model.record import read_config
from passoff.store.errors import HistoryAway, Refusal, Refused
from passoff.store.operation import as_map, operation, unpack
from passoff.store.store import Store

Part = Literal["steps", "log", "items"]
PARTS: tuple[Part, ...] = ("steps", "log", "items")

_READ_AT_ONCE = 150
_STAGED_VALUES, _STAGED_BYTES = 2000, 128 * 1024
_MOST_TRIES = 20


class _Page(TypedDict):
    flat: list[str]
    cursor: str
    size: int


class _Read(TypedDict):
    id: str
    uid: str
    fields: list[str]
    results: list[tuple[str, list[str]]]
    size: int
    steps: NotRequired[_Page]
    log: NotRequired[_Page]
    items: NotRequired[_Page]
    repeats: NotRequired[list[tuple[str, str, int]]]
    has_files: NotRequired[bool]


@operation
def _read(ids: list[str], whole: bool) -> list[_Read | Literal["stray", "left", False]]: ...
@operation
def _page(uid: str, part: Part, cursor: str) -> _Page: ...
@operation
def _check_room() -> Refusal | int:
    """The time, if there is room."""


@operation
def _stage(token: str, part: Part, first: int, flat: list[bytes]) -> object: ...
@operation
def _restore(head: dict[str, Any], token: str, lengths: dict[Part, int], repeats: list[Any], as_of: int) -> bool: ...


@dataclass(slots=True)
class Snapshot:
    id: str
    uid: str
    fields: dict[str, str]
    """Its hash. Bytes that are not UTF-8 are escaped as surrogates."""
    results: list[tuple[str, list[str]]]
    """RQ's result stream, oldest first."""
    parts: dict[Part, list[str]] = field(default_factory=dict)
    """The log's lines, and the fields and values of the others in turn."""
    repeats: list[tuple[str, str, int]] = field(default_factory=list)
    has_files: bool = False
    size: int = 0
    is_whole: bool = True

    @property
    def function(self) -> str:
        return parse_origin(self.origin).function

    @property
    def origin(self) -> str:
        """`save()` on the caller's copy of a job that has been moved writes the earlier origin back."""
        origin, moved = self.fields["origin"], read_config(self.fields["passoff"]).get("moved")
        return moved[1] if moved and origin == moved[0] else origin

    @property
    def latest_result(self) -> dict[str, str]:
        return as_map(self.results[-1][1]) if self.results else {}

    @property
    def steps(self) -> dict[str, str]:
        return as_map(self.parts.get("steps", []))

    def pack(self) -> tuple[bytes, bytes | None]:
        """Its head and its body."""
        return _pack([self.id, self.uid, self.fields, self.results]), _pack(self.parts) if self.parts else None

    @classmethod
    def unpack(cls, head: bytes, body: bytes | None = None) -> "Snapshot":
        job_id, uid, fields, results = unpack(zlib.decompress(head))
        return cls(job_id, uid, fields, results, unpack(zlib.decompress(body)) if body else {})


async def read(
    store: Store, job_ids: list[str], parts: tuple[Part, ...] = (), most_bytes: float = inf
) -> AsyncIterator[Snapshot | None]:
    """One for each id, from Redis. Steps and items are cut short after `most_bytes`."""
    done = 0
    while done < len(job_ids):
        for found in await store.call(_read(job_ids[done : done + _READ_AT_ONCE], bool(parts))):
            done += 1
            yield await _complete(store, found, parts, most_bytes) if isinstance(found, dict) else None


async def _complete(store: Store, found: _Read, parts: tuple[Part, ...], most_bytes: float) -> Snapshot:
    job = Snapshot(found["id"], found["uid"], as_map(found["fields"]), found["results"])
    job.repeats, job.has_files, job.size = found.get("repeats", []), found.get("has_files", False), found["size"]
    for part in parts:
        if page := found.get(part):
            flat = job.parts[part] = page["flat"]
            while page["cursor"] != "0" and (part == "log" or job.size < most_bytes):
                page = await store.call(_page(job.uid, part, page["cursor"]))
                flat += page["flat"]
                job.size += page["size"]
            job.is_whole &= page["cursor"] == "0"
    return job


async def read_copy(store: Store, job_id: str, *, whole: bool) -> Snapshot | None:
    """From the history."""
    now = store.history.now()
    if not whole:
        head = await store.history.read(lambda database: database.head(job_id, now))
        return Snapshot.unpack(head) if head else None
    copy = await store.history.run(lambda database: database.copy(job_id, now))
    return copy and Snapshot.unpack(copy.head, copy.body)


async def bring_back(store: Store, job_id: str) -> bool:
    """Puts a job that has left back in Redis, so that it can be changed. False if the history does not have it."""
    history, token, staged, lengths = store.history, "", None, dict[Part, int]()
    copy = None
    for _ in range(_MOST_TRIES):
        if isinstance(as_of := await store.call(_check_room()), dict):
            raise Refused(as_of)
        if not copy or copy.position != await history.read(lambda database: database.position(job_id)):
            copy = await history.run(lambda database: database.copy(job_id, history.now()))
        if not copy:
            return False
        job = Snapshot.unpack(copy.head, copy.body)
        if staged is not copy:
            token, staged = secrets.token_hex(8), copy
            lengths = {part: await _stage_all(store, token, part, job.parts.get(part, [])) for part in PARTS}
        head = {"id": job.id, "uid": job.uid, "over": copy.expires, "has_files": copy.has_files}
        head["fields"] = _raw([text for pair in job.fields.items() for text in pair])
        head["results"] = [(at, _raw(flat)) for at, flat in job.results]
        if await store.call(_restore(head, token, lengths, copy.repeats, as_of)):
            return True
    raise HistoryAway("The job could not be brought back from the history. Try again.")


async def _stage_all(store: Store, token: str, part: Part, flat: list[str]) -> int:
    """Returns how many entries the key has."""
    if part != "log":
        # A scan may give a field twice.
        flat = [text for pair in as_map(flat).items() for text in pair]
    first = size = 0
    for last, text in enumerate(flat, 1):
        size += len(text)
        if last == len(flat) or (last % 2 == 0 and (last - first >= _STAGED_VALUES or size > _STAGED_BYTES)):
            await store.call(_stage(token, part, first, _raw(flat[first:last])))
            first, size = last, 0
    return len(flat) if part == "log" else len(flat) // 2


def _raw(texts: list[str]) -> list[bytes]:
    return [text.encode(errors="surrogateescape") for text in texts]


def _pack(value: object) -> bytes:
    # Setting up the usual buffers takes longer than packing a small job does.
    packed: bytes = msgpack.packb(value, unicode_errors="surrogateescape", buf_size=4096)
    packer = zlib.compressobj(1, wbits=11, memLevel=3) if len(packed) < 4096 else zlib.compressobj(1)
    return packer.compress(packed) + packer.flush()
