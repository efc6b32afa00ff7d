"""Posts each final checkup to its job's `callback`, as a Standard Webhook."""

import asyncio
import hashlib
import logging
import random
from contextlib import suppress
from datetime import UTC, datetime
from typing import NoReturn

import httpx
from pydantic_core import to_json
from standardwebhooks import Webhook

from passoff.model.times import millis
from passoff.store import Store, StoreAway, callbacks
from passoff.store.callbacks import Callback
from passoff.store.checkups import checkup_of

log = logging.getLogger("passoff.gateway")

# With waits that double from a second to an hour, this is about a day.
MOST_TRIES = 40
_TIMEOUT, _LEASE, _AT_ONCE = 15, 20, 100


class CallbackSender:
    def __init__(self, store: Store, key: bytes) -> None:
        self._store, self._signer = store, Webhook(key)
        self._sending: set[asyncio.Task[None]] = set()

    async def run(self) -> NoReturn:
        async with await asyncio.to_thread(httpx.AsyncClient, timeout=None) as client, asyncio.TaskGroup() as group:
            with self._store.watching("!callbacks") as self._wake:
                while True:
                    self._wake.clear()
                    with suppress(StoreAway):
                        room = _AT_ONCE - len(self._sending)
                        for callback in await self._store.call(callbacks.take(room, millis(_LEASE))):
                            self._sending.add(task := group.create_task(self._send(client, callback)))
                            task.add_done_callback(self._sent)
                            self._wake.set()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._wake.wait(), 0.5)

    def _sent(self, task: asyncio.Task[None]) -> None:
        if len(self._sending) == _AT_ONCE:
            self._wake.set()
        self._sending.discard(task)

    async def _send(self, client: httpx.AsyncClient, callback: Callback) -> None:
        status, tries, job_id = 0, callback["tries"] + 1, callback["facts"]["id"]
        try:
            async with asyncio.timeout(_TIMEOUT):
                reply = await client.send(await self._request(callback), stream=True, follow_redirects=False)
                await reply.aclose()
            outcome = f"was answered {(status := reply.status_code)}"
        except Exception as error:
            # Not its text, which may hold the URL and so a secret.
            outcome = f"met {type(error).__name__}"
        wait, note = None, f"Try {tries} of the callback {outcome}."
        if not 200 <= status < 300:
            if status != 410 and tries < MOST_TRIES:
                wait = random.uniform(0.7, 1) * min(2.0 ** (tries - 1), 3600)
            note += f" The next is in {wait:.0f} s." if wait else " There will be no other."
            log.warning(note, extra={"job_id": job_id})
        with suppress(StoreAway):
            await self._store.call(
                callbacks.record_try(callback["name"], job_id, tries, note, millis(wait) if wait else None)
            )

    async def _request(self, callback: Callback) -> httpx.Request:
        """Made apart from the client, so that it carries no cookie that another receiver has set."""
        body, now = to_json(await checkup_of(self._store, callback["facts"])), datetime.now(UTC)
        message_id = "msg_" + hashlib.sha256(callback["name"].encode()).hexdigest()[:32]
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(message_id, now, body),
        }
        return httpx.Request("POST", callback["url"], headers=headers, content=body)
