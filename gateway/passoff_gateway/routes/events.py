"""A job's checkups as server-sent events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from passoff.store import StoreAway, checkups, rq_tasks, text
from passoff_gateway.gateway import FUNCTION, Gateway
from passoff_gateway.replies import PRIVATE
from passoff_gateway.routes.jobs import find, pieces_seen, said, wants_text

# Well inside the 60 s after which nginx and most load balancers close a silent connection.
_REPEAT_AFTER = 15


class _Stream(Response):
    media_type = "text/event-stream"

    def __init__(self, gateway: Gateway, request: Request, job_id: str, is_task: bool) -> None:
        self._gateway, self._request, self._job_id = gateway, request, job_id
        self._address = gateway.anonymous_address(request)
        self._is_task = is_task
        self.status_code = 200
        self.init_headers({**PRIVATE, "x-accel-buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._gateway.holdings.hold(self._address):
            await self._follow(receive, send)

    async def _follow(self, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        with suppress(TimeoutError, StoreAway):
            async with aclosing(self._events()) as events, self._gateway.waits.while_connected(receive):
                async for event in events:
                    await send({"type": "http.response.body", "body": event, "more_body": True})
        await send({"type": "http.response.body"})

    async def _events(self) -> AsyncGenerator[bytes, None]:
        store, has_text, seen = self._gateway.store, wants_text(self._request), pieces_seen(self._request)
        watch = rq_tasks.watch if self._is_task else checkups.watch
        async with aclosing(watch(store, self._job_id, _REPEAT_AFTER)) as looks:
            async for facts, checkup in looks:
                # Before the checkup, which may be the last.
                if has_text and facts and (change := await text.read(store, facts, seen)):
                    seen = change.pop("id")
                    yield b"event: text\nid: %d\ndata: %b\n\n" % (seen, to_json(change))
                if checkup:
                    yield b"retry: 1000\ndata: %b\n\n" % to_json(await said(self._gateway, self._request, checkup))


async def events(gateway: Gateway, request: Request) -> Response:
    job = await find(gateway, request)
    if request.method == "HEAD":
        return Response(media_type=_Stream.media_type)
    return _Stream(gateway, request, job["id"], is_task=FUNCTION not in request.scope)
