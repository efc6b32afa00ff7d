"""Deadlines and size caps for connections, which uvicorn lacks."""

import asyncio
import resource
import time
from collections import Counter
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address, ip_network
from typing import Any

from starlette.requests import Request

from passoff.model.storage import KIB
from passoff_gateway.addresses import address_block, address_of
from passoff_gateway.errors import problem_json
from passoff_gateway.gateway import Gateway
from passoff_gateway.problems import Problem
from passoff_gateway.protocol import JoiningProtocol

_LARGEST_HEAD = 64 * KIB
_HEAD_SECONDS = 20
_SILENT_SECONDS, _SLOWEST_BODY = 30, 500
"""A body may stall for so long, and must average so many bytes a second."""
_UNREAD_SECONDS = 120
_MOST_CONNECTIONS, _MOST_PARTIAL_HEADS, _MOST_PIPELINED = 2500, 256, 32
# A download has its next piece ready, besides what is in the transport's buffer.
_NEXT_PIECE = 256 * KIB

_HEAD_TOO_LARGE = Problem(431, f"A request's address and headers may take at most {_LARGEST_HEAD:,} bytes.")
_TOO_SLOW = Problem(408, "The request did not arrive in time.")


class Connections:
    """All those of one gateway process."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.reading: dict[Guarded, float] = {}
        """With the time by which more must have come."""
        self.writing: dict[Guarded, tuple[float, int]] = {}
        """With the time by which less than so much must be left to send."""
        self.partial_heads: dict[str, dict[Guarded, None]] = {}
        """By peer, oldest first."""
        self._open = Counter[str]()
        self._most_open = min(_MOST_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4)
        self._proxies = gateway.store.settings.trusted_proxies

    def admit(self, peer: str, host: str) -> bool:
        self._open[peer] += 1
        return self._open[peer] <= self._most_open or self._is_proxy(host)

    def forget(self, peer: str) -> None:
        self._open[peer] -= 1
        if not self._open[peer]:
            del self._open[peer]

    def close_overdue(self) -> None:
        now = time.monotonic()
        for connection in [each for each, deadline in self.reading.items() if deadline < now]:
            if connection.is_waiting_for_us():
                self.reading[connection] = now + _SILENT_SECONDS
            else:
                connection.refuse(_TOO_SLOW)
        for connection, (deadline, before) in [*self.writing.items()]:
            if (left := connection.transport.get_write_buffer_size()) < before:
                self.writing[connection] = now + _UNREAD_SECONDS, left
            elif deadline < now:
                connection.transport.abort()

    def _is_proxy(self, host: str) -> bool:
        with suppress(ValueError):
            return "*" in self._proxies or any(ip_address(host) in ip_network(proxy) for proxy in self._proxies)
        return False


class Guarded(JoiningProtocol):
    _is_in_body = _is_complete = False
    _unparsed = _body_bytes = 0
    """What has come since the parser last got anywhere, and how much body came with the latest read."""
    _refusal: Problem | None = None
    _held: tuple[str, int] | None = None

    def __init__(self, connections: Connections, **uvicorn: Any) -> None:
        super().__init__(**uvicorn)
        self._all = connections

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        host = self.client[0] if self.client else ""
        self._peer = address_block(host)
        self._all.reading[self] = time.monotonic() + _HEAD_SECONDS
        if not self._all.admit(self._peer, host):
            self.refuse(Problem(429, "Too many connections from your address are open at once."))

    def connection_lost(self, exc: Exception | None) -> None:
        self._all.forget(self._peer)
        self._all.reading.pop(self, None)
        self._leave_partial_heads()
        self._give_back()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        self._is_complete, self._body_bytes = False, 0
        super().data_received(data)
        reading = self._all.reading
        if self.transport.is_closing():
            return
        if self._is_complete and not self.cycle.response_complete:
            reading.pop(self, None)
        elif self._is_complete:
            # Its reply went before the end of its body, and uvicorn now has no timer for it.
            reading[self] = time.monotonic() + self.timeout_keep_alive
        elif self._unparsed > _LARGEST_HEAD:
            self.refuse(_HEAD_TOO_LARGE)
        elif self._is_in_body:
            latest = time.monotonic() + _SILENT_SECONDS
            reading[self] = min(reading.get(self, latest) + self._body_bytes / _SLOWEST_BODY, latest)
        else:
            self._join_partial_heads()

    def on_headers_complete(self) -> None:
        is_large = self._unparsed > _LARGEST_HEAD
        if is_large and len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers) > _LARGEST_HEAD:
            self._refusal = _HEAD_TOO_LARGE
        elif len(self.pipeline) >= _MOST_PIPELINED:
            self._refusal = Problem(429, "Too many requests were sent without waiting for replies.")
        if self._refusal:
            raise OverflowError  # Stops the parser, and leads to `send_400_response`.
        super().on_headers_complete()
        self._is_in_body, self._is_complete, self._unparsed = True, False, 0
        self._all.reading.pop(self, None)
        if self._all.partial_heads:
            self._leave_partial_heads()

    def on_body(self, body: bytes) -> None:
        self._unparsed, self._body_bytes = 0, self._body_bytes + len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._is_in_body, self._is_complete, self._unparsed = False, True, 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if self.cycle.body and self.cycle.response_complete:
            self.cycle.body = bytearray()
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        self.refuse(self._refusal or Problem(400, "This is not a valid HTTP request."))

    def pause_writing(self) -> None:
        super().pause_writing()
        self._all.writing[self] = time.monotonic() + _UNREAD_SECONDS, self.transport.get_write_buffer_size()
        gateway, size = self._all.gateway, self.transport.get_write_buffer_size() + _NEXT_PIECE
        scope: Any = self.cycle.scope
        with suppress(Problem):
            if gateway.has_token(Request(scope)):
                return
        if gateway.holdings.take(address := address_of(scope), size):
            self._held = address, size
        else:
            self.loop.call_soon(self.transport.abort)

    def resume_writing(self) -> None:
        self._give_back()
        super().resume_writing()

    def is_waiting_for_us(self) -> bool:
        return self.flow.read_paused or bool(self.cycle and not (self._is_in_body or self.cycle.response_complete))

    def refuse(self, problem: Problem) -> None:
        """Closes the connection, with a reply if one can still be given."""
        self._all.reading.pop(self, None)
        self._leave_partial_heads()
        if self.transport.is_closing():
            return
        cycle = self.cycle
        is_due = not cycle.response_started if self._is_in_body else not cycle or cycle.response_complete
        # A connection that has sent nothing is merely idle.
        if is_due and not self.pipeline and (self._is_in_body or self._unparsed or problem is not _TOO_SLOW):
            body = problem_json(problem)
            head = f"HTTP/1.1 {problem.status} {HTTPStatus(problem.status).phrase}\r\nconnection: close\r\n"
            head += f"content-type: application/problem+json\r\ncontent-length: {len(body)}\r\n\r\n"
            self.transport.write(head.encode() + body)
        # A peer that does not read would keep a gentle close from ending.
        (self.transport.abort if self.transport.get_write_buffer_size() else self.transport.close)()

    def _join_partial_heads(self) -> None:
        heads = self._all.partial_heads.setdefault(self._peer, {})
        if self not in heads:
            heads[self] = None
            self._all.reading[self] = time.monotonic() + _HEAD_SECONDS
        if len(heads) > _MOST_PARTIAL_HEADS:
            next(iter(heads)).refuse(_TOO_SLOW)

    def _leave_partial_heads(self) -> None:
        if (heads := self._all.partial_heads.get(self._peer)) is not None:
            heads.pop(self, None)
            if not heads:
                del self._all.partial_heads[self._peer]

    def _give_back(self) -> None:
        self._all.writing.pop(self, None)
        if self._held:
            self._all.gateway.holdings.give_back(*self._held)
            self._held = None
