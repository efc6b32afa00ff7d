"""A holder: one process that runs jobs, as Redis knows it."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from passoff.model.spec import FunctionSpec
from passoff.store.connection import as_bytes
from passoff.store.records import read_form
from passoff.store.store import Store


@dataclass(slots=True)
class ClaimedJob:
    """A claimed job, with all that an attempt needs."""

    id: str
    function: str
    origin: str
    execution: str
    worker: str
    attempt: int
    queued_at: float
    alone: bool
    form: Any
    meta: dict[str, Any]
    data: dict[str, Any]
    steps: dict[str, str]
    logged: int
    forks: int | None = None
    """The job's `forks` option."""
    fork: dict[str, Any] | None = None
    """For a fork: its `parent`, its number as `fork`, how many `forks`, and the map's `task`, `key` and `collect`."""

    @property
    def job_id(self) -> str:
        """The id that the sender knows, which for a fork is its parent's."""
        return self.fork["parent"] if self.fork else self.id

    @classmethod
    def read(cls, reply: dict[str, Any]) -> "ClaimedJob":
        job, steps = reply["job"], reply["steps"]
        return cls(
            id=job["id"],
            function=job["fn"],
            origin=job["origin"],
            execution=job["execution"],
            worker=job["worker"],
            attempt=job["attempt"],
            queued_at=job["posted"] / 1000,
            alone=job.get("alone", False),
            form=read_form(as_bytes(reply["payload"])),
            meta=from_json(reply["meta"]),
            data=from_json(reply["data"]) if reply["data"] else {},
            steps=dict(zip(steps[::2], steps[1::2], strict=True)),
            logged=reply["logged"],
            forks=job.get("forks"),
            fork=job["task"] | {name: job[name] for name in ("parent", "fork", "forks")} if "parent" in job else None,
        )


@dataclass(slots=True)
class Claim:
    jobs: list[ClaimedJob]
    revoked: list[tuple[str, str]]
    """The job and execution of each attempt that was canceled or timed out."""
    lapsed: bool
    """The lease lapsed since the last claim, so every earlier attempt has lost its job."""
    wait: float | None
    """Seconds until it is worth asking again, if that is known."""


class Holder:
    def __init__(
        self,
        store: Store,
        name: str,
        specs: Sequence[FunctionSpec],
        queues: Sequence[str] = (),
        ignore: Sequence[str] = (),
        republish: bool = True,
    ) -> None:
        self._connection = store.connection
        self._catalog = store.catalog
        self._specs = specs if republish else []
        self.registered = asyncio.Event()
        self.name = name
        self._functions = {spec.name: {"isolate": spec.isolate, "concurrency": spec.concurrency} for spec in specs}
        self._filter = {"queues": list(queues), "ignore": list(ignore)}
        self._claims = 0
        self._since: str | None = None

    def listen(self, hear: Callable[[list[str] | None], None]) -> None:
        self._connection.listen("passoff:wake", hear)

    async def claim(self, room: int, processes: int, *, serving: bool = True) -> Claim:
        """Takes up to `room` jobs, of which up to `processes` may need a process of their own."""
        self._claims += 1
        reply = await self._connection.call(
            "claim",
            holder=self.name,
            number=self._claims,
            room=room if serving else 0,
            processes=processes,
            serving=serving,
            functions=self._functions,
            filter=self._filter,
        )
        if not reply:
            return Claim([], [], lapsed=True, wait=0.05)
        lapsed, self._since = self._since != reply["since"], reply["since"]
        if lapsed and self.registered.is_set():
            # Redis may have come back empty.
            await self._catalog.publish(self._specs, replace=False)
        self.registered.set()
        due = reply.get("next_due")
        return Claim(
            [ClaimedJob.read(job) for job in reply["jobs"]],
            [(entry.split()[0], entry.split()[1]) for entry in reply["revoked"]],
            lapsed,
            wait=0 if reply["more"] else None if due is None else due / 1000,
        )

    async def release(self, job: ClaimedJob) -> None:
        """Says that a revoked attempt's code has stopped, so that the job's next attempt may start."""
        await self._connection.call("release", holder=self.name, id=job.id, execution=job.execution, fn=job.function)
