"""Posts each final checkup to its job's `callback`, as a Standard Webhook."""

import asyncio
import hashlib
import hmac
import logging
import random
import time
from base64 import b64encode
from contextlib import suppress
from typing import NoReturn

import httpx
from pydantic_core import to_json

from passoff.store import Store, StoreAway
from passoff.store.callbacks import Callback, settle_callback, take_callbacks

log = logging.getLogger("passoff.gateway")

# With waits that double from a second to an hour, this is about a day.
MOST_TRIES = 40
_TIMEOUT, _LEASE, _AT_ONCE = 15, 20, 100


class Webhooks:
    def __init__(self, store: Store, key: bytes) -> None:
        self._store, self._key = store, key
        self._sending: set[asyncio.Task[None]] = set()

    async def run(self) -> NoReturn:
        wake = self._store.callbacks_wait
        async with await asyncio.to_thread(httpx.AsyncClient, timeout=None) as client, asyncio.TaskGroup() as group:
            while True:
                wake.clear()
                with suppress(StoreAway):
                    room = _AT_ONCE - len(self._sending)
                    for callback in await take_callbacks(self._store.connection, room, _LEASE):
                        self._sending.add(task := group.create_task(self._send(client, callback)))
                        task.add_done_callback(self._sent)
                with suppress(TimeoutError):
                    await asyncio.wait_for(wake.wait(), 0.5)

    def _sent(self, task: asyncio.Task[None]) -> None:
        if len(self._sending) == _AT_ONCE:
            self._store.callbacks_wait.set()
        self._sending.discard(task)

    async def _send(self, client: httpx.AsyncClient, callback: Callback) -> None:
        status = 0
        try:
            async with asyncio.timeout(_TIMEOUT):
                reply = await client.send(self._request(callback), stream=True, follow_redirects=False)
                await reply.aclose()
            outcome = f"was answered {(status := reply.status_code)}"
        except Exception as error:
            # Not its text, which may hold the URL and so a secret.
            outcome = f"met {type(error).__name__}"
        wait, note = None, f"Try {callback.tries} of the callback {outcome}."
        if not 200 <= status < 300:
            if status != 410 and callback.tries < MOST_TRIES:
                wait = random.uniform(0.7, 1) * min(2.0 ** (callback.tries - 1), 3600)
            note += f" The next is in {wait:.0f} s." if wait else " There will be no other."
            log.warning(note, extra={"job_id": callback.checkup["id"]})
        with suppress(StoreAway):
            await settle_callback(self._store.connection, callback, note, wait)

    def _request(self, callback: Callback) -> httpx.Request:
        """Made apart from the client, so that it carries no cookie that another receiver has set."""
        body, now = to_json(callback.checkup), int(time.time())
        message_id = "msg_" + hashlib.sha256(callback.name.encode()).hexdigest()[:32]
        signature = hmac.digest(self._key, f"{message_id}.{now}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(now),
            "webhook-signature": f"v1,{b64encode(signature).decode()}",
        }
        return httpx.Request("POST", callback.url, headers=headers, content=body)
