"""Taking jobs, for one job process under its lease."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from pydantic_core import to_json

from passoff.model.record import ClaimedJob, JobState, read_config
from passoff.model.spec import FunctionSpec
from passoff.store import leases, stock
from passoff.store.operation import operation
from passoff.store.store import Store

Wait = tuple[str, int | Literal[False]]
"""An origin, and the milliseconds until it has a job to take, if it will."""


class Source(TypedDict):
    origin: str
    concurrency: int | None
    isolate: bool


class Turn(TypedDict):
    """The origins that share one queue and priority, and how many jobs to take from them."""

    sources: list[Source]
    most: int


class Terms(TypedDict):
    slots: int
    """The whole worker's."""
    processes: int | None
    """For the supervisor, which takes the jobs that need a process of their own: how many it can start."""
    suspects: int
    """How many are running."""
    among: int
    """The most that all of those allow."""


class _Reply(TypedDict):
    sets: list[tuple[str, str, JobState, list[Any]]]
    """The origin, config and state of jobs that are alike, then each one's id, created_at, call, meta and data."""
    waits: list[Wait]
    strays: list[str]
    revoked: list[str]
    resumed: list[str]
    since: str
    for_supervisor: list[str]
    beside: int
    is_crowded: bool


@operation
def _claim(lease: str, number: int, room: int, terms: Terms, turns: list[Turn]) -> _Reply | Literal[False]: ...
@operation
def survey(functions: list[str]) -> list[Wait]:
    """The functions' origins that have jobs, now or later."""


@dataclass(slots=True)
class Claim:
    jobs: list[ClaimedJob]
    waits: list[Wait]
    """For each origin that was tried."""
    revoked: list[leases.Entry]
    """The attempts that were canceled or timed out."""
    resumed: list[leases.Entry]
    """The attempts that wait in place, and may go on."""
    lapsed: bool
    """The lease lapsed since the last claim, so every earlier attempt has lost its job."""
    for_supervisor: list[str]
    """The origins at whose head is a job that needs a process of its own."""
    beside: int
    """How many jobs the worker's other processes are running."""
    is_crowded: bool
    """For that reason, the claim got less than its room."""


class Claimer:
    def __init__(
        self,
        store: Store,
        lease: str,
        worker: str,
        specs: Sequence[FunctionSpec],
        queues: Sequence[str] = (),
        ignore: Sequence[str] = (),
        published: Sequence[FunctionSpec] = (),
    ) -> None:
        self._store = store
        self.lease = lease
        self._worker = worker
        self._specs = specs
        self._published = published
        self._filter = to_json({"queues": list(queues), "ignore": list(ignore)})
        self._claims = 0
        self._since: str | None = None
        self._is_serving = False

    async def claim(self, turns: list[Turn], room: int, terms: Terms, *, serving: bool = True) -> Claim | None:
        """Takes up to `room` jobs. Returns None while the supervisor has yet to take out the lease."""
        self._claims += 1
        reply = await self._store.call(_claim(self.lease, self._claims, room, terms, turns))
        if not reply:
            return None
        earlier, self._since = self._since, reply["since"]
        lapsed = earlier != self._since
        if lapsed and earlier and self._published:
            # Redis may have come back empty.
            await self._store.catalog.publish(self._published, replace=False)
        if lapsed or serving != self._is_serving:
            self._is_serving = serving
            names = [spec.name for spec in self._specs if serving]
            await self._store.call(leases.serve(self.lease, names, self._filter))
        waits = reply["waits"]
        if reply["strays"] and not await stock.adopt(self._store, reply["strays"]):
            # Another process has adopted them, or none can. Asking again at once could go on for ever.
            waits = [(origin, wait if wait is False else max(wait, 20)) for origin, wait in waits]
        jobs = [job for alike in reply["sets"] for job in self._read_set(*alike)]
        revoked, resumed = map(leases.parse_entry, reply["revoked"]), map(leases.parse_entry, reply["resumed"])
        return Claim(
            jobs, waits, [*revoked], [*resumed], lapsed, reply["for_supervisor"], reply["beside"], reply["is_crowded"]
        )

    def _read_set(self, origin: str, config_text: str, state: JobState, members: list[Any]) -> Iterator[ClaimedJob]:
        config = read_config(config_text)
        for job_id, created_at, call, meta, data in zip(*[iter(members)] * 5, strict=True):
            yield ClaimedJob(
                job_id, origin, config, state, created_at, call or "", meta or None, data or None, self._worker
            )
