"""uvicorn's HTTP protocol, with two changes.

It sends a reply's head and body in one packet. uvicorn writes them apart, and the second system call is a sixth of the
cost of a checkup.

It reads the body of a request that offers an `Upgrade`, as Java's client and `curl --http2` do. uvicorn drops it.
"""

import asyncio
import sys
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class _Joining:
    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._soon = asyncio.get_running_loop().call_soon
        self._head = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head:
            data, self._head = self._head + data, b""
        elif data.startswith(b"HTTP/1.1 2"):
            # The body follows in the same turn of the loop, if there is one to follow.
            self._head = data
            self._soon(self._flush)
            return
        self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class JoiningProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Joining(transport)))

    def data_received(self, data: bytes) -> None:
        self._left: bytes | None = data
        while (data := self._left) is not None:  # type: ignore[assignment]
            self._reading, self._left = data, None
            super().data_received(data)
        self._reading = b""

    def _should_upgrade(self) -> bool:
        """uvicorn asks only of a request that offers one. On a yes, it leaves the request to the method below."""
        return True

    def handle_websocket_upgrade(self) -> None:
        """The parser has stopped after the head, for good. A new one gets the same request, less the offer."""
        stop = sys.exception()
        assert isinstance(stop, httptools.HttpParserUpgrade)
        if self.scope["method"] == "CONNECT":
            return self.send_400_response("This is no proxy.")
        start = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.scope["http_version"].encode())
        headers = (b"%b: %b" % header for header in self.headers if header[0] != b"upgrade")
        self._left = b"\r\n".join([start, *headers, b"", self._reading[stop.args[0] :]])
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
