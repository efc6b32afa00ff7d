"""A TCP proxy on loopback that can cut connections, go dark, lose replies or be slow."""

import socket
import threading
import time
from contextlib import suppress


class Proxy:
    def __init__(self, port, bytes_a_second=None):
        self._bytes_a_second = bytes_a_second
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets = set()
        self.dark = False
        """Nothing gets through, and no connection is refused."""
        self.lose_reply_to = None
        """Called with each request. If it says yes, the request is delivered and the connection cut at its reply."""
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._sockets.add(self._listener)
        self.cut()

    def cut(self):
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError), self._listener:
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as server:
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets |= {client, server}
            doomed = threading.Event()
            replies = threading.Thread(target=self._pump, args=[server, client, lambda _: not doomed.is_set()])
            replies.daemon = True
            replies.start()

            def inspect(request):
                if self.lose_reply_to and self.lose_reply_to(request):
                    doomed.set()
                return True

            self._pump(client, server, inspect)
            replies.join()
            self._sockets -= {client, server}

    def _pump(self, source, sink, passes):
        swallowed = False
        with suppress(OSError):
            while (data := source.recv(65536)) and passes(data):
                # A stream with a hole in it would be garbage, so it stays dark for good.
                if not (swallowed := swallowed or self.dark):
                    if self._bytes_a_second:
                        time.sleep(len(data) / self._bytes_a_second)
                    sink.sendall(data)
        for each in (source, sink):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
