"""What RQ's own classes see of Passoff: the running job, and the worker."""

import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from math import ceil
from typing import Any

import rq
from pydantic_core import from_json
from rq import worker_registration
from rq.command import PUBSUB_CHANNEL_TEMPLATE
from rq.job import Job, JobStatus
from rq.job import _current_job as current_job
from rq.serializers import JSONSerializer

from passoff.model.record import ClaimedJob
from passoff.store import Store, control, leases
from passoff.store.connection import plain_client

__all__ = ["RunningJob", "WorkerRecord", "current_job"]


class WorkerRecord(rq.Worker):
    """The worker as `rq info` lists it and as RQ's commands reach it. It runs nothing."""

    def __init__(self, store: Store, modules: Sequence[str]) -> None:
        client = plain_client(store.settings.redis_url)
        super().__init__([], connection=client, serializer=JSONSerializer, prepare_for_work=False)
        self._store, self._modules = store, " ".join(modules)
        self.hostname, self.pid, self.birth_date = socket.gethostname(), os.getpid(), datetime.now(UTC)

    def watch(self, origins: Sequence[str]) -> None:
        self.queues = [rq.Queue(origin, connection=self.connection) for origin in origins]

    def obey_commands(self, shut_down: Callable[[], None]) -> None:
        send = self._store.connection.send

        def hear(message: str | None) -> None:
            with suppress(ValueError):
                match from_json(message or "null"):
                    case {"command": "shutdown"}:
                        shut_down()
                    case {"command": "stop-job", "job_id": str(job_id)}:
                        send(control.stop(job_id, None), lambda _: None)
                    case {"command": "stop-execution", "job_id": str(job_id), "execution_id": str(execution)}:
                        send(control.stop(job_id, execution), lambda _: None)

        self._store.connection.listen(PUBSUB_CHANNEL_TEMPLATE % self.name, hear)

    async def report(self, *, busy: bool) -> None:
        """Writes the whole of RQ's record each time, so that it comes back after a lapse."""
        pipeline = self.connection.pipeline()
        self.last_heartbeat = datetime.now(UTC)
        pipeline.hset(self.key, mapping={**self.serialize(), "passoff:rq": self._modules})
        self.set_state("busy" if busy else "idle", pipeline)
        worker_registration.register(self, pipeline)
        if self.queues:
            pipeline.sadd(rq.Queue.redis_queues_keys, *(queue.key for queue in self.queues))
        pipeline.expire(self.key, ceil(self._store.settings.lease))
        await self._run(pipeline)

    async def sign_off(self) -> None:
        pipeline = self.connection.pipeline()
        worker_registration.unregister(self, pipeline)
        pipeline.delete(self.key)
        await self._run(pipeline)

    async def _run(self, pipeline: Any) -> None:
        await self._store.call(leases.run([command for command, _ in pipeline.command_stack]))


class RunningJob(Job):
    """What `rq.get_current_job()` returns in a handler. Its writes go through the attempt, behind the fence."""

    def __init__(
        self, job: ClaimedJob, form: Any, client: Any, meta: dict[str, Any], save: Callable[[dict[str, Any]], None]
    ) -> None:
        super().__init__(job.id, connection=client)
        self.serializer = JSONSerializer
        self.origin, self.description, self.worker_name = job.origin, job.function, job.worker
        self._func_name, self._instance, self._args, self._kwargs = job.function, None, [form], {}
        self._status = JobStatus.STARTED
        self.started_at = self.created_at
        self.created_at = self.enqueued_at = job.queued_at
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
