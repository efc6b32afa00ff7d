"""Our subclasses of RQ's worker and job."""

import os
import socket
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from math import ceil
from typing import Any

import rq
from redis import Redis
from rq import worker_registration
from rq.job import Job, JobStatus
from rq.job import _current_job as current_job
from rq.serializers import JSONSerializer

from passoff.store.holder import ClaimedJob
from passoff.store.records import cause_of, failure_record, millis
from passoff.store.store import Store

__all__ = ["LeasingWorker", "RunningJob", "current_job", "plain_client"]

_TIMED_OUT = failure_record("The attempt ran past its timeout.")


def plain_client(url: str) -> Redis:
    """For RQ's objects, and so for a handler's `get_current_job().connection`. It connects on first use."""
    return Redis.from_url(url)


class LeasingWorker(rq.Worker):
    """An RQ worker whose processes each hold many jobs under one lease."""

    def __init__(self, store: Store) -> None:
        client = plain_client(store.settings.redis_url)
        super().__init__([], connection=client, serializer=JSONSerializer, prepare_for_work=False)
        self.store = store
        self.hostname, self.pid, self.birth_date = socket.gethostname(), os.getpid(), datetime.now(UTC)

    def watch(self, origins: Sequence[str]) -> None:
        self.queues = [rq.Queue(origin, connection=self.connection) for origin in origins]

    async def report(self, *, busy: bool) -> None:
        """Writes the whole of RQ's record each time, so that it comes back after a lapse."""
        pipeline = self.connection.pipeline()
        self.last_heartbeat = datetime.now(UTC)
        pipeline.hset(self.key, mapping=self.serialize())
        self.set_state("busy" if busy else "idle", pipeline)
        worker_registration.register(self, pipeline)
        for queue in self.queues:
            pipeline.sadd(queue.redis_queues_keys, queue.key)
        pipeline.expire(self.key, ceil(self.store.settings.lease))
        await self._run(pipeline)

    async def sign_off(self) -> None:
        pipeline = self.connection.pipeline()
        worker_registration.unregister(self, pipeline)
        pipeline.delete(self.key)
        await self._run(pipeline)

    async def renew(self, holder: str) -> float:
        """Returns for how many seconds the holder has kept an attempt that was taken from it."""
        lease = millis(self.store.settings.lease)
        kept: int = await self.store.connection.call(
            "renew", holder=holder, worker=self.name, lease=lease, timeout_result=_TIMED_OUT
        )
        return kept / 1000

    async def bury(self, holder: str, cause: str | None) -> int:
        """Hands a dead process's jobs on without waiting for its lease to lapse. Returns how many."""
        held: int = await self.store.connection.call("bury", holder=holder, cause=cause and cause_of(cause))
        return held

    async def _run(self, pipeline: Any) -> None:
        await self.store.connection.call("run", commands=[command for command, _ in pipeline.command_stack])


class RunningJob(Job):
    """What `rq.get_current_job()` returns in a handler. Its writes go through the attempt, behind the lease."""

    def __init__(
        self, job: ClaimedJob, client: Redis, meta: dict[str, Any], save: Callable[[dict[str, Any]], None]
    ) -> None:
        super().__init__(job.id, connection=client)
        self.serializer = JSONSerializer
        self.origin, self.description, self.worker_name = job.origin, job.function, job.worker
        self._func_name, self._instance, self._args, self._kwargs = job.function, None, [job.form], {}
        self._status = JobStatus.STARTED
        self.created_at = self.enqueued_at = datetime.fromtimestamp(job.queued_at, UTC)
        self.started_at = datetime.now(UTC)
        self.meta = meta
        self._save = save

    def save_meta(self) -> None:
        self._save(self.meta)

    def save(self, pipeline: Any = None, include_meta: bool = True, include_result: bool = True) -> None:
        self._save(self.meta)

    def get_meta(self, refresh: bool = True) -> dict[str, Any]:
        return self.meta

    def refresh(self) -> None:
        """Nothing to read: only this attempt can change the job, and Redis may be a write behind."""
