"""A process for `--rq`: RQ's own worker, or the keeper that does its scheduling and notices abandoned tasks.

This is the only place where Passoff reads pickle.
"""

import importlib
import itertools
import json
import logging
import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import redis
from pydantic_core import to_json
from rq import Queue, Worker
from rq.exceptions import DequeueTimeout
from rq.job import Job
from rq.registry import StartedJobRegistry
from rq.scheduler import RQScheduler
from rq.utils import import_attribute

from passoff.model.record import MAX_META
from passoff.model.settings import load_settings
from passoff.model.storage import LARGEST_INLINE
from passoff.process import logs
from passoff.process.lifeline import die_with_parent
from passoff.store.connection import plain_client
from passoff.store.rq_tasks import VIEW, announce, paused_queues
from passoff.worker.loader import enter_app, load_shared
from passoff.worker.rq_pool import CANNOT_START

log = logging.getLogger("passoff.worker")

_AWAY = (redis.ConnectionError, redis.TimeoutError)


class Task(Job):
    modules: ClassVar[list[str]] = []
    _outcome: dict[str, Any] | None = None

    @classmethod
    def _allowed(cls, name: str | None, owner: object = None) -> Any:
        """By its name before it is imported, and by its home, since `tasks.os.system` starts with `tasks` too."""

        def check(path: str) -> None:
            if not any(f"{path}.".startswith(f"{module}.") for module in cls.modules):
                raise PermissionError(f"{path} is in no module that this worker was given with --rq.")

        if not name:
            return None
        if owner is None:
            check(name)
        found = import_attribute(name) if owner is None else getattr(owner, name)
        check(f"{getattr(found, '__module__', None)}.{getattr(found, '__qualname__', name)}")
        return found

    @property
    def func(self) -> Any:
        return self._allowed(self.func_name, self.instance or None)

    @property
    def success_callback(self) -> Any:
        return self._allowed(self._success_callback_name)

    @property
    def failure_callback(self) -> Any:
        return self._allowed(self._failure_callback_name)

    @property
    def stopped_callback(self) -> Any:
        return self._allowed(self._stopped_callback_name)

    def perform(self) -> Any:
        try:
            # Before the work, and not once it is done.
            _ = self.success_callback, self.failure_callback, self.stopped_callback
            result = super().perform()
            self._outcome = {"result": json.loads(_as_json(result, LARGEST_INLINE) or "null")}
            return result
        except BaseException as error:
            self._outcome = {"error": traceback.format_exception_only(error)[-1].strip()[:500]}
            raise

    def save_meta(self) -> None:
        super().save_meta()  # type: ignore[no-untyped-call]
        self.connection.hset(self.key, VIEW, self._view())

    def to_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {**super().to_dict(*args, **kwargs), VIEW: self._view()}

    def _view(self) -> str:
        return json.dumps({"meta": _as_json(self.meta, MAX_META), **(self._outcome or {})})


def _as_json(value: object, most: int) -> str | None:
    with suppress(Exception):
        if len(text := to_json(value, serialize_unknown=True, inf_nan_mode="null")) <= most:
            return text.decode()
    return None


class PausableQueue(Queue):
    @classmethod
    def dequeue_any(cls, queues: Iterable[Queue], timeout: int | None, connection: Any, *args: Any, **kw: Any) -> Any:
        """Waits for a second at a time, so that a pause is noticed."""
        paused = paused_queues(connection)
        if going := [queue for queue in queues if queue.name not in paused]:
            return super().dequeue_any(going, 1, connection, *args, **kw)
        time.sleep(1)
        raise DequeueTimeout


class LeasedWorker(Worker):
    """RQ gives a task up a minute and a half after its last heartbeat. This gives it up after a lease."""

    lease: ClassVar[int]

    def get_heartbeat_ttl(self, *_: Any, **__: Any) -> int:
        return self.lease

    def maintain_heartbeats(self, *args: Any, **kwargs: Any) -> None:
        with suppress(*_AWAY):
            super().maintain_heartbeats(*args, **kwargs)

    def main_work_horse(self, *args: Any, **kwargs: Any) -> NoReturn:
        # Or it would go on beside the retry of its own task.
        die_with_parent()
        super().main_work_horse(*args, **kwargs)
        raise AssertionError("A work horse ends its own process.")


def _keep(queues: list[Queue], lease: int) -> NoReturn:
    """RQ's scheduler holds its lock for good, so nothing is scheduled for minutes once that process is killed."""
    client, names, back = queues[0].connection, [queue.name for queue in queues], -math.inf
    scheduler = RQScheduler(names, client, logging_level="WARNING", serializer=queues[0].serializer, job_class=Task)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    for turn in itertools.count():
        try:
            if scheduler.acquire_locks():
                try:
                    scheduler.enqueue_scheduled_jobs()
                finally:
                    scheduler.release_locks()
            # After an outage, every task's heartbeat is late.
            for queue in queues if time.monotonic() > back + lease else ():
                StartedJobRegistry(queue=queue, job_class=Task, serializer=queue.serializer).cleanup()
            if turn % 3600 == 0:
                announce(client, names)
        except _AWAY:
            back = time.monotonic()
        time.sleep(0.5)
    raise AssertionError


def main(orders: dict[str, Any]) -> None:
    logs.configure(settings := load_settings())
    enter_app(root := Path(orders["root"]))
    sys.path.append(os.getcwd())
    try:
        load_shared(root)
        for module in orders["rq"]:
            importlib.import_module(module)
    except Exception:
        log.exception("Could not import what --rq names")
        sys.exit(CANNOT_START)
    if "django.db" in sys.modules:
        sys.modules["django.db"].connections.close_all()
    client, lease = plain_client(settings.redis_url), math.ceil(settings.lease)
    if not (
        names := announce(client, [name for name in orders["queues"] or ["default"] if name not in orders["ignore"]])
    ):
        log.error("--rq has no queue to serve, since each is a function's or is ignored. Name one with --queue.")
        sys.exit(CANNOT_START)
    Task.modules, LeasedWorker.lease = orders["rq"], max(lease, 3)
    options = {"connection": client, "job_class": Task, "serializer": orders["rq_serializer"]}
    queues: list[Queue] = [PausableQueue(name, **options) for name in names]
    if orders["is_keeper"]:
        log.info("Serving the RQ tasks of %s from %s", ", ".join(orders["rq"]), ", ".join(names))
        _keep(queues, lease)
    worker = LeasedWorker(queues, queue_class=PausableQueue, job_monitoring_interval=max(lease // 4, 1), **options)
    worker.work(logging_level="WARNING")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
