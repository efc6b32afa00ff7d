"""Jobs as their senders see them: post, checkup, cancel, retry."""

import asyncio
import hashlib
import json
import re
import secrets
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from math import ceil
from typing import Any, Literal

from pydantic_core import from_json, to_json

from passoff.checkup import ENDS, Checkup
from passoff.spec import FunctionSpec
from passoff.store.checkups import to_checkup
from passoff.store.connection import Connection
from passoff.store.records import job_record, origin_of

_JOB_ID = re.compile("[0-9a-f]{32}")

# A job's place in line and its worker's silence change with no announcement.
_LOOK_AGAIN = 2.5


class Refused(Exception):
    """Redis answered no.

    `memory`, `backlog`: there is no room. `key`: the idempotency key was used for other content.
    `state`: the job's status does not allow it.
    """

    def __init__(self, reason: Literal["memory", "backlog", "key", "state"]) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(slots=True)
class Post:
    spec: FunctionSpec
    form: dict[str, Any]
    idempotency_key: str | None = None
    trusted: bool = False
    """Whether the sender holds the token. Its keys are apart from anonymous ones."""


def millis(seconds: float) -> int:
    return ceil(seconds * 1000)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:40]


def post_op(post: Post, job_id: str, now: float) -> dict[str, Any]:
    spec = post.spec
    origin = origin_of(spec.queue, spec.priority)
    repeats: list[dict[str, Any]] = []
    if post.idempotency_key is not None:
        repeats.append({"digest": _digest(spec.name, post.trusted, "header", post.idempotency_key), "strict": True})
    job = {
        "id": job_id,
        "fn": spec.name,
        "queue": spec.queue,
        "level": spec.priority,
        "origin": origin,
        "keep": millis(spec.keep),
        "timeout": millis(spec.timeout),
        "retries": spec.retries,
        "repeats": [wanted["digest"] for wanted in repeats] or None,
    }
    return {
        "job": job,
        "record": job_record(spec, origin, to_json(post.form), now),
        "repeats": repeats,
        "content": _digest(post.form) if repeats else None,
    }


class Jobs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._followers: dict[str, set[asyncio.Event]] = {}

    async def post(self, post: Post) -> Checkup:
        """Returns once Redis has the job on disk."""
        op = post_op(post, secrets.token_hex(16), self._connection.now())
        return _read(await self._connection.call("post", **op))

    async def checkup(self, job_id: str) -> Checkup | None:
        return await self._about("checkup", job_id)

    async def cancel(self, job_id: str) -> Checkup | None:
        return await self._about("cancel", job_id, request=secrets.token_hex(8))

    async def retry(self, job_id: str) -> Checkup | None:
        return await self._about("retry", job_id, request=secrets.token_hex(8))

    async def log(self, job_id: str) -> list[dict[str, Any]] | None:
        """Lines with `at`, `attempt`, `level` and `text`. The level `EVENT` marks what Passoff did to the job."""
        lines = _JOB_ID.fullmatch(job_id) and await self._connection.call("log", id=job_id)
        return [from_json(line) for line in lines] if isinstance(lines, list) else None

    async def follow(self, job_id: str) -> AsyncGenerator[Checkup, None]:
        """Yields the checkup at once and at each change, until the job ends."""
        changed = asyncio.Event()
        followers = self._followers.setdefault(job_id, set())
        followers.add(changed)
        try:
            last = None
            while checkup := await self.checkup(job_id):
                if checkup != last:
                    yield (last := checkup)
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
        facts = _JOB_ID.fullmatch(job_id) and await self._connection.call(op, id=job_id, **arguments)
        return _read(facts) if facts else None


def _read(facts: dict[str, Any]) -> Checkup:
    if "refused" in facts:
        raise Refused(facts["refused"])
    return to_checkup(facts)
