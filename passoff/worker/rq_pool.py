"""The supervisor's end of the processes that serve plain RQ tasks (`rq_tasks.py`)."""

import asyncio
import json
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from passoff.process.lifeline import die_with_parent
from passoff.worker.ipc import describe_exit

log = logging.getLogger("passoff.worker")

CANNOT_START = 78


class RqPool:
    def __init__(self, orders: dict[str, Any], give_up: Callable[[], None]) -> None:
        self._orders, self._give_up = orders, give_up
        self._tasks: list[asyncio.Task[None]] = []
        self._running: set[asyncio.subprocess.Process] = set()
        self._told: set[asyncio.subprocess.Process] = set()
        self._is_stopping = self._has_reloaded = False

    async def wait(self) -> None:
        await asyncio.gather(*self._tasks)

    def start(self) -> None:
        """Once the functions have been published, so that their queues are known."""
        if self._orders["rq"] and not (self._tasks or self._is_stopping):
            count = min(self._orders["processes"], self._orders["concurrency"])
            self._tasks = [asyncio.create_task(self._keep_one(is_keeper=n == 0)) for n in range(count + 1)]

    def reload(self) -> None:
        """Each ends after its task. RQ would take a second SIGTERM as a call to abandon that."""
        self._has_reloaded = True
        for process in self._running - self._told:
            with suppress(ProcessLookupError):
                process.terminate()
        self._told = {*self._running}

    def stop(self) -> None:
        self._is_stopping = True
        self.reload()

    def kill(self) -> None:
        for process in self._running:
            with suppress(ProcessLookupError):
                process.kill()

    async def _keep_one(self, *, is_keeper: bool) -> None:
        command = [sys.executable, "-m", "passoff.worker.rq_tasks", json.dumps(self._orders | {"is_keeper": is_keeper})]
        while not self._is_stopping:
            process = await asyncio.create_subprocess_exec(*command, start_new_session=True, preexec_fn=die_with_parent)
            self._running.add(process)
            if self._is_stopping:
                self.reload()
            code = await process.wait()
            self._running.remove(process)
            if code == CANNOT_START and not self._has_reloaded:
                return self._give_up()
            if process not in self._told:
                log.warning("A process for RQ tasks %s. Replacing it.", describe_exit(code))
                await asyncio.sleep(5 if code == CANNOT_START else 1)
