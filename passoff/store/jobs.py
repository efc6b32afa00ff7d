"""Jobs as their senders see them: post, checkup, cancel, retry."""

import asyncio
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from math import inf
from typing import Any, Literal

from passoff.model.checkup import ENDS, Checkup
from passoff.store.checkups import to_checkup
from passoff.store.connection import Connection
from passoff.store.job_files import JOB_ID
from passoff.store.post import Post

# A job's place in line and its worker's silence change with no announcement.
_LOOK_AGAIN = 2.5


class Refused(Exception):
    """Redis answered no.

    `memory`, `backlog`: there is no room. `rate`: the sender must wait.
    `key`: the idempotency key was used for other content.
    `state`: the job's status does not allow it. `removed`: the function has gone.
    """

    def __init__(
        self, reason: Literal["memory", "backlog", "rate", "key", "state", "removed"], wait: float = 0
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.wait = wait


class Jobs:
    def __init__(self, connection: Connection, backlog: int, rate_limit: int) -> None:
        self._limits = {"backlog": backlog, "rate": rate_limit}
        self._connection = connection
        self._followers: dict[str, set[asyncio.Event]] = {}

    async def post(self, post: Post) -> Checkup:
        """Returns once Redis has the job on disk."""
        return _read(await self._connection.call("post", **post.as_op(self._connection.now()), **self._limits))

    async def check_room(self, post: Post) -> None:
        """Raises what `post` would, before a large body is read. This counts as the sender's post."""
        if refusal := await self._connection.call("check_room", **post.as_op(0), **self._limits):
            _read(refusal)

    async def checkup(self, job_id: str) -> Checkup | None:
        return await self._about("checkup", job_id)

    async def cancel(self, job_id: str) -> Checkup | None:
        return await self._about("cancel", job_id, request=secrets.token_hex(8))

    async def retry(self, job_id: str) -> Checkup | None:
        return await self._about("retry", job_id, request=secrets.token_hex(8))

    async def follow(self, job_id: str, repeat_after: float = inf) -> AsyncGenerator[Checkup, None]:
        """Yields the checkup at once and at each change, and again after a silence, until the job ends."""
        changed = asyncio.Event()
        followers = self._followers.setdefault(job_id, set())
        followers.add(changed)
        try:
            last, yielded = None, 0.0
            while checkup := await self.checkup(job_id):
                if checkup != last or time.monotonic() - yielded > repeat_after:
                    last, yielded = checkup, time.monotonic()
                    yield checkup
                if checkup["status"] in ENDS:
                    return
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_AGAIN):
                        await changed.wait()
                changed.clear()
        finally:
            followers.discard(changed)
            if not followers:
                del self._followers[job_id]

    def hear(self, job_ids: list[str] | None) -> None:
        for job_id in self._followers if job_ids is None else self._followers.keys() & job_ids:
            for changed in self._followers[job_id]:
                changed.set()

    async def _about(self, op: str, job_id: str, **arguments: Any) -> Checkup | None:
        facts = JOB_ID.fullmatch(job_id) and await self._connection.call(op, id=job_id, **arguments)
        return _read(facts) if facts else None


def _read(facts: dict[str, Any]) -> Checkup:
    if "refused" in facts:
        raise Refused(facts["refused"], facts.get("wait", 0) / 1000)
    return to_checkup(facts)
